"""Names the variable or attribute that an expression reads or fills."""

import ast
from typing import NamedTuple

from bustriage.classification.fingerprints.flow.assignments import assignments_before
from bustriage.classification.fingerprints.flow.reach import Expression
from bustriage.classification.fingerprints.flow.scopes import Scope

ADDS = (
    "append",
    "appendleft",
    "extend",
    "insert",
    "add",
    "update",
    "setdefault",
    "set",
    "put",
    "put_nowait",
    "write",
)
ANY_ATTRIBUTE = ".whichever `getattr` or `setattr` is given"


class Variable(NamedTuple):
    # An attribute's starts with a dot.
    name: str
    scope: Scope | None = None
    # Only what is added to it, which whoever passed it in then has too.
    is_additions: bool = False
    # For an attribute, the object that has it.
    holder: Expression | None = None
    # The only assignments that count here, if those are known.
    set_by: frozenset[ast.AST] | None = None

    @property
    def anywhere(self) -> "Variable":
        """Whatever its holder and assignment."""
        return Variable(self.name, self.scope, self.is_additions)

    @property
    def plain(self) -> "Variable":
        return Variable(self.name, self.scope)

    @property
    def additions(self) -> "Variable":
        return Variable(self.name, self.scope, is_additions=True, holder=self.holder)

    @property
    def is_a_parameter(self) -> bool:
        return bool(self.scope and self.name in self.scope.source.parameters)

    def reads(self, target: "Variable") -> bool:
        """Whether what is assigned there may be what it holds here."""
        return not (self.set_by and self.set_by.isdisjoint(target.set_by or ()))


def variable_of(node: ast.AST, scope: Scope) -> Variable:
    """The one that holds it: `found` for `found[field].append`."""
    match node:
        case ast.Name(name) if name not in scope.source.own_names:
            return Variable(name)
        case ast.Name(name, ast.Store()):
            return Variable(name, scope, set_by=frozenset([node]))
        case ast.Name(name):
            return Variable(name, scope, set_by=assignments_before(node, scope.source))
        case ast.Attribute(holder, name) if name not in ADDS:
            return Variable(f".{name}", holder=Expression(holder, scope))
        case ast.Attribute(holder) | ast.Subscript(holder) | ast.Starred(holder) | ast.Await(holder):
            return variable_of(holder, scope)
        case ast.Call(ast.Attribute(holder, "get" | "setdefault")):
            return variable_of(holder, scope)
        case ast.Call(ast.Name("getattr" | "setattr"), [holder, *_]):
            return Variable(ANY_ATTRIBUTE, holder=Expression(holder, scope))
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return Variable(f"{name}()")
    return Variable("")


def key_in(node: ast.AST) -> object:
    match node:
        case ast.Subscript(_, ast.Constant(key)):
            return key
        case ast.Call(ast.Attribute(attr="get" | "setdefault"), [ast.Constant(key), *_]):
            return key
    return None
