"""Sets up a new object, where a library does that rather than an `__init__` of the app."""

from typing import Any

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.hooks import hooks_of
from bustriage.classification.fingerprints.flow.members import Members
from bustriage.classification.fingerprints.flow.things import ANY, Arguments, Site


def set_up(made: Object, given: Arguments, site: Site, members: Members) -> None:
    """As for a dataclass, a model, a collection or an error."""
    heap, kind = members.heap, made.kind or object
    names: Any = heap.members_of(kind).get("__match_args__", ())
    fields = [*zip(names, given.in_order, strict=False), *given.by_name.items()]
    others = given.in_order[len(names) :]
    if issubclass(kind, BaseException):
        # Only a library's own error may show them under any name, such as `detail`.
        keys = [ANY] if made.is_open else ["message", "args", "exceptions"]
        texts = [*others, *(each for name, each in fields if name != "metadata")]
        fields += ((key, each) for key in keys for each in texts)
    else:
        fields += enumerate(given.in_order) if issubclass(kind, tuple) else ()
        fields += ((ANY, members.items(each, site)) for each in others)
    fields += [(ANY, members.items(given.unpacked, site))] if given.unpacked else ()
    for key, value in fields:
        # attrs takes a private field without its underscore.
        heap.stored(made, f"_{key}" if f"_{key}" in names else key).take(value)
    heap.copy_into(made, given.unpacked_names)
    site.once((made, "hooks"), lambda: run_hooks(made, site, members, heap.cell()))


def run_hooks(made: Object, site: Site, members: Members, into: Cell) -> None:
    """A library may raise their errors as they are, put them into one of its own, or return them."""
    heap = members.heap
    if made.kind is None or not (hooks := heap.put(hooks_of(made.kind)).things):
        return
    within, value = Site(site.call, site.node, heap.cell()), Object(is_open=True)
    given = Arguments([heap.cell(made, value), heap.cell(value), heap.cell(value)], {})
    for function in hooks:
        members.call(function, given, within, heap.cell())
    errors = heap.cell(heap.bag_of(within.errors))
    site.errors.take(within.errors, errors)
    into.take(errors)
