"""One delivery, from its body to its settlement."""

from contextlib import suppress
from datetime import datetime, timedelta
from time import perf_counter

from bustriage.classification.categories import Category
from bustriage.classification.classifier import Classification, active_policy, classify
from bustriage.classification.description import safe_stack
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.redaction import redact_fields
from bustriage.pipeline import outgoing, probe, settling
from bustriage.pipeline.context import Context
from bustriage.pipeline.handler import Ending, Handler
from bustriage.pipeline.message import Delivery
from bustriage.pipeline.outcome import Outcome, Step, log
from bustriage.pipeline.polling import PollAgain
from bustriage.pipeline.runtime import Runtime, Tracing
from bustriage.pipeline.scheduling import hold_session, schedule
from bustriage.pipeline.state import carried_state, fresh_state
from bustriage.policy.decision import Deadlines, Stop, decide, decide_poll, requested_wait


class SettlementError(Exception):
    """Raised to the host, which then abandons the message. It holds redacted text only."""


class Processing:
    def __init__(self, handler: Handler, delivery: Delivery, runtime: Runtime, tracing: Tracing) -> None:
        self._tracing = tracing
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
        if self._state.probe:
            self._policy = probe.POLICY
        active_policy.set(self._policy)
        while True:
            outcome = self._new_outcome()
            with self._tracing(outcome, delivery.trace_parent):
                after = await self._attempt(outcome)
                if after is None:
                    await settling.complete(self._runtime, delivery.lock_token, outcome)
                elif isinstance(after, Stop):
                    await self._dead_letter(outcome, after)
                elif handler.retry_queue:
                    await self._hand_over(outcome, handler.retry_queue, after)
                self._record(outcome)
            if handler.retry_queue or not isinstance(after, datetime):
                return outcome
            if not await hold_session(self._runtime, delivery.message.session_id or "", after):
                outcome = self._new_outcome()
                outcome.step, outcome.lock_lost = Step.ABANDON, True
                self._record(outcome)
                return outcome

    async def _attempt(self, outcome: Outcome) -> datetime | Stop | None:
        """Runs the handler. Returns when to run it again, why not to, or None if the work is done."""
        body, limits = self._delivery.message.body, self._handler.limits
        context = Context(self._delivery, self._state, outcome.started_at, self._runtime)
        time = limits.handler_time - (outcome.started_at - self._started_at)
        if self._state.probe:
            result: Ending = probe.failure_of(self._state.probe, outcome.attempt)
        else:
            began = perf_counter()
            result = await self._handler.attempt(body, context, self._clock, time)
            outcome.handler_seconds = perf_counter() - began
        if context.log_fields:
            outcome.annotations = redact_fields(context.log_fields)
        if result is None:
            return None
        now = self._clock.now()
        if isinstance(result, PollAgain):
            after = self._after_poll(outcome, result, now)
        else:
            outcome.stack = safe_stack(result)
            if context.restarts_polling:
                self._state = self._state.restarted()
            after = self._after_failure(outcome, classify(result, now=now, body=body), now)
        if isinstance(after, datetime):
            outcome.delay = after - now
        return after

    def _after_failure(self, outcome: Outcome, failure: Classification, now: datetime) -> datetime | Stop:
        outcome.step = Step.RETRY
        self._fail(outcome, failure)
        return decide(
            failure,
            self._policy,
            attempt=self._state.attempts,
            first_failure_at=self._state.first_failure_at or now,
            now=now,
            random=self._runtime.random,
            deadlines=self._deadlines(),
        )

    def _after_poll(self, outcome: Outcome, poll: PollAgain, now: datetime) -> datetime | Stop:
        outcome.step = Step.POLL
        self._state = self._state.polled(poll.state_json, now)
        since = self._state.polling_since or now
        after = decide_poll(
            poll.after, self._policy, polling_since=since, now=now, deadlines=self._deadlines()
        )
        if isinstance(after, Stop):
            waited = timedelta(seconds=round((now - since).total_seconds()))
            self._fail(
                outcome, _own_failure(Category.TRANSIENT_TIMEOUT, f"The job had not finished after {waited}")
            )
        return after

    def _fail(self, outcome: Outcome, failure: Classification) -> None:
        outcome.failure = failure
        self._state = self._state.after(failure, self._clock.now())
        outcome.attempt = self._state.attempts

    async def _hand_over(self, outcome: Outcome, queue: str, at: datetime) -> None:
        delivery = self._delivery
        copy = outgoing.retry_copy(delivery, self._handler.source, self._state, outcome.failure, at)
        outcome.scheduling_error = await schedule(self._runtime, queue, copy, self._patience(outcome.failure))
        if outcome.scheduling_error is None:
            # Only now, with the copy safe, may the original go.
            await settling.complete(self._runtime, delivery.lock_token, outcome)
        elif delivery.delivery_count < self._policy.max_delivery_count:
            outcome.step, outcome.delay = Step.ABANDON, None
            await settling.abandon(self._runtime, delivery.lock_token, outcome)
        else:
            if outcome.failure is None:
                self._fail(outcome, _own_failure(Category.TRANSIENT_RESOURCE, "The work is not finished"))
            await self._dead_letter(outcome, Stop.SCHEDULING_FAILED)

    async def _dead_letter(self, outcome: Outcome, stop: Stop) -> None:
        outcome.step, outcome.stop, outcome.delay = Step.DEAD_LETTER, stop, None
        letter = outgoing.dead_letter(self._delivery, self._state, outcome, self._clock.now())
        await settling.dead_letter(self._runtime, self._delivery.lock_token, outcome, letter)

    def _deadlines(self) -> Deadlines:
        if self._handler.retry_queue:
            return Deadlines(expires_at=self._state.expires_at)
        # A message does not expire while it is locked.
        return Deadlines(hold_until=self._started_at + self._handler.limits.hold_time)

    def _patience(self, failure: Classification | None) -> timedelta:
        """How long to keep trying the retry queue."""
        limits, spent = self._handler.limits, self._clock.now() - self._started_at
        # Abandoning redelivers at once, so a Retry-After is waited out here as far as the lock allows.
        asked = (
            min(requested_wait(failure, self._policy), limits.hold_time - spent) if failure else timedelta(0)
        )
        time_left = max(limits.function_timeout - spent, timedelta(seconds=1))
        return min(max(self._policy.schedule_timeout, asked), time_left * 0.6)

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
            polls=self._state.polls,
            delivery_count=self._delivery.delivery_count,
            started_at=self._clock.now(),
            is_probe=self._state.probe is not None,
            warning=self._state.warning,
        )


def _own_failure(category: Category, message: str) -> Classification:
    return classify(MessageProcessingError(category, message))
