"""A place in a message, as a filter, a repair or a column names it."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from bustriage.messages.json_text import STRING, BodyError
from bustriage.messages.message import SYSTEM_PROPERTIES
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.property_values import shown
from bustriage.operations.problems import OperationError

EVERY = "*"
_MAX_STEPS = 32
_STEP = re.compile(rf"\.?\[(?:(?P<index>-?\d+|\*)|(?P<quoted>{STRING}))\]|\.(?P<name>[^.\[\]]+)")
_FIELD = re.compile(r"(?is)(body|properties|system)([.\[].*|)")
_BEFORE_EQUALS = re.compile(rf"(?s)((?:\[{STRING}\]|[^=])*+)=(.*)")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_SYSTEM_NAMES = {name.replace("_", ""): name for name in SYSTEM_PROPERTIES}


@dataclass(frozen=True)
class Field:
    text: str
    root: str
    steps: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, option: str) -> "Field":
        text = text.strip()
        found = _FIELD.fullmatch(text)
        root, rest = (found[1].lower(), found[2]) if found else ("", "")
        if root == "body":
            return cls(text, root, _steps(rest, option))
        # A property's name may have dots of its own.
        if root == "properties" and rest.startswith(".") and rest[1:]:
            return cls(text, root, (rest[1:],))
        if root == "system":
            if name := _SYSTEM_NAMES.get(rest[1:].replace("_", "").lower()):
                return cls(text, root, (name,))
            raise OperationError(f"The system properties are {', '.join(SYSTEM_PROPERTIES)}", option=option)
        raise OperationError(f"Give body.PATH, properties.NAME or system.NAME, not '{text}'", option=option)

    @property
    def chooses_the_session(self) -> bool:
        return self.root == "system" and self.steps[0] in ("session_id", "partition_key")

    def values(self, letter: Letter) -> list[Any]:
        """Empty if the letter has no such field. Several where the path has a `*`."""
        if self.root == "system":
            value = getattr(letter.message, self.steps[0])
            return [] if value is None else [value]
        if self.root == "properties":
            properties = letter.message.properties
            return [properties[name] for name in keys_named(self.steps[0], properties)]
        try:
            values = [letter.body.value if self.steps else _whole_body(letter)]
        except BodyError:
            return []
        for step in self.steps:
            values = [child for value in values for child in _children(value, step)]
        return values

    def value(self, letter: Letter) -> Any:
        """To show. None if the letter has no such field, and a list for a path with `*`."""
        values = list(map(shown, self.values(letter)))
        return values if values and EVERY in self.steps else next(iter(values), None)


def split_assignment(text: str, option: str) -> tuple[str, str]:
    if not (found := _BEFORE_EQUALS.fullmatch(text)):
        raise OperationError(f"Give a field and a value, such as body.total=12, not '{text}'", option=option)
    return found[1], found[2]


def keys_named(name: str, keys: Collection[str]) -> list[str]:
    """The exact key, or else those in another letter case."""
    if name in keys:
        return [name]
    folded = name.casefold()
    return [key for key in keys if str(key).casefold() == folded]


def indexes_named(step: str, length: int) -> range:
    if step == EVERY:
        return range(length)
    if _INDEX.fullmatch(step) and -length <= int(step) < length:
        return range(index := int(step) % length, index + 1)
    return range(0)


def _whole_body(letter: Letter) -> Any:
    try:
        return letter.body.value
    except BodyError:
        return letter.body.text


def _children(value: Any, step: str) -> list[Any]:
    if isinstance(value, dict):
        return [value[key] for key in keys_named(step, value)]
    return [value[index] for index in indexes_named(step, len(value))] if isinstance(value, list) else []


def _steps(path: str, option: str) -> tuple[str, ...]:
    steps: list[str] = []
    position = 0
    while position < len(path):
        found = _STEP.match(path, position)
        try:
            step = found and (found["index"] or found["name"] or json.loads(found["quoted"]))
        except ValueError:
            step = None
        if found is None or step is None:
            raise OperationError('Write a path as body.to.city, body.lines[0] or body["a.b"]', option=option)
        steps.append(step)
        position = found.end()
    if len(steps) > _MAX_STEPS:
        raise OperationError(f"A path has at most {_MAX_STEPS} parts", option=option)
    return tuple(steps)
