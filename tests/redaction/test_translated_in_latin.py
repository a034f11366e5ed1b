"""A name that the handler has put into another language is masked, and the app's own words stay."""

import json
import re
from enum import StrEnum, auto
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from bustriage import Category, HttpProcessingError, MessageProcessingError, classify
from tests.support import ROOT, sandbox_for

# A name, and an error with its translation in angle brackets. Here they would count as the app's wording.
CASES = json.loads(Path(__file__).with_name("translated_in_latin.json").read_bytes())
TRANSLATED = re.compile("<(.*)>")
ITALIAN = TRANSLATED.search(CASES[0][1])[1]
NO_WORD = ITALIAN[::-1].title()
PROVIDER = "Zahlwerk"


def failure_of(error, body=b'{"name": "John Smith"}'):
    return classify(error, body=body)


def words(text):
    return re.findall(r"[^\W_]+", text.lower())


def stated(text, **metadata):
    return MessageProcessingError(Category.PERMANENT_VALIDATION, text, metadata=metadata)


@pytest.mark.parametrize(("name", "text"), CASES)
def test_it_is_in_nothing_that_is_written(caplog, name, text):
    translated = TRANSLATED.search(text)[1]

    def fail(content: dict):
        raise stated(re.sub("[<>]", "", text), holder=translated, by={translated: 1})

    letter = sandbox_for(fail).deliver("jobs", {"name": name}).dead_letter
    written = str([letter.description, letter.properties, *map(vars, caplog.records)])
    # The folder of the clone may have any name.
    written = written.replace(str(ROOT), "")
    assert "account" in letter.description
    assert not set(words(translated)) & set(words(written))


def test_nor_in_the_metadata_of_an_error_whose_category_is_worked_out():
    response = httpx.Response(409, json={"code": NO_WORD}, request=httpx.Request("GET", "http://crm/a"))
    error = HttpProcessingError.from_response(response, metadata={"holder": ITALIAN})
    assert failure_of(error).metadata == error.metadata | {"holder": "[redacted]"}


def by_a_table(name):
    return {"John": "Hovhannes", "Peter": "Bedros"}[name]


def by_two_lists(name):
    english = ["john", "peter"]
    finnish = ["juhani", "pekka"]
    return finnish[english.index(name.lower())]


def by_a_branch(name):
    if name == "John":
        return "Ioannis Sideras"
    return name


def by_keywords(name):
    return dict(John="Иоанн")[name]  # noqa: C408


@pytest.mark.parametrize("translate", [by_a_table, by_two_lists, by_a_branch, by_keywords])
def test_the_source_that_translates_a_name_does_not_make_it_wording(translate):
    said = failure_of(stated(f"No account for {translate('John')}")).message
    assert said.replace(" [redacted]", "") == "No account for"


def test_the_words_that_the_app_spells_out_stay_around_it():
    def fail(content: dict):
        if content["name"] == "John":
            text = f"{PROVIDER} meldet Kontosperre für {ITALIAN} bei Treuhand Nord"
            raise MessageProcessingError(Category.PERMANENT_VALIDATION, text, metadata={"via": "Kassenhaus"})

    letter = sandbox_for(fail).deliver("jobs", {"name": "John"}).dead_letter
    assert letter.description.endswith("Zahlwerk meldet Kontosperre für [redacted] bei Treuhand Nord")
    assert "Kassenhaus" in str(letter.properties)


def test_an_ordinary_word_that_begins_a_sentence_is_masked_only_as_a_value():
    word, sentence = "lion".title(), "lion cubs are not allowed".capitalize()
    assert failure_of(stated(f"{word} has no account")).message == "[redacted] has no account"
    assert failure_of(stated(sentence)).message == sentence


def test_a_part_of_the_name_in_the_source_spares_none_of_it():
    assert failure_of(stated(f"No {ITALIAN}, " + "vanni")).message == "No [redacted], vanni"


@pytest.mark.parametrize(
    "template",
    [
        "the card has insufficient funds",
        "Status Closed, reply 404 Not Found",
        "order ORD-17 at {0}.example.com",
        'relation "{0}" has no column "{2}"',
        "field {0} is missing",
        "code {1}",
    ],
)
def test_what_is_filled_in_stays_if_it_is_no_name(template):
    text = template.format(NO_WORD.lower(), NO_WORD.upper(), NO_WORD)
    assert failure_of(stated(text)).message == text


def test_a_code_or_an_id_in_the_metadata_stays():
    kept = {"code": NO_WORD, "tenantId": NO_WORD}
    metadata = failure_of(stated("No", **kept, barcode=NO_WORD, status=f"{NO_WORD} is blocked")).metadata
    assert metadata == kept | {"barcode": "[redacted]", "status": "[redacted] is blocked"}


class Grund(StrEnum):
    ZAHLUNGSVERZUG = auto()


@pytest.mark.parametrize("text", [Grund.ZAHLUNGSVERZUG.name, Grund.ZAHLUNGSVERZUG.value, PROVIDER.upper()])
def test_a_member_of_an_enum_stays_and_so_does_a_constant_in_capitals(text):
    assert failure_of(stated(text)).message == text


def test_a_short_sentence_stays_in_code_that_mentions_a_value():
    state, text = "versandt", "Stornierung bereits verbucht"
    assert failure_of(stated(text), json.dumps({"state": state}).encode()).message == text


def test_a_test_that_looks_for_the_name_does_not_spare_it():
    assert "Ferdinando" not in failure_of(stated("No " + "odnanidref"[::-1].title())).message


@pytest.mark.parametrize("make", [stated, ValueError])
@pytest.mark.parametrize("between", ["%20", "%2C%20", "%2520", "+O%27", "%2F"])
def test_a_name_that_follows_an_escape(make, between):
    said = failure_of(make(f"No account for {ITALIAN}{between}{NO_WORD}")).message
    assert (ITALIAN in said, NO_WORD in said, "No account for" in said) == (False, False, True)


@pytest.mark.parametrize("value", ["men's shoes", quote("Ιωάννης")])
def test_neither_a_placeholder_nor_an_escape_splits_a_fingerprint(value):
    def fingerprint(name):
        try:
            raise stated("Unknown product %s" % name)  # noqa: UP031
        except MessageProcessingError as error:
            return failure_of(error).fingerprint

    assert fingerprint(value) == fingerprint("hammer")


@pytest.mark.parametrize(
    ("make", "template", "name"),
    [
        (ValueError, "No row in table  {0}", "John"),
        (stated, "No rooms with host '{1}'", "John"),
        (stated, 'Bad column "{0}"', "Иван"),
    ],
)
def test_a_noun_such_as_table_does_not_spare_a_name_further_on(make, template, name):
    error = make(template.format(ITALIAN, ITALIAN.lower()))
    assert ITALIAN.lower() not in failure_of(error, json.dumps({"name": name}).encode()).message.lower()


def test_a_user_name_is_a_name():
    assert failure_of(stated(f"No {ITALIAN}"), b'{"user": "john84"}').message == "No [redacted]"


def test_a_name_is_no_part_of_the_fingerprint_wherever_the_sentence_is_spelled_out():
    def fingerprints(template, *values):
        return {failure_of(stated(template.format(each))).fingerprint for each in values}

    assert len(fingerprints("Kunde {} unbekannt", ITALIAN, NO_WORD, f"{NO_WORD} {ITALIAN}")) == 1
    assert (
        len(fingerprints("The card {}", "has expired", "is " + "dekcolb"[::-1], "is " + "dilavni"[::-1])) == 3
    )
    assert len(fingerprints("{}", ITALIAN, NO_WORD)) == 2


def test_a_message_without_a_name_masks_no_word():
    assert failure_of(stated(f"No {ITALIAN}"), b'{"orderId": "ORD-17"}').message == f"No {ITALIAN}"


@pytest.mark.parametrize("template", ["user_{}", "{}_invoices", "user{}", "old_{}_2"])
def test_as_a_part_of_a_name_in_a_program(template):
    failure = failure_of(stated(f"No {template.format(ITALIAN)}", folder=template.format(ITALIAN)))
    assert ITALIAN not in f"{failure.message} {failure.metadata}"


def test_a_class_of_errors_stays():
    assert failure_of(stated(f"Got {NO_WORD}Error")).message == f"Got {NO_WORD}Error"


def test_a_key_stays_only_if_the_source_has_it_as_one():
    def seen(key):
        return key in failure_of(KeyError(key)).message, key in failure_of(stated("No", **{key: 1})).metadata

    row = {"mandantin": 1}
    assert (seen(NO_WORD.lower()), seen(*row)) == ((False, False), (True, True))


def test_a_name_that_the_source_uses_for_a_field_keeps_its_parts():
    assert failure_of(stated("No", fehlendeFelder=2)).metadata == {"fehlendeFelder": 2}


def test_in_lower_case_after_a_word_for_a_person():
    assert failure_of(stated(f"No customer_{NO_WORD.lower()}")).message == "No customer_[redacted]"
