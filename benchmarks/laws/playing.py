"""Plays a scenario on the sandbox, and returns what was seen."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from random import Random
from typing import Any

from benchmarks.laws.app import App
from benchmarks.laws.cargo import CARGO
from benchmarks.laws.history import Delivery, History, Job
from benchmarks.laws.mishaps import SINK, UnreliablePorts, current_ports
from benchmarks.laws.operator import Operator
from benchmarks.laws.scenario import START, Scenario
from benchmarks.laws.services import Services
from bustriage.messages.message import Message
from bustriage.pipeline.runtime import Runtime
from bustriage.ports import Clock, Signal
from bustriage.sandbox.clock import SkippingClock
from bustriage.sandbox.entity import EntitySettings, Stored
from bustriage.sandbox.host import Host
from bustriage.sandbox.results import DeadLetteredMessage, Sent

# Past the life of any message.
HORIZON = timedelta(days=11)
# Where dead letters are forwarded to.
CENTRAL = "central"


class SkewedClock:
    def __init__(self, clock: Clock, skew: timedelta) -> None:
        self._clock = clock
        self._skew = skew

    def now(self) -> datetime:
        return self._clock.now() + self._skew

    async def sleep(self, duration: timedelta) -> None:
        await self._clock.sleep(duration)

    def timeout(self, duration: timedelta) -> AbstractAsyncContextManager[asyncio.Timeout]:
        return self._clock.timeout(duration)

    def signal(self) -> Signal:
        return self._clock.signal()

    def begin_call(self) -> AbstractContextManager[None]:
        return self._clock.begin_call()


class _Play:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._history = History(scenario)
        self._random = Random(scenario.seed)
        self._clock = clock = SkippingClock(START)
        self._app = App(
            self._history, Services(self._history, clock, self._second, self._random), self._second
        )
        self._host = host = Host(
            self._app.build(), seed=scenario.seed, clock=clock, instances=scenario.instances
        )
        host.broker.add_queue(SINK, EntitySettings(duplicate_window=HORIZON))
        self._set_up_entities()
        self._operator = Operator(self._history, host.broker, self._random, self._second)
        self._mishap_chance = scenario.mishap_chance
        host.sends_whole_messages = scenario.sends_whole_messages
        host.intercept = self._begin_delivery
        host.table.latency = timedelta(seconds=scenario.table_latency)
        host.instances.clocks[0] = SkewedClock(clock, timedelta(seconds=scenario.skew))

    async def run(self) -> History:
        history, host = self._history, self._host
        self._plan_changes()
        results = [self._send(job).result(str(self._scenario.source(job.place[0]))) for job in self._jobs()]
        await host.run(until=START)
        await self._run_to_the_end()
        host.table.is_up, self._mishap_chance = True, 0
        for _ in range(4 * len(history.jobs) + 4):
            if not self._operator.resume(may_stop=False):
                break
            await self._run_to_the_end()
        await host.stop()
        host.results()
        forwarded = {each.message.properties["number"]: each.message for each in host.broker.entity(CENTRAL)}
        for job, result in zip(history.jobs, results, strict=True):
            if job.number in forwarded and not (result.outcome == "pending" and result.was_delivered):
                result.outcome, result.dead_letter = (
                    "dead-lettered",
                    DeadLetteredMessage.of(forwarded[job.number]),
                )
            job.outcome = result.outcome if job.skipped_at is None else "skipped"
            if letter := result.dead_letter:
                job.letter_reason, job.letter_text = letter.reason, letter.description
        history.received = {stored.message.body.decode() for stored in host.broker.entity(SINK)}
        history.table_requests = host.table.requests
        return history

    def _set_up_entities(self) -> None:
        broker = self._host.broker
        broker.add_queue(CENTRAL)
        for index, queue in enumerate(self._scenario.queues):
            source = self._scenario.source(index)
            changes: dict[str, Any] = {
                "partitioned": queue.entity == "partitioned",
                "forward_dead_letters_to": CENTRAL if queue.entity == "forwards its dead letters" else None,
            }
            paths = (source.name, str(source), source.retry_queue)
            entities = [broker.entity(path) for path in paths if path in broker]
            for each in filter(None, [*entities, *(entity.dead_letters for entity in entities)]):
                each.settings = replace(each.settings, **changes)

    async def _run_to_the_end(self) -> None:
        host, every, horizon = self._host, self._scenario.restart_every, self._clock.now() + HORIZON
        step = timedelta(seconds=every) if every else HORIZON
        await host.run(until=self._clock.now())
        while host.has_work and self._clock.now() < horizon:
            await host.run(until=self._clock.now() + step, unless=lambda: not host.has_work)
            host.instances.restart()

    def _second(self) -> float:
        return (self._clock.now() - START).total_seconds()

    def _jobs(self) -> list[Job]:
        scenario, jobs = self._scenario, self._history.jobs
        sends = [
            (wave.begins + n * wave.every, n, wave) for wave in scenario.waves for n in range(wave.count)
        ]
        for work, (sent_at, n, wave) in enumerate(sorted(sends, key=lambda send: send[0])):
            place = scenario.queue_of(wave), scenario.route_of(wave)
            route = (queue := scenario.queues[place[0]]).routes[place[1]]
            delays = [0, wave.repeats_after] if route.has_inbox and wave.repeats_after is not None else [0]
            may_be_unreadable = queue.is_held or (queue.batch and scenario.sends_whole_messages)
            is_unreadable = bool(may_be_unreadable and (every := wave.unreadable_every) and work % every == 1)
            jobs += (
                Job(0, wave, queue, route, place, sent_at + each, n % wave.tenants, work, is_unreadable)
                for each in delays
            )
        jobs.sort(key=lambda job: job.sent_at)
        for number, job in enumerate(jobs):
            job.number = number
        return jobs

    def _send(self, job: Job) -> Sent:
        message = Message(
            body=b"%d" % job.work,
            amqp_body=("value", "text") if job.is_unreadable else None,
            properties={"number": job.number, **CARGO[job.wave.cargo]},
            subject=job.subject,
            # Producers reuse ids, or leave them out.
            message_id=self._random.choice(["same", None]),
            session_id=None if job.session is None else str(job.session),
            time_to_live=timedelta(seconds=job.wave.life) if job.wave.life else None,
        )
        return self._host.send(f"queue{job.place[0]}", message, after=timedelta(seconds=job.sent_at))

    def _plan_changes(self) -> None:
        scenario, host = self._scenario, self._host

        def at(second: float, change: Callable[[], object]) -> None:
            self._clock.timers.add(START + timedelta(seconds=second), change)

        if scenario.table_down:
            at(scenario.table_down[0], partial(setattr, host.table, "is_up", False))
            at(scenario.table_down[1], partial(setattr, host.table, "is_up", True))
        if scenario.redeploy:
            at(scenario.redeploy[0], partial(setattr, self._app, "rate_factor", scenario.redeploy[1]))
            at(scenario.redeploy[0], host.instances.restart)
        for turn in range(1, 9) if scenario.resume_every else ():
            at(turn * (scenario.resume_every or 0), partial(self._operator.resume, may_stop=True))
        self._clock.skip_to(START)

    def _begin_delivery(self, runtime: Runtime, stored: Stored) -> Runtime:
        if "number" not in stored.message.properties:
            self._history.receipts += 1
            return runtime
        job, now = self._history.jobs[stored.message.properties["number"]], self._second()
        job.deliveries.append(Delivery(now, stored.failed_deliveries + 1, now))
        ports = UnreliablePorts(job, stored, self._host.broker, runtime, self._mishap_chance, self._random)
        # Each invocation has a task of its own, so an earlier one here is of the same batch.
        if job.queue.batch and (earlier := current_ports.get(None)):
            ports.batch = earlier.batch
            ports.batch.append(ports)
        current_ports.set(ports)
        # A held session's witness keeps its peeker beyond this delivery.
        peeker = runtime.peeker if job.queue.is_held or not job.wave.cargo else ports
        return replace(runtime, sender=ports, settler=ports, peeker=peeker)


def play(scenario: Scenario) -> History:
    return asyncio.run(_Play(scenario).run())
