"""One delivery, from its body to its settlement."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta

from bustriage.classification.classifier import Classification, classify
from bustriage.classification.description import safe_stack
from bustriage.classification.redaction import redact_fields
from bustriage.pipeline import outgoing
from bustriage.pipeline.context import Context
from bustriage.pipeline.handler import Handler
from bustriage.pipeline.message import Delivery
from bustriage.pipeline.outcome import Outcome, Step, log
from bustriage.pipeline.ports import LockLostError
from bustriage.pipeline.runtime import Runtime
from bustriage.pipeline.scheduling import hold_session, schedule
from bustriage.pipeline.state import carried_state, fresh_state
from bustriage.policy.decision import Retry, Stop, decide, requested_wait

SETTLE_TIMEOUT = timedelta(seconds=10)


class SettlementError(Exception):
    """Raised to the host, which then abandons the message. It holds redacted text only."""


class Processing:
    def __init__(self, handler: Handler, delivery: Delivery, runtime: Runtime) -> None:
        self._handler = handler
        self._policy = handler.policy
        self._delivery = delivery
        self._runtime = runtime
        self._clock = runtime.clock
        self._started_at = runtime.clock.now()

    async def run(self) -> None:
        try:
            outcome = await self._process()
            problem = outcome.summary if outcome.settlement_error else None
        except Exception as error:
            problem = f"bustriage could not process the delivery: {classify(error).message}"
        # Raised out here, so that it has no chain of unredacted errors behind it.
        if problem:
            raise SettlementError(problem)

    async def _process(self) -> Outcome:
        handler, delivery = self._handler, self._delivery
        read = carried_state if delivery.entity == handler.retry_queue else fresh_state
        self._state = read(delivery, handler.source)
        while True:
            outcome = await self._attempt()
            if outcome.failure:
                await self._after_failure(outcome, outcome.failure)
            else:
                await self._settle(outcome, self._complete, self._complete)
            self._record(outcome)
            if handler.retry_queue or outcome.delay is None:
                return outcome
            if not await hold_session(self._runtime, delivery.message.session_id or "", outcome.delay):
                outcome = self._new_outcome()
                outcome.step, outcome.lock_lost = Step.ABANDON, True
                self._record(outcome)
                return outcome

    async def _attempt(self) -> Outcome:
        outcome = self._new_outcome()
        context = Context(self._delivery, self._state, outcome.started_at)
        time = self._handler.limits.handler_time - (outcome.started_at - self._started_at)
        error = await self._handler.attempt(self._delivery.message.body, context, self._clock, time)
        if context.log_fields:
            outcome.metadata = redact_fields(context.log_fields)
        if error is not None:
            outcome.failure = classify(
                error, policy=self._policy, now=self._clock.now(), body=self._delivery.message.body
            )
            outcome.stack = safe_stack(error)
            outcome.metadata = {**outcome.failure.metadata, **outcome.metadata}
        return outcome

    async def _after_failure(self, outcome: Outcome, failure: Classification) -> None:
        now, queue = self._clock.now(), self._handler.retry_queue
        state = self._state = self._state.after(failure, now)
        decision = decide(
            failure,
            self._policy,
            attempt=state.attempts,
            first_failure_at=state.first_failure_at or now,
            now=now,
            random=self._runtime.random,
            # A message does not expire while it is locked.
            expires_at=state.expires_at if queue else None,
            hold_until=None if queue else self._started_at + self._handler.limits.hold_time,
        )
        if not isinstance(decision, Retry):
            await self._dead_letter(outcome, failure, decision)
            return
        outcome.step, outcome.delay = Step.RETRY, decision.at - now
        if queue:
            await self._retry(outcome, failure, queue, decision.at)

    async def _retry(self, outcome: Outcome, failure: Classification, queue: str, at: datetime) -> None:
        details = self._state.details(failure)
        copy = outgoing.retry_copy(self._delivery, self._handler.source, self._state, details, at)
        outcome.scheduling_error = await schedule(self._runtime, queue, copy, self._patience(failure))
        if outcome.scheduling_error is None:
            # Only now, with the copy safe, may the original go.
            await self._settle(outcome, self._complete, self._complete)
            return
        outcome.delay = None
        if self._delivery.delivery_count >= self._policy.max_delivery_count:
            await self._dead_letter(outcome, failure, Stop.SCHEDULING_FAILED)
        else:
            outcome.step = Step.ABANDON
            await self._settle(outcome, lambda: self._runtime.settler.abandon(self._delivery.lock_token))

    def _patience(self, failure: Classification) -> timedelta:
        """How long to keep trying the retry queue."""
        limits, spent = self._handler.limits, self._clock.now() - self._started_at
        # Abandoning redelivers at once, so a Retry-After is waited out here as far as the lock allows.
        asked = min(requested_wait(failure, self._policy), limits.hold_time - spent)
        time_left = max(limits.function_timeout - spent, timedelta(seconds=1))
        return min(max(self._policy.schedule_timeout, asked), time_left * 0.6)

    async def _dead_letter(self, outcome: Outcome, failure: Classification, stop: Stop) -> None:
        outcome.step, outcome.stop = Step.DEAD_LETTER, stop
        letter = outgoing.dead_letter(
            self._delivery,
            self._handler.source,
            self._state,
            failure,
            stop,
            now=self._clock.now(),
            metadata=outcome.metadata,
            note=outcome.scheduling_error or "",
        )

        def call(letter: outgoing.DeadLetter) -> Callable[[], Awaitable[None]]:
            token, settler = self._delivery.lock_token, self._runtime.settler
            return lambda: settler.dead_letter(token, letter.reason, letter.description, letter.properties)

        # The last try goes without properties, in case it is they that the broker refuses.
        await self._settle(outcome, call(letter), call(letter), call(letter.bare()))

    def _complete(self) -> Awaitable[None]:
        return self._runtime.settler.complete(self._delivery.lock_token)

    async def _settle(self, outcome: Outcome, *tries: Callable[[], Awaitable[None]]) -> None:
        for call in tries:
            try:
                async with self._clock.timeout(SETTLE_TIMEOUT):
                    await call()
            except LockLostError:
                outcome.lock_lost = True
            except Exception as error:
                outcome.settlement_error = classify(error).message
                continue
            outcome.settlement_error = None
            return

    def _record(self, outcome: Outcome) -> None:
        self._runtime.observe(outcome)
        # A broken log handler must not turn a settled message into a failed invocation.
        with suppress(Exception):
            log(outcome)

    def _new_outcome(self) -> Outcome:
        return Outcome(
            source=self._handler.source,
            message_id=self._state.message_id,
            idempotency_key=self._state.idempotency_key,
            attempt=self._state.attempts + 1,
            delivery_count=self._delivery.delivery_count,
            started_at=self._clock.now(),
            warning=self._state.warning,
        )
