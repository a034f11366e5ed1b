"""Keeps one delivery to its session's order: reads the hold, and stores each change before it matters."""

from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from bustriage.health.holds import HoldUnknownError, StoredHold
from bustriage.messages.message import Source
from bustriage.messages.state import RetryState
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.sessions.lock import keep_lock, renew
from bustriage.policy.holds import Hold, Position, Running, Verdict, arrive

T = TypeVar("T")

# How long the table is left alone after a failure.
TRY_AGAIN_AFTER = timedelta(seconds=30)
_LONGEST_LOCK = timedelta(minutes=5)


class SessionOrder:
    def __init__(self, received: Received, state: RetryState) -> None:
        endpoint, delivery = received.endpoint, received.delivery
        self._received, self._state, self._holds = received, state, received.holds
        self._copies = Source(endpoint.replay_queue) if endpoint.replay_queue else endpoint.source
        is_own = delivery.entity != endpoint.replay_queue
        self._place = Position(delivery.sequence_number, is_own, not (is_own and endpoint.replay_queue))
        self._enqueued_at = delivery.enqueued_at.timestamp()
        self._running = Running(self._place, state.message_id, delivery.delivery_count)
        self._stored: StoredHold | None = None
        # Why the hold could not be read or stored.
        self.problem = ""

    @property
    def waits_for(self) -> str:
        return self._stored.hold.waits_for if self._stored else ""

    async def arrive(self) -> Verdict | None:
        """None if it cannot be known in this delivery."""
        received, endpoint = self._received, self._received.endpoint
        # After a crash the broker may dead-letter it unasked. Most first deliveries need no such write.
        expires_at, limits = received.delivery.expires_at, endpoint.limits
        may_expire = expires_at and expires_at < received.now() + limits.lock_renewal + _LONGEST_LOCK * 2
        is_in_doubt = received.delivery.delivery_count > 1 or received.is_last_wait or may_expire

        def change(before: Hold) -> tuple[Hold, Verdict]:
            hold = Hold() if before.is_of_an_earlier_entity(self._place, self._enqueued_at) else before
            hold, verdict = arrive(hold, self._place, self._state.idempotency_key, self._state.replay)
            if verdict is Verdict.RUN and is_in_doubt:
                hold = hold._replace(running=self._running)
            elif verdict is not Verdict.RUN and hold.running and hold.running.place == self._place:
                hold = hold._replace(running=None)
            return hold, verdict

        outage = endpoint.limits.lock_wait * max(endpoint.policy.max_delivery_count - 1, 1)
        return await self._change(change, trusted_for=min(outage / 2, timedelta(hours=1)))

    async def before_dead_letter(self) -> bool:
        return bool(await self._change(lambda hold: (hold._replace(running=self._running), True)))

    async def note_success(self) -> bool:
        key = self._state.idempotency_key if self._state.replay else None
        return bool(await self._change(lambda hold: (hold.after_success(key), True)))

    async def _change(
        self, change: Callable[[Hold], tuple[Hold, T]], trusted_for: timedelta | None = None
    ) -> T | None:
        """It waits for the table under the lock, for as long as this delivery may."""
        received = self._received
        while True:
            try:
                if trusted_for:
                    await self._holds.catch_up(received.runtime.peeker, self._copies, trusted_for)
                before = self._stored or await self._holds.read(received.session)
                hold, answer = change(before.hold)
                if hold != before.hold:
                    hold = hold._replace(as_of=max(hold.as_of, self._enqueued_at))
                self._stored = None
                if stored := await self._holds.write(received.session, hold, before):
                    self._stored = stored
                    return answer
                # Whoever else wrote it may have the session by now.
                is_locked = await renew(received)
            except HoldUnknownError as error:
                self.problem, again = str(error), received.now() + TRY_AGAIN_AFTER
                is_locked = await keep_lock(received, min(again, received.waits_until))
                if again > received.waits_until:
                    return None
            if not is_locked:
                return None
