"""Reads the strings in a source file, and sorts them by whether they could be a name."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bustriage.redaction.values.words import folded_words

# In letters. What is shorter may be a syllable.
_WORD = 4
PLACEHOLDER = re.compile(r"\{[^{}\"']{0,40}+\}|%(?:\(\w++\))?[sdr]|\$\w++")
_BETWEEN_PIECES = re.compile(rf"{PLACEHOLDER.pattern}|[\r\n\t]")
# With the colon, comma and full stops of Chinese and Japanese.
_BARE_WORD = r"[^\s\d:!?{}%\u3002\uff01\uff0c\uff1a\uff1f]++"
_BARE_WORDS = re.compile(rf"{_BARE_WORD}(?: {_BARE_WORD})*+")
_FIELDS = re.compile(r"(?i)(?:field|column|key|header|required|mandatory)s?$")
_LONGEST_NAME = 4  # in words

# What holds a constant, if anything does, and its name or key: `Reason.FROZEN` or `TEXTS["frozen"]`.
Reference = tuple[str, str]
_WHOLE_LIST = "[]"


@dataclass
class Scope:
    """The strings of a module, a class, a function or an error's making, without those of the ones in it."""

    makes_an_error: bool
    sentences: set[str] = field(default_factory=set)
    # The strings that could be a name and no more.
    labels: set[str] = field(default_factory=set)
    # Those of them that stand in a list of labels, unless they read like the names of fields.
    listed: set[str] = field(default_factory=set)
    # The words of its identifiers, and of its strings that are no sentence.
    mentions: set[str] = field(default_factory=set)
    # What it uses as the name of a field.
    keys: set[str] = field(default_factory=set)
    constants: dict[Reference, set[str]] = field(default_factory=dict)
    # The constants that it puts into the error.
    quoted: set[Reference] = field(default_factory=set)


@cache
def scopes_in(file: str) -> list[Scope]:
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
    return scopes


def _begins_a_scope(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _name_of(node.func).endswith("Error")
    return isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.Raise)


def _scope_of(nodes: list[ast.AST]) -> Scope:
    root = nodes[0]
    scope = Scope(makes_an_error=isinstance(root, ast.Raise | ast.Call))
    for node in nodes:
        scope.mentions.update(folded_words(getattr(node, "id", None) or getattr(node, "arg", None) or ""))
        # The members of an enum and the fields of a model.
        if isinstance(root, ast.ClassDef) and isinstance(node, ast.Name):
            scope.labels |= _spellings([node.id])
        for text in map(_text, ast.iter_child_nodes(node)):
            for line in text.splitlines():
                _add(scope, line, node, is_whole=line == text)
        if not _FIELDS.search(_name_of(_target(node))):
            lists = map(_list_of_labels, ast.iter_child_nodes(node))
            scope.listed |= _spellings(each for labels in lists for each in labels if not each.islower())
        scope.keys.update(_keys(node))
        if scope.makes_an_error:
            scope.quoted.update(_references(node))
    if isinstance(root, ast.Module | ast.ClassDef):
        for reference, texts in _constants(root):
            scope.constants.setdefault(reference, set()).update(_spellings(texts))
    return scope


def _add(scope: Scope, text: str, parent: ast.AST, *, is_whole: bool) -> None:
    # A space at its end shows a piece of a sentence, but one of many lines may be indented.
    bare = text if is_whole else text.strip()
    may_be_names = not isinstance(parent, ast.JoinedStr) and _is_bare(bare)
    scope.mentions.update(folded_words(text) if may_be_names else ())
    # A table of syllables could spell any name. What is only compared is never said.
    is_a_syllable = isinstance(parent, ast.Dict | ast.List | ast.Tuple | ast.Set) and len(text) < _WORD
    if is_a_syllable or isinstance(parent, ast.Compare | ast.MatchValue):
        return
    if may_be_names and bare.count(" ") < _LONGEST_NAME:
        scope.labels |= _spellings(_pieces(text))
    else:
        scope.sentences.update(_pieces(text))


def _is_bare(text: str) -> bool:
    """It has only words, and those in one letter case, but for short ones such as `van`."""
    cases = {(word.islower(), word.isupper()) for word in text.split() if len(word) >= _WORD}
    return len(cases) < 2 and bool(_BARE_WORDS.fullmatch(text))


def _list_of_labels(node: ast.AST | None) -> list[str]:
    texts = [_text(each) for each in getattr(node, "elts", ())]
    return texts if len(texts) > 1 and all(map(_is_bare, texts)) else []


def _constants(root: ast.Module | ast.ClassDef) -> Iterator[tuple[Reference, list[str]]]:
    holder = getattr(root, "name", "")
    for node in root.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            name = _name_of(_target(node))
            yield (holder, name), [_text(node.value), name if holder else ""]
            yield (name, _WHOLE_LIST), _list_of_labels(node.value)
            if isinstance(node.value, ast.Dict):
                for key, value in zip(node.value.keys, node.value.values, strict=True):
                    yield (name, _key(key)), [_text(value)]


def _target(node: ast.AST) -> ast.AST | None:
    """Of an assignment or a loop."""
    return node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)


def _keys(node: ast.AST) -> list[str]:
    match node:
        case ast.Subscript(_, key) | ast.Call(ast.Attribute(_, "get" | "pop"), [key, *_]):
            return [_text(key)]
        case ast.Dict(keys):
            return [*map(_text, keys)]
    return [getattr(node, "arg", None) or _name_of(node)]


def _references(node: ast.AST) -> Iterator[Reference]:
    match node:
        case ast.Name(name):
            yield "", name
        case ast.Attribute(holder, name):
            yield from (("", name), (_name_of(holder), name))
        case ast.Subscript(holder, key) if _key(key):
            yield _name_of(holder), _key(key)
        case ast.FormattedValue(whole) | ast.Call(args=[whole]):
            yield _name_of(whole), _WHOLE_LIST


def _key(node: ast.AST | None) -> str:
    return repr(node.value) if isinstance(node, ast.Constant) else getattr(node, "attr", "")


def _spellings(labels: Iterable[str]) -> set[str]:
    return {spelling for each in labels for spelling in (each, each.lower(), each.upper())}


def _pieces(text: str) -> Iterator[str]:
    for piece in _BETWEEN_PIECES.split(text):
        if len(piece) > 1:
            # Without its spaces, a short one could be found inside a name.
            yield piece.strip() if len(piece.strip()) >= _WORD else piece


def _name_of(node: ast.AST | None) -> str:
    return str(getattr(node, "id", getattr(node, "attr", "")))


def _text(node: ast.AST | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
