"""A name that the handler has put into another script is masked, and the app's own sentence stays."""

import json
from enum import StrEnum

import pytest

from bustriage import Category, MessageProcessingError, classify
from tests.support import sandbox_for

SPELLINGS = {
    "katakana": "イワン・ペトロフ",
    "narrow katakana": "ｲﾜﾝ ﾍﾟﾄﾛﾌ",
    "hiragana": "いわん ぺとろふ",
    "Chinese": "伊万 彼得罗夫",
    "Korean": "이반 페트로프",
    "Arabic": "إيفان بيتروف",
    "Hebrew": "איוון פטרוב",
    "Hindi": "इवान पेत्रोव",
    "Thai": "อีวาน เปตรอฟ",
    "Georgian": "ივან პეტროვი",
    "Russian in capitals": "ИВАН ПЕТРОВ",
    "Russian in small letters": "иван петров",
}
SENTENCES = {
    "Japanese": "名義人{}の与信枠は凍結されています",
    "Chinese": "贷款人{}的抵押额度已冻结",
    "Arabic": "رصيد العميل {} غير كاف",
    "Thai": "บัญชีของ{}ถูกระงับ",
    "whole": "رصيد البطاقة منتهي",
}
FROZEN = "الحساب مجمد"


class Reason(StrEnum):
    CLOSED = "खाता बंद है"


def factory(name):
    return f"口座名義{name}が不一致"


def description_of(handler):
    letter = sandbox_for(handler).deliver("jobs", {"name": "Ivan Petrov"}).dead_letter
    return letter.description.removeprefix("[Attempt 1] ").replace("[redacted] [redacted]", "[redacted]")


@pytest.mark.parametrize("script", SPELLINGS)
def test_it_is_in_nothing_that_is_written(caplog, script):
    def fail(content: dict):
        name = SPELLINGS[script]
        text = f"{name} has no account in ORD-17, nor has {json.dumps(name)}"
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, text, metadata={"holder": name})

    letter = sandbox_for(fail).deliver("jobs", {"name": "Ivan Petrov"}).dead_letter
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
        texts = f"حساب {name} مغلق", f"{FROZEN}: {name}", "אין אשראי עבור " + name, Reason.CLOSED
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, (*texts, factory(name))[way])

    assert description_of(fail) == expected


def test_metadata_that_is_spelled_out_stays():
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, "No", metadata={"السبب": "بطاقة مسروقة"})
    assert classify(error, body=b'{"name": "Ivan Petrov"}').metadata == error.metadata


def test_a_message_without_a_name_masks_no_other_script():
    sentence = " ".join(SPELLINGS.values())

    def fail(content: dict):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, sentence)

    assert sentence in sandbox_for(fail).deliver("jobs", {"orderId": "ORD-17"}).dead_letter.description
