"""New values for fields. In a JSON body they are spliced into its text, so that nothing else changes."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bustriage.adapters.servicebus.amqp_values import to_json, type_of
from bustriage.adapters.settings.timespan import parse_timespan
from bustriage.messages.binary_properties import given_as
from bustriage.messages.body import Body
from bustriage.messages.json_text import DECODER, BodyError, Number, parse_strict_json
from bustriage.messages.message import Message
from bustriage.messages.properties import producer_properties
from bustriage.operations.letters.fields import EVERY, Field, indexes_named, keys_named, split_assignment
from bustriage.operations.letters.property_values import TIME_SPAN, is_time, ticks_in, time_in, time_like
from bustriage.operations.problems import OperationError

_SPACE = re.compile(r"[ \t\r\n]*")
_BITS = {"byte": 8, "short": 16, "int": 32}
_KINDS = {Number: "a number", str: "text", bool: "true or false", dict: "an object", list: "a list"}


class RepairError(OperationError):
    """One message cannot be repaired as asked."""


class _Member(NamedTuple):
    key: str
    # Where the space before it starts, then its key, the colon's space, and its value.
    lead: int
    key_start: int
    key_end: int
    start: int
    end: int


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Assignment:
    """`=` keeps the type of the old value. `:=` takes JSON of any type.

    A repeated key is set each time, since parsers differ on which counts. A missing last key is added.
    """

    field: Field
    value: str
    # The type of `value` if it is JSON.
    kind: type | None
    is_json: bool

    @classmethod
    def parse(cls, text: str) -> "Assignment":
        name, value = split_assignment(text, "set")
        field = Field.parse(name.removesuffix(":"), "set")
        is_bustriages = field.root == "properties" and not producer_properties(dict.fromkeys(field.steps))
        if not field.steps or is_bustriages or (field.root, *field.steps) == ("system", "message_id"):
            raise OperationError(
                f"{field.text} cannot be set. Name a field, as in body.total=12", option="set"
            )
        if re.search(r"[\ud800-\udfff]", text):
            raise OperationError(f"The value for {field.text} is not valid Unicode", option="set")
        value = value.lstrip() if name.endswith(" ") else value
        kind = _json_type(value)
        if name.endswith(":") and kind is None:
            raise OperationError(
                f'{field.text}:= takes JSON, such as 12, null or "text" in quotes', option="set"
            )
        return cls(field, value, kind, is_json=name.endswith(":"))

    def apply_to(self, message: Message) -> Message:
        """Also repairs JSON that was sent as an AMQP value."""
        if self.field.root == "system":
            change: dict[str, Any] = {self.field.steps[0]: self._scalar("")}
            if not isinstance(change[self.field.steps[0]], str | None):
                raise BodyError("takes only text there")
            return replace(message, **change)
        if self.field.root == "properties":
            name, *_ = keys_named(self.field.steps[0], message.properties) or self.field.steps
            return replace(
                message, properties={**message.properties, name: self._scalar(message.properties.get(name))}
            )
        match message.amqp_body:
            case None:
                return replace(message, body=self._in_body(message.body))
            case ("value", str(text)):
                return replace(message, amqp_body=("value", self._in_body(text.encode()).decode()))
            case ("value", bytes(content)):
                return replace(message, amqp_body=("value", type(content)(self._in_body(content))))
        raise BodyError("is an AMQP map, list or number, not JSON text")

    def _scalar(self, old: Any) -> Any:
        """A property's new value. It keeps the old one's AMQP type, by which a .NET consumer reads it."""
        if is_time(old) and not self.is_json:
            if not (time := time_in(self.value.strip('"'))):
                raise BodyError("has a time there. Give one such as 2026-01-31T14:00Z")
            return type(old)(time_like(old, time))
        if type_of(old) == TIME_SPAN and not self.is_json:
            with suppress(ValueError):
                # .NET would read a bare number as days.
                if ":" in self.value:
                    return type(old)(ticks_in(parse_timespan(self.value.strip('"'))))
            raise BodyError("has a time span there. Give one such as 00:10:00")
        is_number = isinstance(old, int | float) and not isinstance(old, bool)
        new = json.loads(
            self._written(Number(old) if is_number else old if isinstance(old, bool | None) else "")
        )
        if isinstance(new, dict | list):
            raise BodyError("takes no object or list there")
        if old is None or self.is_json:
            return new
        # A retry copy may have it as base64 text, and one value must mean the same for both.
        if isinstance(old, bytes) and (new := given_as(new)) is None:
            raise BodyError(
                f"has bytes there. Give base64, or write {self.field.text}:=JSON for another type"
            )
        with suppress(ValueError, TypeError, ArithmeticError):
            kept = type(old)(new)
            if not is_number or (kept == new and (isinstance(old, float) or int(kept) in _range_of(old))):
                return kept
        raise BodyError(f"has another type there. To change the type, write {self.field.text}:=JSON")

    def _in_body(self, raw: bytes) -> bytes:
        body, parts, position = Body(raw), list[str](), 0
        _ = body.value
        for splice in self._splices(body.text, _after_space(body.text, 0), 0):
            parts += body.text[position : splice.start], splice.text
            position = splice.end
        return body.with_text("".join(parts) + body.text[position:])

    def _splices(self, text: str, start: int, depth: int) -> Iterator[_Splice]:
        steps = self.field.steps
        if depth == len(steps):
            old, end = DECODER.raw_decode(text, start)
            written = self._written(old)
            new = DECODER.decode(written)
            if type(old) is not str or type(new) is not str or new != old:
                yield _Splice(start, end, written)
            return
        step, parent = steps[depth], ".".join(("body", *steps[:depth]))
        if text[start] not in "{[":
            raise BodyError(f"has no object or list at {parent}")
        members = list(_members(text, start))
        if text[start] == "[":
            chosen = [members[index] for index in indexes_named(step, len(members))]
            if not chosen and step != EVERY:
                raise BodyError(f"has no item {step} in {parent}, a list of {len(members)}")
        else:
            keys = keys_named(step, {member.key for member in members})
            if len(keys) > 1:
                raise BodyError(f"has {' and '.join(sorted(keys)[:2])} in {parent}. Name one exactly")
            chosen = [member for member in members if member.key in keys]
            if not chosen:
                if depth + 1 < len(steps) or step == EVERY:
                    raise BodyError(f"has no {parent}.{step}")
                yield self._added(text, start, members)
        for member in chosen:
            yield from self._splices(text, member.start, depth + 1)

    def _added(self, text: str, start: int, members: list[_Member]) -> _Splice:
        key, value = json.dumps(self.field.steps[-1], ensure_ascii=False), self._written(None)
        if not members:
            return _Splice(start + 1, start + 1, f"{key}:{value}")
        last = members[-1]
        indent, colon = text[last.lead : last.key_start], text[last.key_end : last.start]
        return _Splice(last.end, last.end, f",{indent}{key}{colon}{value}")

    def _written(self, old: Any) -> str:
        # Quotes ask for text. Null has no type to keep.
        if self.is_json or self.kind in (str, type(old)) or (old is None and self.kind):
            return self.value.strip()
        if old is None or type(old) is str:
            return json.dumps(self.value, ensure_ascii=False)
        if isinstance(old, bool) and self.value.lower() in ("true", "false"):
            return self.value.lower()
        raise BodyError(
            f"has {_KINDS[type(old)]} there, and the new value is not. "
            f"To change the type, write {self.field.text}:=JSON"
        )


@dataclass(frozen=True)
class Repair:
    assignments: tuple[Assignment, ...]

    @classmethod
    def parse(cls, texts: Iterable[str]) -> "Repair":
        return cls(tuple(map(Assignment.parse, texts)))

    def apply_to(self, message: Message) -> Message:
        """The assignments in order, or `RepairError`."""
        for assignment in self.assignments:
            try:
                message = assignment.apply_to(message)
            except BodyError as error:
                part = "body" if assignment.field.root == "body" else "message"
                raise RepairError(f"Cannot set {assignment.field.text}: the {part} {error}") from None
        return message


def _range_of(number: int) -> range:
    kind = tagged["type"] if isinstance(tagged := to_json(number), dict) else "int"
    size = 2 ** _BITS.get(kind.removeprefix("u"), 64)
    return range(size) if kind.startswith("u") else range(-size // 2, size // 2)


def _json_type(text: str) -> type | None:
    try:
        return type(parse_strict_json(text))
    except BodyError:
        return None


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _members(text: str, opening: int) -> Iterator[_Member]:
    """Of the valid object or list that starts at `opening`."""
    lead = opening + 1
    while text[key_start := _after_space(text, lead)] not in "}]":
        key, key_end, start = "", key_start, key_start
        if text[opening] == "{":
            key, key_end = DECODER.raw_decode(text, key_start)
            start = _after_space(text, _after_space(text, key_end) + 1)
        _, end = DECODER.raw_decode(text, start)
        yield _Member(key, lead, key_start, key_end, start, end)
        lead = _after_space(text, end)
        lead += text[lead] == ","
