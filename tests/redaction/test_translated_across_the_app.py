"""The source that translates a name may be spread over the app, and spares it nowhere."""

import importlib
import json
import sys

import pytest

from bustriage import MessageProcessingError, classify

HEAD = "from enum import Enum\nfrom bustriage import Category, MessageProcessingError\n"
RAISE = "    raise MessageProcessingError(Category.PERMANENT_VALIDATION, {})\n"
FAIL = "def fail(name):\n    found = translate(name)\n" + RAISE.format('f"No account for {found}"')
BY_PLACE = "def translate(name):\n    return words.foreign()[english().index(name)]\n"
ENGLISH = 'def english():\n    return ["John", "Peter"]\n'
# The app's own module, and the module `words` beside it.
WAYS = {
    "two lists": (ENGLISH + BY_PLACE, 'def foreign():\n    return ["<>", "Other"]'),
    "one list is read from elsewhere": (
        'def english():\n    return [b"John".decode()]\n' + BY_PLACE,
        'def foreign():\n    return ("<>", "Other")',
    ),
    "lines of a text": (
        'def english():\n    return "John Peter Paul Mark Luke".split()\n' + BY_PLACE,
        'def foreign():\n    return """\n        <>\n        Other""".split()',
    ),
    "a constant": (
        'def translate(name):\n    return words.FOREIGN if name == "John" else name\n',
        'FOREIGN = "<>"',
    ),
    "rows with an id": (
        'IDS = {"John": 1}\ndef translate(name):\n    return words.ROWS[IDS[name]]["found"]\n',
        'ROWS = {1: {"found": "<>"}}',
    ),
    "two enums": (
        "class English(Enum):\n    JOHN = 1\n"
        "def translate(name):\n    return words.Foreign(English[name.upper()].value).name\n",
        "class Foreign(Enum):\n    <> = 1",
    ),
}


@pytest.fixture
def said_by(tmp_path, monkeypatch):
    def said(app, words, body):
        (tmp_path / "words.py").write_text(HEAD + words, "utf-8")
        (tmp_path / "accounts.py").write_text(f"{HEAD}import words\n{app}", "utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        with pytest.raises(MessageProcessingError) as caught:
            importlib.import_module("accounts").fail(*body.values())
        return classify(caught.value, body=json.dumps(body).encode()).message

    yield said
    del sys.modules["accounts"], sys.modules["words"]


# Backwards, so that this file does not spell them out.
@pytest.mark.parametrize("backwards", ["ennavoiG", "ннаоИ", "ンョジ"])
@pytest.mark.parametrize("way", WAYS)
def test_wherever_the_translation_stands(said_by, way, backwards):
    app, words = WAYS[way]
    said = said_by(app + FAIL, words.replace("<>", backwards[::-1]), {"name": "John"})
    assert said == "No account for [redacted]"


WORDING = """
PROVIDER = "<>"
TEXTS = {"frozen": "<>", "low": "Other"}
class Reason(Enum):
    FROZEN = "<>"
"""
STATES = 'STATES = ["offen", "versandt"]\n'


@pytest.mark.parametrize("backwards", ["krewlhatS", "结冻已度额押抵"])
@pytest.mark.parametrize(
    "reference", ["words.PROVIDER", "words.TEXTS['frozen']", "words.Reason.FROZEN.value"]
)
def test_a_constant_that_a_raise_names_stays_although_the_app_mentions_a_value(said_by, reference, backwards):
    app = f"{STATES}def fail(state):\n{RAISE.format(reference)}"
    assert said_by(app, WORDING.replace("<>", backwards[::-1]), {"state": "versandt"}) == backwards[::-1]


LOOKS_UP = f"def fail(_):\n    text = words.TEXTS.get('frozen')\n{RAISE.format('text')}"


def test_a_catalogue_stays_if_only_the_tests_mention_the_name(said_by):
    text = "结冻已度额押抵"[::-1]
    assert said_by(LOOKS_UP, WORDING.replace("<>", text), {"name": "John"}) == text


def test_a_sentence_without_spaces_is_known_by_its_punctuation(said_by):
    text = "行支系联请\uff0c结冻已度额押抵"[::-1]
    assert said_by(STATES + LOOKS_UP, WORDING.replace("<>", text), {"state": "versandt"}) == text


def test_a_list_of_fields_is_no_list_of_names(said_by):
    field = "emanztak"[::-1]
    app = f"def fail(_):\n    field = words.FIELDS[0]\n{RAISE.format('field')}"
    assert said_by(app, f"FIELDS = ['{field}', 'other']", {"name": "John"}) == field


@pytest.mark.parametrize(
    "loop", ["for field in REQUIRED:", "for field in ['<>', 'Other']:"], ids=["a constant", "a loop"]
)
def test_nor_is_a_list_that_is_named_as_one_of_fields(said_by, loop):
    field = "emanztaK"[::-1]
    app = "REQUIRED = ['<>', 'Other']\n" if "REQUIRED" in loop else ""
    app += f"def fail(_):\n  {loop}\n{RAISE.format('field')}"
    assert said_by(app.replace("<>", field), "", {"name": "John"}) == field
