"""What a handler's earlier deliveries say about this one: the circuit breaker, and fingerprint verdicts."""

from datetime import datetime

from bustriage.classification.categories import FailureType
from bustriage.classification.classifier import Classification
from bustriage.pipeline.handler import Handler
from bustriage.pipeline.ledger import Ledger
from bustriage.pipeline.outcome import log_event
from bustriage.pipeline.runtime import Runtime
from bustriage.pipeline.state import RetryState
from bustriage.policy.breaker import Arrival, Breaker, Circuit
from bustriage.policy.verdicts import ATTEMPTS_WHEN_CONFIRMED, Evidence, keeps_full_retries

_MEANINGS = {
    Circuit.OPEN: "nearly every delivery fails, so messages are postponed",
    Circuit.RECOVERING: "a probe succeeded, so more and more messages are let through",
    Circuit.CLOSED: "all messages are let through",
}


class Watch:
    def __init__(self, handler: Handler, runtime: Runtime) -> None:
        self.breaker = Breaker()
        self.outage_cause: Classification | None = None
        self._source = handler.source
        self._ledger = Ledger(handler.source, runtime)
        self._breaks = bool(handler.policy.max_postponement)
        self._judges = handler.policy.detect_bugs
        self._announced = Circuit.CLOSED

    @classmethod
    def of(cls, handler: Handler, runtime: Runtime) -> "Watch":
        if handler not in runtime.watches:
            runtime.watches[handler] = cls(handler, runtime)
        watch: Watch = runtime.watches[handler]
        return watch

    def succeeded(self, recovered_from: str | None, arrival: Arrival, now: datetime) -> None:
        self.breaker.succeeded(arrival, now)
        self._announce()
        time = now.timestamp()
        self._ledger.succeeded(time)
        if recovered_from and self._judges:
            self._ledger.note(Evidence(recovered_from, time, time, recovered_at=time))

    def failed(self, state: RetryState, failure: Classification, arrival: Arrival, now: datetime) -> None:
        """`state` is from before this failure."""
        if failure.type is not FailureType.TRANSIENT:
            self.breaker.learned_nothing(arrival)
        elif self._breaks:
            # The retry trigger may run on an instance that never sees a message's first failure.
            is_evidence = state.attempts == 0 or (state.attempts == 1 and state.in_outage)
            self.breaker.failed(arrival, now, is_evidence=is_evidence)
            self._announce(failure)

    def judge(self, state: RetryState, now: datetime, *, is_exhausted: bool) -> bool:
        """Adds the failure, which `state` includes, to the evidence. Returns whether a verdict applies."""
        if not (state.suspect and state.first_failure_at and self._judges):
            return False
        time, since, last_success = (
            now.timestamp(),
            state.first_failure_at.timestamp(),
            self._ledger.last_success,
        )
        message = {state.idempotency_key[:16]: since}
        # Running out of attempts proves nothing if other messages were failing too.
        is_proof = (
            is_exhausted and state.suspect_attempts == state.attempts and last_success > (since + time) / 2
        )
        is_confirmed = self._ledger.note(
            Evidence(state.suspect, time, time, failing=message, exhausted=message if is_proof else {})
        )
        return (
            is_confirmed
            and self.breaker.circuit is Circuit.CLOSED
            and not self.breaker.nearly_all_fail
            and not keeps_full_retries(state.idempotency_key)
        )

    def may_give_up(self, state: RetryState, now: datetime) -> bool:
        """For a message to which a verdict applies."""
        return (
            state.suspect_attempts >= ATTEMPTS_WHEN_CONFIRMED
            and self._ledger.last_success > (state.first_failure_at or now).timestamp()
            and self._ledger.is_fresh(state.suspect or "", now.timestamp())
        )

    def _announce(self, cause: Classification | None = None) -> None:
        if (circuit := self.breaker.circuit) is not self._announced:
            self._announced = circuit
            self.outage_cause = cause if circuit is Circuit.OPEN else None
            log_event(
                self._source,
                f"Circuit {circuit}: {_MEANINGS[circuit]}" + (f" ({cause.message})" if cause else ""),
                event="breaker",
                circuit=circuit.value,
            )
