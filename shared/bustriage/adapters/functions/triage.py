"""`Triage`: registers handlers on a function app."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, Unpack, cast, overload
from weakref import WeakKeyDictionary

import azure.functions as func

from bustriage.adapters.functions import durable
from bustriage.adapters.functions.clients import Clients
from bustriage.adapters.functions.function_names import FunctionNames
from bustriage.adapters.functions.host_objects import HOST_TYPES
from bustriage.adapters.functions.invocation import trigger_function
from bustriage.adapters.functions.private_calls import (
    before_indexing,
    prepare_batch_decoding,
    refuse_decorated,
    refuse_later_decorators,
)
from bustriage.adapters.functions.router import F, Router
from bustriage.adapters.functions.whole_messages import BINDING_PROPERTIES
from bustriage.adapters.settings.app_settings import is_disabled, resolve
from bustriage.adapters.settings.host_json import HostJson, app_directory
from bustriage.adapters.settings.overrides import with_overrides
from bustriage.adapters.telemetry.worker_tracing import prepare_worker_tracing
from bustriage.handlers.endpoint import Endpoint
from bustriage.handlers.resources.provider import Provider
from bustriage.handlers.resources.registry import Resources
from bustriage.handlers.route import By, OneRoute, Route, RouteOptions, Routes, RoutesByType, make_route
from bustriage.messages.message import Source
from bustriage.policy.policy import ConfigurationError, Policy

# Several `Triage` objects may share one app.
_names: WeakKeyDictionary[func.FunctionApp | func.Blueprint, FunctionNames] = WeakKeyDictionary()


class EntityOptions(RouteOptions, total=False):
    name: str | None
    """The function's name in Azure. By default it is the handler's, or for a router the entity's."""
    retry_queue: str | None
    sessions: bool
    """Retries wait under the session's lock, for a window that follows from host.json."""
    batch: bool
    """The handler takes a list of bodies, and optionally a `Batch`."""
    after_dead_letter: Literal["hold", "continue"]
    """With sessions: whether a session's later messages are parked until someone resumes it, or go on."""


class Triage:
    """Registers Service Bus handlers whose failures are classified, then retried or dead-lettered.

    `connection` is the name of an app setting, as on a plain trigger. `policy` applies to every handler.
    """

    def __init__(
        self,
        app: func.FunctionApp | func.Blueprint,
        *,
        connection: str = "ServiceBus",
        policy: Policy | None = None,
    ) -> None:
        if "=" in connection:
            raise ConfigurationError("connection must be the name of an app setting, not a connection string")
        prepare_worker_tracing()
        self._app = app
        self._connection_name = connection
        self._policy = policy or Policy()
        self._caller_file = inspect.currentframe().f_back.f_code.co_filename  # type: ignore[union-attr]
        self._function_names = _names.setdefault(app, FunctionNames())
        self._entities: set[str] = set()
        self._resources = Resources()
        self._durable_options: dict[str, dict[str, Any]] = {}

    def queue(self, queue: str, **options: Unpack[EntityOptions]) -> Callable[[F], F]:
        """Handle a queue. Retries go through `<queue>.retry`, which must exist.

        The handler is returned unchanged.
        """
        source = _source(queue)
        return lambda function: self._register(function, source, options)

    def subscription(
        self, topic: str, subscription: str, **options: Unpack[EntityOptions]
    ) -> Callable[[F], F]:
        """Handle a subscription. Retries go through `<topic>.<subscription>.retry`, which must exist."""
        source = _source(topic, subscription)
        return lambda function: self._register(function, source, options)

    def router(
        self,
        entity: str,
        subscription: str | None = None,
        *,
        by: By = "subject",
        **options: Unpack[EntityOptions],
    ) -> Router:
        """Handle a queue, or a topic's subscription, that carries several types of message.

        `by` finds a message's type: "subject", the name of a property, or a function of (body, ctx). That
        function's annotation reads the body as a handler's does, so without one it gets the parsed JSON.
        """
        if options.get("batch"):
            raise ConfigurationError(
                "A router cannot take batches. Use one handler, and read batch[index].subject"
            )
        written = _source(entity, subscription)
        name = options.get("name") or self._function_names.choose(str(_resolved(written)), _resolved(written))
        handlers: list[Callable[..., Any]] = []

        def route_for(function: Callable[..., Any], options_of_route: RouteOptions) -> Route:
            handlers.append(function)
            return self._route(function, name, options, options_of_route)

        unrouted: RouteOptions = {"inbox": None, "key": None}
        routes = RoutesByType(name, by, lambda function: self._route(function, name, options, unrouted))
        self._add_endpoint(name, written, routes, options, handlers)
        return Router(routes, route_for)

    @overload
    def resource(self, function: F, /) -> F: ...
    @overload
    def resource(self, /, *, shared: bool = False) -> Callable[[F], F]: ...
    def resource(self, function: Any = None, /, *, shared: bool = False) -> Any:
        """Provide the type that the function returns or yields to every parameter annotated with it.

        It is opened for each call that needs it, and a generator sees the handler's error at its `yield`.
        A `shared` one is opened once in a process, at first use.
        """

        def register(function: F) -> F:
            self._resources.add(Provider(function, is_shared=shared))
            return function

        return register if function is None else register(function)

    def around(self, function: F, /) -> F:
        """Run a generator around every call of a handler or a hook. The first declared is the outermost."""
        self._resources.add_around(Provider(function))
        return function

    @cached_property
    def _host_json(self) -> HostJson:
        return HostJson(app_directory(self._caller_file))

    @cached_property
    def _clients(self) -> Clients:
        return Clients(self._connection_name, web_sockets=self._host_json.web_sockets)

    def _register(self, function: F, written: Source, options: EntityOptions) -> F:
        function, durable_options = durable.without_client_input(self._app, function)
        refuse_decorated(function)
        python_name = getattr(function, "__name__", "handler")
        name = options.get("name") or self._function_names.choose(python_name, _resolved(written))
        self._durable_options[name] = durable_options
        self._add_endpoint(
            name, written, OneRoute(self._route(function, name, options, {})), options, [function]
        )
        return function

    def _route(
        self, function: Callable[..., Any], name: str, entity: EntityOptions, own: RouteOptions
    ) -> Route:
        refuse_decorated(function)
        _refuse_unknown(own, RouteOptions)
        durable.provide_client(self._resources)
        policy = self._merged_policy(name, entity.get("policy"), own.get("policy"))
        if policy.max_delivery_count != self._merged_policy(name, entity.get("policy")).max_delivery_count:
            raise ConfigurationError(
                f"Router {name}: max_delivery_count belongs to the entity, not to a route"
            )
        merged, is_batch = cast(RouteOptions, entity) | own, bool(entity.get("batch"))
        return make_route(function, name, policy, merged, HOST_TYPES, self._resources, is_batch=is_batch)

    def _merged_policy(self, name: str, *layers: Policy | None) -> Policy:
        policy = self._policy
        for layer in filter(None, layers):
            policy = layer.over(policy)
        return with_overrides(policy, name)

    def _add_endpoint(
        self,
        name: str,
        written: Source,
        routes: Routes,
        options: EntityOptions,
        handlers: list[Callable[..., Any]],
    ) -> None:
        _refuse_unknown(options, EntityOptions)
        source, retry_queue, sessions = (
            _resolved(written),
            options.get("retry_queue"),
            options.get("sessions"),
        )
        if sessions and retry_queue:
            raise ConfigurationError(
                f"Handler {name}: sessions retry in place, so retry_queue does not apply"
            )
        if sessions and options.get("batch"):
            raise ConfigurationError(
                f"Handler {name}: a verdict for each message of a batch would break a session's order"
            )
        after = options.get("after_dead_letter", "hold")
        if after not in ("hold", "continue") or (not sessions and "after_dead_letter" in options):
            raise ConfigurationError(
                f'Handler {name}: after_dead_letter is "hold" or "continue", for sessions=True'
            )
        endpoint = Endpoint(
            name=name,
            source=source,
            retry_queue=None if sessions else resolve(retry_queue or source.retry_queue),
            is_batch=bool(options.get("batch")),
            holds_sessions=bool(sessions) and after == "hold",
            connection=self._connection_name,
            policy=self._merged_policy(name, options.get("policy")),
            limits=self._host_json.limits,
            routes=routes,
        )
        trigger = self._add_trigger(endpoint, name, written, str(source))
        before_indexing(trigger, lambda: refuse_later_decorators(self._app, handlers))
        # The host knows nothing of the pair, so a handler that is disabled would go on with its retries.
        is_paused = is_disabled(name) and is_disabled(f"{name}_retry") is None
        if (second := endpoint.second_queue) and not is_paused:
            self._add_trigger(endpoint, f"{name}_retry", Source(second), second)

    def _add_trigger(self, endpoint: Endpoint, name: str, binding: Source, entity: str) -> object:
        if entity.lower() in self._entities:
            raise ConfigurationError(f"Handler {endpoint.name}: another trigger already reads '{entity}'")
        self._entities.add(entity.lower())
        self._function_names.take(name)
        options: dict[str, Any] = {
            "arg_name": "message",
            "connection": self._connection_name,
            "auto_complete_messages": False,
            "data_type": "binary",
            "is_sessions_enabled": endpoint.retry_queue is None,
        }
        if endpoint.is_batch:
            options["cardinality"] = func.Cardinality.MANY
            if prepare_batch_decoding():
                options["properties"] = BINDING_PROPERTIES
        if binding.subscription:
            decorate = self._app.service_bus_topic_trigger(
                topic_name=binding.name, subscription_name=binding.subscription, **options
            )
        else:
            decorate = self._app.service_bus_queue_trigger(queue_name=binding.name, **options)
        function = trigger_function(endpoint, entity, self._clients.runtime)
        function.__name__ = name
        trigger = decorate(function)

        def complete() -> None:
            endpoint.routes.check()
            durable.bind_client_if_needed(trigger, endpoint, self._durable_options.get(endpoint.name, {}))

        before_indexing(trigger, complete)
        return trigger


def _source(entity: str, subscription: str | None = None) -> Source:
    if not isinstance(entity, str):
        raise ConfigurationError('Give the decorator the name of its entity, as in @triage.queue("orders")')
    return Source(entity, subscription)


def _resolved(written: Source) -> Source:
    return Source(resolve(written.name), written.subscription and resolve(written.subscription))


def _refuse_unknown(options: Mapping[str, object], known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise TypeError(f"'{name}' is no option here. There are: {', '.join(known.__annotations__)}")
