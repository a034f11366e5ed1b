"""Shows a test the exceptions of an app's handlers, which the pipeline itself only ever shows redacted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from bustriage.handlers.context import Context
from bustriage.handlers.dependency import Postponed
from bustriage.handlers.functions.user_function import Arguments, CallResult, UserFunction
from bustriage.handlers.outbox import AnyOutbox
from bustriage.handlers.resources.scope import Scope
from bustriage.handlers.route import Route, Routes
from bustriage.messages.message import Delivery
from bustriage.messages.state import RetryState
from bustriage.ports import Clock

OnError = Callable[[BaseException], None]


class _WatchedUserFunction(UserFunction):
    def __init__(
        self, watched: UserFunction, on_error: OnError, before_call: Callable[[], None] = lambda: None
    ) -> None:
        self._before_call = before_call
        self._watched = watched
        self._on_error = on_error

    async def call(
        self,
        arguments: Arguments,
        outbox: AnyOutbox,
        clock: Clock,
        time: timedelta,
        scope: Scope | None = None,
    ) -> CallResult:
        self._before_call()
        result = await self._watched.call(arguments, outbox, clock, time, scope)
        if isinstance(result, BaseException) and not isinstance(result, Postponed):
            self._on_error(result)
        return result


@dataclass(frozen=True, slots=True)
class WatchedRoutes:
    routes: Routes
    # By the lock token of a message.
    on_error: Mapping[str, OnError]
    before_handler: Callable[[], None]

    def all(self) -> Iterable[Route]:
        return self.routes.all()

    def check(self) -> None:
        self.routes.check()

    def choose(self, delivery: Delivery, state: RetryState, context: Callable[[], Context]) -> Route:
        route, on_error = self.routes.choose(delivery, state, context), self.on_error[delivery.lock_token]
        hook = route.on_dead_letter and _WatchedUserFunction(route.on_dead_letter, on_error)
        return route._replace(
            handler=_WatchedUserFunction(route.handler, on_error, self.before_handler),
            on_dead_letter=hook,
        )
