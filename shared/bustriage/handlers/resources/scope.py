"""`Scope`: the resources of one call, from their opening to their closing."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Any, NamedTuple

from bustriage.handlers.context import Context
from bustriage.handlers.dependency import PostponedError
from bustriage.handlers.resources.provider import Provider, awaited
from bustriage.handlers.resources.registry import Need, Resources
from bustriage.handlers.resources.shared import SharedResources
from bustriage.handlers.resources.thread import HandlerThread
from bustriage.ports import Clock

CLEAN_UP_TIME = timedelta(seconds=3)


class OnDemand(NamedTuple):
    """A value that is lent to a call, and made only if the call asks for it."""

    make: Callable[[], object]


class Scope:
    def __init__(
        self,
        resources: Resources,
        shared: SharedResources,
        context: Context,
        clock: Clock,
        is_postponed: Callable[[], bool],
        lent: Mapping[object, object],
    ) -> None:
        self.context = context
        self._resources, self._shared, self.clock = resources, shared, clock
        self._is_postponed = is_postponed
        self._values: dict[object, object] = {**shared.given, **lent, Context: context}
        self._closers: list[Callable[[BaseException | None], Awaitable[None]]] = []
        self._thread: HandlerThread | None = None
        self._is_cut_off = False

    def cut_off(self) -> None:
        self._is_cut_off = True

    async def run(self, call: Callable[[], Awaitable[object]], thread: HandlerThread | None) -> object:
        """What the call returned, or the error that ended it. A resource cannot drop that error."""
        self._thread = thread
        try:
            for provider in self._resources.arounds:
                await self._open(provider)
            ending = await call()
        except GeneratorExit:
            raise
        except BaseException as error:
            ending = error
        while self._closers:
            shown = self._as_shown(ending)
            try:
                await self._closers.pop()(shown)
            except GeneratorExit:
                raise
            except BaseException as error:
                ending = ending if error is shown else error
        return ending

    async def fill(self, argument: object) -> object:
        if not isinstance(argument, Need):
            return argument
        if argument.key not in self._values:
            self._values[argument.key] = await self._open(self._resources.providers[argument.key])
        if isinstance(value := self._values[argument.key], OnDemand):
            self._values[argument.key] = value.make()
        return self._values[argument.key]

    def _as_shown(self, ending: object) -> BaseException | None:
        if isinstance(ending, Exception):
            return ending
        # Both also if the handler caught what was to end it, and returned.
        if self._is_cut_off:
            return TimeoutError("The call was cut off")
        if self._is_postponed():
            return PostponedError("The message has to wait for a dependency")
        return ending if isinstance(ending, BaseException) else None

    async def _open(self, provider: Provider) -> object:
        needs = self._resources.needs_of(provider)
        arguments = {name: await self.fill(need) for name, need in needs.items()}
        if provider.is_shared:
            return await self._shared.get(provider, arguments, max(self.context.time_left, CLEAN_UP_TIME))
        return await (self._open_async if provider.is_async else self._open_sync)(provider, arguments)

    async def _open_async(self, provider: Provider, arguments: Mapping[str, object]) -> object:
        async def close(error: BaseException | None) -> None:
            async with self._time_limit():
                await manager.__aexit__(*_exit_arguments(error))

        async with self._time_limit():
            value, manager = await provider.open_async(arguments)
            self._closers.append(close)
        return value

    async def _open_sync(self, provider: Provider, arguments: Mapping[str, object]) -> object:
        opened: list[tuple[object, AbstractContextManager[Any]]] = []

        async def close(error: BaseException | None) -> None:
            await self._in_place(lambda: [manager.__exit__(*_exit_arguments(error)) for _, manager in opened])

        # Beforehand, since a thread goes on opening it when the call is cut off.
        self._closers.append(close)
        await self._in_place(lambda: opened.append(provider.open(arguments)))
        return await awaited(opened[0][0])

    async def _in_place(self, step: Callable[[], object]) -> None:
        """On the handler's own thread, which for an async handler is the event loop's."""
        if self._thread:
            await self._thread.run(step)
        else:
            step()

    def _time_limit(self) -> AbstractAsyncContextManager[object]:
        """An async handler is cut off together with its resources, but a sync one is not."""
        return (
            self.clock.timeout(max(self.context.time_left, CLEAN_UP_TIME)) if self._thread else nullcontext()
        )


def _exit_arguments(error: BaseException | None) -> tuple[Any, Any, Any]:
    return (None, None, None) if error is None else (type(error), error, error.__traceback__)
