"""The source of one of the app's functions."""

import ast
import builtins
import linecache
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import resolve_name
from threading import Lock
from types import CodeType, ModuleType
from typing import Any, NamedTuple, TypeVar

from bustriage.classification.fingerprints.templates import members_of

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Target = ast.Name | ast.ExceptHandler | ast.pattern
_Default = TypeVar("_Default")
# Functions are told apart by identity, so two threads must not each parse one.
_parsing = Lock()


@dataclass(frozen=True, eq=False)
class Source:
    """A function together with those inside it, since they share its variables."""

    # The function itself comes first.
    nodes: list[ast.AST]

    @cached_property
    def functions(self) -> list[Function]:
        return [each for each in self.nodes if isinstance(each, Function)]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: each for each in self.nodes for child in ast.iter_child_nodes(each)}

    @cached_property
    def targets(self) -> dict[str, list[Target]]:
        """Where each variable is set, unless a function inside may set it at any time."""
        found = defaultdict[str, list[Target]](list)
        for node in self.nodes:
            match node:
                case ast.Name(name, ast.Store()) | ast.ExceptHandler(name=str(name)):
                    found[name].append(node)
                case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                    found[name].append(node)
        shared = {name for each in self.nodes if isinstance(each, ast.Nonlocal) for name in each.names}
        return {name: targets for name, targets in found.items() if name not in shared}

    @cached_property
    def imports(self) -> dict[str, tuple[str, str]]:
        """For each name that it imports itself, the module and the name there, if any."""
        found: dict[str, tuple[str, str]] = {}
        for node in self.nodes:
            if isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                found |= {each.asname or each.name: (module, each.name) for each in node.names}
            elif isinstance(node, ast.Import):
                for each in node.names:
                    module = each.name if each.asname else each.name.partition(".")[0]
                    found[each.asname or module] = (module, "")
        return found


class Scope(NamedTuple):
    source: Source
    module: Mapping[str, Any]

    def look_up(self, node: ast.AST) -> Any:
        """What a name that is no variable, or a path such as `errors.Refused`, holds now."""
        match node:
            case ast.Name(name) if name in self.source.imports:
                path, name = self.source.imports[name]
                module = sys.modules.get(resolve_name(path, self.module.get("__package__")))
                return _member(module, name) if name else module
            case ast.Name(name):
                return self.module.get(name, vars(builtins).get(name))
            case ast.Attribute(holder, name):
                return _member(self.look_up(holder), name)
        return None


def _member(holder: Any, name: str) -> Any:
    members: Any = vars(holder) if type(holder) is ModuleType else members_of(holder)
    return members.get("_member_map_", members).get(name)


class Outline(NamedTuple):
    # How often each of its own variables is set, without `+=`.
    variables: dict[str, int]
    yields: bool


@lru_cache(maxsize=4096)
def outline_of(function: Function) -> Outline:
    counts, shared, yields = defaultdict[str, int](int), set[str](), False
    nodes = [*ast.iter_child_nodes(function)]
    # The list grows as it is read.
    for node in nodes:
        match node:
            case ast.AugAssign(ast.Name(name)):
                counts[name] -= 1
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.MatchMapping(rest=str(name)):
                counts[name] += 1
            case ast.Nonlocal(names) | ast.Global(names):
                shared.update(names)
            case ast.Yield() | ast.YieldFrom():
                yields = True
            case _ if not isinstance(node, ast.alias) and type(defined := getattr(node, "name", None)) is str:
                counts[defined] += 1
        if not isinstance(node, Function | ast.ClassDef):
            nodes += ast.iter_child_nodes(node)
    return Outline({name: count for name, count in counts.items() if name not in shared}, yields)


def with_defaults(
    function: Function, last: Sequence[_Default], by_name: Mapping[str, _Default]
) -> Iterator[tuple[str, _Default]]:
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    yield from zip(reversed(names), reversed(last), strict=False)
    yield from by_name.items()


def definitions_of(code: CodeType, module: Mapping[str, Any]) -> list[tuple[Function, Scope]]:
    """Nothing if it has no source."""
    with _parsing:
        return [(node, Scope(source, module)) for node, source in _definitions_of(code, code.co_filename)]


@lru_cache(maxsize=4096)
def _definitions_of(code: CodeType, file: str) -> list[tuple[Function, Source]]:
    """The file is given because equal code may stand in two."""
    linecache.checkcache(file)
    line = code.co_firstlineno
    return [
        (node, _source_of(outer))
        for outer in _outermost_functions("".join(linecache.getlines(file)), file)
        if _first_line(outer) <= line <= (outer.end_lineno or 0)
        for node in _source_of(outer).functions
        if _first_line(node) == line
        and getattr(node, "name", "<lambda>") == code.co_name
        and _is_at(node, code)
    ]


def _is_at(function: Function, code: CodeType) -> bool:
    """Two lambdas may share a line."""
    if not isinstance(function, ast.Lambda):
        return True
    starts = {(line, column) for line, _, column, end in code.co_positions() if end}
    return not starts or any(
        (each.lineno, each.col_offset) in starts
        for each in ast.walk(function.body)
        if isinstance(each, ast.expr)
    )


def _first_line(function: Function) -> int:
    """As its code counts it."""
    return min(each.lineno for each in [function, *getattr(function, "decorator_list", ())])


@lru_cache(maxsize=1024)
def _outermost_functions(text: str, file: str) -> list[Function]:
    functions = []
    nodes: list[ast.AST] = [ast.parse(text, file)]
    # The list grows as it is read.
    for node in nodes:
        if isinstance(node, Function):
            functions.append(node)
        else:
            nodes += ast.iter_child_nodes(node)
    return functions


@lru_cache(maxsize=4096)
def _source_of(function: Function) -> Source:
    return Source([*ast.walk(function)])
