"""Reads the strings that the app has received, such as a server's.

Code may allow a sentence into a list without it getting there. An item that stands in a reply is the reply's.
"""

import gc
from collections.abc import Iterable, Iterator, Set
from itertools import chain, islice
from types import ModuleType
from typing import Any

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.live import MOST_PARTS, SEQUENCES, all_parts_of, attributes_of
from bustriage.classification.fingerprints.templates import is_the_apps
from bustriage.classification.reading.fields import parsed_body

# So their objects may hold its results.
_RUN_THE_APPS_CODE = ("asyncio", "_asyncio", "concurrent", "threading", "multiprocessing")


def received_strings(raised: Raised, cells: Iterable[Cell], worded: Set[Cell]) -> set[str]:
    """Those in a response, and those in a cell or list that none of the app's sentences can get into."""
    held = [each for frame, _ in raised.application_frames() for each in frame.f_locals.values()]
    held.append(raised.get("__cause__", "__context__"))
    # A client's error holds a response.
    held += [attributes_of(each).get("response") for each in held]
    values = [each for each in held if _is_a_librarys(each) and "status_code" in attributes_of(each)]
    values += {id(each): each for each in _unworded_in(cells, worded)}.values()
    strings = {each for each in values if type(each) is str}
    return strings.union(_strings_among([each for each in values if type(each) is not str]))


def _unworded_in(cells: Iterable[Cell], worded: Set[Cell]) -> Iterator[Any]:
    """A live object may be one that the code makes, so all that its cell may hold must be free of them."""
    objects = {cell: cell.objects for cell in cells}
    filled = _filled_among([*chain(*objects.values())], worded)
    for cell, alike in objects.items():
        if cell not in worded:
            yield from cell.held
            # The trace has come to each part of a table that it reads.
            collections = (each for each in alike if each.kind is not dict)
            yield from chain(*(each.live for each in collections)) if filled.isdisjoint(alike) else ()


def _filled_among(objects: list[Object], worded: Set[Cell]) -> set[Object]:
    """Those with a sentence in them, at any depth."""
    holders, filled = dict[Object, list[Object]]((each, []) for each in objects), list[Object]()
    objects = [*holders]
    # The lists grow as they are read.
    for holder in objects:
        for field in (*holder.stored.values(), *holder.read.values(), *filter(None, [holder.raised])):
            filled += [holder] if field in worded else ()
            for part in field.objects:
                objects += [] if part in holders else [part]
                holders.setdefault(part, []).append(holder)
    for each in filled:
        filled += holders.pop(each, ())
    return {*filled}


def _strings_among(values: list[Any]) -> Iterator[str]:
    seen = set[int]()
    # The list grows as it is read.
    for value in islice(values, MOST_PARTS):
        if type(value) is str:
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            values += _parts_of(value)[: max(0, MOST_PARTS - len(values))]


def _parts_of(thing: Any) -> list[Any]:
    if issubclass(type(thing), (dict, *SEQUENCES)):
        return all_parts_of(thing)
    if not _is_a_librarys(thing):
        return []
    stored = attributes_of(thing)
    if "status_code" in stored or "status" in stored:
        return [parsed_body(each) for each in stored.values() if type(each) is bytes] or [*stored.values()]
    # Another library's objects, such as a logger, may hold the app's sentences.
    parts = stored.values() or gc.get_referents(thing)
    return [each for each in parts if _package_of(each) in ("builtins", _package_of(thing))]


def _is_a_librarys(thing: Any) -> bool:
    is_code = callable(thing) or type(thing) is ModuleType
    return not (is_code or is_the_apps(type(thing).__module__) or _package_of(thing) in _RUN_THE_APPS_CODE)


def _package_of(thing: Any) -> str:
    return str(type(thing).__module__).partition(".")[0]
