"""Reads from a function's signature how to read its body and what else to pass."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import PydanticUserError

from bustriage.handlers.batch import Batch
from bustriage.handlers.context import Context
from bustriage.handlers.functions.body import BodyReader
from bustriage.handlers.functions.inspection import (
    CONTEXT_NAMES,
    as_written,
    is_generator,
    parameters_to_pass,
    resolved,
)
from bustriage.handlers.resources.registry import Need, Resources
from bustriage.messages.message import Delivery
from bustriage.messages.state import RetryState
from bustriage.policy.policy import ConfigurationError


class HostTypes(NamedTuple):
    """The host's own classes, which a parameter may be annotated with."""

    message: type
    context: type
    make_message: Callable[[Delivery, RetryState], object]


class _Gets(Enum):
    BODY = auto()
    CONTEXT = auto()
    HOST_MESSAGE = auto()
    HOST_CONTEXT = auto()
    ITS_DEFAULT = auto()
    # If one has its type, which is known only once the app is loaded.
    RESOURCE = auto()


# For an annotation whose names are imported only for type checkers.
_SPELLINGS = (
    (r"\b(func|functions)\.Context\b", _Gets.HOST_CONTEXT),
    (r"(?<![\w\[])ServiceBusMessage\b", _Gets.HOST_MESSAGE),
    (r"(?<![\w.])(bustriage\.)?(Context|Batch)\b", _Gets.CONTEXT),
)


class Signature:
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        host: HostTypes,
        resources: Resources,
        *,
        decodes: bool,
        is_batch: bool = False,
    ) -> None:
        self._function, self.name, self._host, self._resources = function, name, host, resources
        self._is_batch = is_batch
        parameters = [p for p in parameters_to_pass(function) if p.kind != p.VAR_KEYWORD]
        if mistake := _habitual_mistake(function, parameters):
            raise ConfigurationError(f"Handler {name} {mistake}")
        if len(parameters) > 2:
            parameters[1:] = [p for p in parameters[1:] if p.kind != p.VAR_POSITIONAL]
        typed = {p.name: gets for p in parameters if (gets := self._by_type(p))}
        if _Gets.HOST_MESSAGE in typed.values() and any(
            p.name == "context" and p.annotation is p.empty for p in parameters
        ):
            # As on a plain trigger.
            typed["context"] = _Gets.HOST_CONTEXT

        body = self._body_parameter(parameters, typed)
        # Without another parameter for the body, the host's message carries it.
        is_the_hosts = body.name in typed or (is_batch and self._lists_host_messages(body))
        if is_batch and _Gets.HOST_MESSAGE in typed.values():
            raise ConfigurationError(
                f"Handler {name} takes a batch, so annotate list[func.ServiceBusMessage]"
            )
        self.make_message = host.make_message if is_the_hosts else None
        self.reader = BodyReader(bytes) if self.make_message else self._reader(body, decodes)
        typed[body.name] = _Gets.BODY
        self._read = [(p, typed.get(p.name) or self._by_position(p)) for p in parameters]
        if sum(gets is _Gets.CONTEXT for _, gets in self._read) > 1:
            raise self._wrong_parameters()

    @cached_property
    def takes_resources(self) -> bool:
        return bool(self.needs)

    @property
    def needs(self) -> list[Need]:
        """Raises if nothing provides one of its parameters."""
        return [gets for _, gets in self._wanted if isinstance(gets, Need)]

    @cached_property
    def _wanted(self) -> list[tuple[Parameter, _Gets | Need]]:
        wanted = [(p, self._by_resource(p) if gets is _Gets.RESOURCE else gets) for p, gets in self._read]
        body = next(parameter for parameter, gets in wanted if gets is _Gets.BODY)
        need = self._resources.need_for(self._function, body)
        if need and getattr(need.key, "__module__", "") != "builtins":
            raise ConfigurationError(
                f"Handler {self.name}: '{body.name}' is a resource, but would be read from the body. "
                "Put the body first, and declare the resource above the handler"
            )
        while wanted[-1][1] is _Gets.ITS_DEFAULT:
            wanted.pop()
        return wanted

    def arguments(
        self, body: object, context: Callable[[], object], delivery: Delivery, state: RetryState
    ) -> tuple[list[Any], dict[str, Any]]:
        # By position where possible, since a decorator's wrapper may have other names.
        positional, keywords, has_gap = [], {}, False
        for parameter, gets in self._wanted:
            match gets:
                case _Gets.BODY:
                    value = body
                case _Gets.CONTEXT:
                    value = context()
                case _Gets.HOST_MESSAGE:
                    value = self._host.make_message(delivery, state)
                case _Gets.HOST_CONTEXT:
                    value = delivery.invocation.context
                case _Gets.ITS_DEFAULT:
                    value = parameter.default
                case _:
                    value = gets
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif gets is _Gets.ITS_DEFAULT:
                has_gap = True
            elif has_gap or parameter.kind is Parameter.KEYWORD_ONLY:
                keywords[parameter.name] = value
            else:
                positional.append(value)
        return positional, keywords

    def _body_parameter(self, parameters: list[Parameter], typed: dict[str, _Gets]) -> Parameter:
        """The first, unless that is passed by type: a plain trigger's parameters come in any order."""
        if parameters and parameters[0].name not in typed and parameters[0].kind != Parameter.KEYWORD_ONLY:
            return parameters[0]
        free = [p for p in parameters[1:] if p.name not in (*typed, *CONTEXT_NAMES) and p.default is p.empty]
        free = [p for p in free if not self._resources.need_for(self._function, p)]
        annotated = [p for p in free if p.annotation is not p.empty]
        messages = [p for p in parameters if typed.get(p.name) is _Gets.HOST_MESSAGE]
        if not (candidates := annotated or messages or free):
            raise self._wrong_parameters()
        return candidates[0]

    def _reader(self, body: Parameter, decodes: bool) -> BodyReader:
        try:
            return BodyReader(self._annotation_of_one(body), any_class=decodes)
        except (NameError, PydanticUserError) as error:
            raise ConfigurationError(
                f"Handler {self.name}: annotate '{body.name}' with str, bytes or a type that pydantic "
                f"validates ({str(error).partition('. ')[0]}). If it is a resource, declare that above "
                "the handler and put it after the body"
            ) from None

    def _annotation_of_one(self, body: Parameter) -> Any:
        annotation = resolved(self._function, body.annotation)
        if not self._is_batch or annotation is Any:
            return annotation
        if (get_origin(annotation) or annotation) not in (list, Sequence, Iterable, Collection):
            raise ConfigurationError(
                f"Handler {self.name} takes a batch, so annotate '{body.name}' as a list"
            )
        return next(iter(get_args(annotation)), Any)

    def _lists_host_messages(self, body: Parameter) -> bool:
        with suppress(NameError):
            return self._host.message in getattr(self._annotation_of_one(body), "__mro__", ())
        return False

    def _by_type(self, parameter: Parameter) -> _Gets | None:
        try:
            kind = _class_of(resolved(self._function, parameter.annotation))
        except NameError:
            text = str(parameter.annotation)
            return next((gets for spelling, gets in _SPELLINGS if re.search(spelling, text)), None)
        if not isinstance(kind, type):
            return None
        if kind is (Batch if self._is_batch else Context):
            return _Gets.CONTEXT
        if kind in (Batch, Context):
            advice = "Batch, and use batch[index]" if self._is_batch else "Context, or pass batch=True"
            raise ConfigurationError(f"Handler {self.name}: annotate '{parameter.name}' with {advice}")
        if self._host.message in kind.__mro__:
            return _Gets.HOST_MESSAGE
        if self._host.context in kind.__mro__:
            return _Gets.HOST_CONTEXT
        if kind.__module__.startswith(self._host.context.__module__.rpartition(".")[0]):
            raise ConfigurationError(
                f"Handler {self.name}: '{parameter.name}' is a binding, which the host would write after "
                "the message is completed. Use ctx.send, or the service's own client"
            )
        return None

    def _by_position(self, parameter: Parameter) -> _Gets:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return _Gets.CONTEXT
        if parameter.annotation not in (Parameter.empty, Any, object, "Any", "object"):
            return _Gets.RESOURCE
        is_named_so = parameter.annotation is Parameter.empty and parameter.name in CONTEXT_NAMES
        return _Gets.CONTEXT if parameter.default is Parameter.empty or is_named_so else _Gets.ITS_DEFAULT

    def _by_resource(self, parameter: Parameter) -> _Gets | Need:
        if need := self._resources.need_for(self._function, parameter):
            return need
        if parameter.default is Parameter.empty and parameter.name in CONTEXT_NAMES:
            return _Gets.CONTEXT
        # A decorator may supply it.
        if parameter.default is not Parameter.empty or hasattr(self._function, "__wrapped__"):
            return _Gets.ITS_DEFAULT
        raise self._resources.nothing_provides(parameter, f"Handler {self.name}")

    def _wrong_parameters(self) -> ConfigurationError:
        return ConfigurationError(
            f"Handler {self.name} must take the message body and, optionally, a Context. "
            "Annotate any other parameter with the type of its @triage.resource"
        )


def _habitual_mistake(function: Callable[..., Any], parameters: list[Parameter]) -> str | None:
    if is_generator(function):
        return "is a generator, so calling it would do no work"
    if not parameters:
        return None
    if (first := parameters[0]).kind is Parameter.VAR_POSITIONAL:
        return "takes only *args, so its body would not be validated. Use functools.wraps in its decorator"
    if first.annotation is not Parameter.empty:
        return None
    if first.name in ("self", "cls"):
        return "is a method. Register it on an object, as in triage.queue('orders')(service.handle)"
    if "get_body" in getattr(getattr(as_written(function), "__code__", None), "co_names", ()):
        return (
            f"would get parsed JSON, which has no get_body. Annotate '{first.name}: func.ServiceBusMessage'"
        )
    return None


def _class_of(annotation: Any) -> Any:
    """Without `Annotated`, `| None` or type arguments."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return _class_of(next(member for member in get_args(annotation) if member is not NoneType))
    return origin or annotation
