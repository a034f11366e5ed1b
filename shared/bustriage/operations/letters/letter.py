"""A message as a peek shows it: a dead letter, a copy that waits on a retry queue, or an active one."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from bustriage.messages.body import Body
from bustriage.messages.message import DESCRIPTION, REASON, Message, derive_id, first_key
from bustriage.messages.properties import (
    PREFIX,
    is_written_for_letter,
    read_count,
    read_history,
    read_replay,
    read_time,
    unpacked,
)
from bustriage.messages.state import Replay, dependency_name
from bustriage.operations.letters.causes import Fault, fault_of, foreign_fingerprint


@dataclass(frozen=True)
class Letter:
    # The entity that the producer sent to, and the one whose dead-letter queue holds the letter.
    source: str
    entity: str
    sequence_number: int
    enqueued_at: datetime
    message: Message
    # When a scheduled message comes due.
    due_at: datetime | None = None
    # Whether it only waits for a receiver, and until when it can.
    is_ready: bool = False
    expires_at: datetime | None = None
    failed_deliveries: int = 0
    # For a row of an export: it was saved in order to be removed.
    is_backup: bool = False

    def own(self, name: str) -> Any:
        """One of bustriage's properties, unless they were forwarded here from another service's message."""
        # A blank one is left over from an earlier failure.
        value = self._properties.get(PREFIX + name) if self._is_ours else None
        return None if value == "" else value

    @property
    def has_had_hook(self) -> bool:
        return bool(self.is_classified and (self.own("hookRan") or self.own("hookError")))

    @property
    def was_unreadable(self) -> bool:
        """Its body is an AMQP value or sequence, which the host fails on, or a batch handler refuses."""
        has_failed_on_it = self.is_classified or self.category == "MaxDeliveryCountExceeded"
        return self.message.amqp_body is not None and has_failed_on_it

    @property
    def replay(self) -> Replay | None:
        """Set if a resume sent it."""
        return read_replay(self._properties) if self.own("replay") else None

    @cached_property
    def _properties(self) -> Mapping[str, Any]:
        return unpacked(self.message.properties)

    @cached_property
    def _is_ours(self) -> bool:
        return is_written_for_letter(self.message, self.source, is_on_source=self.entity == self.source)

    @cached_property
    def body(self) -> Body:
        return Body.of(self.message)

    @cached_property
    def fault(self) -> Fault:
        """What NServiceBus or MassTransit recorded."""
        return fault_of(self.message.properties)

    @cached_property
    def category(self) -> str:
        """The dead-letter reason, which may be the broker's or another framework's. Or why a copy waits."""
        if reason := self.message.properties.get(REASON) or self.own("category") or self.fault.error_type:
            return str(reason)
        if self.own("postponedSince") or self.own("booking") or self.own("batchLimit"):
            return "(postponed)"
        return "(polling)" if self.own("polls") else "(no reason)"

    @cached_property
    def description(self) -> str:
        """Unredacted, unless bustriage wrote it."""
        if text := self.message.properties.get(DESCRIPTION) or self.fault.message:
            return str(text)
        history = read_history(self.message.properties) if self.is_classified else ()
        return str(self.own("error") or history[-1].error) if history else ""

    @cached_property
    def is_classified(self) -> bool:
        """False for a retry copy that the broker dead-lettered: its properties tell of an earlier attempt."""
        return bool(self.own("category") == self.category)

    @cached_property
    def fingerprint(self) -> str:
        if self.is_classified:
            return str(self.own("fingerprint") or self.category)
        return foreign_fingerprint(self.category, self.description, self.fault)

    @property
    def dependency(self) -> str | None:
        """What it waits for, or last failed on."""
        if declared := self.own("declared"):
            return dependency_name(str(declared))
        return str(self.own("dependency") or "") or None

    @property
    def time(self) -> datetime:
        """When it was dead-lettered, or last failed. The broker records neither, so else when enqueued."""
        properties = self.message.properties
        if not self.is_classified:
            return self.enqueued_at
        return (
            read_time(properties, "deadLetteredAt")
            or read_time(properties, "lastFailureAt")
            or self.enqueued_at
        )

    @property
    def message_id(self) -> str:
        return str(self.own("originalMessageId") or self.message.message_id or "")

    @property
    def idempotency_key(self) -> str:
        return str(
            self.own("idempotencyKey") or first_key(self.entity, self.sequence_number, self.enqueued_at)
        )

    @property
    def chain(self) -> tuple[str, str]:
        """Shared by all copies of a message since its latest resubmit, and by its next dead letter."""
        # An app on an older release keeps only the count.
        return self.idempotency_key, str(self.own("resubmitId") or self.count("resubmits"))

    @property
    def first_enqueued_at(self) -> datetime:
        """Of the producer's message, of which this may be a copy."""
        return (read_time(self._properties, "enqueuedAt") if self._is_ours else None) or self.enqueued_at

    @property
    def first_sequence_number(self) -> int:
        return self.number("sequenceNumber") or self.sequence_number

    @property
    def awaited_number(self) -> int | None:
        """For a parked letter or a receipt: the first sequence number of the message that failed."""
        return self.number("waitsForNumber")

    @property
    def identity(self) -> str:
        """The same each time that this very letter is read, and in its export."""
        return self.derive_id("original")

    def count(self, name: str) -> int:
        return (self.own(name) is not None and read_count(self._properties, name)) or 0

    def number(self, name: str) -> int | None:
        """A sequence number among bustriage's properties."""
        return read_count(self._properties, name, digits=19) if self._is_ours else None

    def derive_id(self, purpose: str) -> str:
        return derive_id(self.entity, self.sequence_number, self.enqueued_at, purpose)
