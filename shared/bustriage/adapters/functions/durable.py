"""The Durable Functions client, as a resource that the host binds on both of a handler's triggers."""

import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

import azure.functions as func

from bustriage.adapters.functions.private_calls import function_of, replace_user_function, unregister
from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.endpoint import Endpoint
from bustriage.handlers.resources.provider import Provider
from bustriage.handlers.resources.registry import Resources

_BINDING = "durable_client"
# What the host gave the invocation that is running: JSON with the addresses of its task hub.
_bound: ContextVar[str | None] = ContextVar("bound", default=None)


def _library() -> Any:
    """None unless the app has imported it, so that no other app pays for that."""
    return sys.modules.get("azure.durable_functions")


def provide_client(resources: Resources) -> None:
    def durable_client() -> object:
        if (binding := _bound.get()) is None:
            text = "No host bound a Durable client. In a test, give one in Sandbox(resources=)"
            raise MessageProcessingError(Category.PERMANENT_CONFIGURATION, text)
        return kind(binding)

    if _library():
        kind = _library().DurableOrchestrationClient
        resources.providers.setdefault(kind, Provider(durable_client))


def without_client_input(app: func.FunctionApp | func.Blueprint, function: Any) -> tuple[Any, dict[str, Any]]:
    """Undoes `@app.durable_client_input`. Gives the handler as it was written, and the binding's options."""
    bindings: list[Any] = built.get_bindings() if (built := function_of(function)) else []
    if [binding.type for binding in bindings] != ["durableClient"]:
        return function, {}
    unregister(app, function)
    handler, (binding,) = built.get_user_function().client_function, bindings
    handler.__annotations__[binding.name] = _library().DurableOrchestrationClient
    return handler, {"task_hub": binding.task_hub, "connection_name": binding.connection_name}


def bind_client_if_needed(trigger: Any, endpoint: Endpoint, options: dict[str, Any]) -> None:
    """At indexing, when all of the endpoint's routes and resources are known."""
    kind, function = _library() and _library().DurableOrchestrationClient, function_of(trigger)
    is_needed = kind and any(route.asks_for(kind) for route in endpoint.routes.all())
    if is_needed and len(function.get_bindings()) == 1:
        trigger.add_binding(_library().decorators.metadata.DurableClient(name=_BINDING, **options))
        replace_user_function(trigger, _taking_client(function.get_user_function()))


def _taking_client(plain: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
    async def trigger(message: Any, context: func.Context, durable_client: str) -> None:
        _bound.set(durable_client)
        await plain(message, context)

    # Not `wraps`, since the worker would then read the plain one's parameters.
    trigger.__name__, trigger.__annotations__["message"] = plain.__name__, plain.__annotations__["message"]
    vars(trigger).update(vars(plain))
    return trigger
