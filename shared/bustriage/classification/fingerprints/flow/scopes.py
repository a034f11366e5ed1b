"""The source of one of the app's functions, with what its names stand for."""

import ast
import builtins
import linecache
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from importlib.util import resolve_name
from threading import Lock
from types import CodeType, ModuleType
from typing import Any

from bustriage.classification.fingerprints.flow.rewriting import Plainer
from bustriage.classification.fingerprints.templates import members_of

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# Functions are told apart by identity, so two threads must not each parse one.
_reading = Lock()


@dataclass(frozen=True, eq=False)
class Source:
    """A function together with those inside it, since they share its variables."""

    # The function itself comes first.
    nodes: list[ast.AST]

    @cached_property
    def own_names(self) -> frozenset[str]:
        kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.ExceptHandler
        named = (each.name for each in self.nodes[1:] if isinstance(each, kinds) and each.name)
        return frozenset([*self.declared, *named])

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(each.arg for each in self.nodes if isinstance(each, ast.arg))

    @cached_property
    def functions(self) -> list[Function]:
        return [each for each in self.nodes if isinstance(each, Function)]

    @cached_property
    def called(self) -> frozenset[ast.expr]:
        return frozenset(each.func for each in self.nodes if isinstance(each, ast.Call))

    @cached_property
    def yields(self) -> bool:
        return any(isinstance(each, ast.Yield) for each in self.nodes)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: each for each in self.nodes for child in ast.iter_child_nodes(each)}

    @cached_property
    def targets(self) -> dict[str, list[ast.Name | ast.ExceptHandler]]:
        """Where each variable is set, unless a function inside may set it at any time."""
        found = defaultdict[str, list[ast.Name | ast.ExceptHandler]](list)
        for node in self.nodes:
            match node:
                case ast.Name(name, ast.Store()) | ast.ExceptHandler(name=str(name)):
                    found[name].append(node)
        shared = {name for each in self.nodes if isinstance(each, ast.Nonlocal) for name in each.names}
        return {name: targets for name, targets in found.items() if name not in shared}

    @cached_property
    def declared(self) -> dict[str, list[ast.AST]]:
        """For each variable, its annotation or what is called to make it, wherever it is set."""
        classes: dict[ast.AST, ast.AST] = {}
        found = defaultdict[str, list[ast.AST]](list)
        for node in self.nodes:
            match node:
                case ast.Assign([target], ast.Call(kind)) | ast.AnnAssign(target, kind):
                    classes[target] = kind
                case ast.arg(name, annotation):
                    found[name].append(annotation or node)
                case ast.Name(name, ast.Store()):
                    found[name].append(classes.get(node, node))
        return found

    @cached_property
    def set_once(self) -> frozenset[str]:
        """The variables that have one value throughout a call."""
        loops = ast.For | ast.AsyncFor | ast.While | ast.comprehension
        repeated = [each for each in self.nodes[1:] if isinstance(each, loops | Function)]
        changing = {
            each.arg if isinstance(each, ast.arg) else each.id
            for loop in repeated
            for each in ast.walk(loop)
            if isinstance(each, ast.arg) or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        }
        return frozenset(name for name, places in self.declared.items() if len(places) == 1) - changing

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

    @cached_property
    def paths(self) -> list[ast.expr]:
        """Each name or dotted name once."""
        named = (each for each in self.nodes if isinstance(each, ast.Name | ast.Attribute))
        return [*{ast.dump(each): each for each in named if not isinstance(each.ctx, ast.Store)}.values()]


@dataclass(frozen=True)
class Scope:
    source: Source
    module: Mapping[str, Any] = field(compare=False)

    def look_up(self, node: ast.AST) -> Any:
        """What a name from the module, or a path such as `texts.BY_CODE["gone"]`, holds now."""
        match node:
            case ast.Name(name) if name in self.source.imports:
                path, name = self.source.imports[name]
                module = sys.modules.get(resolve_name(path, self.module.get("__package__")))
                return _member(module, name) if name else module
            case ast.Name(name) if name not in self.source.own_names:
                return self.module.get(name, vars(builtins).get(name))
            case ast.Attribute(holder, name):
                return _member(self.look_up(holder), name)
            case ast.Subscript(holder, ast.Constant(key)) if type(table := self.look_up(holder)) is dict:
                return table.get(key)
        return None

    def named(self) -> list[Any]:
        return [*map(self.look_up, self.source.paths)]


def _member(holder: Any, name: str) -> Any:
    return (vars(holder) if type(holder) is ModuleType else members_of(holder)).get(name)


def scopes_of(code: CodeType, module: Mapping[str, Any]) -> list[Scope]:
    """Nothing if it has no source, and several if they share its line."""
    with _reading:
        return [Scope(each, module) for each in _sources_of(code, code.co_filename)]


def first_line(function: Function) -> int:
    """As its code counts it."""
    return min(each.lineno for each in [function, *getattr(function, "decorator_list", ())])


@lru_cache(maxsize=2048)
def _sources_of(code: CodeType, file: str) -> list[Source]:
    """The file is given because equal code may stand in two."""
    linecache.checkcache(file)
    functions = _outermost_functions("".join(linecache.getlines(file)), file)
    line = code.co_firstlineno
    return [_source_of(each) for each in functions if first_line(each) <= line <= (each.end_lineno or 0)]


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
    return Source([*ast.walk(Plainer().visit(function))])
