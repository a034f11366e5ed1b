"""Follows a call into a library, as far as the name of the function or method shows what it does."""

import re
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any

from bustriage.classification.fingerprints.flow.cells import Cell, Object
from bustriage.classification.fingerprints.flow.library_calls import LibraryCall
from bustriage.classification.fingerprints.flow.making import run_hooks, set_up
from bustriage.classification.fingerprints.flow.members import ADD_MANY, ADD_ONE
from bustriage.classification.fingerprints.flow.standard_functions import (
    COPY_FIELDS,
    COPY_ITEMS,
    call_by_name,
)
from bustriage.classification.fingerprints.flow.things import ANY, KEYS, Arguments
from bustriage.classification.fingerprints.templates import is_a_class

_KEEP_NOTHING = ("len", "bool", "int", "float", "any", "all", "isinstance", "hasattr", "range")
_RUNS_HOOKS = re.compile("valid|clean|load|start|save")
_TALK_TO_OTHERS = ("urllib", "subprocess", "logging", "httpx", "requests")
# What any other method returns is taken to be its object's, or a server's.
_USE_THEIR_ARGUMENTS = re.compile(
    "format|n?gettext|(?:safe_)?substitute|(?:star|i)?map|submit|start_soon|callback|create_task|run(?:_.*)?"
)


def call_function(function: Any, call: LibraryCall) -> None:
    # To ask any other object for its name might wake a lazy one.
    if type(function) not in (FunctionType, BuiltinFunctionType) and not is_a_class(function):
        function = None
    name = str(getattr(function, "__name__", ""))
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if package == "builtins" and name in _KEEP_NOTHING:
        return
    if not isinstance(function, type) and package in _TALK_TO_OTHERS:
        call.do_anything(passes_on=False)
        return
    # The options of another library's function are not taken to come out of it.
    if not isinstance(function, type) and package not in sys.stdlib_module_names:
        call = call.with_arguments(call.given.changed(by_name={}))
    call_by_name(name, call)


def call_method(holder: Object, name: str, call: LibraryCall) -> None:
    call.site.errors.take(holder.raised)
    if holder.as_a_class:
        _call_on_a_class(holder.as_a_class, name, call)
    elif name == "__init__":
        set_up(holder, call.given, call.site, call.members)
    elif name == "exception":
        call.result.take(holder.raised)
    else:
        call.site.once((name, call.given), lambda: _call_on_objects(name, call)).add(holder)
        if call.heap.members_of(holder.kind) and _RUNS_HOOKS.search(name):
            call.site.once((holder, "hooks"), lambda: run_hooks(holder, call.site, call.members, call.result))


def _call_on_objects(name: str, call: LibraryCall) -> Cell:
    """Gives the cell for them."""
    members, heap, given, site = call.members, call.heap, call.given, call.site
    holders = heap.cell()
    if name in ADD_ONE:
        members.add(holders, ANY, heap.cell().take(*call.values))
    elif name in ADD_MANY:
        for key, value in {ANY: call.items_of(*call.values), **given.by_name}.items():
            members.add(holders, key, value)
    elif name in ("get", "pop", "setdefault"):
        call.result.take(members.items(holders, site, given.key), *given.in_order[1:])
        for default in given.in_order[1:] if name == "setdefault" else ():
            members.store(holders, given.key, default, site)
    elif name == "items":
        call.give_rows([heap.load(holders, KEYS), members.items(holders, site, ANY)])
    elif name == "result":
        holders.for_each_object(lambda each: call.result.take(each.outcome))
    elif name == "add_done_callback":
        call.argument(0).for_each(
            lambda each: members.call(each, Arguments([holders], {}), site, heap.cell())
        )
    elif name == "values":
        call.give_list(members.items(holders, site, ANY))
    elif re.fullmatch(f"{COPY_ITEMS}|{COPY_FIELDS}", name):
        call_by_name(name, call.with_arguments(given.after(holders)))
    elif _USE_THEIR_ARGUMENTS.fullmatch(name):
        call_by_name(name, call)
    else:
        call.do_anything(passes_on=False)
        call.give_somewhere(contents := heap.load(holders))
        holders.for_each_object(lambda each: contents.add(each) if each.is_a_guess else None)
    return holders


def _call_on_a_class(kind: type, name: str, call: LibraryCall) -> None:
    heap, given = call.heap, call.given
    if name == "__subclasses__":
        call.give_list(heap.put(type.__subclasses__(kind)))
    elif name in ("__init__", *ADD_ONE, *ADD_MANY) and given.in_order:
        rest = call.with_arguments(given.changed(in_order=given.in_order[1:]))
        given.in_order[0].for_each_object(
            lambda each: None if each.as_a_class else call_method(each, name, rest)
        )
    elif issubclass(kind, BaseException):
        call.result.add(error := call.site.once(kind, lambda: Object(kind, is_open=True)))
        set_up(error, given, call.site, call.members)
    elif heap.members_of(kind):
        heap.copy_into(made := call.guess_of(kind), heap.cell().take(*given.in_order))
        call.give_somewhere(heap.cell(made))
    else:
        call_by_name(name, call)
