"""A stated category holds in a subclass that is also a built-in error, whichever base is named first."""

import pytest

from bustriage import Category, MessageProcessingError, classify


class DomainError(ValueError):
    pass


@pytest.mark.parametrize("other", [ValueError, DomainError, KeyError, TimeoutError, OSError])
@pytest.mark.parametrize("order", [1, -1], ids=["other first", "other last"])
def test_its_category_and_text_are_the_stated_ones(other, order):
    kind = type("RefusedError", (other, MessageProcessingError)[::order], {})
    result = classify(error := kind(Category.PERMANENT_BUSINESS_RULE, "Nothing to ship"))
    # `KeyError` and `OSError` put their own words around the arguments.
    assert (result.category, result.message) == (Category.PERMANENT_BUSINESS_RULE, str(error))
    assert "Nothing to ship" in result.message


def test_so_they_are_if_it_words_the_error_itself():
    class OutOfStockError(ValueError, MessageProcessingError):
        def __init__(self):
            super().__init__(Category.PERMANENT_BUSINESS_RULE, "No stock")

    result = classify(OutOfStockError())
    assert (result.category, result.message) == (Category.PERMANENT_BUSINESS_RULE, "No stock")


RECORD = "Anna Okafor, 12 Mill Lane "


@pytest.mark.parametrize("record", [RECORD, RECORD * 400], ids=["short", "huge"])
@pytest.mark.parametrize("first", [(), (ValueError,), (KeyError,), (ImportError,)])
def test_an_argument_that_is_no_message_is_not_shown_as_one(first, record):
    class LookupFailedError(*first, MessageProcessingError):
        def __init__(self, record):
            self.record = record

    assert "Okafor" not in classify(LookupFailedError(record)).message


@pytest.mark.parametrize("base", [MessageProcessingError, Exception, OSError])
def test_a_huge_argument_that_the_errors_own_text_leaves_out_is_not_shown(base):
    class LookupFailedError(base):
        def __init__(self, record):
            self.args = (record,)

        def __str__(self):
            return "the record is incomplete"

    assert classify(LookupFailedError("has a heart condition " * 400)).message.endswith("is incomplete")


def test_nor_is_one_that_a_built_in_errors_text_leaves_out():
    error = OSError(5, "the disk failed")
    error.args += ("has a heart condition " * 400,)
    assert "heart" not in classify(error).message


def test_nor_is_a_string_that_hides_itself():
    class Hidden(str):
        def __str__(self):
            return "***"

    assert classify(ValueError(Hidden("has a heart condition " * 400))).message == "ValueError: ***"


@pytest.mark.parametrize("record", [RECORD, RECORD * 400], ids=["short", "huge"])
def test_nor_is_a_field_that_happens_to_be_named_args(record):
    class CommandError(Exception):
        args = ()

    error = CommandError("the command failed")
    error.args = (record,)
    assert classify(error).message == "CommandError: the command failed"
