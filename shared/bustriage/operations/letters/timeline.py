"""All that a message records of what happened to it, across resubmits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bustriage.messages.properties import read_history, read_trail
from bustriage.messages.state import PastAttempt, timestamp
from bustriage.operations.letters.causes import foreign_frame
from bustriage.operations.letters.letter import Letter

_PAST_TENSE = {"resubmit": "Resubmitted", "release": "Released"}


@dataclass(frozen=True)
class Event:
    # ISO text. None where nothing recorded the time.
    at: str | None
    # enqueued, attempt, gap, resubmit, release, dead-letter or due
    kind: str
    text: str


def timeline(letter: Letter, *, waiting: bool = False) -> list[Event]:
    """Of a dead letter or a waiting copy, oldest first."""
    properties = letter.message.properties
    trail = read_trail(properties) if letter.own("trail") else ()
    events: list[Event] = []
    for step in trail:
        done = f"{_PAST_TENSE.get(step.action, step.action)} by {step.by}"
        done += f", with a change to {step.edited}" if step.edited else ""
        events += _attempts(step.history)
        events.append(Event(step.at, step.action, f"{done}: {step.reason}" if step.reason else done))
    history = read_history(properties) if letter.own("history") else ()
    events += _attempts(history, latest_error=letter.own("error"))
    # A release comes among the attempts. Sorting all of them would trust two machines' clocks.
    if any(step.action == "release" for step in trail):
        events.sort(key=lambda event: event.at or "")
    unrecorded = letter.count("resubmits") - sum(step.action == "resubmit" for step in trail)
    if unrecorded > 0:
        first = next((n + 1 for n, event in enumerate(events) if event.kind == "resubmit"), 0)
        events.insert(first, Event(None, "resubmit", f"Resubmits with no details kept: {unrecorded}"))
    if waiting:
        end = Event(timestamp(letter.due_at or letter.enqueued_at), "due", "Due for its next attempt")
    elif letter.is_classified:
        stop = letter.own("stopReason")
        end = Event(timestamp(letter.time), "dead-letter", "Dead-lettered" + (f" ({stop})" if stop else ""))
    else:
        end = Event(None, "dead-letter", f"Dead-lettered ({letter.category})")
    return [Event(timestamp(letter.first_enqueued_at), "enqueued", "Enqueued"), *events, end]


def frame_of(letter: Letter) -> str | None:
    """Where in the application's code it last failed."""
    if letter.is_classified:
        return str(letter.own("frame") or "") or None
    return foreign_frame(letter.fault.stack)


def _attempts(history: Sequence[PastAttempt], latest_error: str | None = None) -> Iterator[Event]:
    expected = 1
    for past in history:
        if past.attempt > expected:
            yield Event(past.at, "gap", f"Attempts with no details kept: {past.attempt - expected}")
        what = f"Attempt {past.attempt} failed" if past.attempt else "Failed"
        expected = past.attempt + 1 if past.attempt else expected
        error = latest_error if latest_error and past is history[-1] else past.error
        yield Event(past.at, "attempt", f"{what}: {past.category}: {error}")
