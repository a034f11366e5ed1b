"""Sessions' holds in the shared table, format version 1, with the dead-letter queue as their witness."""

import json
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from bustriage.classification.classifier import classify
from bustriage.health.table import SharedTable, TableDownError
from bustriage.messages.message import REASON, Source
from bustriage.messages.properties import PREFIX
from bustriage.messages.sessions import PARKED, Role, role_of
from bustriage.messages.state import Replay
from bustriage.policy.holds import Hold, Position, Running
from bustriage.ports import PEEK_PAGE, PEEK_TIME, Background, Peeker, Signal, StoredRow

VERSION = 1
_WITNESSED = "witnessed"
_FOR_EVER, _AFTER_LIFTING = timedelta(days=36500), timedelta(days=30)
# Each peeked letter costs one of the 1,000 credits a second that the Standard tier has.
_PAGE_PAUSE = timedelta(milliseconds=500)
_WAIT_FOR_WITNESS = timedelta(seconds=30)


class HoldUnknownError(Exception):
    """Its text is redacted, and says why."""


class StoredHold(NamedTuple):
    hold: Hold
    row: StoredRow | None


class Holds:
    """One handler's."""

    def __init__(self, source: Source, table: SharedTable, background: Background) -> None:
        self._source, self._table, self._background = source, table, background
        self._namespace = f"{str(source).lower()}|sessions"
        # When the dead letters were last compared with the table, by any instance that this one knows of.
        self._witnessed_at: datetime | None = None
        self._has_seen_outage = False
        self._witnessing: Signal | None = None
        self._problem = "The dead-letter queue is still being read"
        # When this instance last renewed each session's lock, or first had the session.
        self.renewed_at: dict[str, datetime] = {}

    async def read(self, session: str) -> StoredHold:
        try:
            row = await self._table.get(self._namespace, _key(session))
        except TableDownError:
            raise self._outage() from None
        return StoredHold(_decode(row), row)

    async def write(self, session: str, hold: Hold, before: StoredHold) -> StoredHold | None:
        """None if the row is no longer as it was read."""
        if hold == before.hold:
            return before
        life = _FOR_EVER if hold.is_held or hold.running else _AFTER_LIFTING
        try:
            row = await self._table.put(self._namespace, _key(session), _encode(hold), before.row, life)
        except TableDownError:
            raise self._outage() from None
        return row and StoredHold(hold, row)

    async def catch_up(self, peeker: Peeker, copies: Source, trusted_for: timedelta) -> None:
        """A message that died while the table was down left no hold, and only its letter shows that.

        Its deliveries took longer than `trusted_for`, in which no comparison can have been stored.
        """
        if self._is_witnessed_within(trusted_for / 2):
            return
        if not (done := self._witnessing):
            done = self._witnessing = self._table.clock.signal()
            self._background.start(
                partial(self._witness, peeker, copies, trusted_for / 2, done), timedelta(0)
            )
        if not self._is_witnessed_within(trusted_for):
            with suppress(TimeoutError):
                async with self._table.clock.timeout(_WAIT_FOR_WITNESS):
                    await done.wait()
            if not self._is_witnessed_within(trusted_for):
                raise HoldUnknownError(self._problem)

    def _is_witnessed_within(self, age: timedelta) -> bool:
        at = None if self._has_seen_outage else self._witnessed_at
        return at is not None and self._table.time.now() - at < age

    def _outage(self) -> HoldUnknownError:
        self._has_seen_outage = True
        return HoldUnknownError(f"The table cannot be used: {self._table.problem}")

    async def _witness(self, peeker: Peeker, copies: Source, age: timedelta, done: Signal) -> None:
        try:
            row = await self._table.get(self._namespace, _WITNESSED)
            with suppress(ValueError):
                self._witnessed_at = datetime.fromisoformat(row.text if row else "")
            if not self._is_witnessed_within(age):
                await self._store_holds_of(await self._letters(peeker, copies))
                now = self._table.time.now()
                await self._table.put(self._namespace, _WITNESSED, now.isoformat(), row, _AFTER_LIFTING)
                self._witnessed_at, self._has_seen_outage = now, False
        except TableDownError:
            self._problem = str(self._outage())
        except Exception as error:
            self._problem = f"The dead-letter queue cannot be read: {classify(error).message}"
        finally:
            self._witnessing = None
            done.set()

    async def _letters(
        self, peeker: Peeker, copies: Source
    ) -> dict[str, list[tuple[Position, str | None, bool]]]:
        """By session: each letter's place, its id if it failed itself, and whether it stops copies."""
        found, clock = defaultdict[str, list[tuple[Position, str | None, bool]]](list), self._table.clock
        for entity in dict.fromkeys((self._source, copies)):
            start = 1
            while True:
                try:
                    async with clock.timeout(PEEK_TIME):
                        page = await peeker.peek(entity, start, PEEK_PAGE, dead_letters=True)
                except Exception as error:
                    # As when its letters are forwarded. Waiting would not bring a witness.
                    if classify(error).retryable:
                        raise
                    break
                for number, letter in page:
                    if role_of(letter, holds=True) in (Role.FAILED, Role.PARKED):
                        properties = letter.properties
                        is_parked = properties.get(REASON) == PARKED
                        name = str(properties.get(PREFIX + "originalMessageId") or letter.message_id)
                        place = Position(number, entity == self._source, entity == copies)
                        blocks = not is_parked or bool(properties.get(PREFIX + "replay"))
                        found[letter.session_id or ""].append((place, None if is_parked else name, blocks))
                if not page:
                    break
                start = page[-1][0] + 1
                if len(page) == PEEK_PAGE:
                    await clock.sleep(_PAGE_PAUSE)
        return found

    async def _store_holds_of(self, letters: dict[str, list[tuple[Position, str | None, bool]]]) -> None:
        # It also deletes the rows that have expired.
        rows = await self._table.read(self._namespace)
        for session, own in letters.items():
            stored = StoredHold(_decode(row := rows.get(_key(session))), row)
            while True:
                hold = stored.hold
                for place, failed, blocks in own:
                    if not hold.was_lifted_after(place):
                        hold = hold.with_letter(place, failed, blocks=blocks)
                if hold != stored.hold:
                    hold = hold._replace(as_of=max(hold.as_of, self._table.time.now().timestamp()))
                if await self.write(session, hold, stored):
                    break
                stored = await self.read(session)


def _key(session: str) -> str:
    return sha256(session.encode(errors="replace")).hexdigest()[:32]


def _encode(hold: Hold) -> str:
    return json.dumps({"version": VERSION, **hold._asdict()}, separators=(",", ":"))


def _decode(row: StoredRow | None) -> Hold:
    if not (row and row.text):
        return Hold()
    try:
        fields = json.loads(row.text)
        if fields.pop("version") == VERSION:
            hold = Hold(**fields)
            running = hold.running and Running(Position(*hold.running[0]), *hold.running[1:])
            return hold._replace(running=running, lifted=Replay(*hold.lifted), replayed=tuple(hold.replayed))
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise HoldUnknownError(f"The session's row in the table is not of format version {VERSION}")
