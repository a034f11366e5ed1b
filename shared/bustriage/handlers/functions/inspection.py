"""What a user's function says of itself, also behind decorators."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Any, get_type_hints

CONTEXT_NAMES = ("ctx", "context")
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def as_written(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function behind decorators, `partial` or an object's `__call__`."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return as_written(function.func)
    if isinstance(function, type):
        return as_written(vars(function).get("__init__", object.__init__))
    return function if inspect.isroutine(function) else type(function).__call__


def is_generator(function: Callable[..., Any]) -> bool:
    return inspect.isgeneratorfunction(plain := as_written(function)) or inspect.isasyncgenfunction(plain)


def resolved(function: Callable[..., Any], annotation: Any) -> Any:
    """Raises NameError if it uses a name that exists only for type checkers."""

    def holder() -> None:
        """Lets one annotation be resolved without the others."""

    holder.__annotations__ = {"it": Any if annotation is Parameter.empty else annotation}
    return get_type_hints(holder, getattr(as_written(function), "__globals__", {}), include_extras=True)["it"]


def parameters_to_pass(function: Callable[..., Any]) -> list[Parameter]:
    """As written, without those that a decorator's wrapper does not take and so must supply."""
    written = list(inspect.signature(function).parameters.values())
    taken = inspect.signature(function, follow_wrapped=False).parameters if _is_wrapper(function) else {}
    if not taken or any(each.kind in VARIADIC for each in taken.values()):
        return written
    by_name = [each for each in written if each.name in taken]
    return by_name if len(by_name) == len(taken) else written[: len(taken)]


def _is_wrapper(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and hasattr(function, "__wrapped__")
