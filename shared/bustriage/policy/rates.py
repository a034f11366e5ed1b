"""Spaces the calls to a dependency, and gives each message that is over the rate a place in a line.

Everything is counted in calls and places, not in times. So a new rate, a pause, or news of how many calls a
message makes moves every turn that was promised.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from bustriage.messages.state import Booking, Place

# How long a message waits in place for its turn, rather than go to the retry queue.
_NEWCOMER_PATIENCE = timedelta(seconds=1)
# The broker may bring booked messages back late and together.
_BOOKED_PATIENCE = timedelta(seconds=15)
# A quota counts when calls arrive, which is never exactly when they were let go.
_MARGIN = 1.02
# How much of its weight each earlier message keeps in the mean of calls.
_MEMORY = 0.9
_ROUNDING = 0.01
# Keeps the arithmetic in range.
_LONGEST_WAIT_SECONDS = timedelta(days=3650).total_seconds()


class Line(NamedTuple):
    """`head` is the place whose turn it is, and `tail` the next to be given out."""

    head: float = 0
    tail: float = 0


_EMPTY = Line()


class Pace(NamedTuple):
    """Where one dependency and key stand at the time `at`. That lies ahead during a pause."""

    at: datetime
    rate: float
    # Tells its places from those of a line that was lost, or that one instance kept by itself.
    id: int
    # A message that holds a place may not come back before then.
    promised_until: datetime
    # Calls that were allowed, and whose share of the rate has not yet passed.
    granted: float = 0
    recent_calls: float = 0
    recent_messages: float = 0
    # A session's message cannot wait long, so sessions have a line of their own, which goes first.
    sessions: Line = _EMPTY
    others: Line = _EMPTY

    @classmethod
    def idle(cls, rate: float, now: datetime) -> "Pace":
        return cls(at=now, rate=rate, id=round(now.timestamp() * 1000), promised_until=now)

    @property
    def interval(self) -> float:
        return _MARGIN / self.rate

    @property
    def calls_per_message(self) -> float:
        return max(self.recent_calls / self.recent_messages, 1) if self.recent_messages else 1

    @property
    def next_call(self) -> datetime:
        return self._after(self.granted)

    def advanced(self, now: datetime) -> "Pace":
        if now <= self.at:
            return self
        calls = (now - self.at).total_seconds() / self.interval
        sessions, others = (
            Line(min(line.head + calls / self.calls_per_message, line.tail), line.tail)
            for line in (self.sessions, self.others)
        )
        return self._replace(at=now, granted=max(self.granted - calls, 0), sessions=sessions, others=others)

    def paused(self, until: datetime) -> "Pace":
        return self._replace(at=max(self.at, until))

    def without_lines(self) -> "Pace":
        """Every place that was given out has its turn now."""
        sessions, others = (Line(line.tail, line.tail) for line in (self.sessions, self.others))
        return self._replace(sessions=sessions, others=others)

    def gave_out(self, place: Place) -> bool:
        """With the table down, an instance gives out places of its own, past the end of the line it knew."""
        line = self.sessions if place.is_session else self.others
        return place.line == self.id and place.number <= line.tail + _ROUNDING

    def turn_of(self, place: Place) -> datetime:
        line = self.sessions if place.is_session else self.others
        return self._after(max(place.number - line.head, 0) * self.calls_per_message)

    def places_ahead(self, is_session: bool) -> float:
        """Of a message that joins its line now."""
        lines = (self.sessions,) if is_session else (self.sessions, self.others)
        return max(self.granted / self.calls_per_message, *(line.tail - line.head for line in lines))

    def has_line(self, is_session: bool) -> bool:
        return self.places_ahead(is_session) > self.granted / self.calls_per_message + _ROUNDING

    def _after(self, calls: float) -> datetime:
        return self.at + timedelta(seconds=min(calls * self.interval, _LONGEST_WAIT_SECONDS))


class TurnRequest(NamedTuple):
    dependency: str
    rate: float
    time_left: timedelta
    # It has made a call in this attempt. Sending it away now would throw that work away.
    is_repeat: bool = False
    # It should not be sent away, but may be if its turn is too far off.
    waits_in_place: bool = False
    # That takes a retry copy.
    can_keep_a_place: bool = True
    # An earlier message of its batch's call has had a turn. It waits in place too, but not through a pause.
    follows_a_sibling: bool = False
    # Of a block around this one, whose turn has begun.
    outer_rate: float | None = None
    is_session: bool = False
    is_released: bool = False
    # What it last queued for, here or at another dependency.
    booking: Booking | None = None
    last_chance: datetime | None = None


# The time at which to call, after waiting in place; when to come back; or None if its time-out comes first.
Turn = datetime | Booking | None


def take_turn(pace: Pace, request: TurnRequest, now: datetime) -> tuple[Pace, Turn]:
    pace = pace.advanced(now)._replace(rate=request.rate)
    held = _held_place(pace, request, now)
    if pace.next_call - now <= _patience(pace, request, now, is_early=held is not None):
        return _granted(pace, request), pace.next_call
    if request.is_repeat and not _is_paused(pace, now):
        return pace, None
    booking = held or _last_in_line(pace, request)
    # A place that nobody can take up would push back all the later ones.
    can_take_it_up = request.can_keep_a_place and booking.due <= (request.last_chance or booking.due)
    if not held and booking.place and can_take_it_up:
        pace = _with_tail(pace, booking.place)
    return pace._replace(promised_until=max(pace.promised_until, booking.due)), booking


def revised(booking: Booking, pace: Pace | None, now: datetime) -> Booking:
    """With the time that its place has by now, if this pace knows of it."""
    if not (booking.place and pace and pace.gave_out(booking.place)):
        return booking
    return booking._replace(due=pace.advanced(now).turn_of(booking.place))


def _held_place(pace: Pace, request: TurnRequest, now: datetime) -> Booking | None:
    """Its booking here, if that is still some way off."""
    booking = request.booking
    if request.is_repeat or not booking or booking.dependency != request.dependency:
        return None
    booking = revised(booking, pace, now)
    return booking if booking.due - now > _BOOKED_PATIENCE else None


def _is_paused(pace: Pace, now: datetime) -> bool:
    return pace.at - now > _BOOKED_PATIENCE


def _patience(pace: Pace, request: TurnRequest, now: datetime, *, is_early: bool) -> timedelta:
    if request.is_repeat or request.waits_in_place:
        return request.time_left / 2
    if request.follows_a_sibling and not _is_paused(pace, now):
        return request.time_left / 2
    gives_way = not request.is_session and pace.has_line(is_session=True)
    must_join_line = not request.booking and pace.has_line(request.is_session)
    if gives_way or must_join_line or (is_early and not request.is_released):
        return timedelta.min
    # Each of its calls will wait about as long as the first, and all must fit in its time.
    in_all = min(_BOOKED_PATIENCE + timedelta(seconds=pace.interval), request.time_left / 2)
    patience = min(in_all / pace.calls_per_message, in_all if request.booking else _NEWCOMER_PATIENCE)
    # The outer block's call waits too, and must not fall into the turns of others.
    if request.outer_rate:
        patience = min(patience, timedelta(seconds=_MARGIN / request.outer_rate))
    if request.last_chance:
        patience = min(patience, request.last_chance - now)
    return max(patience, timedelta(0))


def _granted(pace: Pace, request: TurnRequest) -> Pace:
    kept = 1 if request.is_repeat else _MEMORY
    return pace._replace(
        granted=pace.granted + 1,
        recent_calls=pace.recent_calls * kept + 1,
        recent_messages=pace.recent_messages * kept + (not request.is_repeat),
    )


def _last_in_line(pace: Pace, request: TurnRequest) -> Booking:
    line = pace.sessions if request.is_session else pace.others
    place = Place(pace.id, round(line.head + pace.places_ahead(request.is_session), 4), request.is_session)
    refusals = request.booking.refusals + 1 if request.booking else 0
    return Booking(request.dependency, pace.turn_of(place), refusals, place)


def _with_tail(pace: Pace, place: Place) -> Pace:
    if place.is_session:
        return pace._replace(sessions=pace.sessions._replace(tail=place.number + 1))
    return pace._replace(others=pace.others._replace(tail=place.number + 1))
