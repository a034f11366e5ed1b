"""Declared dependencies, rates and sessions against their targets, with four instances for each trigger."""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import azure.functions as func

from benchmarks.workloads import HOUR, MINUTE, RECYCLED, START, Deployment, fail, host_for, play
from bustriage import Category, Context, MessageProcessingError, Triage
from bustriage.messages.message import Message
from bustriage.pipeline.records.record import Step
from bustriage.sandbox.host import Host

STEADY = Deployment("4 instances", 4)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float

    @property
    def is_missed(self) -> bool:
        return self.value > self.limit


def tenant_down(
    deployment: Deployment, *, status: int, tenants: int, lasts: float = 3 * HOUR, every: float = 1
) -> list[Figure]:
    app, failed_calls = func.FunctionApp(), 0

    @Triage(app).queue("jobs")
    async def handler(number: int, ctx: Context) -> None:
        nonlocal failed_calls
        async with ctx.dependency("api", key=number % tenants):
            if number % tenants == 0 and MINUTE <= _seconds(host) < MINUTE + lasts:
                failed_calls += 1
                fail(status, number)

    host = host_for(app, deployment)
    _send(host, int((lasts + 20 * MINUTE) / every), every)
    asyncio.run(play(host, deployment))
    results = host.results()
    others = (result for number, result in enumerate(results) if number % tenants)
    return [
        Figure("dead letters", sum(not result.completed for result in results), 0),
        Figure("calls to it a message", failed_calls / (lasts / every / tenants), 0.2),
        Figure("others postponed", sum(r.step is Step.POSTPONE for o in others for r in o.records), 0),
    ]


def over_the_rate(deployment: Deployment, *, messages: int = 10_000, rate: int = 5) -> list[Figure]:
    """The API answers 429 to more than `rate` calls in any one second."""
    app, calls, accepted = func.FunctionApp(), 0, list[float]()

    @Triage(app).queue("jobs")
    async def handler(number: int, ctx: Context) -> None:
        nonlocal calls
        async with ctx.dependency("api", rate=rate):
            calls += 1
            if len(accepted) >= rate and _seconds(host) - accepted[-rate] < 1:
                wait = timedelta(seconds=1)
                raise MessageProcessingError(Category.TRANSIENT_THROTTLING, "429", retry_after=wait)
            accepted.append(_seconds(host))

    host = host_for(app, deployment)
    _send(host, messages, 0)
    asyncio.run(play(host, deployment))
    results = host.results()
    return [
        Figure("dead letters", sum(not result.completed for result in results), 0),
        Figure("calls a message", calls / messages, 1.2),
        Figure("times the ideal time", accepted[-1] / (messages / rate), 1.2),
        Figure("deliveries a message", sum(len(result.records) for result in results) / messages, 2.5),
    ]


def many_keys(keys: int = 100_000, every: float = 0.01) -> list[Figure]:
    """Every message has a rate-limited key of its own, and one in ten fails once."""
    app, held = func.FunctionApp(), []

    @Triage(app).queue("jobs")
    async def handler(number: int, ctx: Context) -> None:
        async with ctx.dependency("api", key=number, rate=1):
            if number % 10 == 0 and ctx.attempt == 1:
                raise ConnectionResetError

    host = host_for(app, STEADY)

    async def measure_twice() -> None:
        for share in (0.1, 1):
            await host.run(until=START + timedelta(seconds=keys * share * every))
            held.append(_size_of(host.instances, apart_from=host) + _size_of(host.table, apart_from=host))
        await host.run()

    _send(host, keys, every)
    asyncio.run(measure_twice())
    return [
        Figure(
            f"memory of instances and table, against a tenth of the keys ({held[1] >> 10} KB)",
            held[1] / held[0],
            1.2,
        )
    ]


def sessions_down(sessions: int, *, each: int = 5) -> list[Figure]:
    app, handled = func.FunctionApp(), list[int]()

    @Triage(app).queue("jobs", sessions=True)
    async def handler(number: int) -> None:
        if _seconds(host) < 30 * MINUTE:
            fail(503, number)
        handled.append(number)

    host = host_for(app, STEADY)
    for number in range(sessions * each):
        host.send("jobs", Message(body=b"%d" % number, session_id=str(number % sessions)))
    asyncio.run(host.run())
    by_session = [[number for number in handled if number % sessions == s] for s in range(sessions)]
    return [
        Figure("dead letters", sum(not result.completed for result in host.results()), 0),
        Figure("sessions out of order", sum(numbers != sorted(numbers) for numbers in by_session), 0),
    ]


def _send(host: Host, messages: int, every: float) -> None:
    for number in range(messages):
        host.send("jobs", Message(body=b"%d" % number), after=timedelta(seconds=number * every))


def _seconds(host: Host) -> float:
    return (host.clock.now() - START).total_seconds()


def _size_of(root: object, apart_from: Host) -> int:
    """Bytes that are reachable from `root`, without the sandbox's own record of every message."""
    seen, pending, size = {id(apart_from.clock), id(apart_from.table)} - {id(root)}, [root], 0
    while pending:
        if id(item := pending.pop()) not in seen and not callable(item):
            seen.add(id(item))
            size += sys.getsizeof(item)
            pending += [] if isinstance(item, asyncio.AbstractEventLoop) else gc.get_referents(item)
    return size


def measurements() -> Iterator[tuple[str, list[Figure]]]:
    for deployment in (STEADY, RECYCLED) if "--long" in sys.argv else (STEADY,):
        for status in (503, 500):
            for tenants in (1, 10):
                figures = tenant_down(deployment, status=status, tenants=tenants)
                yield f"{deployment.name}: {status} for 3 h to 1 of {tenants} tenants, 1/s", figures
        yield f"{deployment.name}: 10,000 at once, rate=5", over_the_rate(deployment)
    yield "100,000 distinct keys", many_keys()
    for sessions in (10, 200):
        yield f"30-minute outage on {sessions} sessions", sessions_down(sessions)


def main() -> None:
    logging.disable()
    # The host's defaults, whatever this repository's host.json says.
    os.environ["AzureFunctionsJobHost__functionTimeout"] = "00:30:00"  # noqa: SIM112
    os.environ["AzureFunctionsJobHost__extensions__serviceBus__maxAutoLockRenewalDuration"] = "00:05:00"  # noqa: SIM112
    missed = 0
    for name, figures in measurements():
        print(name)
        for figure in figures:
            missed += figure.is_missed
            print(
                f"  {figure.value:6.3g} {figure.name}" + ("  MISSED" if figure.is_missed else ""), flush=True
            )
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
