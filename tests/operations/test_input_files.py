"""Exports and corrected bodies, as editors and shells save them."""

import json

import pytest

from bustriage.messages.message import Message
from bustriage.operations.changes.repairs.replacement import Replacement
from bustriage.operations.letters import export
from bustriage.policy.policy import ConfigurationError

ROWS = [
    {
        "version": 1,
        "source": "jobs",
        "entity": "jobs",
        "sequenceNumber": number,
        "enqueuedAt": "2026-01-01T00:00:00.000Z",
        "system": {},
        "properties": {},
        "body": {"text": "é"},
    }
    for number in (1, 2, 3)
]
LAYOUTS = {
    "lines": "\n\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
    "pretty": "\n".join(json.dumps(row, indent=2, sort_keys=True) for row in ROWS),
    "array": json.dumps(ROWS, indent=4),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_reads_alike_and_a_damaged_row_costs_only_itself(layout, encoding, tmp_path):
    path, problems = tmp_path / "export", []
    path.write_text(LAYOUTS[layout], encoding, newline="\r\n")
    assert [export.to_row(letter) for letter in export.read(path, pytest.fail)] == ROWS
    path.write_text(LAYOUTS[layout].replace('Number": 2', 'Number": 2,'), encoding)
    assert [letter.sequence_number for letter in export.read(path, problems.append)] == [1, 3]
    assert len(problems) == 1


def test_an_export_in_a_windows_code_page_is_not_misread(tmp_path):
    path, problems = tmp_path / "export", []
    path.write_text(LAYOUTS["lines"], "cp1252")
    assert (list(export.read(path, problems.append)), "Save the file as UTF-8" in str(problems[0])) == (
        [],
        True,
    )


@pytest.mark.parametrize(
    "content", [b"", b"\xef\xbb\xbf\r\n", b'{"a": 1,}', b'{"a": NaN}', b"text", b"{\xff}"]
)
def test_a_bad_body_is_refused_unless_forced(content):
    original = Message(body=b'{"a": ')
    with pytest.raises(ConfigurationError, match="The new body"):
        Replacement(content).apply_to(original)
    assert Replacement(content, force=True).apply_to(original).body == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_body_is_sent_as_utf_8(encoding):
    text = '{"a": 1.10, "b": "é"}\r\n'
    assert Replacement(text.encode(encoding)).apply_to(Message(body=b"{}")).body == text.encode()
