"""Library calls that run the app's functions or wait for them. A task keeps its errors until then."""

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.library_calls import LibraryCall
from bustriage.classification.fingerprints.flow.things import ANY, Arguments, Site


def run_once(name: str, call: LibraryCall) -> None:
    given, first = call.given, int(name == "run_in_executor")
    if function := given.by_name.get("target"):
        passed = Arguments([], {}, given.by_name.get("args"), given.by_name.get("kwargs"))
    else:
        function, passed = call.argument(first), given.changed(in_order=given.in_order[first + 1 :])
    call.result.add(task := call.site.once("task", Object))
    task.outcome = _run(function, passed, task, call)
    call.result.take(task.outcome)


def run_for_each(name: str, call: LibraryCall) -> None:
    items = [*map(call.items_of, call.values[1:])]
    passed = Arguments([], {}, items[0]) if name == "starmap" and items else Arguments(items, {})
    results = call.heap.cell()
    # The function may be a template's `format`.
    results.take(_run(call.argument(0), passed, call.give_list(results), call)).use(call.argument(0))


def _run(functions: Cell, passed: Arguments, task: Object, call: LibraryCall) -> Cell:
    task.raised = task.raised or call.heap.cell()
    within = call.site.once(
        "within", lambda: Site(call.site.call, call.site.node, task.raised or call.site.errors)
    )
    results, passed = call.heap.cell(), passed.changed(are_guessed=True)
    wait_for(results, within.errors)
    if not call.given.are_guessed:
        functions.for_each(lambda each: call.members.call(each, passed, within, results))
    return results


def wait_for_one(name: str, call: LibraryCall) -> None:
    wait_for(call.result.take(call.argument(int(name == "cast"))), call.site.errors)


def gather(_: str, call: LibraryCall) -> None:
    results = call.give_list(call.heap.cell())
    for at, task in enumerate(call.values):
        result = call.heap.stored(results, at if at < len(call.given.in_order) else ANY).take(task)
        wait_for(task, result if "return_exceptions" in call.given.by_name else call.site.errors)


def wait_for(tasks: Cell, errors: Cell) -> None:
    tasks.for_each_object(lambda each: errors.take(each.raised))
