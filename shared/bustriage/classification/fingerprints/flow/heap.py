"""Reads and fills the fields of objects, be they made by the code that is read or there already."""

import inspect
import re
import string
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from bustriage.classification.fingerprints.flow.cells import Cell, Network, Object
from bustriage.classification.fingerprints.flow.live import (
    MOST_PARTS,
    SEQUENCES,
    all_parts_of,
    fields_of,
    is_an_apps_function,
)
from bustriage.classification.fingerprints.flow.scopes import definitions_of, with_defaults
from bustriage.classification.fingerprints.flow.things import (
    ANY,
    KEYS,
    Arguments,
    Bound,
    LibraryMethod,
    Partial,
    Routine,
)
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of

_ALL, _COPIED = "every field", "the objects that it is a copy of"
_HOLD_NOTHING = (str, type(None), bool, int, float, bytes)


class Heap:
    def __init__(self) -> None:
        self.network = Network()
        self.members_of: Callable[[Any], Mapping[str, Any]] = cache(members_of)
        self._fields_of = cache(lambda holder: [*map(fields_of, holder.live)])
        # By the ids of the values, which are kept so that no others get those.
        self._live: dict[frozenset[int], list[object]] = {}
        self._kept: list[object] = []

    def cell(self, *things: object) -> Cell:
        cell = Cell(self.network)
        cell.things.update(dict.fromkeys(things))
        return cell

    def as_an_item(self, value: Cell) -> Cell:
        item = self.cell().take(value)
        item.is_an_item = True
        return item

    def bag_of(self, contents: Cell) -> Object:
        self.stored(bag := Object(is_open=True, is_a_bag=True)).take(contents)
        return bag

    def stored(self, holder: Object, key: object = ANY) -> Cell:
        if key not in holder.stored:
            holder.stored[key] = cell = self.cell()
            if key not in (_ALL, _COPIED, KEYS):
                self.stored(holder, _ALL).take(cell)
        return holder.stored[key]

    def copy_into(self, holder: Object, original: Cell | None) -> None:
        self.stored(holder, _COPIED).take(original)

    def load(self, holders: Cell, key: object = ANY) -> Cell:
        result = self.cell().use(holders)
        holders.for_each_object(lambda each: self.read(each, key, result))
        return result

    def read(self, holder: Object, key: object, into: Cell) -> Cell:
        """Live strings go with the reading, where the trace sees all else that may come out there."""
        field = holder.read.get(key) or self._field(holder, key)
        into.held += field.held
        for each in field.things:
            into.add(each)
        return into.take(*field.sources)

    def _field(self, holder: Object, key: object) -> Cell:
        """It has the live part itself, and the cells that the code fills as its sources."""
        field = holder.read[key] = self.put(islice(self._live_parts(holder, key), MOST_PARTS))
        keys = [_ALL] if key == ANY else [KEYS] if key == KEYS else [key, ANY]
        stored = (self.stored(holder, each) for each in keys)
        return field.use(*stored, self.load(self.stored(holder, _COPIED), key))

    def _live_parts(self, holder: Object, key: object) -> Iterator[Any]:
        if key == ANY or (type(key) is int and holder.kind is list):
            return chain.from_iterable(map(all_parts_of, holder.live))
        return (each[key] for each in self._fields_of(holder) if key in each)

    def read_or_assume(self, holder: Object, key: object, into: Cell) -> None:
        """A library's object has something under any key, to which the app may add."""
        self.read(holder, key, into)
        if not holder.is_open or holder.read[key].things:
            return
        if holder.is_a_bag:
            into.add(holder)
        if not (holder.is_a_bag and key == ANY):
            for each in self._assumed_in(holder, key):
                self.stored(holder, key).add(each)

    def _assumed_in(self, holder: Object, key: object) -> list[Object]:
        bases = [each for each in (holder.kind or object).__mro__ if is_the_apps(each.__module__)]
        annotations = ((inspect.get_annotations(each).get(str(key)), each.__module__) for each in bases)
        annotation, module = next((each for each in annotations if each[0]), ("", ""))
        if (declared := (holder.kind, "declared", key)) not in holder.assumed:
            names = vars(sys.modules[module]) if module in sys.modules else {}
            holder.assumed[declared] = self.objects_named(str(annotation), names)
            for each in holder.assumed[declared]:
                each.assumed = holder.assumed
        plain = Object(is_open=True, is_assumed=True, assumed=holder.assumed)
        return holder.assumed[declared] or holder.assumed.setdefault(
            (holder if bases else None, key), [plain]
        )

    def objects_named(self, annotation: str, module: Mapping[str, Any]) -> list[Object]:
        """One of each of the app's classes in it, and a collection of those."""
        named = (module.get(each) for each in dict.fromkeys(re.findall(r"\w+", annotation)))
        found = [Object(each, is_open=True) for each in named if is_a_class(each) and self.members_of(each)]
        return [*found, self.bag_of(self.cell(*found))] if found else []

    def put(self, values: Iterable[Any], into: Cell | None = None) -> Cell:
        """Live values. Those of one class become one thing, so a long message is little more work."""
        into, alike, strings = into or self.cell(), defaultdict[object, list[Any]](list), list[Any]()
        for value in values:
            kind = type(value)
            strings += [value] if kind is string.Template or issubclass(kind, str) else ()
            if kind not in _HOLD_NOTHING:
                is_code = (
                    kind is ModuleType or is_a_class(value) or (callable(value) and not self.members_of(kind))
                )
                alike[id(value) if is_code else kind].append(value)
        into.held += tuple(strings)
        for group in alike.values():
            if (identity := frozenset(map(id, group))) not in self._live:
                self._kept.append(group)
                # A function's default may be that function.
                self._live[identity] = []
                self._live[identity] = [*self._things_for(group)]
            for thing in self._live[identity]:
                into.add(thing)
        return into

    def _things_for(self, group: list[Any]) -> Iterator[object]:
        value, kind = group[0], type(group[0])
        if is_an_apps_function(value):
            for node, scope in definitions_of(value.__code__, value.__globals__):
                defaults = with_defaults(node, value.__defaults__ or (), value.__kwdefaults__ or {})
                yield Routine(node, scope, _closure_of(value), {n: self.put([each]) for n, each in defaults})
        elif kind is MethodType:
            for holder in self.put([value.__self__]).objects:
                yield from (Bound(each, holder) for each in self.put([value.__func__]).things)
        elif kind is BuiltinMethodType and issubclass(type(value.__self__), (dict, *SEQUENCES)):
            yield from (LibraryMethod(each, value.__name__) for each in self.put([value.__self__]).objects)
        elif kind is partial:
            by_name = {name: self.put([each]) for name, each in value.keywords.items()}
            yield Partial(
                self.put([value.func]), Arguments([self.put([each]) for each in value.args], by_name)
            )
        else:
            is_seen_whole = kind in (dict, *SEQUENCES) or is_the_apps(kind.__module__)
            yield Object(kind, is_open=not is_seen_whole, live=tuple(group))


def _closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found
