"""One turn of a message: run the handler, or hold it back, and decide what comes next."""

from dataclasses import replace
from datetime import datetime, timedelta
from time import perf_counter

from bustriage.classification.categories import Category, FailureType
from bustriage.classification.classifier import Classification, active_policy, classify
from bustriage.classification.description import safe_stack
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.redaction import redact_fields
from bustriage.pipeline import probe
from bustriage.pipeline.context import Context
from bustriage.pipeline.handler import Ending, Handler
from bustriage.pipeline.message import Delivery
from bustriage.pipeline.outcome import Outcome, Step
from bustriage.pipeline.polling import PollAgain
from bustriage.pipeline.runtime import Runtime
from bustriage.pipeline.state import RetryState
from bustriage.pipeline.watch import Watch
from bustriage.policy.breaker import Arrival, Circuit
from bustriage.policy.decision import (
    Deadlines,
    Stop,
    decide,
    decide_poll,
    decide_postponement,
    requested_wait,
)
from bustriage.policy.verdicts import SEVERAL, WAIT_WHEN_CONFIRMED

# When to come back, why not to, or None if the work is done.
Next = datetime | Stop | None


class Attempt:
    """`run` settles nothing. It leaves the new `state` and the `outcome` so far."""

    def __init__(
        self,
        handler: Handler,
        delivery: Delivery,
        runtime: Runtime,
        state: RetryState,
        delivered_at: datetime,
    ) -> None:
        self.state = state
        self.outcome = Outcome(
            source=handler.source,
            message_id=state.message_id,
            idempotency_key=state.idempotency_key,
            attempt=state.attempts + 1,
            polls=state.polls,
            delivery_count=delivery.delivery_count,
            started_at=runtime.clock.now(),
            is_probe=state.probe is not None,
            warning=state.warning,
        )
        self._handler = handler
        self._delivery = delivery
        self._runtime = runtime
        self._delivered_at = delivered_at
        self._policy = probe.POLICY if state.probe else handler.policy
        # A session's message cannot be postponed, and its short window proves no bug.
        self._watch = Watch.of(handler, runtime) if handler.retry_queue and not state.probe else None
        returned = delivery.entity == handler.retry_queue
        self._arrival = Arrival.RETRIED if state.attempts else Arrival.UNTRIED if returned else Arrival.NEW

    async def run(self) -> Next:
        active_policy.set(self._policy)
        now = self.outcome.started_at
        after: Next = self._held_back(now)
        if after is None:
            ending = await self._call()
            now = self._runtime.clock.now()
            after = self._after(ending, now)
        if isinstance(after, datetime):
            self.outcome.delay = after - now
        return after

    def count_as_failed(self) -> None:
        """For a poll or a postponement that has to become a dead letter after all."""
        if self.outcome.step is not Step.RETRY:
            cause = self.outcome.failure or (self._watch and self._watch.outage_cause)
            self._spend(cause or _own_failure(Category.TRANSIENT_RESOURCE, "The work is not finished"))

    def _held_back(self, now: datetime) -> datetime | None:
        if self._watch is None or self._watch.breaker.admits(self._arrival, now):
            return None
        # A bad body is dead-lettered at once. A message out of time gets one real try, and so a real reason.
        after = self._postpone(now, now) if self._handler.accepts(self._delivery.message.body) else None
        return after if isinstance(after, datetime) else None

    async def _call(self) -> Ending:
        outcome = self.outcome
        if self.state.probe:
            return probe.failure_of(self.state.probe, outcome.attempt)
        context = Context(self._delivery, self.state, outcome.started_at, self._runtime)
        time = self._handler.limits.handler_time - (outcome.started_at - self._delivered_at)
        began = perf_counter()
        ending = await self._handler.attempt(self._delivery.message.body, context, self._runtime.clock, time)
        outcome.handler_seconds = perf_counter() - began
        if context.log_fields:
            outcome.annotations = redact_fields(context.log_fields)
        if context.restarts_polling and isinstance(ending, BaseException):
            self.state = self.state.restarted()
        return ending

    def _after(self, ending: Ending, now: datetime) -> Next:
        if isinstance(ending, BaseException):
            self.outcome.stack = safe_stack(ending)
            return self._after_failure(classify(ending, now=now, body=self._delivery.message.body), now)
        if self._watch:
            # A poll of a job that was begun again has not recovered from anything yet.
            recovered_from = None if ending and self.state.restarts else self.state.suspect
            self._watch.succeeded(recovered_from, self._arrival, now)
        return self._after_poll(ending, now) if ending else None

    def _after_failure(self, failure: Classification, now: datetime) -> datetime | Stop:
        watch = self._watch
        if watch:
            watch.failed(self.state, failure, self._arrival, now)
            if watch.breaker.circuit is Circuit.OPEN and failure.type is FailureType.TRANSIENT:
                after = self._postpone(now, now + requested_wait(failure, self._policy))
                self.outcome.failure = failure
                if isinstance(after, Stop):
                    self._spend(failure)
                return after
        self.outcome.step = Step.RETRY
        self._spend(failure, in_outage=bool(watch and watch.breaker.nearly_all_fail))
        after = decide(
            failure,
            self._policy,
            attempt=self.state.attempts,
            first_failure_at=self.state.first_failure_at or now,
            now=now,
            random=self._runtime.random,
            deadlines=self._deadlines(),
        )
        if watch and failure.retryable and self.state.suspect == failure.fingerprint:
            is_bug = watch.judge(self.state, now, is_exhausted=after is Stop.ATTEMPTS_EXHAUSTED)
            if is_bug and isinstance(after, datetime):
                return self._after_bug(watch, after, now)
        return after

    def _after_bug(self, watch: Watch, retry_at: datetime, now: datetime) -> datetime | Stop:
        if watch.may_give_up(self.state, now):
            self.outcome.evidence = (
                f"Taken for a bug: at least {SEVERAL} other messages used their whole retry window on "
                f"{self.state.suspect} and none recovered, while other messages succeed"
            )
            return Stop.CONFIRMED_BUG
        later = self._deadlines().fit(now + min(WAIT_WHEN_CONFIRMED, self._policy.max_delay), now)
        return max(retry_at, later) if isinstance(later, datetime) else retry_at

    def _after_poll(self, poll: PollAgain, now: datetime) -> datetime | Stop:
        self.outcome.step = Step.POLL
        self.state = self.state.polled(poll.state_json, now)
        since = self.state.polling_since or now
        after = decide_poll(
            poll.after, self._policy, polling_since=since, now=now, deadlines=self._deadlines()
        )
        if isinstance(after, Stop):
            waited = timedelta(seconds=round((now - since).total_seconds()))
            self._spend(_own_failure(Category.TRANSIENT_TIMEOUT, f"The job had not finished after {waited}"))
        return after

    def _postpone(self, now: datetime, earliest: datetime) -> datetime | Stop:
        since = self.state.postponed_since or now
        after = decide_postponement(
            self._policy,
            since=since,
            now=now,
            earliest=earliest,
            expires_at=self.state.expires_at,
            random=self._runtime.random,
        )
        if isinstance(after, datetime):
            self.outcome.step, self.state = Step.POSTPONE, replace(self.state, postponed_since=since)
        return after

    def _spend(self, failure: Classification, *, in_outage: bool = False) -> None:
        self.state = self.state.after(failure, self._runtime.clock.now(), in_outage=in_outage)
        self.outcome.failure, self.outcome.attempt = failure, self.state.attempts

    def _deadlines(self) -> Deadlines:
        if self._handler.retry_queue:
            return Deadlines(expires_at=self.state.expires_at)
        # A message does not expire while it is locked.
        return Deadlines(hold_until=self._delivered_at + self._handler.limits.hold_time)


def _own_failure(category: Category, message: str) -> Classification:
    return classify(MessageProcessingError(category, message))
