"""A circuit breaker for one handler in one process."""

from collections import deque
from datetime import UTC, datetime, timedelta
from enum import Enum, StrEnum, auto

WINDOW = 20
TOLERATED_SUCCESSES = 1
# A burst of poison messages fills the window too, but healthy ones follow it within moments.
MUST_LAST = timedelta(seconds=20)
PROBE_EVERY = timedelta(seconds=5), timedelta(seconds=45)
RAMP_STEP = timedelta(seconds=5)
RAMP_STEPS = 12
FIRST_ALLOWANCE = 4
RELAPSE = 5


class Circuit(StrEnum):
    CLOSED = "closed"
    OPEN = "open"
    RECOVERING = "recovering"


class Arrival(Enum):
    """Each kind has its own turn to probe, so that returning poison messages cannot crowd out new ones."""

    NEW = auto()
    UNTRIED = auto()
    RETRIED = auto()


class Breaker:
    def __init__(self) -> None:
        self.circuit = Circuit.CLOSED
        self._failed: deque[bool] = deque(maxlen=WINDOW)
        self._failing_since: datetime | None = None
        self._new_message_succeeded_at: datetime | None = None
        self._since = datetime.fromtimestamp(0, UTC)
        self._next_probe: dict[Arrival, datetime] = {}
        self._step = self._admitted = 0

    @property
    def nearly_all_fail(self) -> bool:
        return self._failing_since is not None

    def admits(self, arrival: Arrival, now: datetime) -> bool:
        if self.circuit is Circuit.OPEN:
            if now < self._next_probe.get(arrival, self._since + PROBE_EVERY[0]):
                return False
            self._next_probe[arrival] = now + min(
                max((now - self._since) / 4, PROBE_EVERY[0]), PROBE_EVERY[1]
            )
        elif self.circuit is Circuit.RECOVERING:
            if (step := (now - self._since) // RAMP_STEP) != self._step:
                self._step, self._admitted = step, 0
            self._admitted += 1
            return bool(self._admitted <= FIRST_ALLOWANCE * 2 ** min(step, RAMP_STEPS))
        return True

    def succeeded(self, arrival: Arrival, now: datetime) -> None:
        if arrival is Arrival.NEW:
            self._new_message_succeeded_at = now
        if self.circuit is Circuit.OPEN:
            self._move_to(Circuit.RECOVERING, now)
        elif self.circuit is Circuit.RECOVERING and now - self._since >= RAMP_STEP * RAMP_STEPS:
            self._move_to(Circuit.CLOSED, now)
        self._failed.append(False)
        if self._failing_since and self._failed.count(False) > TOLERATED_SUCCESSES:
            self._failing_since = None

    def failed(self, arrival: Arrival, now: datetime, *, is_evidence: bool) -> None:
        """A transient failure. A message's later ones are no evidence, or a few poison ones would open it."""
        if arrival is Arrival.NEW:
            self._new_message_succeeded_at = None
        if is_evidence:
            self._failed.append(True)
        if self._failed.count(True) >= WINDOW - TOLERATED_SUCCESSES:
            self._failing_since = self._failing_since or now
        new_messages_pass = (
            self._new_message_succeeded_at and now - self._new_message_succeeded_at < MUST_LAST
        )
        if self.circuit is Circuit.OPEN or new_messages_pass:
            return
        lasting = self._failing_since and now - self._failing_since >= MUST_LAST
        relapsed = self.circuit is Circuit.RECOVERING and list(self._failed)[-RELAPSE:] == [True] * RELAPSE
        if lasting or relapsed:
            self._move_to(Circuit.OPEN, now)

    def learned_nothing(self, arrival: Arrival) -> None:
        """A probe that fails for its own reasons gives its turn to the next message."""
        self._next_probe.pop(arrival, None)

    def _move_to(self, circuit: Circuit, now: datetime) -> None:
        self.circuit, self._since, self._failing_since = circuit, now, None
        self._step = self._admitted = 0
        self._failed.clear()
        self._next_probe.clear()
