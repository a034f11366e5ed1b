"""Builds a scenario's function app, whose handlers write down what happens to them."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import azure.functions as func
import httpx

from benchmarks.laws.cargo import AS_GIVEN
from benchmarks.laws.history import Effect, History, Job, Key, Run
from benchmarks.laws.inbox import MemoryInbox, Rows
from benchmarks.laws.mishaps import CRASHES, SINK, current_ports
from benchmarks.laws.scenario import POLICIES, Route, Use
from benchmarks.laws.services import Services, error_for
from bustriage import Batch, Category, Classification, Context, MessageProcessingError, PollAgain, Triage
from bustriage.adapters.functions.triage import EntityOptions
from bustriage.handlers.dependency import Postponed
from bustriage.handlers.route import RouteOptions

POLL_EVERY = timedelta(minutes=2)


class _NormalAnswerError(httpx.HTTPStatusError):
    pass


class App:
    def __init__(self, history: History, services: Services, second: Callable[[], float]) -> None:
        self.rate_factor = 1.0
        self._history = history
        self._services = services
        self._second = second
        self._restarted: set[int] = set()

    def build(self) -> func.FunctionApp:
        scenario, app = self._history.scenario, func.FunctionApp()
        limits = ("functionTimeout", "extensions__serviceBus__maxAutoLockRenewalDuration")
        settings = {f"AzureFunctionsJobHost__{name}": f"00:{scenario.timeout_minutes}:00" for name in limits}
        with patch.dict(os.environ, settings):
            triage = Triage(app)
            triage.resource(self._transaction)
            triage.resource(Rows)
            inbox = MemoryInbox(self._history, self._second)
            for index, queue in enumerate(scenario.queues):
                topic, subscription = (source := scenario.source(index)).name, source.subscription
                if queue.batch:
                    own, options = Triage(app), self._options(queue.routes[0], inbox)
                    register = (
                        partial(own.subscription, topic, subscription)
                        if subscription
                        else partial(own.queue, topic)
                    )
                    register(batch=True, name=f"batch{index}", **options)(
                        self._handle_batch if queue.routes[0].has_inbox else self._handle_plain_batch
                    )
                    continue
                by = "subject" if queue.router == "subject" else self._route_and_send
                order: EntityOptions = {"after_dead_letter": "hold" if queue.holds else "continue"}
                order = order | {"sessions": True} if queue.sessions else {}
                router = triage.router(topic, subscription, by=by, **order)
                for name, route in enumerate(queue.routes):
                    handler = self._handle if route.calls_in == "handler" else self._handle_in_transaction
                    router.on(name, **self._options(route, inbox))(handler)
        return app

    def _options(self, route: Route, inbox: MemoryInbox) -> RouteOptions:
        once: RouteOptions = {"inbox": inbox, "key": lambda work: work} if route.has_inbox else {}
        return once | {
            "policy": POLICIES[route.policy],
            "on_dead_letter": self._give_up if route.has_hook else None,
        }

    async def _handle_plain_batch(self, numbers: list[int], batch: Batch) -> None:
        await self._handle_batch(numbers, batch, Rows())

    async def _handle_batch(self, numbers: list[int], batch: Batch, rows: Rows) -> None:
        if current_ports.get().job.queue.batch == "calls for all":
            await self._call_for_all(batch, rows)
            return
        for index, ctx in enumerate(batch):
            current_ports.set(ports := current_ports.get().for_message(ctx))
            ports.job.seen_subjects.add(ctx.subject)
            try:
                await self._handle(numbers[index], ctx, rows)
            except Exception as error:
                if ports.job.queue.batch == "raises":
                    self._share_with_the_others(batch, ports.job)
                    raise
                batch.fail(index, error)

    async def _call_for_all(self, batch: Batch, rows: Rows) -> None:
        """A message with a flaw fails the call for all."""
        everyone = [current_ports.get().for_message(ctx) for ctx in batch]
        current_ports.set(leader := max(everyone, key=lambda each: each.job.wave.flaw is not None))
        try:
            with self._new_run() as run:
                await self._call_services(run, batch)
        except BaseException:
            self._share_with_the_others(batch, leader.job)
            raise
        # After a lost lock, the latest run may be that of another delivery.
        leader.job.runs[:] = [each for each in leader.job.runs if each is not run]
        for index, ports in enumerate(everyone):
            current_ports.set(ports)
            try:
                with self._new_run() as own:
                    own.began = run.began
                    await self._conclude(own, batch[index], rows)
            except Exception as error:
                batch.fail(index, error)

    def _share_with_the_others(self, batch: Batch, culprit: Job) -> None:
        """The call that failed was theirs too."""
        for ports in map(current_ports.get().for_message, batch):
            if ports.job is not culprit:
                ports.job.runs.append(replace(culprit.runs[-1], delivery=ports.delivery))

    def _route_and_send(self, number: int, ctx: Context) -> str | None:
        ctx.send(SINK, f"{number} routed")
        return ctx.subject

    async def _give_up(self, number: int, ctx: Context, failure: Classification) -> None:
        for ports in current_ports.get().batch:
            ports.delivery.hook_began |= ports.job.number == ctx.properties["number"]

    async def _handle(self, number: int, ctx: Context, rows: Rows) -> PollAgain | None:
        with self._new_run() as run:
            await self._call_services(run, ctx)
            return await self._conclude(run, ctx, rows)

    async def _handle_in_transaction(
        self, number: int, ctx: Context, run: Run, rows: Rows
    ) -> PollAgain | None:
        return await self._conclude(run, ctx, rows)

    async def _transaction(self, ctx: Context) -> AsyncIterator[Run]:
        calls_in = current_ports.get().job.route.calls_in
        with self._new_run() as run:
            if calls_in == "opening":
                await self._call_services(run, ctx)
            try:
                yield run
            except Exception:
                # Swallowed, as by a careless rollback. The attempt must fail all the same.
                run.outcome = "failed"
                return
            if calls_in == "closing":
                outcome = run.outcome
                await self._call_services(run, ctx)
                run.outcome = outcome

    @contextmanager
    def _new_run(self) -> Iterator[Run]:
        ports = current_ports.get()
        ports.job.runs.append(run := Run(ports.delivery, self._second()))
        try:
            yield run
        except Exception as error:
            run.outcome = run.outcome if isinstance(error, Postponed) else "failed"
            raise
        finally:
            run.ended = self._second()

    async def _call_services(self, run: Run, ctx: Context | Batch) -> None:
        ports, run.outcome = current_ports.get(), "cut off"
        await ports.step(lambda: self._use_all(ports.job, run, ctx, ports.job.route.uses), CRASHES)

    async def _conclude(self, run: Run, ctx: Context, rows: Rows) -> PollAgain | None:
        job, sent = current_ports.get().job, set[str]()
        job.altered |= {name for name, v in AS_GIVEN[job.wave.cargo].items() if ctx.properties[name] != v}
        route, has_restarted = job.route, job.work in self._restarted
        if route.restarts and ctx.polls and not has_restarted:
            self._restarted.add(job.work)
            ctx.restart_polling()
            raise MessageProcessingError(Category.TRANSIENT_SERVICE, "The job failed")
        if route.sends:
            await ctx.send(SINK, body := f"{job.work} at poll {ctx.polls}")
            sent.add(body)
        if job.queue.router != "subject":
            sent.add(f"{job.work} routed")
        job.promised |= set() if route.has_inbox else sent
        rows.append(Effect(job.work, ctx.polls, ctx.polls >= route.polls, frozenset(sent)))
        run.outcome = "poll" if ctx.polls < route.polls else "done"
        return PollAgain(POLL_EVERY) if run.outcome == "poll" else None

    async def _use_all(
        self, job: Job, run: Run, ctx: Context | Batch, uses: tuple[Use, ...], block: Key | None = None
    ) -> None:
        """`block` is the declared dependency that the handler is in."""
        for index, use in enumerate(uses):
            for turn in range(1, use.times + 1):
                inside = uses[index + 1 :] if use.encloses and turn == use.times else ()
                with suppress(_NormalAnswerError):
                    await self._use(
                        job, run, ctx, use, inside, job.key_for(use) if use.is_declared else block
                    )
            if use.encloses:
                return

    async def _use(
        self, job: Job, run: Run, ctx: Context | Batch, use: Use, inside: tuple[Use, ...], block: Key | None
    ) -> None:
        rate, (name, key) = self._history.scenario.rate_of(use), job.key_for(use)
        self._history.rated_entries += bool(rate)
        declaration = ctx.dependency(name, key=key, rate=rate and rate * self.rate_factor)
        # Stays so if the block ends the handler.
        run.outcome, run.held_at = "held", use
        async with declaration if use.is_declared else nullcontext():
            run.outcome, run.held_at = "cut off", None
            call = await self._services.call(job, use)
            if block:
                self._history.declared_calls[block].append(call)
            if call.status is not None:
                run.failed_call = call
                raise error_for(name, call.status, call.retry_after)
            await self._use_all(job, run, ctx, inside, block)
            if use.answers_404:
                request = httpx.Request("GET", f"https://{name}.example.com/orders")
                raise _NormalAnswerError("", request=request, response=httpx.Response(404))
