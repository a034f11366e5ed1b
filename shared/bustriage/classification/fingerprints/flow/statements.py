"""Reads the statements of one call. Every branch is taken."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from bustriage.classification.fingerprints.flow.calls import Calls
from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.expressions import Expressions
from bustriage.classification.fingerprints.flow.patterns import capture
from bustriage.classification.fingerprints.flow.scopes import outline_of
from bustriage.classification.fingerprints.flow.things import ANY, Arguments, Call, Site
from bustriage.classification.fingerprints.templates import is_a_class


class Statements(Expressions):
    def __init__(self, call: Call, calls: Calls) -> None:
        super().__init__(call, calls)
        self.raises: list[tuple[ast.stmt, Cell]] = []

    def read(self) -> None:
        node, call = self.call.routine.node, self.call
        for each in ast.iter_child_nodes(node.args):
            if isinstance(each, ast.arg):
                self._annotated(self.variables.with_live_value(call.variables[each.arg]), each.annotation)
        if outline_of(node).yields:
            call.result.add(self.generator)
        elif isinstance(node, ast.AsyncFunctionDef):
            call.result.add(Object(raised=call.raised, outcome=call.result))
        self._annotated(call.result, getattr(node, "returns", None))
        self._read_all([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)

    def _annotated(self, cell: Cell, annotation: ast.expr | None) -> Cell:
        """The annotation tells the class of what a library has made."""
        if annotation is None:
            return cell
        named = cache(lambda: self.heap.objects_named(ast.unparse(annotation), self.scope.module))

        def give_a_class(thing: Object) -> None:
            if thing.kind is None and thing.is_open:
                cell.take(self.heap.cell(*named()))

        cell.for_each_object(give_a_class)
        return cell

    def _read_all(self, lines: list[ast.stmt]) -> None:
        for line in lines:
            self._read(line)

    def _read(self, line: ast.stmt) -> None:
        site = self.site(line)
        match line:
            case ast.Assign(targets, value):
                cell = self.value_of(value)
                for target in targets:
                    self.assign(target, cell)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                self.assign(target, self._annotated(self.heap.cell().take(self.value_of(value)), annotation))
            case ast.AugAssign():
                self._add_to(line, site)
            case ast.Return(ast.expr() as value):
                self.call.result.take(self.heap.as_an_item(self.value_of(value)))
            case ast.For(target, items, body, otherwise) | ast.AsyncFor(target, items, body, otherwise):
                self.assign(target, self.members.items(self.value_of(items), site))
                self._read_all(body + otherwise)
            case ast.Raise() | ast.Assert():
                self._raise(line, site)
            case ast.Try() | ast.TryStar():
                self._try(line)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                self._with(items, body, site)
            case ast.Match(subject, cases):
                cell = self.value_of(subject)
                for case in cases:
                    capture(case.pattern, cell, site, self)
                    self._read_all([ast.Expr(case.guard), *case.body] if case.guard else case.body)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                function = self.heap.cell(self.routine_of(line))
                self.variables.named(name).take(function)
                for decorator in line.decorator_list:
                    self._decorate(function, decorator, self.variables.named(name))
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                self._read_all([ast.Expr(test), *body, *otherwise])
            case ast.Expr(value):
                self.value_of(value)

    def _decorate(self, function: Cell, decorator: ast.expr, into: Cell) -> None:
        given, site = Arguments([function], {}, are_guessed=True), self.site(decorator)
        self.value_of(decorator).for_each(lambda each: self.calls.call(each, given, site, into))

    def _add_to(self, line: ast.AugAssign, site: Site) -> None:
        before, added = self.value_of(line.target), self.value_of(line.value)
        after = self.heap.cell().take(before).use(self.heap.as_an_item(added))
        lists = self.heap.cell()

        def extend(holder: Object) -> None:
            if not self.members.call_own(holder, "__iadd__ __ior__ __add__", [added], site, after):
                lists.add(holder)

        before.for_each_object(extend)
        self.members.add(lists, ANY, self.members.items(added, site))
        self.assign(line.target, after)

    def _raise(self, line: ast.Raise | ast.Assert, site: Site) -> None:
        error = self.heap.cell()
        if isinstance(line, ast.Assert):
            self.value_of(line.test)
            error.add(made := Object(AssertionError))
            self.heap.stored(made).take(*map(self.value_of, filter(None, [line.msg])))
        else:
            error.take(self.value_of(line.exc) if line.exc else self.being_handled)
            self.members.store(error, "__context__", self.being_handled, site)
            if line.cause:
                self.members.store(error, "__cause__", self.value_of(line.cause), site)
            empty = Arguments([], {})
            error.for_each_object(
                lambda each: self.calls.call(each, empty, site, error) if each.as_a_class else None
            )
        self.raises.append((line, error))
        error.for_each(site.errors.add)

    @contextmanager
    def _guarded(self) -> Iterator[Cell]:
        outer, self.errors = self.errors, self.heap.cell()
        yield self.errors
        self.errors = outer

    def _try(self, line: ast.Try | ast.TryStar) -> None:
        with self._guarded() as errors:
            self._read_all(line.body)
        for handler in line.handlers:
            kinds = [*map(self.scope.look_up, getattr(handler.type, "elts", [handler.type]))]
            caught, errors = self._sorted_out(errors, kinds if handler.type else [BaseException])
            is_a_group = type(line) is ast.TryStar or any(map(_is_a_group, kinds))
            if handler.name:
                # A library's error may be caught too.
                given = self.heap.bag_of(caught) if is_a_group else Object(is_open=True)
                self.variables.set_at(handler, handler.name).take(caught).add(given)
            outer, self.being_handled = self.being_handled, caught
            self._read_all(handler.body)
            self.being_handled = outer
        self.errors.take(errors)
        self._read_all(line.orelse + line.finalbody)

    def _sorted_out(self, errors: Cell, kinds: list[Any]) -> tuple[Cell, Cell]:
        """Those that may be caught, and those that may get past."""
        caught, passing = self.heap.cell(), self.heap.cell()
        is_unclear = not all(map(is_a_class, kinds)) or any(map(_is_a_group, kinds))

        def sort(error: Object) -> None:
            if not error.as_a_class:
                is_known = not (is_unclear or error.kind is None or _is_a_group(error.kind))
                fits = is_known and issubclass(error.kind or object, tuple(kinds))
                for cell in [caught if fits else passing] if is_known else [caught, passing]:
                    cell.add(error)

        errors.for_each_object(sort)
        return caught, passing

    def _with(self, items: list[ast.withitem], body: list[ast.stmt], site: Site) -> None:
        if not items:
            self._read_all(body)
            return
        manager, entered, outer = items[0].context_expr, self.heap.cell(), self.errors
        managers = self.value_of(manager)
        if items[0].optional_vars:
            self.assign(items[0].optional_vars, entered.use(managers))
        with self._guarded() as errors:
            self._with(items[1:], body, site)
        if isinstance(manager, ast.Call) and ast.unparse(manager.func).endswith("suppress"):
            errors = self._sorted_out(errors, [*map(self.scope.look_up, manager.args)])[1]
        site = Site(self.call, site.node, outer)

        def enter(thing: Object) -> None:
            if thing.thrown:
                thing.thrown.take(errors)
                entered.take(self.members.items(self.heap.cell(thing), site))
                return
            if not self.members.call_own(thing, "__enter__ __aenter__", [], site, entered):
                entered.add(thing)
            self.members.call_own(
                thing, "__exit__ __aexit__", [self.heap.cell(), errors], site, self.heap.cell()
            )
            outer.take(errors)

        managers.for_each_object(enter)


def _is_a_group(kind: Any) -> bool:
    return is_a_class(kind) and issubclass(kind, BaseExceptionGroup)
