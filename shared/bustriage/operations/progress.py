"""How work tells its caller where it stands, and how the caller stops it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from azure.core.exceptions import AzureError

from bustriage.operations.letters.groups import Grouping
from bustriage.operations.problems import OperationError, Remedy, explained
from bustriage.policy.policy import ConfigurationError
from bustriage.ports import SendError


class Outcome(NamedTuple):
    """What became of messages that were sent."""

    cleared: int = 0
    failed_again: int = 0
    waiting: int = 0
    not_seen: int = 0


@dataclass
class Tally:
    """Kept up to date as the work goes, so that it is right however the work ends."""

    matched: int = 0
    read: int = 0
    # Sent, or for a discard, deleted.
    moved: int = 0
    # Waiting messages that came due, or that someone else took, before their turn.
    gone: int = 0
    # Of those, the ones that went between a release's send and its cancel.
    sent_though_gone: int = 0
    originals_removed: int = 0
    sessions_resumed: int = 0
    # Saved for a removal whose outcome was not seen.
    may_be_gone: int = 0
    # None unless there were canaries, or unless every message is watched.
    canaries: Outcome | None = None
    outcome: Outcome | None = None
    failures: Grouping = field(default_factory=Grouping)
    why_not_seen: str | None = None
    activity: str = ""
    # Where the work had to depart from its plan.
    notes: list[str] = field(default_factory=list)
    problems: list[OperationError] = field(default_factory=list)
    is_stopped: bool = False
    # Nothing more will move, though the watching may go on.
    has_ended: bool = False

    @property
    def can_go_on(self) -> bool:
        return bool(self.problems) and self.problems[-1].remedy is Remedy.DO_THE_REST

    @property
    def note_on_gone(self) -> str:
        late = f" {self.sent_though_gone:,} of those had just been sent, and may still be handled."
        return f"{self.gone:,} were no longer waiting.{late if self.sent_though_gone else ''}"

    @property
    def left(self) -> int:
        return self.matched - self.moved - self.gone


Report = Callable[[Tally], None]


class StopSignal(Protocol):
    """Such as an `asyncio.Event` or a `threading.Event`."""

    def is_set(self) -> bool: ...


class StoppedError(Exception):
    """The caller asked to stop, and the work has reached a point where it can."""


@dataclass(frozen=True)
class Job:
    report: Report | None = None
    stop: StopSignal | None = None
    tally: Tally = field(default_factory=Tally)

    def checkpoint(self, activity: str | None = None) -> None:
        """Call it only where it is safe to stop."""
        self.tally.activity = activity or self.tally.activity
        if self.report:
            self.report(self.tally)
        if self.stop and self.stop.is_set():
            raise StoppedError

    @contextmanager
    def noting_the_end(self) -> Iterator[None]:
        """Whatever ends the work early goes into the tally."""
        try:
            yield
        except StoppedError:
            self.tally.is_stopped = True
            self.tally.problems.append(OperationError("It was stopped", Remedy.DO_THE_REST))
        except OperationError as problem:
            self.tally.problems.append(problem)
        except (AzureError, SendError, OSError, ConfigurationError) as error:
            self.tally.problems.append(OperationError(str(explained(error)), Remedy.DO_THE_REST))

    def count_read(self) -> None:
        self.tally.read += 1
        if self.tally.read % 250 == 0:
            self.checkpoint(f"Read {self.tally.read:,} messages")
