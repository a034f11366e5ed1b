"""One delivery, from its arrival to its settlement."""

from datetime import datetime, timedelta

from bustriage.classification.classifier import Classification, classify
from bustriage.pipeline import outgoing, settling
from bustriage.pipeline.attempt import Attempt
from bustriage.pipeline.handler import Handler
from bustriage.pipeline.message import Delivery
from bustriage.pipeline.outcome import Outcome, Step, log
from bustriage.pipeline.runtime import Runtime, Tracing
from bustriage.pipeline.scheduling import hold_session, schedule
from bustriage.pipeline.state import carried_state, fresh_state
from bustriage.policy.decision import Stop, requested_wait


class SettlementError(Exception):
    """Raised to the host, which then abandons the message. It holds redacted text only."""


class Processing:
    def __init__(self, handler: Handler, delivery: Delivery, runtime: Runtime, tracing: Tracing) -> None:
        self._handler = handler
        self._delivery = delivery
        self._runtime = runtime
        self._tracing = tracing
        self._delivered_at = runtime.clock.now()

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
        handler, delivery, runtime = self._handler, self._delivery, self._runtime
        read = carried_state if delivery.entity == handler.retry_queue else fresh_state
        attempt = Attempt(handler, delivery, runtime, read(delivery, handler.source), self._delivered_at)
        while True:
            with self._tracing(attempt.outcome, delivery.trace_parent):
                after = await attempt.run()
                if after is None:
                    await settling.complete(runtime, delivery.lock_token, attempt.outcome)
                elif isinstance(after, Stop):
                    await self._dead_letter(attempt, after)
                elif handler.retry_queue:
                    await self._hand_over(attempt, handler.retry_queue, after)
                self._record(attempt.outcome)
            if handler.retry_queue or not isinstance(after, datetime):
                return attempt.outcome
            is_held = await hold_session(runtime, delivery.message.session_id or "", after)
            attempt = Attempt(handler, delivery, runtime, attempt.state, self._delivered_at)
            if not is_held:
                attempt.outcome.step, attempt.outcome.lock_lost = Step.ABANDON, True
                self._record(attempt.outcome)
                return attempt.outcome

    async def _hand_over(self, attempt: Attempt, queue: str, at: datetime) -> None:
        delivery, outcome = self._delivery, attempt.outcome
        copy = outgoing.retry_copy(delivery, outcome.source, attempt.state, outcome.failure, at)
        outcome.scheduling_error = await schedule(self._runtime, queue, copy, self._patience(outcome.failure))
        if outcome.scheduling_error is None:
            # Only now, with the copy safe, may the original go.
            await settling.complete(self._runtime, delivery.lock_token, outcome)
        elif delivery.delivery_count < self._handler.policy.max_delivery_count:
            outcome.step, outcome.delay = Step.ABANDON, None
            await settling.abandon(self._runtime, delivery.lock_token, outcome)
        else:
            attempt.count_as_failed()
            await self._dead_letter(attempt, Stop.SCHEDULING_FAILED)

    async def _dead_letter(self, attempt: Attempt, stop: Stop) -> None:
        outcome = attempt.outcome
        outcome.step, outcome.stop, outcome.delay = Step.DEAD_LETTER, stop, None
        letter = outgoing.dead_letter(self._delivery, attempt.state, outcome, self._runtime.clock.now())
        await settling.dead_letter(self._runtime, self._delivery.lock_token, outcome, letter)

    def _patience(self, failure: Classification | None) -> timedelta:
        """How long to keep trying the retry queue."""
        policy, limits = self._handler.policy, self._handler.limits
        spent = self._runtime.clock.now() - self._delivered_at
        # Abandoning redelivers at once, so a Retry-After is waited out here as far as the lock allows.
        asked = min(requested_wait(failure, policy), limits.hold_time - spent) if failure else timedelta(0)
        time_left = max(limits.function_timeout - spent, timedelta(seconds=1))
        return min(max(policy.schedule_timeout, asked), time_left * 0.6)

    def _record(self, outcome: Outcome) -> None:
        self._runtime.observe(outcome)
        log(outcome)
