"""The letters of one read, on disk, so that a long queue takes no more memory than a short one."""

import json
import sqlite3
import weakref
from collections.abc import Iterator

from bustriage.operations.letters import export
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.selection import Selection, searchable

# A longer text, as from a small gzip body that holds megabytes, is searched by opening its letter.
_LONGEST_TEXT = 64 * 1024
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE letters (
        number INTEGER PRIMARY KEY, entity, sequence, key, fingerprint, category, text, row
    );
    CREATE INDEX by_sequence ON letters (sequence);
    CREATE INDEX by_key ON letters (key);
"""


class LetterFile:
    """Letters are numbered from 1, in the order that they were added."""

    def __init__(self) -> None:
        # With no name, SQLite makes a file that only its owner can read and that ends with the process.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        # Not when a newer read replaces it, since a download may still be using it.
        weakref.finalize(self, self._db.close)
        self.count = 0

    def add(self, letter: Letter) -> None:
        text = searchable(letter)
        self._db.execute(
            "INSERT INTO letters VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                self.count + 1,
                letter.entity,
                letter.sequence_number,
                _bytes(letter.idempotency_key),
                _bytes(letter.fingerprint.lower()),
                _bytes(letter.category.strip().lower()),
                _bytes(text) if len(text) <= _LONGEST_TEXT else None,
                json.dumps(export.to_row(letter)),
            ),
        )
        self.count += 1

    def get(self, number: int) -> Letter:
        return next(self._select("number = ?", number))[1]

    def find(self, entity: str, sequence: int) -> Letter | None:
        found = self._select("sequence = ? AND entity = ?", sequence, entity)
        return next((letter for _, letter in found), None)

    def shares_its_key(self, letter: Letter) -> bool:
        query = "SELECT count(*) > 1 FROM letters WHERE key = ?"
        return bool(self._db.execute(query, [_bytes(letter.idempotency_key)]).fetchone()[0])

    def matching(self, selection: Selection, after: int, last: int) -> Iterator[tuple[int, Letter]]:
        """The selection decides. The query only saves opening letters that it could not take."""
        tests, values = ["number > ? AND number <= ?"], list[object]((after, last))
        for text in selection.contains:
            tests.append("(text IS NULL OR instr(text, ?))")
            values.append(_bytes(text))
        if names := [_bytes(name) for name in selection.fingerprints]:
            marks = ", ".join("?" * len(names))
            tests.append(f"(fingerprint IN ({marks}) OR category IN ({marks}))")
            values += names * 2
        return (pair for pair in self._select(" AND ".join(tests), *values) if selection.matches(pair[1]))

    def _select(self, where: str, *values: object) -> Iterator[tuple[int, Letter]]:
        rows = self._db.execute(f"SELECT number, row FROM letters WHERE {where} ORDER BY number", values)
        return ((number, export.from_row(json.loads(row))) for number, row in rows)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
