"""Sessions' holds in the shared table, format version 1."""

import asyncio
import json
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from bustriage.classification.classifier import classify
from bustriage.health.table import NewerFormatError, SharedTable, TableDownError
from bustriage.health.witness import Page, Witness
from bustriage.messages.message import Message, Source
from bustriage.messages.properties import PREFIX, is_written_for_letter, read_count
from bustriage.messages.sessions import Role, role_of
from bustriage.messages.state import Replay
from bustriage.policy.holds import Hold, Position, Running
from bustriage.ports import HiddenLettersError, Peeker, StoredRow

VERSION = 1
_FOR_EVER, _AFTER_LIFTING = timedelta(days=36500), timedelta(days=30)
_CHANGING = "changing"


class StoredHold(NamedTuple):
    hold: Hold
    row: StoredRow | None


class SessionsRefused(NamedTuple):
    problem: str


class Holds:
    """One handler's."""

    def __init__(self, source: Source, connection: str, table: SharedTable) -> None:
        # Another namespace may have an entity of the same name.
        self._table, self._namespace = table, f"{source}|sessions|{connection}".lower()
        self._source = str(source)
        self._witnesses: dict[Source, Witness] = {}
        # When this instance last renewed each session's lock, or first had the session.
        self.renewed_at: dict[str, datetime] = {}

    def witness(self, entity: Source, place: Position, peeker: Peeker) -> Witness:
        """For the dead letters of the entity that has that message."""
        if entity not in self._witnesses:
            store = partial(self.store_holds_of, place)
            self._witnesses[entity] = Witness(entity, peeker, self._table, self._namespace, store)
        return self._witnesses[entity]

    async def read(self, session: str) -> StoredHold:
        row = await self._table.get(self._namespace, _key(session))
        return StoredHold(_decode(row), row)

    async def read_on_arrival(self, session: str, number: int, witness: Witness) -> StoredHold:
        """With every earlier letter of the session in it. Most often that takes one round trip."""
        await witness.prepare_for(number)
        is_clear, stored = await asyncio.gather(witness.is_clear(session, number), self.read(session))
        if is_clear:
            return stored
        await witness.search(session, number)
        return await self.read(session)

    async def write(self, session: str, hold: Hold, before: StoredHold) -> StoredHold | None:
        """None if the row is no longer as it was read."""
        if hold == before.hold:
            return before
        life = _FOR_EVER if hold.is_held or hold.running else _AFTER_LIFTING
        row = await self._table.put(self._namespace, _key(session), _encode(hold), before.row, life)
        return row and StoredHold(hold, row)

    async def take_turn_to_change(self, session: str) -> str:
        """For a skip or a repair that names no session, and whose rerun could therefore come to another.

        Gives the session in which such a one has not ended. If there is none, the turn is this session's.
        """
        while True:
            row = await self._table.get(self._namespace, _CHANGING)
            last = _session_in(row) or session
            if last != session and (await self.read(last)).hold.changing:
                return last
            text = json.dumps({"version": VERSION, "session": session})
            if await self._table.put(self._namespace, _CHANGING, text, row, _FOR_EVER):
                return ""

    def explained(self, error: Exception) -> str:
        """Why a hold could not be read or stored, redacted."""
        if isinstance(error, TableDownError):
            return f"The table cannot be used: {self._table.problem}"
        if isinstance(error, NewerFormatError):
            return f"The session's row in the table is not of format version {VERSION}"
        if isinstance(error, HiddenLettersError):
            return str(error)
        return f"The dead-letter queue cannot be read: {classify(error).message}"

    async def store_holds_of(self, entity: Position, letters: Page) -> None:
        """`entity` is the place of any message of their entity."""
        by_session = defaultdict[str, list[tuple[Position, Message]]](list)
        for number, letter in letters:
            if role_of(letter, holds=True) in (Role.FAILED, Role.PARKED):
                by_session[letter.session_id or ""].append((entity._replace(number=number), letter))
        for session, own in by_session.items():
            # A row that cannot be read makes its own session wait, and must stop no other.
            with suppress(NewerFormatError):
                while not await self._store_hold(session, own):
                    pass

    async def _store_hold(self, session: str, letters: list[tuple[Position, Message]]) -> bool:
        hold = (before := await self.read(session)).hold
        for place, letter in letters:
            if hold.was_lifted_after(place):
                continue
            if role_of(letter, holds=True) is Role.PARKED:
                hold = hold.with_letter(place, blocks=bool(letter.properties.get(PREFIX + "replay")))
            else:
                hold = hold.with_failed_letter(place, *self._original_of(place, letter))
        if hold != before.hold:
            hold = hold._replace(as_of=max(hold.as_of, self._table.time.now().timestamp()))
        return bool(await self.write(session, hold, before))

    def _original_of(self, place: Position, letter: Message) -> tuple[str, int]:
        """The id and the sequence number of the producer's message, of which the letter may be a copy."""
        properties = letter.properties
        if not is_written_for_letter(letter, self._source, is_on_source=place.is_own):
            return letter.message_id or "", place.number
        name = properties.get(PREFIX + "originalMessageId") or letter.message_id or ""
        return str(name), read_count(properties, "sequenceNumber", digits=19) or place.number


def _key(session: str) -> str:
    return sha256(session.encode(errors="replace")).hexdigest()[:32]


def _session_in(row: StoredRow | None) -> str:
    if not (row and row.text):
        return ""
    with suppress(ValueError, LookupError, TypeError):
        if (fields := json.loads(row.text))["version"] == VERSION:
            return str(fields["session"])
    raise NewerFormatError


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
    raise NewerFormatError
