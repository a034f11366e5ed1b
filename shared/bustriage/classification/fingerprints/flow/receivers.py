"""Works out whose attribute `thing.name` is, as far as the code or a frame shows the thing's class."""

import ast
from collections.abc import Set
from typing import Any

from bustriage.classification.attributes import dig
from bustriage.classification.fingerprints.flow.reach import Expression, Reach
from bustriage.classification.fingerprints.flow.scopes import Scope
from bustriage.classification.fingerprints.templates import is_a_class, members_of


def members_named(
    node: ast.Attribute, scope: Scope, reach: Reach, classes: Set[type] = frozenset()
) -> list[tuple[type, Any]]:
    """Each with its class. If the thing's is not known, those of every class within reach."""
    classes = classes or known_classes(Expression(node.value, scope), reach)
    return [
        (kind, member)
        for kind, member in reach.members.get(node.attr, ())
        if not node.attr.startswith("__") and (not classes or not classes.isdisjoint(kind.__mro__))
    ]


def are_related(first: Set[type], second: Set[type]) -> bool:
    return any(a in b.__mro__ or b in a.__mro__ for a in first for b in second)


def known_classes(thing: Expression | None, reach: Reach) -> frozenset[type]:
    if thing not in reach.known_classes:
        classes = _classes_of(*thing, reach) if thing else []
        reach.known_classes[thing] = frozenset(classes if all(map(_is_definite, classes)) else ())
    return reach.known_classes[thing]


def _classes_of(node: ast.AST, scope: Scope, reach: Reach) -> list[Any]:
    match node:
        case ast.Name("self" | "cls"):
            return reach.owners.get(scope, [])
        case ast.Call(ast.Name("super")):
            owners = reach.owners.get(scope, [])
            return [base for owner in owners for base in owner.__mro__[1:] if members_of(base)]
        case ast.Name(name) if (name, scope) in reach.class_of:
            return [reach.class_of[name, scope]]
        case ast.Attribute(ast.Name(holder), name) if (f"{holder}.{name}", scope) in reach.class_of:
            return [reach.class_of[f"{holder}.{name}", scope]]
        case ast.Call(called):
            return [scope.look_up(called)]
        case ast.Name() if (thing := scope.look_up(node)) is not None:
            return [thing if is_a_class(thing) else type(thing)]
        case ast.Name(name):
            return [scope.look_up(each) for each in scope.source.declared.get(name, ())]
        case ast.Attribute(ast.Name("self"), name):
            return [_given_to(owner, name.lstrip("_"), reach) for owner in reach.owners.get(scope, ())]
    return []


def _given_to(owner: type, name: str, reach: Reach) -> Any:
    """The class that its `__init__` asks for under that name."""
    hint = dig(members_of(owner).get("__init__"), f"__annotations__.{name}")
    if not isinstance(hint, str):
        return hint
    # Its module may import that class only for a type checker.
    named = {kind for kinds in reach.owners.values() for kind in kinds if kind.__name__ == hint}
    return named.pop() if len(named) == 1 else None


def _is_definite(kind: Any) -> bool:
    """A class may fit a protocol, or `Any`, without deriving from it."""
    return (
        is_a_class(kind)
        and not vars(kind).get("_is_protocol")
        and kind.__module__ not in ("typing", "collections.abc")
    )
