"""The text in the app's own source that is not ASCII. It is the same for every message, so it is not data."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

# A shorter text that stands alone may be a name in a table.
_SENTENCE = 25
_PLACEHOLDER = re.compile(r"\{[^{}\"']{0,40}+\}|%(?:\(\w++\))?[sdr]")


class Wording(NamedTuple):
    # Parts of sentences, which a value may stand between or beside.
    pieces: frozenset[str]
    texts: frozenset[str]


def own_wording() -> list[Wording]:
    """Of each loaded module that is no library, or is one that words errors for bustriage."""
    files = (_own_file(name, module) for name, module in sys.modules.copy().items())
    return [_wording_in(file) for file in files if file.endswith(".py")]


def _own_file(name: str, module: object) -> str:
    # Reading an attribute would load a lazy module.
    names = vars(module) if type(module) is ModuleType else {}
    file = str(names.get("__file__"))
    is_library = "-packages" in file or name.partition(".")[0] in sys.stdlib_module_names
    return file if not is_library or "MessageProcessingError" in names else ""


@cache
def _wording_in(file: str) -> Wording:
    nodes = list[ast.AST]()
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        if not (source := Path(file).read_bytes()).isascii():
            nodes += ast.walk(ast.parse(source))
    texts = set(_texts(nodes))
    wording = {text for text in texts if len(text) >= _SENTENCE or _PLACEHOLDER.search(text)}
    wording.update(text for node in nodes for text in _texts(_worded_in(node)))
    pieces = (line for text in wording for piece in _PLACEHOLDER.split(text) for line in piece.splitlines())
    return Wording(frozenset(pieces), frozenset(map(str.strip, texts)))


def _worded_in(node: ast.AST) -> Iterable[ast.AST]:
    """What it joins, names as a constant, or gives as an error's metadata."""
    match node:
        case ast.JoinedStr() | ast.BinOp() | ast.AugAssign():
            return ast.iter_child_nodes(node)
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)) if name.isupper():
            return ast.iter_child_nodes(node)
        case ast.keyword(arg="metadata", value=ast.Dict() as fields):
            return ast.iter_child_nodes(fields)
    return ()


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return (value for value in values if isinstance(value, str) and not value.isascii())
