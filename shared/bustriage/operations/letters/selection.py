"""Which messages a command is about."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any
from uuid import UUID

from bustriage.messages.json_text import BodyError, Number, as_json, as_text, parse_json
from bustriage.messages.properties import PREFIX
from bustriage.operations.letters.causes import reason_shape
from bustriage.operations.letters.fields import Field, split_assignment
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.property_values import iso_time, shown, time_in
from bustriage.operations.problems import OperationError
from bustriage.redaction.identifiers import GUID

TIME_FILTERS = ("since", "until", "enqueued-since", "enqueued-until")
FILTERS = (
    "category",
    "fingerprint",
    "message-id",
    *TIME_FILTERS,
    "min-resubmits",
    "max-resubmits",
    "where",
    "contains",
)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@dataclass(frozen=True)
class Condition:
    """`42` matches the numbers 42 and 42.0 and the text "42". `"42"`, in quotes, matches only the text.

    After `:=` it matches only that very JSON, as a group by the field shows it.
    """

    field: Field
    wanted: str
    is_negated: bool = False
    is_exact: bool = False

    @classmethod
    def parse(cls, text: str) -> "Condition":
        field, wanted = split_assignment(text, "where")
        if field.endswith(":"):
            try:
                return cls(Field.parse(field[:-1], "where"), as_json(parse_json(wanted)), is_exact=True)
            except BodyError as error:
                raise OperationError(f"The value after := {error}", option="where") from None
        name, wanted = field.removesuffix("!"), wanted.lstrip() if field.endswith((" ", " !")) else wanted
        if name.rstrip().endswith(("!", "<", ">", "~", ":")) or re.match("=[^=]", wanted):
            raise OperationError(
                f"Compare with =, != or := and nothing else, not as in '{text}'", option="where"
            )
        return cls(Field.parse(name, "where"), wanted, is_negated=name != field)

    def matches(self, letter: Letter) -> bool:
        """Without the field it never does, so that a mistyped name cannot select every message."""
        values = self.field.values(letter)
        if self.is_exact:
            return bool(values) and as_json(self.field.value(letter)) == self.wanted
        return bool(values) and any(map(self._equals, values)) != self.is_negated

    def _equals(self, value: Any) -> bool:
        is_property, value = self.field.root == "properties", shown(value)
        if is_property and self._as_time and self._as_time == time_in(value):
            return True
        if isinstance(value, bool | UUID | None) or (is_property and self._is_guid):
            return as_text(value).lower() == self.wanted.lower()
        if isinstance(value, Number | int | float | Decimal):
            with suppress(InvalidOperation):
                return Decimal(str(value)) == Decimal(self.wanted)
            return str(value) == self.wanted
        if isinstance(value, dict | list):
            return bool(value == self._as_json)
        text = as_text(value)
        return text in (self.wanted, self.wanted.strip()) or (
            type(self._as_json) is str and text == self._as_json
        )

    @cached_property
    def _as_time(self) -> datetime | None:
        return time_in(self.wanted.strip('"'))

    @cached_property
    def _is_guid(self) -> bool:
        return bool(re.fullmatch(GUID, self.wanted))

    @cached_property
    def _as_json(self) -> Any:
        try:
            return parse_json(self.wanted)
        except BodyError:
            return None


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Names are in lower case, and an empty set allows any. All of `where` and `contains` must hold."""

    categories: frozenset[str] = frozenset()
    fingerprints: frozenset[str] = frozenset()
    message_ids: frozenset[str] = frozenset()
    since: datetime | None = None
    until: datetime | None = None
    enqueued_since: datetime | None = None
    enqueued_until: datetime | None = None
    min_resubmits: int = 0
    max_resubmits: int | None = None
    where: tuple[Condition, ...] = ()
    contains: tuple[str, ...] = ()
    limit: int | None = None

    @classmethod
    def parse(cls, filters: Mapping[str, Sequence[str]], now: datetime) -> "Selection":
        """From texts, under the names in `FILTERS` and `limit`. Ages count back from `now`."""

        def texts(name: str) -> list[str]:
            return [text.strip() for text in filters.get(name, ())]

        def time(name: str) -> datetime | None:
            return _time(name, texts(name)[-1], now) if texts(name) else None

        def number(name: str, least: int = 0) -> int | None:
            if not all(re.fullmatch("[0-9]{1,9}", text) and int(text) >= least for text in texts(name)):
                raise OperationError(f"Give a whole number of at least {least}", option=name)
            return int(texts(name)[-1]) if texts(name) else None

        if "" in texts("contains"):
            raise OperationError("It is empty, which would match every message", option="contains")
        return cls(
            categories=frozenset(map(str.lower, texts("category"))),
            fingerprints=frozenset(map(str.lower, texts("fingerprint"))),
            message_ids=frozenset(texts("message-id")),
            since=time("since"),
            until=time("until"),
            enqueued_since=time("enqueued-since"),
            enqueued_until=time("enqueued-until"),
            min_resubmits=number("min-resubmits") or 0,
            max_resubmits=number("max-resubmits"),
            where=tuple(map(Condition.parse, filters.get("where", ()))),
            contains=tuple(map(folded, texts("contains"))),
            limit=number("limit", least=1),
        )

    def matches(self, letter: Letter) -> bool:
        return (
            (not self.categories or not self.categories.isdisjoint(category_names(letter)))
            and (not self.fingerprints or not self.fingerprints.isdisjoint(fingerprint_names(letter)))
            and (not self.message_ids or not self.message_ids.isdisjoint(id_names(letter)))
            and (self.since is None or letter.time >= self.since)
            and (self.until is None or letter.time < self.until)
            and (self.enqueued_since is None or letter.first_enqueued_at >= self.enqueued_since)
            and (self.enqueued_until is None or letter.first_enqueued_at < self.enqueued_until)
            and (not self.min_resubmits or letter.count("resubmits") >= self.min_resubmits)
            and (self.max_resubmits is None or letter.count("resubmits") <= self.max_resubmits)
            and all(condition.matches(letter) for condition in self.where)
            and (not self.contains or all(map(searchable(letter).__contains__, self.contains)))
        )


def searchable(letter: Letter) -> str:
    """All that a search for text looks in, folded."""
    message = letter.message
    # Not bustriage's own properties, whose hashes and times would match digits by chance.
    theirs = (value for name, value in message.properties.items() if not name.startswith(PREFIX))
    parts = [as_text(shown(value)) for value in theirs]
    parts += filter(None, (message.subject, message.correlation_id, message.session_id))
    parts += letter.message_id, letter.description, letter.dependency or ""
    with suppress(BodyError):
        parts.append(letter.body.searchable())
    return folded("\0".join(parts))


def category_names(letter: Letter) -> set[str]:
    """What a filter may call it: its reason, with or without the data in it."""
    return {letter.category.strip().lower(), reason_shape(letter.category).lower()}


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


def fingerprint_names(letter: Letter) -> set[str]:
    # A reason that bustriage did not write also names its group.
    names = [letter.fingerprint] if letter.is_classified else [letter.fingerprint, letter.category]
    return {name.strip().lower() for name in names}


def id_names(letter: Letter) -> set[str]:
    return {
        name.strip() for name in (letter.message_id, letter.message.message_id or "", letter.idempotency_key)
    }


def _time(option: str, text: str, now: datetime) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", text.lower()):
            return now - timedelta(**{_UNITS[age[2]]: float(age[1])})
        return iso_time(text)
    except (ValueError, OverflowError):
        problem = f"Give an age such as 2h or a time such as 2026-01-31T14:00, not '{text}'"
        raise OperationError(problem, option=option) from None
