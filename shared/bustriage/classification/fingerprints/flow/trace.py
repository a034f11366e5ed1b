"""Follows an error's text back from the statement that raised or made it, to all that it is made from."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

from bustriage.classification.errors import Place
from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.flow.entries import Entries, Filled, Met
from bustriage.classification.fingerprints.flow.frames import frames_of
from bustriage.classification.fingerprints.flow.objects import Objects
from bustriage.classification.fingerprints.flow.origins import Origin, origins_of, within
from bustriage.classification.fingerprints.flow.raises import Raises
from bustriage.classification.fingerprints.flow.reach import Expression, held_by, reach_of
from bustriage.classification.fingerprints.flow.scopes import scopes_of
from bustriage.classification.fingerprints.flow.sharing import Under, may_be_one
from bustriage.classification.fingerprints.flow.stores import stores_in
from bustriage.classification.fingerprints.flow.variables import ANY_ATTRIBUTE, Variable
from bustriage.classification.fingerprints.templates import is_a_class, is_the_apps, members_of

_MOST_STEPS = 50_000
_MOST_PARTS_APART = 3
_LISTS_FIELDS = ("__annotations__", "__pydantic_core_schema__")


class Trace:
    def __init__(self, raised: Raised) -> None:
        self.frames = frames_of(raised)
        self._reach = reach_of(raised.error, self.frames)
        self._stores = stores_in(self._reach)
        self._objects = Objects(self._reach)
        self._entries = Entries(self._reach, self._objects)
        self._raises = Raises(self._reach, self.frames, self._objects)
        statements = [*_statements_of(raised)]
        self._origins = [*map(Origin, statements), *within(type(raised.error))]
        self._parts_read = defaultdict[Origin, set[object]](set)
        self._met = set[object](self._entries.on_the_stack(self.frames))
        # The error may have been made in a function that has returned.
        self._met.update(each.scope for each in statements if each.scope not in self.frames.scopes)
        self._waiting_for = defaultdict[object, list[Origin]](list)

    def steps(self) -> Iterator[tuple[Origin, list[Origin]]]:
        """Each origin, the nearest first, with those that are one step behind it."""
        taken = 0
        # The list grows as it is read.
        for origin in self._origins:
            if taken > _MOST_STEPS:
                return
            is_joined = origin.is_joined or separator_in(origin.place) is not None
            earlier = [each._replace(is_joined=is_joined) for each in self._behind(origin)]
            taken += len(earlier)
            yield origin, earlier
            self._add([*earlier, *self._released_by(origin)])

    def _behind(self, origin: Origin) -> Iterator[Origin]:
        match place := origin.place:
            case Variable():
                yield from self._stored_in(place, origin)
                yield from self._held_in(place, origin)
            case Expression():
                yield from origins_of(place, origin, self._reach, self._raises)
            case Filled():
                yield from self._entries.behind(place)
            case type():
                yield from map(Origin, _classes_beside(place))

    def _stored_in(self, variable: Variable, origin: Origin) -> Iterator[Origin]:
        yield origin._replace(place=variable.additions)
        if variable.holder:
            yield origin._replace(place=variable._replace(name=ANY_ATTRIBUTE))
        for store in self._stores.get(variable.anywhere, []):
            needs = self._entries.needed_for(store, variable)
            if needs is None or not variable.reads(store.variable):
                continue
            if not variable.is_additions or (isinstance(store.value, Variable) and store.key is None):
                yield Origin(store.value, store.under or origin.part, origin.is_an_item, needs=needs)
            elif _is_read(store.key, origin.part):
                yield Origin(store.value, is_an_item=True, needs=needs)
            else:
                continue
            yield from (
                each._replace(needs=each.needs or needs) for each in self._entries.to(store, variable)
            )

    def _held_in(self, variable: Variable, origin: Origin) -> Iterator[Origin]:
        """No call shows what a decorator or the handler was given. A string there may be the message's."""
        if variable.is_additions or (value := self.frames.value_of(variable.name, variable.scope)) is None:
            return
        yield from (each for each in within(value, origin.part) if not isinstance(each.place, str))
        if is_the_apps(type(value).__module__):
            yield from (origin._replace(place=Variable(*each)) for each in self.frames.names_of(value))

    def _released_by(self, origin: Origin) -> list[Origin]:
        place = origin.place.place if isinstance(origin.place, Met) else origin.place
        self._met.add(place := place.plain if isinstance(place, Variable) else place)
        return self._waiting_for.pop(place, [])

    def _add(self, origins: Iterable[Origin]) -> None:
        """A place is read whole after a few of its parts, or the work would grow as places times parts."""
        for origin in origins:
            if origin.needs and origin.needs.isdisjoint(self._met):
                for place in origin.needs:
                    self._waiting_for[place].append(origin)
                continue
            parts = self._parts_read[whole := origin._replace(part=None, needs=frozenset())]
            if None not in parts and origin.part not in parts:
                parts.add(part := origin.part if len(parts) < _MOST_PARTS_APART else None)
                self._origins.append(whole._replace(part=part))


def separator_in(place: object) -> str | None:
    """Of a `join`. It is empty if the code does not show it."""
    match place:
        case Expression(ast.Call(ast.Attribute(holder, "join"), [_]), scope):
            separator = holder.value if isinstance(holder, ast.Constant) else scope.look_up(holder)
            return separator if type(separator) is str else ""
    return None


def _is_read(key: object, part: object) -> bool:
    """Whether what is added under that key is in that part."""
    if isinstance(part, Under):
        return key is not None and may_be_one(key, part.key)
    reads_a_key = isinstance(part, str) and not part.startswith(".")
    return not (reads_a_key and isinstance(key, str)) or may_be_one(key, part)


def _classes_beside(kind: type) -> list[type]:
    """Its bases, and the classes of its fields, whose objects a library may make."""
    fields = [each for name, each in members_of(kind).items() if name in _LISTS_FIELDS]
    kinds = [*kind.__mro__, *filter(is_a_class, held_by(fields))]
    return [each for each in kinds if is_the_apps(each.__module__)]


def _statements_of(raised: Raised) -> Iterator[Expression]:
    places = [(frame.f_code, line, frame.f_globals) for frame, line in raised.application_frames()[-1:]]
    if isinstance(made_at := raised.get("_made_at"), Place) and made_at.module in sys.modules:
        places.append((made_at.code, made_at.line, vars(sys.modules[made_at.module])))
    for code, line, module in places:
        for scope in scopes_of(code, module):
            for node in scope.source.nodes:
                if isinstance(node, ast.Call | ast.Raise | ast.Assert) and node.lineno == line:
                    yield Expression(node, scope)
