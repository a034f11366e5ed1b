"""One call of a library's code, and the shapes that its result may have."""

from dataclasses import dataclass, replace
from functools import cached_property

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.heap import Heap
from bustriage.classification.fingerprints.flow.making import run_hooks
from bustriage.classification.fingerprints.flow.members import Members
from bustriage.classification.fingerprints.flow.things import Arguments, Site


@dataclass
class LibraryCall:
    members: Members
    given: Arguments
    site: Site
    result: Cell

    @property
    def heap(self) -> Heap:
        return self.members.heap

    @cached_property
    def values(self) -> list[Cell]:
        """The arguments that have no name."""
        unpacked = self.given.unpacked
        return [*self.given.in_order, *([self.items_of(unpacked)] if unpacked else ())]

    def argument(self, at: int) -> Cell:
        return self.values[at] if at < len(self.values) else self.heap.cell()

    def with_arguments(self, given: Arguments) -> "LibraryCall":
        return replace(self, given=given)

    def items_of(self, *collections: Cell) -> Cell:
        return self.members.items(self.heap.cell().take(*collections), self.site)

    def give_list(self, items: Cell) -> Object:
        self.heap.stored(made := self.site.once("list", Object)).take(items)
        self.result.add(made)
        return made

    def give_rows(self, columns: list[Cell]) -> None:
        row = self.site.once("row", Object)
        for at, column in enumerate(columns):
            self.heap.stored(row, at).take(column)
        self.give_list(self.heap.cell(row))

    def give_somewhere(self, contents: Cell) -> Object:
        """The result is one of them, or has them inside."""
        bag = self.site.once("bag", lambda: Object(is_open=True, is_a_bag=True))
        self.heap.stored(bag).take(contents)
        self.result.take(contents).add(bag)
        return bag

    def guess_of(self, kind: type) -> Object:
        def guess() -> Object:
            made = Object(kind, is_open=True, is_a_guess=True)
            run_hooks(made, self.site, self.members, self.heap.cell())
            return made

        return self.site.once(kind, guess)

    def do_anything(self, *, passes_on: bool) -> None:
        """It may call the functions that it is given, and make objects of the classes."""
        heap, given = self.heap, self.given
        values = heap.cell().take(*self.values, *given.by_name.values())
        items, results = self.items_of(values), heap.cell()
        bag, passed = self.give_somewhere(results), Arguments([items, items], {}, are_guessed=True)
        if passes_on:
            results.take(items)
            heap.copy_into(bag, values)
            self.result.use(values)
            for name, value in given.by_name.items():
                heap.stored(bag, name).take(value)

        def use(thing: object) -> None:
            if type(thing) is not Object:
                if not given.are_guessed:
                    self.members.call(thing, passed, self.site, results)
            elif thing.as_a_class and heap.members_of(thing.as_a_class):
                results.add(self.guess_of(thing.as_a_class))
            elif thing.is_a_guess or (passes_on and heap.members_of(thing.kind)):
                results.add(thing)

        values.for_each(use)
