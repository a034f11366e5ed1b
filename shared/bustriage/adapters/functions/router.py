"""`Router`: several handlers on one entity, one for each type of message."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from bustriage.handlers.route import Route, RouteOptions, RoutesByType
from bustriage.policy.policy import ConfigurationError

F = TypeVar("F", bound=Callable[..., Any])


class Router:
    """From `Triage.router`. A route takes the router's options, unless it gives its own."""

    def __init__(
        self, routes: RoutesByType, make_route: Callable[[Callable[..., Any], RouteOptions], Route]
    ) -> None:
        self._routes = routes
        self._make_route = make_route

    def on(self, *types: object, **options: Unpack[RouteOptions]) -> Callable[[F], F]:
        """Handle messages of these types, in any letter case. The handler is returned unchanged."""
        if not types or any(callable(one) or isinstance(one, bytes | list | tuple | set) for one in types):
            raise ConfigurationError('Name each type as it stands on the message, as in on("Placed", "Paid")')

        def register(function: F) -> F:
            route = self._make_route(function, options)
            for message_type in types:
                self._routes.add(message_type, route)
            return function

        return register

    @overload
    def otherwise(self, function: F, /) -> F: ...
    @overload
    def otherwise(self, /, **options: Unpack[RouteOptions]) -> Callable[[F], F]: ...
    def otherwise(self, function: Any = None, /, **options: Unpack[RouteOptions]) -> Any:
        """Handle every other type. Without this, such a message is `PERMANENT_MALFORMED`."""

        def register(function: F) -> F:
            self._routes.add_otherwise(self._make_route(function, options))
            return function

        return register if function is None else register(function)
