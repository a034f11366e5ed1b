"""What became of a message in the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise
from typing import Any, Literal, Self

from bustriage.messages.message import DESCRIPTION, REASON, Message
from bustriage.pipeline.records.record import Record


@dataclass(frozen=True, slots=True)
class DeadLetteredMessage:
    reason: str
    description: str
    properties: Mapping[str, Any]
    body: bytes

    @classmethod
    def of(cls, message: Message) -> Self:
        properties = dict(message.properties)
        return cls(properties.pop(REASON, ""), properties.pop(DESCRIPTION, ""), properties, message.body)


@dataclass(eq=False, slots=True)
class Result:
    """What one handler made of one message. It is up to date after each run."""

    entity: str
    line: int
    outcome: Literal["pending", "completed", "dead-lettered", "removed"] = "pending"
    dead_letter: DeadLetteredMessage | None = None
    records: list[Record] = field(default_factory=list, repr=False)
    errors: list[BaseException] = field(default_factory=list, repr=False)
    """What the handler and its hook raised, unredacted and in order."""
    was_delivered: bool = field(default=False, repr=False)

    @property
    def completed(self) -> bool:
        return self.outcome == "completed"

    @property
    def attempts(self) -> int:
        """The highest attempt number reached. Polls spend none."""
        return max((record.attempt for record in self.records), default=0)

    @property
    def delays(self) -> list[timedelta]:
        """The time from the start of each delivery to the start of the next."""
        starts = [record.started_at for record in self.records]
        return [later - earlier for earlier, later in pairwise(starts)]


@dataclass(eq=False, slots=True)
class Sent:
    """One message as a producer sent it. Its retry copies carry the same tag."""

    line: int
    results: dict[str, Result] = field(default_factory=dict)

    def result(self, entity: str) -> Result:
        if entity not in self.results:
            self.results[entity] = Result(entity, self.line)
        return self.results[entity]
