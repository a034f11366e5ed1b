"""Dead letters as JSON Lines. Format version 1."""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from io import FileIO
from pathlib import Path
from typing import Any

from bustriage.adapters.servicebus.amqp_values import from_json, to_json
from bustriage.messages.message import SYSTEM_PROPERTIES, Message
from bustriage.messages.state import timestamp
from bustriage.operations.letters.letter import Letter
from bustriage.operations.problems import OperationError

VERSION = 1

# Between rows there may be an array's punctuation, and the byte order marks of joined files.
_ROW_START = re.compile(r"[^\s,\[\]\ufeff]")
_DECODER = json.JSONDecoder()
_MOST_PROBLEMS = 100


def to_row(letter: Letter) -> dict[str, Any]:
    message = letter.message
    return {
        "version": VERSION,
        "source": letter.source,
        "entity": letter.entity,
        "sequenceNumber": letter.sequence_number,
        "enqueuedAt": timestamp(letter.enqueued_at),
        "system": {
            name: value for name in SYSTEM_PROPERTIES if (value := getattr(message, name)) is not None
        },
        "properties": {name: to_json(value) for name, value in message.properties.items()},
        "body": _body(message),
        **({"dueAt": timestamp(letter.due_at)} if letter.due_at else {}),
        **({"backup": True} if letter.is_backup else {}),
    }


def from_row(row: dict[str, Any]) -> Letter:
    if row["version"] != VERSION:
        raise ValueError(f"it has format version {row['version']!r}, and this release reads {VERSION}")
    ((form, content),) = row["body"].items()
    if form not in ("text", "base64", "value", "sequence"):
        raise ValueError(f"unknown kind of body {form!r}")
    body = b64decode(content, validate=True) if form == "base64" else b""
    message = Message(
        body=content.encode() if form == "text" else body,
        amqp_body=(form, from_json(content)) if form in ("value", "sequence") else None,
        properties={name: from_json(value) for name, value in row["properties"].items()},
        **{name: row["system"].get(name) for name in SYSTEM_PROPERTIES},
    )
    enqueued_at = datetime.fromisoformat(row["enqueuedAt"]).astimezone(UTC)
    due_at = datetime.fromisoformat(row["dueAt"]).astimezone(UTC) if "dueAt" in row else None
    place = str(row["source"]), str(row["entity"]), int(row["sequenceNumber"])
    return Letter(*place, enqueued_at, message, due_at, is_backup=row.get("backup") is True)


def read(path: Path, on_problem: Callable[[OperationError], None]) -> Iterator[Letter]:
    """Rows a line each, pretty-printed or in an array. After a damaged one it goes on with the next."""
    text, position, problems = _read_text(path), 0, 0
    while found := _ROW_START.search(text, position):
        start = found.start()
        position = 0
        try:
            row, position = _DECODER.raw_decode(text, start)
            text[start:position].encode()  # fails on bytes that were not UTF-8
            letter = from_row(row)
        except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            line = text.count("\n", 0, start) + 1
            problem = f"{path}, line {line} is not a dead letter: {_why(error)}"
            if (problems := problems + 1) > _MOST_PROBLEMS:
                raise OperationError(f"{problem}. So many are not that this is no export") from None
            on_problem(OperationError(problem))
            position = position or _next_row(text, start)
        else:
            yield letter


def _read_text(path: Path) -> str:
    """A JSON file, in any encoding that JSON allows. Windows PowerShell's `>` writes UTF-16."""
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content), errors="surrogateescape")
    except UnicodeError:
        raise OperationError(f"{path} is damaged UTF-16: save it as UTF-8") from None


def digest(letter: Letter) -> str:
    """The same for a row that is written twice, and another once it is edited."""
    row = json.dumps(to_row(replace(letter, is_backup=False)), sort_keys=True)
    return sha256(row.encode()).hexdigest()[:32]


def _next_row(text: str, start: int) -> int:
    """Where the next line opens an object no deeper in than the damaged one."""
    indent = start - text.rfind("\n", 0, start) - 1
    found = re.compile(rf"\n[ \t,\ufeff]{{0,{indent}}}\{{").search(text, start)
    return found.start() if found else len(text)


def _why(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "it is not UTF-8. Save the file as UTF-8"
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


class ExportFile(AbstractContextManager["ExportFile"]):
    """Only appends, since it may be the only copy of discarded letters. It never ends in part of a row."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # Bodies are not redacted, so only the owner may read them.
        self._file = FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600))
        self._start = self._end = self._file.seek(0, os.SEEK_END)
        if self._end:
            self._file.seek(0)
            if not json.detect_encoding(self._file.read(4)).startswith("utf-8"):
                self._file.close()
                raise OperationError(f"{path} is not UTF-8, so nothing can be added to it. Name a new file")
            self._file.seek(-1, os.SEEK_END)
            self._file.write(b"" if self._file.read(1) == b"\n" else b"\n")
        elif os.name == "posix":
            # A new file survives a power cut only once its folder is flushed too.
            folder = os.open(path.resolve().parent, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, letters: Iterable[Letter], *, flush: bool = False) -> None:
        self._rows = [json.dumps(to_row(letter)).encode() + b"\n" for letter in letters]
        data = b"".join(self._rows)
        self._start = self._end = self._file.seek(0, os.SEEK_END)
        try:
            while (written := self._end - self._start) < len(data):
                self._end += self._file.write(data[written:])
            if flush:
                os.fsync(self._file.fileno())
        except OSError as error:
            self.take_back()
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def back_up(self, letters: Iterable[Letter]) -> None:
        """For letters that are about to be removed. They are on disk when it returns."""
        self.add((replace(letter, is_backup=True) for letter in letters), flush=True)

    def take_back(self, keep: int = 0) -> None:
        """Undoes the latest addition but for its first rows, unless someone else has added since."""
        with suppress(OSError):
            if self._file.seek(0, os.SEEK_END) == self._end:
                self._file.truncate(self._start + sum(map(len, self._rows[:keep])))


def _body(message: Message) -> dict[str, Any]:
    if message.amqp_body:
        return {message.amqp_body[0]: to_json(message.amqp_body[1])}
    try:
        return {"text": message.body.decode()}
    except UnicodeDecodeError:
        return {"base64": b64encode(message.body).decode()}
