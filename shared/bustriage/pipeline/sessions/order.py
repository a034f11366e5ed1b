"""Keeps one delivery to its session's order: reads the hold, and stores each change before it matters."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar

from bustriage.health.holds import SessionsRefused, StoredHold
from bustriage.messages.message import Message, Source
from bustriage.messages.properties import PREFIX, read_count, read_unsent
from bustriage.messages.state import OPENING, RetryState
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.records.logs import log_event
from bustriage.pipeline.renewing import RENEW_EVERY, renewing
from bustriage.pipeline.sessions.lock import keep_lock, renew
from bustriage.policy.holds import Hold, Position, Running, Verdict, arrive
from bustriage.ports import HiddenLettersError

T = TypeVar("T")

# How long the table is left alone after a failure.
TRY_AGAIN_AFTER = timedelta(seconds=30)
_LONGEST_LOCK = timedelta(minutes=5)


class SessionOrder:
    def __init__(self, received: Received, state: RetryState) -> None:
        endpoint, delivery = received.endpoint, received.delivery
        self._received, self._state, self._holds = received, state, received.holds
        is_own = delivery.entity != endpoint.replay_queue
        self._place = Position(delivery.sequence_number, is_own, not (is_own and endpoint.replay_queue))
        entity = endpoint.source if is_own else Source(delivery.entity)
        self._witness = self._holds.witness(entity, self._place, received.runtime.peeker)
        self._enqueued_at = delivery.enqueued_at.timestamp()
        self._running = Running(
            self._place, state.message_id, delivery.delivery_count, state.sequence_number or 0
        )
        self._stored: StoredHold | None = None
        self._has_arrived = False
        # Why the hold could not be read or stored.
        self.problem = ""
        self.are_letters_hidden = False
        # For the opening of a resume that names no session: another, whose skip or repair has not ended.
        self.changing_in = ""
        self._needs_a_turn = state.replay == OPENING and PREFIX + "anySession" in delivery.message.properties

    @property
    def hold(self) -> Hold:
        return self._stored.hold if self._stored else Hold()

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
            if self._state.replay == OPENING:
                hold = _as_told_by(received.delivery.message, hold)
            if verdict is Verdict.RUN and is_in_doubt:
                hold = hold._replace(running=self._running)
            elif verdict is not Verdict.RUN and hold.running and hold.running.place == self._place:
                hold = hold._replace(running=None)
            return hold, verdict

        if verdict := await self._change(change):
            self._has_arrived = True
            self._witness.note_accounted(received.session, self._place.number + (verdict is not Verdict.RUN))
        return verdict

    async def before_dead_letter(self) -> bool:
        return bool(await self._change(lambda hold: (hold._replace(running=self._running), True)))

    async def hold_unjudged(self) -> None:
        """For a message that dies on an entity whose letters are hidden, where no peek would find it."""
        with suppress(Exception):
            letter = self._place.number, self._received.delivery.message
            await self._holds.store_holds_of(self._place, [letter])

    async def note_success(self) -> bool:
        key = self._state.idempotency_key if self._state.replay else None
        return bool(await self._change(lambda hold: (hold.after_success(key), True)))

    def note_completed(self) -> None:
        """Only once the broker has said so, since until then it may still become a dead letter."""
        self._witness.note_accounted(self._received.session, self._place.number + 1)

    async def _read(self) -> StoredHold:
        """On arrival it also searches the letters. A long search goes on in the next delivery."""
        received, session = self._received, self._received.session
        if self._has_arrived:
            return await self._holds.read(session)
        with renewing(received.runtime, partial(renew, received), RENEW_EVERY):
            async with received.runtime.clock.timeout(
                max(received.waits_until - received.now(), RENEW_EVERY)
            ):
                return await self._holds.read_on_arrival(session, self._place.number, self._witness)

    async def _change(self, change: Callable[[Hold], tuple[Hold, T]]) -> T | None:
        """It waits for the table under the lock, for as long as this delivery may."""
        received = self._received
        while True:
            try:
                before = self._stored or await self._read()
                hold, answer = change(before.hold)
                if hold != before.hold:
                    hold = hold._replace(as_of=max(hold.as_of, self._enqueued_at))
                self._stored = None
                if stored := await self._holds.write(received.session, hold, before):
                    # After the hold, so that of two sessions which ask at once, the later sees the other's.
                    if self._needs_a_turn:
                        self.changing_in = await self._holds.take_turn_to_change(received.session)
                    self._stored = stored
                    return answer
                # Whoever else wrote it may have the session by now.
                is_locked = await renew(received)
            # Whatever the SDK raises: an error that escaped would use up the deliveries at once.
            except Exception as error:
                self.problem, again = self._holds.explained(error), received.now() + TRY_AGAIN_AFTER
                if isinstance(error, HiddenLettersError) and not self.are_letters_hidden:
                    self.are_letters_hidden = True
                    log_event(received.endpoint.source, SessionsRefused(self.problem))
                is_locked = await keep_lock(received, min(again, received.waits_until))
                if again > received.waits_until:
                    return None
            if not is_locked:
                return None


def _as_told_by(resume: Message, hold: Hold) -> Hold:
    if unsent := read_unsent(resume.properties):
        return hold.stopped_at(unsent)
    if (planned := read_count(resume.properties, "changing", digits=19)) is not None:
        return hold.about_to_be_changed(planned)
    return hold
