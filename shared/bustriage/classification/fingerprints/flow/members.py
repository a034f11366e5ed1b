"""Works out an object's attributes, items and text, with the app's properties and special methods."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partialmethod, singledispatchmethod
from typing import Any

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.heap import Heap
from bustriage.classification.fingerprints.flow.live import is_written
from bustriage.classification.fingerprints.flow.things import ANY, KEYS, Arguments, Bound, LibraryMethod, Site
from bustriage.classification.fingerprints.templates import is_the_apps, unwrapped

ADD_ONE = ("append", "appendleft", "insert", "add", "set", "put", "put_nowait", "write", "add_note")
ADD_MANY = ("extend", "extendleft", "update", "writelines")


@dataclass
class Members:
    heap: Heap
    # Calls a thing, and puts the result into the cell.
    call: Callable[[object, Arguments, Site, Cell], None]

    def attribute(self, holders: Cell, name: str, site: Site, *, is_called: bool = False) -> Cell:
        result = self.heap.cell().use(holders)

        def get(holder: Object) -> None:
            if self.get_own(holder, name, site, result):
                return
            self.call_own(holder, "__getattr__", [], site, result)
            if name == "__dict__":
                result.add(holder)
            elif is_called or name in ADD_ONE + ADD_MANY:
                self._get_to_call(holder, name, result)
            else:
                self.heap.read_or_assume(holder, name, result)

        holders.for_each_object(get)
        return result

    def _get_to_call(self, holder: Object, name: str, into: Cell) -> None:
        """It may be a function that the object or module stores. An item of a table is no such one."""
        has_attributes = holder.kind is not dict and (holder.live or self.heap.members_of(holder.kind))
        if has_attributes:
            self.heap.read(holder, name, into)
        else:
            into.take(self.heap.stored(holder, name))
        if not (has_attributes and holder.read[name].things):
            into.add(LibraryMethod(holder, name))

    def any_attribute(self, holders: Cell, site: Site) -> Cell:
        result = self.heap.load(holders)

        def get(holder: Object) -> None:
            for name in self.heap.members_of(holder.as_a_class or holder.kind):
                if not name.startswith("__"):
                    self.get_own(holder, name, site, result)

        holders.for_each_object(get)
        return result

    def get_own(self, holder: Object, name: str, site: Site, into: Cell, after: type | None = None) -> bool:
        """From its class, if the app has written that. False if the object may store it instead."""
        heap, kind = self.heap, holder.as_a_class or holder.kind
        if kind is None or (member := self._member(kind, name, after)) is None:
            return False
        if self.heap.members_of(type(member)) and not holder.as_a_class:
            for descriptor in heap.put([member]).objects:
                self.call_own(descriptor, "__get__", [heap.cell(holder)], site, into)
        if not hasattr(type(member), "__get__"):
            heap.put([member], into)
            return False
        if not callable(function := _function_of(member)):
            return False
        for each in heap.put([function]).things:
            if type(member) is classmethod:
                into.add(Bound(each, *heap.put([kind]).things))
            elif type(member) is staticmethod or holder.as_a_class:
                into.add(each)
            elif type(member) in (property, cached_property):
                self.call(Bound(each, holder), Arguments([], {}), site, into)
            else:
                into.add(Bound(each, holder))
        if type(member) is cached_property:
            heap.stored(holder, name).take(into)
        return type(member) is not cached_property

    def _member(self, kind: type, name: str, after: type | None) -> Any:
        if after is None:
            return self.heap.members_of(kind).get(name)
        later = kind.__mro__[kind.__mro__.index(after) + 1 :] if after in kind.__mro__ else ()
        found = (vars(each)[name] for each in later if is_the_apps(each.__module__) and name in vars(each))
        return next(found, None)

    def call_own(self, holder: Object, names: str, given: list[Cell], site: Site, into: Cell) -> bool:
        """The first of these methods that the app has written. False if there is none."""
        own = self.heap.members_of(holder.kind)
        if name := next((each for each in names.split() if is_written(own.get(each))), None):
            for function in self.heap.put([own[name]]).things:
                self.call(Bound(function, holder), Arguments(given, {}), site, into)
        return bool(name)

    def items(self, holders: Cell, site: Site, key: object = None) -> Cell:
        """With no key, a dictionary's keys too. To read a generator is to run it."""
        iterators = self.heap.cell()
        result = self.heap.cell().use(holders, iterators)

        def get(holder: Object, *, is_an_iterator: bool = False) -> None:
            site.errors.take(holder.raised)
            self.call_own(holder, "__next__ __anext__ __getitem__", [], site, result)
            if is_an_iterator or not self.call_own(holder, "__iter__ __aiter__", [], site, iterators):
                self.heap.read_or_assume(holder, ANY if is_an_iterator or key is None else key, result)
                if key is None:
                    self.heap.read(holder, KEYS, result)

        holders.for_each_object(get)
        iterators.for_each_object(lambda each: get(each, is_an_iterator=True))
        return result

    def store(self, holders: Cell, key: object, value: Cell, site: Site) -> None:
        heap = self.heap

        def put(holder: Object) -> None:
            heap.stored(holder, key).take(value)
            self.call_own(holder, "__setitem__ __setattr__", [heap.cell(), value], site, heap.cell())
            if type(member := heap.members_of(holder.kind).get(str(key))) is property:
                for setter in heap.put([member.fset]).things:
                    self.call(Bound(setter, holder), Arguments([value], {}), site, heap.cell())
            for descriptor in heap.put([member] if heap.members_of(type(member)) else []).objects:
                self.call_own(descriptor, "__set__", [heap.cell(holder), value], site, heap.cell())

        holders.for_each_object(put)

    def add(self, holders: Cell, key: object, value: Cell) -> None:
        item = self.heap.as_an_item(value)
        holders.for_each_object(lambda each: self.heap.stored(each, key).take(item))

    def text_of(self, values: list[Cell], site: Site, into: Cell) -> Cell:
        """Most texts go into a log, so what is inside the values is read only if a trace gets there."""
        parts = self.heap.cell()

        def word(thing: Object) -> None:
            if not (thing.as_a_class or self.call_own(thing, "__str__ __repr__", [], site, parts)):
                for key in ["message"] if thing.is_an_error else [ANY, KEYS]:
                    self.heap.read(thing, key, parts)

        parts.when_traced = lambda: parts.take(*values).for_each_object(word)
        return into.use(*values, parts)


def _function_of(member: Any) -> Any:
    if type(member) is singledispatchmethod:
        return member.dispatcher
    if type(member) in (cached_property, partialmethod):
        return member.func
    return member.fget if type(member) is property else unwrapped(member)
