"""A stand-in for the Functions host: feeds an app's triggers from the sandbox broker."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import azure.functions as func

from bustriage.adapters.functions.invocation import observe
from bustriage.handlers.resources.provider import key_of, type_name
from bustriage.messages.message import Message, Source
from bustriage.pipeline.records.record import Record
from bustriage.pipeline.runtime import Runtime
from bustriage.policy.deadlines import HostLimits
from bustriage.policy.policy import ConfigurationError
from bustriage.sandbox import binding
from bustriage.sandbox.broker import Broker, check_sendable
from bustriage.sandbox.clock import SkippingClock, StallWatch
from bustriage.sandbox.crash import Crash
from bustriage.sandbox.entity import BrokerError, EntitySettings, Stored
from bustriage.sandbox.following import Following
from bustriage.sandbox.indexing import Trigger, plain_triggers, skipped_functions, triggers_of
from bustriage.sandbox.instances import Instance, Instances
from bustriage.sandbox.locks import HostLocks
from bustriage.sandbox.ports import BrokerPeeker, BrokerSender, BrokerSettler, MemoryTable
from bustriage.sandbox.results import Result, Sent

# The host's default for maxConcurrentCalls, on each instance.
CONCURRENT_CALLS = 16
DUPLICATE_WINDOW = timedelta(days=1)
_DELIVERIES_OF_A_LETTER = 10


class Host:
    def __init__(
        self,
        app: func.FunctionApp,
        *,
        seed: int | None = None,
        clock: SkippingClock | None = None,
        instances: int = 1,
        shared_state: bool = True,
        resources: Mapping[Any, object] | None = None,
    ) -> None:
        self.clock = clock or SkippingClock()
        self.broker = Broker(self.clock.now)
        self.triggers = triggers_of(app)
        self._batch_size = next(
            (t.endpoint.limits for t in self.triggers if t.endpoint), HostLimits()
        ).batch_size
        self._locks = HostLocks(self.broker)
        self.on_record: Callable[[Result, Record], None] = lambda result, record: None
        self.skipped = skipped_functions(app)
        # A function raised to the host, which abandons its message.
        self.on_failed_invocation: Callable[[Result, BaseException], None] = lambda result, error: None
        self.on_handler_error: Callable[[Result, BaseException], None] = lambda result, error: None
        # How many of the next deliveries that call a handler stop before they settle.
        self.crashes = 0
        # Whether it gives a batch handler what its trigger asks for, or only arrays as a plain trigger gets.
        self.sends_whole_messages = True
        # Lets a test put faults between the pipeline and the broker.
        self.intercept: Callable[[Runtime, Stored], Runtime] = lambda runtime, stored: runtime
        self.table = MemoryTable(self.clock, is_up=shared_state)
        given = _replacements(resources or {}, self.triggers)
        self.instances = Instances(instances, self.clock, self.table, Random(seed), given)
        self._random = Random(seed)
        self._following = Following(self.broker, self.triggers)
        # How often a trigger has had each dead letter.
        self._times_taken = Counter[Stored]()
        # For each trigger, the deliveries in flight by lock token, and the session that each one holds.
        self._in_flight: dict[Trigger, dict[str, str | None]] = {t: {} for t in self.triggers}
        self._changed = asyncio.Event()
        self.clock.on_pause = self._changed.set
        self.broker.on_change.append(self._changed.set)
        for trigger in self.triggers:
            if not trigger.dead_letters_of:
                self._provision(trigger.source, trigger)
        for trigger in plain_triggers(app):
            # Nothing reads these, but what is sent to them waits there.
            if str(source := trigger.dead_letters_of or trigger.source) not in self.broker:
                self._provision(source, trigger)

    def send(
        self, path: str, message: Message, *, line: int | None = None, after: timedelta | None = None
    ) -> Sent:
        """Send to a queue or topic, now or later on the sandbox's clock."""
        self.readers_of(path)
        check_sendable(self.broker.entity(path), message)
        sent = self._following.begin(path, line)
        if after:
            self.broker.timers.add(self.clock.now() + after, lambda: self.broker.send(path, message, sent))
        else:
            self.broker.send(path, message, sent)
        return sent

    @property
    def has_work(self) -> bool:
        """What instances plan for themselves does not count."""
        return bool(self.broker.timers.next_due()) or any(self._in_flight.values())

    def readers_of(self, path: str, *, subscription: str | None = None) -> list[Trigger]:
        """The triggers on a queue or topic, or on one of its subscriptions. Having none is an error."""
        wanted = f"{path}/{subscription}" if subscription else path
        readers = [
            trigger
            for trigger in self.triggers
            if (str(trigger.source) if subscription else trigger.source.name).lower() == wanted.lower()
            and not trigger.dead_letters_of
        ]
        if not readers:
            targets = sorted({trigger.source.name for trigger in self.triggers if not trigger.is_retry})
            raise ConfigurationError(
                f"The app reads no {'subscription' if subscription else 'queue or topic'} '{wanted}'. "
                f"It reads: {', '.join(targets) or 'none'}" + "".join(f". {line}" for line in self.skipped)
            )
        return readers

    async def stop(self) -> None:
        """End the deliveries that are waiting on the clock, without settling them. Close shared resources."""
        self.instances.restart()
        while tasks := set(self.clock.tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self.instances.opened.aclose()

    async def run(self, *, until: datetime | None = None, unless: Callable[[], bool] = lambda: False) -> None:
        """Deliver until nothing is left, the clock reaches `until`, or `unless` holds."""
        with closing(StallWatch(self.clock)) as watch:
            while True:
                watch.note_progress()
                self._dispatch()
                if not self.clock.is_idle:
                    self._changed.clear()
                    await self._changed.wait()
                    continue
                if unless():
                    return
                due = self._next_due()
                if until and (due is None or due > until):
                    self.clock.skip_to(until)
                    return
                if due is None or not (until or self.has_work):
                    return
                self.clock.skip_to(due)
                self.broker.timers.fire(due)

    async def serve(self) -> None:
        """Deliver for ever, on a `WallClock`."""
        while True:
            self.clock.skip_to(self.clock.now())
            self._dispatch()
            due = self.clock.timers.next_due()
            await self.broker.wait(self._changed, (due - self.clock.now()).total_seconds() if due else 60)

    def results(self) -> list[Result]:
        """Each message's fate with each handler, read from what the broker now holds."""
        return self._following.results()

    def _next_due(self) -> datetime | None:
        return min(filter(None, (self.clock.timers.next_due(), self.broker.timers.next_due())), default=None)

    def _provision(self, source: Source, trigger: Trigger) -> None:
        if str(source) in self.broker:
            raise ConfigurationError(
                f"Function {trigger.name}: another trigger already uses the name '{source}'"
            )
        settings = EntitySettings(
            sessions=trigger.sessions,
            duplicate_window=DUPLICATE_WINDOW if trigger.is_retry else None,
            max_delivery_count=trigger.endpoint.policy.max_delivery_count if trigger.endpoint else 10,
        )
        if source.subscription:
            self.broker.add_subscription(source.name, source.subscription, settings)
        else:
            self.broker.add_queue(source.name, settings)

    def _dispatch(self) -> None:
        for trigger, in_flight in self._in_flight.items():
            entity = self.broker.entity(str(trigger.source))
            # An instance runs one batch at a time.
            while len(in_flight) < (1 if trigger.is_batch else CONCURRENT_CALLS) * self.instances.count:
                held = set(in_flight.values()) if trigger.sessions else set()
                free = (session for session in entity.ready_sessions() if session not in held)
                if (session := next(free, "")) == "":
                    break
                received = iter(partial(self.broker.receive, entity, session), None)
                taken = islice(received, self._batch_size if trigger.is_batch else 1)
                if messages := [stored for stored in taken if self._may_deliver(trigger, stored)]:
                    in_flight[messages[0].lock_token or ""] = session
                    locked = {stored.lock_token or "": stored for stored in messages}
                    self.clock.spawn(partial(self._invoke, trigger, locked))

    def _may_deliver(self, trigger: Trigger, stored: Stored) -> bool:
        """A dead-letter queue redelivers without end, so the sandbox leaves a letter there at some point."""
        if not (source := trigger.dead_letters_of):
            return True
        self._following.note_letter_taken(str(source), stored)
        self._times_taken[stored] += 1
        if self._times_taken[stored] > _DELIVERIES_OF_A_LETTER:
            self.broker.set_aside(stored.lock_token or "")
        return stored.lock_token is not None

    async def _invoke(self, trigger: Trigger, locked: Mapping[str, Stored]) -> None:
        """With its messages by their lock tokens."""
        messages, crash, instance = (
            list(locked.values()),
            Crash(self._take_crash),
            self.instances.pick(trigger.name),
        )
        runtimes = [
            self.intercept(self._runtime(trigger, stored, token, crash, instance), stored)
            for token, stored in locked.items()
        ]
        self._locks.begin(trigger, messages[0])
        results = {token: self._following.result_of(trigger, stored) for token, stored in locked.items()}
        on_error = {token: partial(self.on_handler_error, result) for token, result in results.items()}
        try:
            are_whole = self.sends_whole_messages and trigger.is_batch and trigger.endpoint is not None
            await binding.call(trigger, messages, runtimes, on_error, crash.arm, are_whole)
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt):
            raise
        except BaseException as error:
            # An `Exception` out of the pipeline is its own, and not the handler's.
            for result in () if trigger.endpoint and isinstance(error, Exception) else results.values():
                self.on_handler_error(result, error)
            crash.strike()
            for token, result in results.items():
                self.on_failed_invocation(result, error)
                with suppress(BrokerError):
                    self.broker.abandon(token)
        else:
            crash.strike()
            for token in filter(self.broker.is_locked, locked) if trigger.auto_complete else ():
                self.broker.complete(token)
                self._following.finished.add(results[token])
        finally:
            del self._in_flight[trigger][next(iter(locked))]
            self._locks.end(trigger, messages[0])

    def _take_crash(self) -> bool:
        is_wanted = self.crashes > 0
        self.crashes -= is_wanted
        return is_wanted

    def _runtime(
        self, trigger: Trigger, stored: Stored, lock_token: str, crash: Crash, instance: Instance
    ) -> Runtime:
        sent, result = self._following.sent_as(stored), self._following.note_delivery(trigger, stored)
        has_a_copy = False

        @contextmanager
        def observe_and_keep(source: Source, trace_parent: str | None) -> Iterator[Callable[[Record], None]]:
            with observe(source, trace_parent) as report:

                def keep(record: Record) -> None:
                    report(record)
                    result.records.append(record)
                    self.on_record(result, record)

                yield keep

        def tag_for(queue: str) -> Sent:
            nonlocal has_a_copy
            if trigger.endpoint and queue == trigger.endpoint.retry_queue:
                crash.strike()  # scheduling a retry is the first step of settling
                has_a_copy = True
                return sent
            if queue not in self.broker:
                self.broker.add_queue(queue)  # another service's
            return self._following.begin(queue, sent.line)

        def note_completion() -> None:
            if not has_a_copy:
                self._following.finished.add(result)

        on_renewal = partial(self._locks.renewed, trigger, stored)
        return Runtime(
            clock=instance.own_clock,
            random=self._random,
            background=self.clock,
            settler=BrokerSettler(self.broker, lock_token, crash.strike, on_renewal, note_completion),
            peeker=BrokerPeeker(self.broker),
            sender=BrokerSender(self.broker, tag_for),
            trackers=instance.trackers,
            observe=observe_and_keep,
            shared_resources=instance.shared_resources,
        )


def _replacements(given: Mapping[Any, object], triggers: list[Trigger]) -> Mapping[object, object]:
    """One under a wrong type would leave the real resource in the test."""
    routes = [route for each in triggers if each.endpoint for route in each.endpoint.routes.all()]
    known = dict.fromkeys(key for route in routes for key in route.resources.providers)
    known |= dict.fromkeys(type(route.inbox) for route in routes if route.inbox)
    given = {key_of(kind): value for kind, value in given.items()}
    for key in given.keys() - known.keys():
        names = ", ".join(map(type_name, known)) or "none"
        raise ConfigurationError(f"The app has no resource {type_name(key)} to replace. It has: {names}")
    return given
