"""What the functions of the standard library do with their arguments."""

import re
import sys
import warnings
from collections.abc import Callable
from itertools import islice

from bustriage.classification.fingerprints.flow import tasks
from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.hooks import hooks_of
from bustriage.classification.fingerprints.flow.library_calls import LibraryCall
from bustriage.classification.fingerprints.flow.things import ANY, MethodCaller, Partial
from bustriage.classification.fingerprints.templates import is_the_apps

_MOST_CELLS = 200
COPY_ITEMS = "list|tuple|(?:frozen)?set|sorted|reversed|iter|filter|chain|deque|fromkeys|union"
COPY_FIELDS = "(?:Ordered|default)?[dD]ict|(?:model_|deep)?copy|_?replace|_?asdict|model_dump|vars"


def call_by_name(name: str, call: LibraryCall) -> None:
    if known := next((each for names, each in _KNOWN.items() if re.fullmatch(names, name)), None):
        known(name, call)
    else:
        call.do_anything(passes_on=True)


def _make_text(_: str, call: LibraryCall) -> None:
    call.members.text_of([*call.values, *call.given.by_name.values()], call.site, call.result)


def _make_a_partial(name: str, call: LibraryCall) -> None:
    rest = call.given.changed(in_order=call.given.in_order[1:])
    call.result.add(call.site.once(name, lambda: Partial(call.argument(0), rest)))


def _pair_up(name: str, call: LibraryCall) -> None:
    numbers = [call.heap.cell()] if name == "enumerate" else []
    call.result.use(*call.values)
    call.give_rows([*numbers, *map(call.items_of, call.values)])


def _copy_items(_: str, call: LibraryCall) -> None:
    call.result.use(*call.values)
    call.give_list(call.items_of(*call.values))


def _copy_fields(_: str, call: LibraryCall) -> None:
    heap, given = call.heap, call.given
    originals = heap.cell().take(*given.in_order, given.unpacked_names, given.by_name.get("update"))

    def copy_as(kind: type | None) -> None:
        call.result.add(copy := call.site.once(("copy", kind), lambda: Object(kind, is_open=True)))
        heap.copy_into(copy, originals)
        for name, value in given.by_name.items():
            heap.stored(copy, name).take(value)

    call.result.use(originals)
    copy_as(None)
    originals.for_each_object(lambda each: copy_as(each.kind) if heap.members_of(each.kind) else None)


def _use_an_attribute(name: str, call: LibraryCall) -> None:
    members, site = call.members, call.site
    holders, named, value = map(call.argument, range(3))
    spelled_out = getattr(named.node, "value", None)
    if name == "setattr":
        members.store(holders, spelled_out if type(spelled_out) is str else ANY, value, site)
    elif name == "getmembers":
        call.give_rows([call.heap.cell(), members.any_attribute(holders, site)])
    elif type(spelled_out) is str:
        call.result.take(members.attribute(holders, spelled_out, site), value)
    else:
        call.result.take(members.any_attribute(holders, site), value)


def _add_to_another(name: str, call: LibraryCall) -> None:
    holders, values = (
        (call.given.by_name.get("file"), call.values)
        if name == "print"
        else (call.argument(0), call.values[1:])
    )
    if holders:
        call.members.add(holders, ANY, call.heap.cell().take(*values))


def _make_a_caller(name: str, call: LibraryCall) -> None:
    rest = call.given.changed(in_order=call.given.in_order[1:])
    call.result.add(call.site.once(name, lambda: MethodCaller(str(call.given.key), rest)))


def _use_the_warnings(name: str, call: LibraryCall) -> None:
    kept = call.heap.put([warnings])
    if name == "warn":
        call.members.add(kept, "recorded", call.argument(0))
    else:
        call.give_somewhere(call.heap.load(kept, "recorded"))


def _give_the_fields(_: str, call: LibraryCall) -> None:
    call.give_somewhere(hooks := call.heap.cell())
    call.argument(0).for_each_object(
        lambda each: call.heap.put(hooks_of(each.as_a_class or each.kind or object), hooks)
    )


def _give_the_modules(_: str, call: LibraryCall) -> None:
    """Those whose name is in a string that the argument is made from, or goes on from a package's."""

    def find(cells: list[Cell]) -> None:
        texts = set[object]()
        # The list grows as it is read.
        for cell in islice(cells, _MOST_CELLS):
            cells += (each for each in cell.sources if each not in cells)
            texts.update(
                cell.held,
                (getattr(each, "value", None) for each in getattr(cell.node, "values", [cell.node])),
            )
        paths = tuple(each for each in texts if type(each) is str)
        packages = tuple(each for each in paths if each.endswith("."))
        for name, module in [*sys.modules.items()]:
            if is_the_apps(name) and (name.startswith(packages) or any(name in each for each in paths)):
                call.heap.put([module], call.result)

    call.heap.network.unread.append((find, [call.argument(0)]))


def _give_the_class(_: str, call: LibraryCall) -> None:
    call.argument(0).for_each_object(lambda each: call.heap.put([each.kind], call.result))


def _give_the_globals(_: str, call: LibraryCall) -> None:
    call.heap.put([call.site.call.routine.scope.module], call.result)


_KNOWN: dict[str, Callable[[str, LibraryCall], None]] = {
    "str|repr|format|n?gettext|(?:safe_)?substitute": _make_text,
    "partial": _make_a_partial,
    "zip|enumerate": _pair_up,
    COPY_ITEMS: _copy_items,
    COPY_FIELDS: _copy_fields,
    "getattr|setattr|getmembers": _use_an_attribute,
    "print|heappush|insort(?:_left|_right)?": _add_to_another,
    "methodcaller": _make_a_caller,
    "import_module": _give_the_modules,
    "warn|catch_warnings": _use_the_warnings,
    "fields": _give_the_fields,
    "type": _give_the_class,
    "globals": _give_the_globals,
    "to_thread|run_sync|submit|run_in_executor|Thread|Process|start_soon|callback": tasks.run_once,
    "(?:star|i)?map": tasks.run_for_each,
    "run|run_until_complete|wait_for|create_task|ensure_future|shield|cast": tasks.wait_for_one,
    "gather": tasks.gather,
}
