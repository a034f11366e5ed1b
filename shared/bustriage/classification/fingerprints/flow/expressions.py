"""Reads the expressions of one call into cells."""

import ast
from collections.abc import Mapping

from bustriage.classification.fingerprints.flow.calls import Calls
from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.scopes import Function, with_defaults
from bustriage.classification.fingerprints.flow.tasks import wait_for
from bustriage.classification.fingerprints.flow.things import (
    ANY,
    KEYS,
    Arguments,
    Call,
    LibraryMethod,
    Routine,
    Site,
)
from bustriage.classification.fingerprints.flow.variables import Variables, as_a_key

_OPERATORS = {ast.Add: "add", ast.BitOr: "or"}
_FILL_IN = ("format", "format_map", "substitute", "safe_substitute")


class Expressions:
    def __init__(self, call: Call, calls: Calls) -> None:
        self.call, self.calls, self.heap, self.members = call, calls, calls.heap, calls.members
        self.scope = call.routine.scope
        self.variables = Variables(
            call, self.heap, None if call.level is None else calls.stack[call.level].frame
        )
        # Where an error goes from the code that is being read.
        self.errors = call.raised
        self.being_handled = self.heap.cell()
        self.generator = Object(raised=call.raised, thrown=self.heap.cell())
        # The result of each call in it, and its arguments.
        self.called: list[tuple[ast.Call, Cell, Arguments]] = []

    def site(self, node: ast.AST) -> Site:
        return Site(self.call, node, self.errors)

    def value_of(self, node: ast.expr) -> Cell:
        if isinstance(node, ast.Name):
            return self.variables.read_at(node)
        cell = self._evaluated(node)
        cell.node = node
        return cell

    def _evaluated(self, node: ast.expr) -> Cell:
        cell, site = self.heap.cell(), self.site(node)
        match node:
            case ast.Call():
                self._call(node, site, cell)
            case ast.Attribute(holder, name):
                cell = self.members.attribute(holders := self.value_of(holder), name, site)
                cell.use(self._as_a_template(holders) if name in _FILL_IN else holders)
                cell.key = name
            case ast.Subscript(holder, ast.Slice()):
                self._list_from(self.value_of(holder), site, cell)
            case ast.Subscript(holder, key):
                self.value_of(key)
                cell = self.item_of(self.value_of(holder), self.key_in(key), site)
            case ast.JoinedStr(pieces):
                fills = [self.value_of(each.value) for each in pieces if isinstance(each, ast.FormattedValue)]
                self.members.text_of(fills, site, cell)
            case ast.BinOp(left, operator, right):
                self.combine(self.value_of(left), operator, self.value_of(right), site, cell)
            case ast.IfExp(test, either, otherwise):
                self.value_of(test)
                cell.take(self.value_of(either), self.value_of(otherwise))
            case ast.BoolOp(_, values):
                cell.take(*map(self.value_of, values))
            case ast.NamedExpr(target, value):
                self.assign(target, cell.take(self.value_of(value)))
            case ast.Await(task):
                wait_for(cell.take(self.value_of(task)), self.errors)
            case ast.Yield() | ast.YieldFrom():
                self._yield(node, site)
            case ast.Lambda():
                cell.add(self.routine_of(node))
            case _:
                self._collection(node, site, cell)
        return cell

    def _collection(self, node: ast.expr, site: Site, into: Cell) -> None:
        made = Object()
        fields: list[tuple[object, ast.expr]]
        for loop in getattr(node, "generators", ()):
            self.assign(loop.target, self.members.items(self.value_of(loop.iter), site))
            for test in loop.ifs:
                self.value_of(test)
        match node:
            case ast.List(values) | ast.Set(values) | ast.Tuple(values):
                is_counted = type(node) is ast.Tuple and not any(type(each) is ast.Starred for each in values)
                fields = [(at if is_counted else ANY, each) for at, each in enumerate(values)]
            case ast.Starred(values):
                into.take(self.members.items(self.value_of(values), site))
                return
            case ast.Dict(keys, values):
                pairs = [*zip(keys, values, strict=True)]
                fields = [(self.key_in(key), value) for key, value in pairs if key]
                fields += ((KEYS, key) for key in keys if key and self.key_in(key) == ANY)
                for _, unpacked in (each for each in pairs if not each[0]):
                    self.heap.copy_into(made, self.value_of(unpacked))
            case ast.DictComp(key, value):
                fields = [(KEYS, key), (ANY, value)]
            case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item):
                fields = [(ANY, item)]
                made.raised = self.errors if type(node) is ast.GeneratorExp else None
            case _:
                # Only its effects count, as those of a comparison do.
                for part in ast.iter_child_nodes(node):
                    if isinstance(part, ast.expr):
                        self.value_of(part)
                return
        for at, value in fields:
            self.heap.stored(made, at).take(self.value_of(value))
        into.add(made)

    def _call(self, node: ast.Call, site: Site, into: Cell) -> None:
        given = self._arguments_of(node)
        self.called.append((node, into, given))
        match node.func:
            case ast.Attribute(ast.Name("sys" | "traceback"), "exception" | "exc_info" | "format_exc"):
                into.take(self.being_handled).add(self.heap.bag_of(self.being_handled))
                return
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                functions = self._inherited(name, site)
            case ast.Attribute(holder, name):
                holders = self.value_of(holder)
                functions = self.members.attribute(holders, name, site, is_called=True)
                self._call_on_text(holders, name, given, site, into)
                into.key = given.key if name in ("get", "setdefault") and given.key != ANY else None
            case called:
                functions = self.value_of(called)
        functions.for_each(lambda each: self.calls.call(each, given, site, into))

    def _call_on_text(self, text: Cell, name: str, given: Arguments, site: Site, into: Cell) -> None:
        values = [
            *given.in_order,
            *given.by_name.values(),
            *filter(None, [given.unpacked, given.unpacked_names]),
        ]
        # A separator is no sentence.
        if name == "join" and len(values) == 1:
            into.separator = text
            self.members.text_of([self.members.items(values[0], site)], site, into)
            return
        into.use(self._as_a_template(text) if name in _FILL_IN else text)
        if name in (*_FILL_IN, "replace"):
            self.members.text_of(values, site, into)
        elif "split" in name:
            into.add(Object())

    def _arguments_of(self, node: ast.Call) -> Arguments:
        first = next((at for at, each in enumerate(node.args) if type(each) is ast.Starred), len(node.args))
        unpacked = None
        match node.args[first:]:
            case [ast.Starred(only)]:
                unpacked = self.value_of(only)
            case [_, *_] as rest:
                unpacked = self.value_of(ast.List(rest))
        names = [self.value_of(each.value) for each in node.keywords if not each.arg]
        return Arguments(
            [*map(self.value_of, node.args[:first])],
            {each.arg: self.value_of(each.value) for each in node.keywords if each.arg},
            unpacked,
            self.heap.cell().take(*names) if names else None,
            self.key_in(node.args[0]) if node.args else ANY,
        )

    def _inherited(self, name: str, site: Site) -> Cell:
        methods, taken = self.heap.cell(), self.call.routine.node.args.args[:1]
        outer = self.call.routine.outer
        own_class = outer.get("__class__") if isinstance(outer, Mapping) else None

        def find(holder: Object) -> None:
            if not self.members.get_own(holder, name, site, methods, after=own_class or object):
                methods.add(LibraryMethod(holder, name))

        for each in taken:
            self.call.variables[each.arg].for_each_object(find)
        return methods

    def combine(self, left: Cell, operator: ast.operator, right: Cell, site: Site, into: Cell) -> None:
        if isinstance(operator, ast.Mod):
            self.members.text_of([self._as_a_template(left), right], site, into)
            return
        right = self.heap.cell() if isinstance(operator, ast.Sub) else right
        both, name = self.heap.cell().take(left, right), f"__{_OPERATORS.get(type(operator))}__"
        into.use(left, right)

        def collect(thing: Object) -> None:
            if not self.members.call_own(thing, name, [right], site, into):
                site.once(name, lambda: self._list_from(both, site, into))

        both.for_each_object(collect)

    def _list_from(self, collections: Cell, site: Site, into: Cell) -> None:
        self.heap.stored(made := Object()).take(self.members.items(collections, site))
        into.use(collections).add(made)

    def _as_a_template(self, text: Cell) -> Cell:
        template = self.heap.cell().use(text)
        template.is_a_template = True
        return template

    def _yield(self, node: ast.Yield | ast.YieldFrom, site: Site) -> None:
        if node.value:
            value = self.value_of(node.value)
            value = value if isinstance(node, ast.Yield) else self.members.items(value, site)
            self.heap.stored(self.generator).take(self.heap.as_an_item(value))
        self.errors.take(self.generator.thrown)

    def routine_of(self, node: Function) -> Routine:
        pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        defaults = with_defaults(node, node.args.defaults, {name.arg: each for name, each in pairs if each})
        return Routine(node, self.scope, self.call, {name: self.value_of(each) for name, each in defaults})

    def key_in(self, node: ast.expr) -> object:
        """A constant, a class or a member of an enum, also as the argument of this call."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id in self.call.variables:
            return self.variables.only_value_of(node.id)
        return as_a_key(self.scope.look_up(node))

    def item_of(self, holders: Cell, key: object, site: Site) -> Cell:
        item = self.members.items(holders, site, key)
        item.key = None if key == ANY else key
        return item

    def assign(self, target: ast.expr, value: Cell) -> None:
        site = self.site(target)
        match target:
            case ast.Name(name):
                self.variables.set_at(target, name).take(value)
            case ast.Tuple(parts) | ast.List(parts):
                is_counted = not any(isinstance(each, ast.Starred) for each in parts)
                for at, part in enumerate(parts):
                    self.assign(part, self.item_of(value, at if is_counted else ANY, site))
            case ast.Starred(rest):
                self.heap.stored(made := Object()).take(value)
                self.assign(rest, self.heap.cell(made))
            case ast.Attribute(holder, name):
                self.members.store(self.value_of(holder), name, value, site)
            case ast.Subscript(holder, key):
                holders = self.value_of(holder)
                value = self.members.items(value, site) if isinstance(key, ast.Slice) else value
                self.members.store(holders, self.key_in(key), self.heap.as_an_item(value), site)
                if self.key_in(key) == ANY:
                    self.members.store(holders, KEYS, self.value_of(key), site)
