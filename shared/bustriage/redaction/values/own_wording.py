"""The text in the app's own source that is not ASCII. It is the same for every message, so it is not data."""

import ast
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

# In letters. What is shorter may be a syllable.
_WORD = 4
# A template's placeholder, or a line's end.
_BETWEEN_PIECES = re.compile(r"\{[^{}\"']{0,40}+\}|%(?:\(\w++\))?[sdr]|\$\w++|[\r\n\t]")


def own_wording() -> Iterator[str]:
    """Of each loaded module that is no library, or is one that words errors for bustriage."""
    for name, module in sys.modules.copy().items():
        if (file := _own_file(name, module)).endswith(".py"):
            yield from _wording_in(file)


def _own_file(name: str, module: object) -> str:
    # Reading an attribute would load a lazy module.
    names = vars(module) if type(module) is ModuleType else {}
    file = str(names.get("__file__"))
    is_library = "-packages" in file or name.partition(".")[0] in sys.stdlib_module_names
    return file if not is_library or "MessageProcessingError" in names else ""


@cache
def _wording_in(file: str) -> frozenset[str]:
    nodes = list[ast.AST]()
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        if not (source := Path(file).read_bytes()).isascii():
            nodes += ast.walk(ast.parse(source))
    tables = (node for node in nodes if isinstance(node, ast.Dict | ast.List | ast.Tuple | ast.Set))
    # A table of syllables could spell any name.
    syllables = {
        id(each) for table in tables for each in ast.iter_child_nodes(table) if len(_text(each)) < _WORD
    }
    texts = (_text(node) for node in nodes if id(node) not in syllables)
    pieces = (piece for text in texts for piece in _BETWEEN_PIECES.split(text) if not piece.isascii())
    # Without its spaces, a short one could be found inside a name.
    return frozenset(each.strip() if len(each.strip()) >= _WORD else each for each in pieces if len(each) > 1)


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
