"""Finds the cell that a name stands for in one call."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from types import FrameType
from typing import Any

from bustriage.classification.fingerprints.flow.assignments import assignments_before
from bustriage.classification.fingerprints.flow.cells import Cell
from bustriage.classification.fingerprints.flow.heap import Heap
from bustriage.classification.fingerprints.flow.scopes import outline_of
from bustriage.classification.fingerprints.flow.things import ANY, Call
from bustriage.classification.fingerprints.templates import is_a_class


@dataclass
class Variables:
    call: Call
    heap: Heap
    # Set if the call is on the error's stack.
    frame: FrameType | None

    def set_at(self, target: ast.AST, name: str) -> Cell:
        if name not in self.call.variables:
            return self.named(name, is_set=True)
        if target not in self.call.variables:
            self.call.variables[target] = cell = self.heap.cell()
            cell.name = name
            self.call.variables[name].take(self.with_live_value(cell))
        return self.call.variables[target]

    def read_at(self, node: ast.Name) -> Cell:
        targets = (
            assignments_before(node, self.call.routine.scope.source)
            if node.id in self.call.variables
            else None
        )
        if not targets:
            return self.named(node.id)
        if len(cells := [self.set_at(each, node.id) for each in targets]) == 1:
            return cells[0]
        either = self.heap.cell().take(*cells)
        either.name = node.id
        return either

    def named(self, name: str, *, is_set: bool = False) -> Cell:
        outer: Call | Mapping[str, Any] = self.call
        while isinstance(outer, Call):
            if name in outer.variables:
                return outer.variables[name]
            outer = outer.routine.outer
        cell = self.heap.cell()
        cell.name = name
        scope = self.call.routine.scope
        if name in scope.source.imports or (name not in outer and name not in scope.module):
            return self.heap.put([scope.look_up(ast.Name(name))], cell)
        (table,) = self.heap.put([outer if name in outer else scope.module]).objects
        return self.heap.stored(table, name) if is_set else self.heap.read(table, name, cell)

    def only_value_of(self, name: str) -> object:
        """As a key, if it is a parameter and the call shows its value."""
        if outline_of(self.call.routine.node).variables[name] != 1 or self.call.is_shared:
            return ANY
        cells, values = [self.call.variables[name]], set[object]()
        # The list grows as it is read.
        for cell in cells:
            if isinstance(cell.node, ast.Constant):
                values.add(cell.node.value)
            elif cell.objects:
                values.update(as_a_key(each.live[0]) if len(each.live) == 1 else ANY for each in cell.objects)
            elif cell.name and cell.sources:
                cells += (each for each in cell.sources if each not in cells)
            else:
                return ANY
        return values.pop() if len(values) == 1 else ANY

    def with_live_value(self, variable: Cell) -> Cell:
        """If it is set in several places, the frame does not show which of them the value is from."""
        if self.frame:
            value = self.frame.f_locals.get(variable.name)
            if outline_of(self.call.routine.node).variables[variable.name] == 1:
                self.heap.put([value], variable)
            else:
                variable.last_value = value
        return variable


def as_a_key(value: Any) -> object:
    return value if is_a_class(value) or issubclass(type(value), Enum) else ANY
