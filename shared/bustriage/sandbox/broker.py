"""An in-memory model of Service Bus: peek-lock, scheduling, duplicate detection, expiry and dead letters."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4
from zlib import crc32

from bustriage.messages.message import (
    DEAD_LETTERS,
    DESCRIPTION,
    MAX_ID_LENGTH,
    PARTITION_SHIFT,
    REASON,
    Message,
)
from bustriage.messages.sizes import MAX_PROPERTY_BYTES, MAX_REASON_UNITS, are_too_large, properties_size
from bustriage.sandbox.clock import Timers
from bustriage.sandbox.entity import (
    PARTITIONS,
    BrokerError,
    Entity,
    EntitySettings,
    Refusal,
    Stored,
)


class Broker:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self.now = now
        self.timers = Timers()
        self.operations: Counter[str] = Counter()
        # For a message that is sent without a tag.
        self.tag_for: Callable[[Message], object] = lambda message: None
        # Called whenever there may be something new to deliver, or a new timer.
        self.on_change: list[Callable[[], None]] = []
        self._entities: dict[str, Entity] = {}
        self._locks: dict[str, tuple[Entity, Stored]] = {}

    def __iter__(self) -> Iterator[Entity]:
        return iter(self._entities.values())

    def __contains__(self, path: str) -> bool:
        return path.lower() in self._entities

    def add_queue(self, path: str, settings: EntitySettings | None = None) -> Entity:
        settings = settings or EntitySettings()
        dead_letters = Entity(path + DEAD_LETTERS, replace(settings, sessions=False))
        queue = Entity(path, settings, dead_letters)
        self._entities |= {path.lower(): queue, dead_letters.path.lower(): dead_letters}
        return queue

    def add_subscription(self, topic: str, name: str, settings: EntitySettings | None = None) -> Entity:
        parent = self._entities.setdefault(topic.lower(), Entity(topic, EntitySettings(), subscriptions=[]))
        if parent.subscriptions is None:
            raise BrokerError(Refusal.NOT_ALLOWED, f"'{topic}' cannot be both a queue and a topic")
        subscription = self.add_queue(f"{topic}/{name}", settings)
        subscription.is_subscription = True
        parent.subscriptions.append(subscription)
        return subscription

    def entity(self, path: str) -> Entity:
        if path not in self:
            raise BrokerError(Refusal.NOT_FOUND, f"The messaging entity '{path}' could not be found.")
        return self._entities[path.lower()]

    def send(self, path: str, message: Message, tag: object = None) -> int:
        """Returns the sequence number, which a dropped duplicate gets too."""
        entity = self.entity(path)
        self.operations["send"] += 1
        check_sendable(entity, message)
        message = message if message.message_id else replace(message, message_id=uuid4().hex)
        stored = self._number(entity, message, tag or self.tag_for(message))
        if self._is_duplicate(entity, message.message_id or ""):
            return stored.sequence_number
        if message.scheduled_at and message.scheduled_at > self.now():
            stored.is_scheduled = True
            stored.timer = self.timers.add(message.scheduled_at, lambda: self._become_due(entity, stored))
            entity.add(stored)
            self._notify()
        else:
            self._enqueue(entity, stored)
        return stored.sequence_number

    def send_all(self, path: str, messages: Sequence[Message]) -> list[int]:
        """A batch is stored whole or not at all."""
        for message in messages[1:]:
            check_sendable(self.entity(path), message)
        return [self.send(path, message) for message in messages]

    async def wait(self, changed: asyncio.Event, seconds: float) -> None:
        """In real time: wait for a change, the next timer or `seconds`, then do whatever has come due."""
        if due := self.timers.next_due():
            seconds = min(seconds, (due - self.now()).total_seconds())
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await changed.wait()
        self.timers.fire(self.now())
        changed.clear()

    def cancel_scheduled(self, entity: Entity, sequence_number: int) -> None:
        stored, which = entity.get(sequence_number), f"The scheduled message {sequence_number}"
        if sequence_number in entity.cancelled:
            raise BrokerError(Refusal.NOT_ALLOWED, f"{which} is already being cancelled.")
        if not (stored and stored.is_scheduled and stored.timer):
            raise BrokerError(Refusal.NO_SUCH_MESSAGE, f"{which} was not found.")
        stored.timer.cancel()
        entity.remove(stored)
        entity.cancelled.add(sequence_number)

    def receive(self, entity: Entity, session: str | None = None) -> Stored | None:
        """Lock and return the oldest available message."""
        while stored := entity.take(session):
            if entity.dead_letters and stored.expires_at <= self.now():
                self._expire(entity, stored)
                continue
            self.operations["receive"] += 1
            stored.lock_token = str(uuid4())
            self._locks[stored.lock_token] = entity, stored
            if session is not None:
                entity.locked_sessions.add(session)
            self.renew(stored.lock_token)
            return stored
        return None

    def renew(self, lock_token: str) -> datetime:
        entity, stored = self._locked(lock_token)
        until = self.now() + entity.settings.lock_duration
        # A later time stands for the host's own renewals, which another renewal does not stop.
        return self.lock_until(lock_token, max(until, stored.timer.due) if stored.timer else until)

    def lock_until(self, lock_token: str, until: datetime) -> datetime:
        _, stored = self._locked(lock_token)
        if stored.timer:
            stored.timer.cancel()
        stored.timer = self.timers.add(until, lambda: self.lose_lock(lock_token))
        return until

    def complete(self, lock_token: str) -> None:
        entity, stored = self._unlock(lock_token)
        self.operations["complete"] += 1
        entity.remove(stored)

    def abandon(self, lock_token: str, properties: Mapping[str, Any] | None = None) -> None:
        _, stored = self._locked(lock_token)
        if properties:
            _check_size(changed := {**stored.message.properties, **properties})
            stored.message = replace(stored.message, properties=changed)
        self.operations["abandon"] += 1
        self.lose_lock(lock_token)

    def release(self, lock_token: str) -> None:
        """Unlock without counting a delivery, as for a message that was fetched but never handed over."""
        entity, stored = self._unlock(lock_token)
        entity.offer(stored)
        self._notify()

    def set_aside(self, lock_token: str) -> None:
        """Unlock, and deliver it no more."""
        self._unlock(lock_token)

    def lose_lock(self, lock_token: str) -> None:
        entity, stored = self._locked(lock_token)
        stored.failed_deliveries += 1
        limit = entity.settings.max_delivery_count
        if entity.dead_letters and stored.failed_deliveries >= limit:
            self._unlock(lock_token)
            description = f"Message could not be consumed after {limit} delivery attempts."
            self._bury(entity, stored, {REASON: "MaxDeliveryCountExceeded", DESCRIPTION: description})
        else:
            self.release(lock_token)

    def dead_letter(self, lock_token: str, properties: Mapping[str, Any]) -> None:
        entity, stored = self._locked(lock_token)
        if entity.dead_letters is None:
            raise BrokerError(Refusal.NOT_ALLOWED, "A dead letter cannot be dead-lettered again.")
        for name in (REASON, DESCRIPTION):
            if len(str(properties.get(name, "")).encode("utf-16-le")) // 2 > MAX_REASON_UNITS:
                raise BrokerError(Refusal.TOO_LARGE, f"{name} exceeds {MAX_REASON_UNITS} characters.")
        _check_size({**stored.message.properties, **properties})
        self._unlock(lock_token)
        self.operations["dead-letter"] += 1
        self._bury(entity, stored, properties)

    def is_locked(self, lock_token: str) -> bool:
        return lock_token in self._locks

    def _number(self, entity: Entity, message: Message, tag: object) -> Stored:
        entity.last_sequence_number += 1
        now = self.now()
        # AMQP carries milliseconds.
        now = now.replace(microsecond=now.microsecond // 1000 * 1000)
        life = min(message.time_to_live or timedelta.max, entity.settings.time_to_live)
        key = crc32(message.session_id.encode()) if message.session_id else entity.last_sequence_number
        partition = key % PARTITIONS if entity.settings.partitioned else 0
        return Stored(
            message, partition << PARTITION_SHIFT | entity.last_sequence_number, now, now + life, tag
        )

    def _is_duplicate(self, entity: Entity, message_id: str) -> bool:
        if (window := entity.settings.duplicate_window) is None:
            return False
        if message_id in entity.recent_ids and entity.recent_ids[message_id] + window > self.now():
            return True
        entity.recent_ids[message_id] = self.now()
        return False

    def _become_due(self, entity: Entity, stored: Stored) -> None:
        # It is enqueued anew: a new sequence number, and a time to live that starts now.
        entity.remove(stored)
        self._enqueue(entity, self._number(entity, stored.message, stored.tag))

    def _enqueue(self, entity: Entity, stored: Stored) -> None:
        if entity.subscriptions is None:
            entity.add(stored)
            if entity.settings.sessions and not stored.message.session_id:
                self._bury(entity, stored, {REASON: "Session id is null."})
            else:
                entity.offer(stored)
        for subscription in entity.subscriptions or ():
            expires_at = min(stored.expires_at, stored.enqueued_at + subscription.settings.time_to_live)
            self._enqueue(subscription, replace(stored, expires_at=expires_at))
        self._notify()

    def _expire(self, entity: Entity, stored: Stored) -> None:
        if entity.settings.dead_letter_on_expiry:
            description = "The message expired and was dead lettered."
            self._bury(entity, stored, {REASON: "TTLExpiredException", DESCRIPTION: description})
        else:
            entity.remove(stored)

    def _bury(self, entity: Entity, stored: Stored, properties: Mapping[str, Any]) -> None:
        assert entity.dead_letters
        entity.remove(stored)
        stored.message = replace(stored.message, properties={**stored.message.properties, **properties})
        # A letter that the target refuses stays at home.
        if (target := entity.settings.forward_dead_letters_to) and not self.entity(target).refusal:
            forwarded = self._number(self.entity(target), stored.message, stored.tag)
            forwarded.dead_letter_source = entity.address
            self._enqueue(self.entity(target), forwarded)
            return
        entity.dead_letters.add(stored)
        entity.dead_letters.offer(stored)
        self._notify()

    def _locked(self, lock_token: str) -> tuple[Entity, Stored]:
        if lock_token not in self._locks:
            raise BrokerError(Refusal.LOCK_LOST, "The lock supplied is invalid or has expired.")
        return self._locks[lock_token]

    def _unlock(self, lock_token: str) -> tuple[Entity, Stored]:
        entity, stored = self._locked(lock_token)
        del self._locks[lock_token]
        entity.locked_sessions.discard(stored.message.session_id or "")
        if stored.timer:
            stored.timer.cancel()
        stored.lock_token = stored.timer = None
        return entity, stored

    def _notify(self) -> None:
        for callback in self.on_change:
            callback()


def check_sendable(entity: Entity, message: Message) -> None:
    if entity.refusal:
        raise BrokerError(entity.refusal, f"'{entity.path}' refuses messages: {entity.refusal.name}.")
    if entity.is_subscription or entity.path.endswith(DEAD_LETTERS):
        raise BrokerError(Refusal.NOT_ALLOWED, f"'{entity.path}' is neither a queue nor a topic.")
    if entity.settings.sessions and not message.session_id:
        raise BrokerError(Refusal.NOT_ALLOWED, f"'{entity.path}' needs a session id on every message.")
    if len(message.message_id or "") > MAX_ID_LENGTH:
        raise BrokerError(Refusal.NOT_ALLOWED, f"A message id is at most {MAX_ID_LENGTH} characters.")
    size, limit = len(message.body) + properties_size(message.properties), entity.settings.max_message_bytes
    if size > MAX_PROPERTY_BYTES:
        _check_size(message.properties)
    if size > limit:
        raise BrokerError(Refusal.TOO_LARGE, f"The message has {size:,} bytes; the limit is {limit:,}.")


def _check_size(properties: Mapping[str, Any]) -> None:
    if are_too_large(properties):
        raise BrokerError(Refusal.TOO_LARGE, "Properties are at most 32 KB each and 64 KB together.")
