"""A value may contain the separator of its list, and a server's explanation may follow a value."""

from dataclasses import dataclass

import pytest

from bustriage import Category, MessageProcessingError, classify

INVALID = Category.PERMANENT_VALIDATION
PRODUCTS = ["saw", "saw; with spare blade", "saw | blue", "saw, cordless", "saw\nwith spare blade"]
CLOSED, EXPIRED = "account closed", "card expired"


def from_a_list(products, replies):
    errors = [f"no stock of {product}" for product in products] + replies
    raise MessageProcessingError(INVALID, "; ".join(errors))


def with_commas(products, replies):
    errors = [f"no stock of {product}" for product in products] + replies
    raise ValueError(f"Invalid order: {', '.join(errors)}")


def on_separate_lines(products, replies):
    errors = [f"no stock of {product}" for product in products] + replies
    raise MessageProcessingError(INVALID, "Invalid order:\n" + "\n".join(f"- {error}" for error in errors))


def with_the_value_first(products, replies):
    errors = replies + [f"{product} is out of stock" for product in products]
    raise MessageProcessingError(INVALID, " | ".join(errors))


def with_a_changed_value(products, replies):
    errors = [f"no stock of {product.upper()}" for product in products] + replies
    summary = "; ".join(errors)
    raise MessageProcessingError(INVALID, summary)


def errors_of(products, replies):
    errors = [f"no stock of {product}" for product in products]
    return errors + replies


def with_no_variable_for_the_list(products, replies):
    raise MessageProcessingError(INVALID, "Errors: " + "; ".join(errors_of(products, replies)))


class OrderRefusedError(MessageProcessingError):
    def __init__(self, errors):
        super().__init__(INVALID, ", ".join(errors))


def joined_by_the_errors_class(products, replies):
    raise OrderRefusedError(errors_of(products, replies))


@dataclass
class Report:
    errors: list
    summary: str = ""

    def finish(self):
        self.summary = "; ".join(self.errors)
        raise MessageProcessingError(INVALID, self.summary)


def from_an_object_that_keeps_the_text(products, replies):
    Report(errors_of([product.title() for product in products], replies)).finish()


def in_a_list_of_lists(products, replies):
    errors = ["; ".join(errors_of([product], replies)) for product in products]
    raise MessageProcessingError(INVALID, "\n".join(errors))


def with_a_semicolon_in_the_wording(products, replies):
    errors = [f"no stock; cannot ship {product}" for product in products] + replies
    raise MessageProcessingError(INVALID, "; ".join(errors))


WAYS = [
    from_a_list,
    with_commas,
    on_separate_lines,
    with_the_value_first,
    with_a_changed_value,
    with_no_variable_for_the_list,
    joined_by_the_errors_class,
    from_an_object_that_keeps_the_text,
    in_a_list_of_lists,
    with_a_semicolon_in_the_wording,
]


def fingerprint(fail, *arguments):
    with pytest.raises((ValueError, MessageProcessingError)) as caught:
        fail(*arguments)
    return classify(caught.value).fingerprint


@pytest.mark.parametrize("fail", WAYS)
@pytest.mark.parametrize("replies", [[], [CLOSED]])
def test_a_separator_in_a_value_changes_nothing(fail, replies):
    orders = [*([each] for each in PRODUCTS), PRODUCTS]
    assert len({fingerprint(fail, products, replies) for products in orders}) == 1


@pytest.mark.parametrize("fail", WAYS)
@pytest.mark.parametrize("product", PRODUCTS[:2])
def test_an_explanation_beside_a_value_counts(fail, product):
    replies = [[], [CLOSED], [EXPIRED], [CLOSED, EXPIRED]]
    assert len({fingerprint(fail, [product], each) for each in replies}) == 4
    assert fingerprint(fail, [product], [CLOSED, EXPIRED]) == fingerprint(fail, [product], [EXPIRED, CLOSED])


def test_joined_values_within_an_item_are_no_items():
    def fail(products):
        raise OrderRefusedError([f"Out of season: {', '.join(products)}"])

    assert fingerprint(fail, ["saw"]) == fingerprint(fail, ["chair", "table", "hammer"])
