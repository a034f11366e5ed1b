"""The text in the app's own source. It is the same for every message, so it is not data."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from bustriage.redaction.values.words import folded_words

# bustriage may lie among the app's own folders.
_LIBRARIES = sys.stdlib_module_names | {"bustriage"}
# In letters. What is shorter may be a syllable.
_WORD = 4
PLACEHOLDER = re.compile(r"\{[^{}\"']{0,40}+\}|%(?:\(\w++\))?[sdr]|\$\w++")
_BETWEEN_PIECES = re.compile(rf"{PLACEHOLDER.pattern}|[\r\n\t]")
_FEW_WORDS = re.compile(r"[^\s\d:!?{}%]++(?: [^\s\d:!?{}%]++){0,3}")


class _Scope(NamedTuple):
    """The strings of a module, a class, a function or an error's making, without those of the ones in it."""

    sentences: frozenset[str]
    # The strings that could be a name and no more.
    labels: frozenset[str]
    # The words of those, and of its identifiers.
    mentions: frozenset[str]


def own_wording(text: str, is_name: Callable[[str], bool]) -> Iterator[str]:
    """The pieces of it that stand in `text`. `is_name` knows the names in the message."""
    for file in _own_files():
        for scope in _scopes_in(file):
            yield from (piece for piece in scope.sentences if piece in text)
            labels = [piece for piece in scope.labels if piece in text]
            # Code that mentions a name may translate it.
            if labels and not any(map(is_name, scope.mentions)):
                yield from labels


def _own_files() -> Iterator[str]:
    """Of each loaded module that is no library, or is one that words errors for bustriage."""
    for name, module in sys.modules.copy().items():
        # Reading an attribute would load a lazy module.
        names = vars(module) if type(module) is ModuleType else {}
        file = str(names.get("__file__"))
        is_library = "-packages" in file or name.partition(".")[0] in _LIBRARIES
        if file.endswith(".py") and (not is_library or "MessageProcessingError" in names):
            yield file


@cache
def _scopes_in(file: str) -> list[_Scope]:
    roots, scopes = list[ast.AST](), []
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        roots.append(ast.parse(Path(file).read_bytes()))
    # Both lists grow as they are read.
    for root in roots:
        nodes = [root]
        for node in nodes:
            for child in ast.iter_child_nodes(node):
                (roots if _begins_a_scope(child) else nodes).append(child)
        scopes.append(_scope_of(nodes))
    return [each for each in scopes if each.sentences or each.labels]


def _begins_a_scope(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", getattr(node.func, "attr", "")).endswith("Error")
    return isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.Raise)


def _scope_of(nodes: list[ast.AST]) -> _Scope:
    sentences, labels, mentions = set[str](), set[str](), set[str]()
    for node in nodes:
        mentions.update(folded_words(getattr(node, "id", None) or getattr(node, "arg", None) or ""))
        is_table = isinstance(node, ast.Dict | ast.List | ast.Tuple | ast.Set)
        # The members of an enum and the fields of a model.
        if isinstance(nodes[0], ast.ClassDef) and isinstance(node, ast.Name):
            labels.add(node.id)
        for text in map(_text, ast.iter_child_nodes(node)):
            is_label = not isinstance(node, ast.JoinedStr) and _could_be_a_name(text)
            mentions.update(folded_words(text) if is_label else ())
            # A table of syllables could spell any name. What is only compared is never said.
            if not ((is_table and len(text) < _WORD) or isinstance(node, ast.Compare | ast.MatchValue)):
                (labels if is_label else sentences).update(_pieces(text))
    cased = (spelling for each in labels for spelling in (each, each.lower(), each.upper()))
    return _Scope(frozenset(sentences), frozenset(cased), frozenset(mentions))


def _could_be_a_name(text: str) -> bool:
    """Its words are few and in one letter case, but for short ones such as `van`."""
    cases = {(word.islower(), word.isupper()) for word in text.split(maxsplit=4) if len(word) >= _WORD}
    return len(cases) < 2 and bool(_FEW_WORDS.fullmatch(text))


def _pieces(text: str) -> Iterator[str]:
    for piece in _BETWEEN_PIECES.split(text):
        if len(piece) > 1:
            # Without its spaces, a short one could be found inside a name.
            yield piece.strip() if len(piece.strip()) >= _WORD else piece


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
