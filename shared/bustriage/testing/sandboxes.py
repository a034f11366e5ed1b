"""Run a function app in a test: send a message, then assert on its attempts, delays and dead letter."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, Self, Unpack

import azure.functions as func

from bustriage.handlers.sending import SendOptions, build_message
from bustriage.messages.message import Message
from bustriage.sandbox.clock import SkippingClock
from bustriage.sandbox.host import Host
from bustriage.sandbox.results import Result
from bustriage.testing.loop import cancel_when_dropped, run_blocking
from bustriage.testing.outcomes import Outcomes


class _Base:
    def __init__(
        self,
        app: func.FunctionApp,
        *,
        seed: int = 0,
        start: datetime | None = None,
        instances: int = 1,
        shared_state: bool = True,
        resources: Mapping[Any, object] | None = None,
    ) -> None:
        clock = SkippingClock(start)
        self._host = Host(
            app, seed=seed, clock=clock, instances=instances, shared_state=shared_state, resources=resources
        )
        self._outcomes = Outcomes()
        self._host.on_handler_error = self._outcomes.note
        cancel_when_dropped(self, clock.tasks)
        cancel_when_dropped(self, self._host.instances.keepers)
        for line in self._host.skipped:
            logging.getLogger("bustriage.sandbox").warning(line)

    @property
    def now(self) -> datetime:
        return self._host.clock.now()

    def _send(self, entity: str, body: object, after: timedelta | None, options: SendOptions) -> list[Result]:
        return list(self._host.send(entity, build_message(body, options), after=after).results.values())

    def _send_to_one(
        self, entity: str, body: object, after: timedelta | None, options: SendOptions
    ) -> Result:
        broker, path, subscription = self._host.broker, entity, None
        if entity in broker and broker.entity(entity).is_subscription:
            path, _, subscription = entity.rpartition("/")
        homes = [trigger.home for trigger in self._host.readers_of(path, subscription=subscription)]
        if len(homes) > 1:
            raise ValueError(f"Name one of {entity}'s handlers: {', '.join(homes)}")
        return self._host.send(path, build_message(body, options), after=after).result(homes[0])

    def _waiting(self, queue: str) -> list[Message]:
        broker = self._host.broker
        return [stored.message for stored in broker.entity(queue)] if queue in broker else []

    async def _run(self, duration: timedelta | None) -> None:
        until = None if duration is None else self.now + duration
        await self._host.run(until=until, unless=self._outcomes.ends_the_test)

    def _results(self) -> list[Result]:
        results = self._host.results()
        self._outcomes.report()
        return results

    def _crash(self, times: int) -> None:
        if times < 0:
            raise ValueError(f"times cannot be negative, but is {times}")
        self._host.crashes += times


class Sandbox(_Base):
    """An app on an in-memory broker, with a clock that skips waiting. One `seed` gives one set of delays.

    By default one process runs every trigger. With more `instances`, each trigger has that many of its own,
    as on Flex Consumption. `shared_state=False` is a table that is down. `resources` has values by type, to
    use in place of the app's own.
    """

    def deliver(
        self, entity: str, body: object, *, after: timedelta | None = None, **options: Unpack[SendOptions]
    ) -> Result:
        """`send`, then `run`, for one handler: `entity` is a queue, a topic or `topic/subscription`."""
        result = self._send_to_one(entity, body, after, options)
        self.run()
        return result

    def send(
        self, entity: str, body: object, *, after: timedelta | None = None, **options: Unpack[SendOptions]
    ) -> list[Result]:
        """Send to a queue or topic, and return a result for each handler, to be filled in by `run`.

        A body other than `bytes` or `str` is sent as JSON. Options have the SDK's names, such as
        `message_id`, `session_id` and `time_to_live`.
        """
        return self._send(entity, body, after, options)

    def run(self, duration: timedelta | None = None) -> list[Result]:
        """Deliver until nothing is left, or for `duration` on the sandbox's clock."""
        run_blocking(self._run(duration))
        return self._results()

    def waiting(self, queue: str) -> list[Message]:
        """The messages on a queue or `<entity>/$DeadLetterQueue`, such as those that a handler sent."""
        return self._waiting(queue)

    def restart(self) -> None:
        """Empty every instance's memory, as a deployment or scaling to zero does."""
        self._host.instances.restart()

    def crash_after_handler(self, times: int = 1) -> None:
        """The next deliveries that call a handler stop before they settle, whatever came of the call.

        No retry is scheduled, and the broker delivers each again once its lock has expired.
        """
        self._crash(times)

    def set_shared_state(self, *, up: bool) -> None:
        """Take the table that the instances share down, or bring it back with its rows."""
        self._host.table.is_up = up

    def close(self) -> None:
        """End the deliveries that `run(duration)` left waiting, and close shared resources."""
        run_blocking(self._host.stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncSandbox(_Base):
    """`Sandbox` with the same methods, awaited. It runs on the test's own loop, so async fixtures work."""

    async def deliver(
        self, entity: str, body: object, *, after: timedelta | None = None, **options: Unpack[SendOptions]
    ) -> Result:
        result = self._send_to_one(entity, body, after, options)
        await self.run()
        return result

    async def send(
        self, entity: str, body: object, *, after: timedelta | None = None, **options: Unpack[SendOptions]
    ) -> list[Result]:
        return self._send(entity, body, after, options)

    async def run(self, duration: timedelta | None = None) -> list[Result]:
        await self._run(duration)
        return self._results()

    async def waiting(self, queue: str) -> list[Message]:
        return self._waiting(queue)

    async def restart(self) -> None:
        self._host.instances.restart()

    async def crash_after_handler(self, times: int = 1) -> None:
        self._crash(times)

    async def set_shared_state(self, *, up: bool) -> None:
        self._host.table.is_up = up

    async def close(self) -> None:
        await self._host.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
