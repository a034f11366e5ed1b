"""A name that the handler has put into another script is masked, and the app's own sentence stays."""

import json
from enum import StrEnum
from pathlib import Path
from textwrap import dedent
from urllib.parse import quote

import pytest

from bustriage import Category, MessageProcessingError, classify
from tests.support import sandbox_for

# Of a made-up name. In this file they would count as the app's own wording.
SPELLINGS = json.loads(Path(__file__).with_name("translated_names.json").read_bytes())
SYLLABLES = {"ha": "ハル", "vi": "ヴィ", "dre": "ドレ"}
SENTENCES = {
    "Japanese": "名義人{}の与信枠は凍結されています",
    "Chinese": "贷款人{}的抵押额度已冻结",
    "Arabic": "رصيد العميل {} غير كاف",
    "Thai": "บัญชีของ{}ถูกระงับ",
    "whole": "رصيد البطاقة منتهي",
}
FROZEN = "الحساب مجمد"


class Reason(StrEnum):
    closed = "खाता बंद है"


def factory(name):
    return f"口座名義{name}が不一致"


def description_of(handler):
    letter = sandbox_for(handler).deliver("jobs", {"name": "Halvina Dresko"}).dead_letter
    return letter.description.removeprefix("[Attempt 1] ").replace("[redacted] [redacted]", "[redacted]")


@pytest.mark.parametrize("script", SPELLINGS)
def test_it_is_in_nothing_that_is_written(caplog, script):
    def fail(content: dict):
        name = SPELLINGS[script]
        text = f"{name} has no account in ORD-17, nor has {json.dumps(name)}"
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, text, metadata={"holder": name})

    letter = sandbox_for(fail).deliver("jobs", {"name": "Halvina Dresko"}).dead_letter
    written = str([letter.description, letter.properties, *map(vars, caplog.records)])
    assert "has no account in ORD-17" in letter.description
    assert "\\u" not in written and not [each for each in written if each.isalpha() and not each.isascii()]


@pytest.mark.parametrize(
    ("language", "script"),
    [
        ("Japanese", "katakana"),
        ("Chinese", "Chinese"),
        ("Arabic", "Arabic"),
        ("Thai", "Thai"),
        ("whole", "Thai"),
    ],
)
def test_a_sentence_from_a_catalogue_stays_around_it(language, script):
    def fail(content: dict):
        text = SENTENCES[language].format(SPELLINGS[script])
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, text)

    assert description_of(fail) == SENTENCES[language].format("[redacted]")


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        (0, "حساب [redacted] مغلق"),
        (1, "الحساب مجمد: [redacted]"),
        (2, "אין אשראי עבור [redacted]"),
        (3, "खाता बंद है"),
        (4, "口座名義[redacted]が不一致"),
    ],
    ids=["spelled out", "a constant", "joined", "an enum", "another function"],
)
def test_wherever_the_app_keeps_its_wording(way, expected):
    def fail(content: dict):
        name = SPELLINGS["katakana"]
        texts = f"حساب {name} مغلق", f"{FROZEN}: {name}", "אין אשראי עבור " + name, Reason.closed
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, (*texts, factory(name))[way])

    assert description_of(fail) == expected


def said(text, body=b'{"name": "Halvina Dresko"}'):
    return classify(MessageProcessingError(Category.PERMANENT_VALIDATION, text), body=body).message


@pytest.mark.parametrize(
    "sentence", ["Платёж отклонён банком", "수취인 계좌가 해지되었습니다", "氏名が長すぎます"]
)
def test_a_short_sentence_stays_however_it_is_joined(sentence):
    assert said(f"{sentence}: {SPELLINGS['Thai']}") == f"{sentence}: [redacted] [redacted]"


def test_an_indented_text_stays():
    text = """
        Паспорт просрочен.
        Перевод отменён."""
    assert said(dedent(text)) == " ".join(text.split())


def test_a_table_of_syllables_spares_no_name():
    assert said("".join(SYLLABLES.values())) == "[redacted]"


@pytest.mark.parametrize(
    "body",
    [
        {"name": {"first": "Halvina", "last": "Dresko"}},
        {"vorname": "John"},
        {"guest": "DRESKO/HALVINA"},
        {"guest": "LI NA"},
        {"to": "halvina.dresko@example.com"},
        "o1,halvina dresko,100",
    ],
)
def test_however_the_message_has_the_name(body):
    assert said(f"No {SPELLINGS['Russian']}", json.dumps(body).encode()) == "No [redacted] [redacted]"


ENCODINGS = {
    "in a query": quote,
    "as entities": lambda name: name.encode("ascii", "xmlcharrefreplace").decode(),
    "read as Latin-1": lambda name: name.encode().decode("latin-1"),
    "read as a console does": lambda name: name.encode().decode("cp437"),
    "as a list": lambda name: ", ".join(map(repr, name)),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("script", ["Russian", "katakana"])
def test_in_another_encoding(script, encoding):
    name = SPELLINGS[script].replace("・", " ")
    left = said(f"No {ENCODINGS[encoding](name)} in ORD-17").replace("[redacted]", "")
    assert left.split() == ["No", "in", "ORD-17"]


@pytest.mark.parametrize("between", [" ", "-", "', '"])
def test_a_name_that_is_spelled_letter_by_letter(between):
    assert (
        said(f"No {between.join('Halvina')} in {between.join('abc')}")
        == f"No [redacted] in {between.join('abc')}"
    )


def test_metadata_that_is_spelled_out_stays():
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, "No", metadata={"السبب": "بطاقة مسروقة"})
    assert classify(error, body=b'{"name": "Halvina Dresko"}').metadata == error.metadata


def test_a_message_without_a_name_masks_no_other_script():
    sentence = " ".join(SPELLINGS.values())

    def fail(content: dict):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, sentence)

    assert sentence in sandbox_for(fail).deliver("jobs", {"orderId": "ORD-17"}).dead_letter.description
