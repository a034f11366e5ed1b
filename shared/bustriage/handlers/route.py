"""`Route`: a handler, with all that applies to its messages. `Routes` picks one for a message."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from enum import Enum
from functools import cache, partial
from typing import Any, Concatenate, NamedTuple, Protocol, TypedDict

from bustriage.classification.categories import Category
from bustriage.classification.classifier import Classification, classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.batch import Batch
from bustriage.handlers.context import Context
from bustriage.handlers.functions.body import Decode, UnknownTypeError, decoded, unreadable_body
from bustriage.handlers.functions.inspection import is_generator
from bustriage.handlers.functions.signature import HostTypes, Signature
from bustriage.handlers.functions.user_function import UserFunction
from bustriage.handlers.inbox import BaseInbox
from bustriage.handlers.key import KeyFunction
from bustriage.handlers.resources.registry import Need, Resources
from bustriage.handlers.sending import encode
from bustriage.messages.message import SYSTEM_PROPERTIES, Delivery
from bustriage.messages.state import RetryState
from bustriage.policy.policy import ConfigurationError, Policy

_MAX_NAME = 150
# It gets the decoded body, or None if there is none.
DeadLetterHook = Callable[Concatenate[Any, Context, Classification, ...], object]
# "subject", a property's name, or a function of (body, ctx).
By = str | Callable[..., object]


class Route(NamedTuple):
    handler: UserFunction
    signature: Signature
    policy: Policy
    resources: Resources
    decode: Decode | None = None
    on_dead_letter: UserFunction | None = None
    # The resources that the hook asks for, by keyword.
    hook_needs: Callable[[], Mapping[str, Need]] = dict
    # Why the message has no handler, if it has none.
    refusal: Exception | None = None
    # Under a router, the type that it was chosen for. Only successes of one type show that a fault is a bug.
    name: str = ""
    # The same, also for `otherwise`. Each type has keys of its own.
    message_type: str = ""
    is_batch: bool = False
    inbox: BaseInbox | None = None
    key: KeyFunction | None = None
    # Why `key` gave none for the message. It fails the call.
    key_error: Exception | None = None

    def check(self) -> None:
        resources, who = self.resources, f"Handler {self.signature.name}"
        resources.check()
        lent = [*(self.inbox.types if self.inbox else ()), *[Batch] * self.is_batch]
        resources.refuse_unprovided(who, self.signature.needs, lent)
        if self.is_batch and Context in resources.reached_by(self.signature.needs, lent):
            raise ConfigurationError(
                f"{who} takes a batch, so its resources and any around function cannot have one message's "
                "Context. Ask for Batch, or give this handler a Triage of its own"
            )
        if self.on_dead_letter:
            resources.refuse_unprovided(f"{who}'s hook", self.hook_needs().values(), [Batch] * self.is_batch)
        if self.key and self.key.signature.takes_resources:
            raise ConfigurationError(f"{who}: key runs before the call, so it gets no resources")

    def asks_for(self, kind: object) -> bool:
        """Whether a call of the handler or its hook opens the resource of that type."""
        return kind in self.resources.reached_by([*self.signature.needs, *self.hook_needs().values()])

    def body(self, delivery: Delivery, state: RetryState) -> Any:
        """The argument that carries the body."""
        if error := self.refusal or self.key_error:
            raise error
        if amqp_body := delivery.message.amqp_body:
            raise unreadable_body(amqp_body[0])
        content = decoded(delivery.message.body, self.decode)
        if make := self.signature.make_message:
            return make(delivery._replace(message=replace(delivery.message, body=encode(content))), state)
        return self.signature.reader.read(content)

    def key_of(self, delivery: Delivery, state: RetryState, context: Callable[[], Context]) -> str:
        assert self.key
        reader = self._replace(signature=self.key.signature) if self.key.reads_body_itself else self
        body = reader.body(delivery, state)
        try:
            return self.key.of(body, context, delivery, state)
        except Exception as error:
            raise _unreadable("key", error, delivery)  # noqa: B904


class RouteOptions(TypedDict, total=False):
    policy: Policy | None
    """Changes only the options that it names."""
    decode: Decode | None
    """Gets the body's bytes, out of any DataContract wrapper, and returns bytes, text or an object."""
    on_dead_letter: DeadLetterHook | None
    """Called with (body, ctx, failure) before a message is dead-lettered, at least once. Sync or async."""
    inbox: BaseInbox | None
    """A `bustriage.sql.Inbox`, with which the handler's rows and sends happen once."""
    key: Callable[..., object] | None
    """A function of the body, and optionally the context. Messages with one key are copies of each other."""


def make_route(
    function: Callable[..., Any],
    name: str,
    policy: Policy,
    options: RouteOptions,
    host_types: HostTypes,
    resources: Resources,
    *,
    is_batch: bool = False,
) -> Route:
    decode, on_dead_letter = options.get("decode"), options.get("on_dead_letter")
    if decode is not None and (not callable(decode) or inspect.iscoroutinefunction(decode)):
        raise ConfigurationError(f"Handler {name}: decode must be a sync function of the body's bytes")
    signature = Signature(
        function, name, host_types, resources, decodes=decode is not None, is_batch=is_batch
    )
    route = Route(UserFunction(function), signature, policy, resources, decode, is_batch=is_batch)
    if is_batch:
        resources.lent.add(Batch)
    if (key := options.get("key")) is not None:
        if not callable(key) or inspect.iscoroutinefunction(key):
            raise ConfigurationError(f"Handler {name}: key must be a sync function of the body")
        signature = Signature(key, f"{name}'s key", host_types, resources, decodes=decode is not None)
        route = route._replace(key=KeyFunction(key, signature))
    if (inbox := options.get("inbox")) is not None:
        if not hasattr(inbox, "transaction"):
            raise ConfigurationError(f"Handler {name}: inbox must be a bustriage.sql.Inbox")
        if inbox.is_async != route.handler.runs_on_loop:
            kind, maker = ("sync", "create_engine") if inbox.is_async else ("async", "create_async_engine")
            raise ConfigurationError(f"Handler {name} is {kind}, so its inbox needs an engine from {maker}")
        resources.lent.update(inbox.types)
        route = route._replace(inbox=inbox)
    if on_dead_letter is not None:
        try:
            passed = inspect.signature(on_dead_letter).bind_partial("body", "ctx", "failure").arguments
        except TypeError:
            raise ConfigurationError(
                f"Handler {name}: on_dead_letter must take (body, ctx, failure)"
            ) from None
        if is_generator(on_dead_letter):
            raise ConfigurationError(f"Handler {name}: on_dead_letter is a generator, so it would do no work")
        needs = cache(partial(resources.keywords_for, on_dead_letter, f"Handler {name}'s hook", set(passed)))
        return route._replace(on_dead_letter=UserFunction(on_dead_letter, is_hook=True), hook_needs=needs)
    return route


class Routes(Protocol):
    def all(self) -> Iterable[Route]: ...

    def check(self) -> None:
        """Once the app is loaded: raises if something asks for a resource that it cannot have."""

    def choose(self, delivery: Delivery, state: RetryState, context: Callable[[], Context]) -> Route:
        """Never raises: a message that no route takes gets one that fails it."""


class OneRoute(NamedTuple):
    route: Route

    def all(self) -> Iterable[Route]:
        return (self.route,)

    def check(self) -> None:
        self.route.check()

    def choose(self, delivery: Delivery, state: RetryState, context: Callable[[], Context]) -> Route:
        return self.route


class RoutesByType:
    """Types are compared without regard to letter case."""

    def __init__(self, name: str, by: By, route_for: Callable[[Callable[..., Any]], Route]) -> None:
        """`route_for` makes a route with the router's own options."""
        if not by or not (isinstance(by, str) or callable(by)) or inspect.iscoroutinefunction(by):
            raise ConfigurationError(
                f"Router {name}: by must be 'subject', a property's name or a sync function"
            )
        self._name = name
        self._by = by
        self._unrouted = route_for(_never_called if isinstance(by, str) else by)
        self._names: dict[str, str] = {}
        self._routes: dict[str, Route] = {}
        self._otherwise: Route | None = None

    def add(self, message_type: object, route: Route) -> None:
        text = _text(message_type)
        if text.casefold() in self._routes:
            raise ConfigurationError(f"Router {self._name} has two routes for {text}, ignoring letter case")
        self._names[text.casefold()] = text
        self._routes[text.casefold()] = route._replace(
            name=text.casefold()[:_MAX_NAME], message_type=text.casefold()
        )

    def add_otherwise(self, route: Route) -> None:
        if self._otherwise:
            raise ConfigurationError(f"Router {self._name} already has an otherwise")
        self._otherwise = route

    def all(self) -> Iterable[Route]:
        return filter(None, (self._unrouted, *self._routes.values(), self._otherwise))

    def check(self) -> None:
        if self._unrouted.signature.takes_resources:
            raise ConfigurationError(f"Router {self._name}: by runs before the call, so it gets no resources")
        for route in self.all():
            route.check()

    def choose(self, delivery: Delivery, state: RetryState, context: Callable[[], Context]) -> Route:
        try:
            found = self._type_of(delivery, state, context)
        except Exception as error:
            return self._unrouted._replace(refusal=_unreadable("type", error, delivery))
        # MassTransit lists all of a message's types, the most specific first.
        types = [_text(one) for one in (found if isinstance(found, list | tuple) else [found])]
        route = next(filter(None, (self._routes.get(one.casefold()) for one in types)), self._otherwise)
        if route:
            return route if route.name else route._replace(message_type="".join(types[:1]).casefold())
        known = ", ".join(self._names.values()) or "none"
        unknown = UnknownTypeError(Category.PERMANENT_MALFORMED, next(iter(types), None), known)
        return self._unrouted._replace(refusal=unknown)

    def _type_of(self, delivery: Delivery, state: RetryState, context: Callable[[], Context]) -> object:
        by, message = self._by, delivery.message
        if not isinstance(by, str):
            body = self._unrouted.body(delivery, state)
            arguments, keywords = self._unrouted.signature.arguments(body, context, delivery, state)
            return by(*arguments, **keywords)
        system = {name: value for name in SYSTEM_PROPERTIES if (value := getattr(message, name))}
        values = {**message.properties, **system}
        by_any_case = (value for name, value in values.items() if name.lower() == by.lower())
        return values[by] if by in values else next(by_any_case, None)


def _never_called(body: bytes) -> None:
    """Stands in for the handler of a message that has none."""


def _unreadable(what: str, error: Exception, delivery: Delivery) -> Exception:
    """A body without the field that `by` or `key` reads is at fault. A look-up that is down is not."""
    if not isinstance(error, LookupError | TypeError | AttributeError):
        return error
    reason = classify(error, body=delivery.message.body).message
    failure = MessageProcessingError(
        Category.PERMANENT_MALFORMED, f"The message's {what} cannot be read: {reason}"
    )
    failure.__cause__ = error
    return failure


def _text(message_type: object) -> str:
    value = message_type.value if isinstance(message_type, Enum) else message_type
    return "" if value is None else str(value).strip()
