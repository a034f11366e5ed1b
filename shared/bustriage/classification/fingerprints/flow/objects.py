"""Follows a variable back to where its object is made, to tell two objects apart."""

import ast
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from bustriage.classification.fingerprints.flow.calls import functions_named
from bustriage.classification.fingerprints.flow.reach import Expression, Reach
from bustriage.classification.fingerprints.flow.receivers import are_related, known_classes
from bustriage.classification.fingerprints.flow.sharing import choices_in
from bustriage.classification.fingerprints.flow.stores import stores_in
from bustriage.classification.fingerprints.flow.variables import Variable, variable_of
from bustriage.classification.fingerprints.templates import is_a_class, members_of

_MOST_STEPS = 100

# A variable stands for the default value of a field.
Source = Expression | Variable


class Ends(NamedTuple):
    found: frozenset[Any]
    # Where the way back cannot be followed further.
    loose: frozenset[Source]

    @property
    def all_or_none(self) -> frozenset[Any]:
        return frozenset() if self.loose else self.found


class Objects:
    def __init__(self, reach: Reach) -> None:
        self._reach, self._stores = reach, stores_in(reach)
        self._known: dict[tuple[Expression, object], Ends] = {}

    def makers_of(self, thing: Expression) -> Ends:
        """The calls that make it, if it is of one of the app's classes."""
        return self._ends_of(thing, self._as_a_maker)

    def classes_of(self, thing: Expression) -> frozenset[type]:
        return self._ends_of(thing, self._as_classes).all_or_none

    def _ends_of(self, thing: Expression, read: Callable[[Source], Collection[Any]]) -> Ends:
        if (key := (thing, read)) not in self._known:
            # The way back may lead to itself.
            self._known[key] = Ends(frozenset(), frozenset([thing]))
            self._known[key] = self._walk_back(thing, read)
        return self._known[key]

    def _walk_back(self, thing: Expression, read: Callable[[Source], Collection[Any]]) -> Ends:
        found, loose, sources = set[Any](), set[Source](), list[Source]([thing])
        # The list grows as it is read.
        for source in sources:
            if ends := read(source):
                found.update(ends)
                continue
            earlier = self._before(source) if isinstance(source, Expression) else []
            if earlier and len(sources) + len(earlier) <= _MOST_STEPS:
                sources += (each for each in earlier if each not in sources and not _is_none(each))
            else:
                loose.add(source)
        return Ends(frozenset(found), frozenset(loose))

    def _as_a_maker(self, source: Source) -> list[Source]:
        if isinstance(source, Variable) or _makes_an_object(source):
            return [source]
        # Each call of a factory makes another, unless a decorator keeps the first.
        functions = self._called_at(source)
        is_plain = not any(getattr(each.node, "decorator_list", ()) for each in functions)
        results = _results_of(functions)
        return [source] if is_plain and results and all(map(_makes_an_object, results)) else []

    def _as_classes(self, source: Source) -> frozenset[type]:
        # A `with` may give another object than its own.
        if isinstance(source, Variable) or type(source.scope.source.parents.get(source.node)) is ast.withitem:
            return frozenset()
        return known_classes(source, self._reach)

    def _before(self, thing: Expression) -> list[Source]:
        node, scope = thing
        match node:
            case ast.Name():
                return [*self._in_variable(variable_of(node, scope))]
            case ast.Attribute(holder, name):
                return self._in_attribute(Expression(holder, scope), name)
            case ast.Call():
                return [*_results_of(self._called_at(thing))]
        return [Expression(each, scope) for each in _values_of(node)]

    def _in_variable(self, variable: Variable) -> list[Expression]:
        if variable.scope is None:
            return []
        stores = [each for each in self._stores.get(variable.anywhere, ()) if variable.reads(each.variable)]
        is_from_outside = variable.is_a_parameter and not any(each.call for each in stores)
        return (
            [] if is_from_outside else [each.value for each in stores if isinstance(each.value, Expression)]
        )

    def _in_attribute(self, holder: Expression, name: str) -> list[Source]:
        classes = self.classes_of(holder)
        if not (classes and all(map(members_of, classes))):
            return []
        attribute = Variable(f".{name}")
        found: list[Source] = [attribute] if any(name in _fields_of(each) for each in classes) else []
        for store in self._stores.get(attribute, ()):
            written = known_classes(store.variable.holder, self._reach)
            if not written or are_related(classes, written):
                found.append(store.value)
        return found

    def _called_at(self, call: Expression) -> list[Expression]:
        """Nothing if a library's function may be meant."""
        match call:
            case Expression(ast.Call(called), scope) if not is_a_class(function := scope.look_up(called)):
                holder = Expression(called.value, scope) if isinstance(called, ast.Attribute) else None
                if function is not None:
                    return functions_named(called, scope, self._reach)
                if holder and (classes := self.classes_of(holder)):
                    return functions_named(called, scope, self._reach, classes)
        return []


def _makes_an_object(source: Expression) -> bool:
    if not isinstance(source.node, ast.Call):
        return False
    kind = source.scope.look_up(source.node.func)
    return getattr(source.node.func, "id", "") == "cls" or (is_a_class(kind) and bool(members_of(kind)))


def _results_of(functions: list[Expression]) -> list[Expression]:
    return [
        Expression(each.value, home)
        for function, home in functions
        for each in ast.walk(function)
        if isinstance(each, ast.Return | ast.Yield) and each.value
    ]


def _values_of(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.IfExp() | ast.BoolOp():
            return choices_in(node)
        case ast.Subscript(ast.Tuple(values) | ast.List(values), ast.Slice()):
            return values
        case ast.Subscript(ast.Tuple(values), ast.Constant(int(at))):
            return values[at : at + 1]
        case ast.Await(only):
            return [only]
    return []


def _fields_of(kind: type) -> Collection[str]:
    members: Any = members_of(kind)
    return members.get("__dataclass_fields__") or members.get("__pydantic_fields__") or ()


def _is_none(source: Source) -> bool:
    return isinstance(source, Expression) and getattr(source.node, "value", "") is None
