"""The limits that the host and the broker set on one delivery."""

from datetime import datetime, timedelta
from typing import NamedTuple

from bustriage.messages.message import Delivery
from bustriage.policy.policy import Policy

# A wait shorter than this is not worth a copy. It also covers times that were rounded on their way.
MOMENT = timedelta(seconds=1)
_SESSION_EXPIRY_MARGIN = timedelta(minutes=1)
# Keeps the arithmetic in range where the host sets no limit.
_LONGEST_LOCK_WAIT = timedelta(days=30)
HOOK_TIME = timedelta(seconds=30)
_PEEK_TIME = timedelta(seconds=10)


class HostLimits:
    def __init__(
        self,
        function_timeout: timedelta = timedelta(minutes=30),
        lock_renewal: timedelta = timedelta(minutes=5),
        batch_size: int = 1000,
    ) -> None:
        self.batch_size = batch_size
        self.function_timeout = function_timeout
        self.lock_renewal = lock_renewal
        # How long a handler may run and still leave time to settle its message.
        self.handler_time = function_timeout - min(timedelta(minutes=1), function_timeout / 5)
        # How long a message may wait under its lock and still have time for one more attempt.
        self.lock_wait = min(function_timeout, lock_renewal) * 0.8

    def handler_time_left(self, spent: timedelta) -> timedelta:
        """An attempt that begins late in a session's delivery gets at least half of what is left."""
        return max(self.handler_time - spent, (self.function_timeout - spent) / 2)

    def hook_time(self, spent: timedelta) -> timedelta:
        """At most half of what is left, so that the message can still be settled."""
        return min(HOOK_TIME, max((self.function_timeout - spent) / 2, MOMENT))

    def peek_time(self, spent: timedelta) -> timedelta:
        """For a look at the message just before it is settled."""
        return min(_PEEK_TIME, (self.function_timeout - spent) / 4)

    def scheduling_time(self, spent: timedelta, policy: Policy, retry_after: timedelta) -> timedelta:
        """How long to keep trying the retry queue."""
        # Abandoning redelivers at once, so a Retry-After is waited out here as far as the lock allows.
        asked = min(retry_after, self.lock_wait - spent)
        return min(max(policy.schedule_timeout, asked), max(self.function_timeout - spent, MOMENT) * 0.6)

    def last_chance_in_session(self, delivery: Delivery, received_at: datetime, policy: Policy) -> datetime:
        """The latest start of an attempt, over all the deliveries that the message has left."""
        wait_ends = received_at + self.lock_wait
        later_deliveries = max(policy.max_delivery_count - delivery.delivery_count, 0)
        end = wait_ends + min(self.lock_wait, _LONGEST_LOCK_WAIT) * later_deliveries
        # A locked message cannot expire, but an abandoned one would, and its whole session with it.
        if delivery.expires_at:
            end = min(end, delivery.expires_at - _SESSION_EXPIRY_MARGIN)
        return max(end, wait_ends)


class Deadlines(NamedTuple):
    # For a message that waits under its session's lock: its last chance.
    lock_window_end: datetime | None = None
    # If the retry queue takes no copy now, the message is dead-lettered.
    is_last_delivery: bool = False

    @property
    def is_in_session(self) -> bool:
        return self.lock_window_end is not None
