"""A handler that checks every line of a message may join the problems that it finds into one error."""

import itertools
from enum import Enum

import pytest

from bustriage import Category, MessageProcessingError, classify

INVALID = Category.PERMANENT_VALIDATION
ORDERS = [["hammer"], ["table"], ["iPhone 15"], ["hammer", "chair"], ["gift_card", "saw", "table"]]
# These are cut at different places, for their length.
LONG_ORDERS = [[product] * 200 for product in ("saw", "chair", "hammer", "blanket")]
BOOKED = "Room {} is booked"
REFUSALS = [f"line {at}: the account is closed for posting" for at in range(5000)]
PARTS = ["address", "city", "country", "street", "region", "method", "date", "note", "code"]
FROM_A_SERVER = [f"bad {kind}_{part}" for kind in ("billing", "shipping", "return") for part in PARTS]


def by_a_comprehension(products):
    problems = [f"no stock of {product}" for product in products]
    raise ValueError(f"Invalid order: {', '.join(problems)}")


def after_a_long_opening(products):
    problems = [f"no stock of {product}" for product in products]
    raise MessageProcessingError(INVALID, f"This order cannot be shipped as it is: {'; '.join(problems)}")


def within_the_raise(products):
    raise MessageProcessingError(INVALID, "Invalid: " + "; ".join([f"no stock of {x}" for x in products]))


def by_a_generator(products):
    raise MessageProcessingError(INVALID, "Invalid: " + "; ".join(f"no stock of {x}" for x in products))


def by_appending(products):
    errors = []
    for product in products:
        errors.append(f"no stock of {product}")
    raise MessageProcessingError(INVALID, f"Invalid order: {'; '.join(errors)}")


def with_no_opening(products):
    errors = []
    for product in products:
        errors.append(f"no stock of {product}")
    raise ValueError("; ".join(errors))


def with_the_value_first(products):
    errors = []
    for product in products:
        errors += [f"{product} is out of stock"]
    raise MessageProcessingError(INVALID, f"Invalid order: {', '.join(errors)}")


def with_a_value_of_its_own(products):
    problems = [f"product '{product}' is not sold" for product in products]
    raise MessageProcessingError(INVALID, f"Cannot ship {products[0]}: {'; '.join(problems)}")


def joined_earlier(products):
    errors = [f"no stock of {product}" for product in products]
    details = "\n".join(errors)
    raise MessageProcessingError(INVALID, f"Invalid order: {details}")


def worded_earlier(products):
    errors = [f"no stock of {product}" for product in products]
    text = "Invalid order: " + " | ".join(errors)
    raise MessageProcessingError(INVALID, text)


def problems_in(products):
    found = []
    if not products:
        found.append("the order is empty")
    for product in products:
        found.append(f"no stock of {product}")
    return found


def found_by_a_helper(products):
    if problems := problems_in(products):
        raise MessageProcessingError(INVALID, f"Invalid order: {'; '.join(problems)}")


class Basket:
    def __init__(self, products):
        self.errors = []
        for product in products:
            self.errors.append(f"Product {product} has been withdrawn.")

    def check(self):
        raise MessageProcessingError(INVALID, " ".join(self.errors))


def collected_by_an_object(products):
    Basket(products).check()


def reject(errors):
    bullets = "\n".join(f"- {error}" for error in errors)
    raise MessageProcessingError(INVALID, f"{len(errors)} fault{'s' if len(errors) > 1 else ''}:\n{bullets}")


def passed_to_a_helper(products):
    reject(problems_in(products))


def with_a_reason_each(products, reason="card expired"):
    raise MessageProcessingError(INVALID, "; ".join(f"{name}: {reason}" for name in products))


def by_adding_text(products):
    text = ""
    for product in products:
        text += f"no stock of {product}; "
    raise MessageProcessingError(INVALID, text)


def beside_a_string_with_no_words(products):
    errors = [f"no stock of {label}" for label in (f"{product} {product}" for product in products)]
    raise MessageProcessingError(INVALID, "; ".join(errors))


class Texts(Enum):
    UNLISTED = "We do not list {} any more"


def other_problems_in(products, way):
    return {
        "enum": [Texts.UNLISTED.value.format(product) for product in products],
        "format": [f"Item {product:>3} weighs {len(product):,.2f} kg too much" for product in products],
        "one word": [f"{product}: recalled" for product in products],
        "one word first": [f"discontinued {product}" for product in products],
        "nested": [f"Out of season: {', '.join(products)}"],
    }[way]


def worded_elsewhere(products, way):
    problems = other_problems_in(products, way)
    raise MessageProcessingError(INVALID, "; ".join(problems))


def values_by_format(products):
    raise MessageProcessingError(INVALID, "No price for {}".format(" or ".join(products)))


def values_in_a_variable(products):
    unknown = ", ".join(products)
    raise MessageProcessingError(INVALID, f"Unknown toppings: {unknown}")


class Findings:
    def __init__(self, products):
        self.lines = problems_in(products)
        self.summary = "; ".join(self.lines)

    @property
    def text(self):
        return ", ".join(self.lines)

    def __str__(self):
        return "\n".join(self.lines)


def joined_by_a_property(products):
    findings = Findings(products)
    raise MessageProcessingError(INVALID, f"Invalid order: {findings.text}")


def joined_by_a_constructor(products):
    findings = Findings(products)
    raise MessageProcessingError(INVALID, findings.summary)


def joined_by_an_objects_text(products):
    findings = Findings(products)
    raise ValueError(str(findings))


def refuse(text):
    raise MessageProcessingError(INVALID, text)


def give_up(text):
    refuse(text)


def joined_two_calls_earlier(products):
    give_up("; ".join(problems_in(products)))


def of_two_kinds(unknown=(), sold_out=(), explained=(), separator="; "):
    errors = []
    for product in unknown:
        errors.append(f"unknown product {product}")
    for product in sold_out:
        errors.append(f"no stock of {product}")
    for reason in explained:
        errors.append(f"refused: {reason}")
    raise MessageProcessingError(INVALID, f"Invalid order: {separator.join(errors)}")


def fingerprint(fail, *arguments, **options):
    with pytest.raises((ValueError, MessageProcessingError)) as caught:
        fail(*arguments, **options)
    result = classify(caught.value)
    shown = result.message.removeprefix("ValueError: ").replace("[redacted] ORD-17", "Payroll")
    assert shown[:3] == str(caught.value).strip()[:3]
    return result.fingerprint


@pytest.mark.parametrize(
    "fail",
    [
        by_a_comprehension,
        after_a_long_opening,
        within_the_raise,
        by_a_generator,
        by_appending,
        with_no_opening,
        with_the_value_first,
        with_a_value_of_its_own,
        joined_earlier,
        worded_earlier,
        found_by_a_helper,
        collected_by_an_object,
        passed_to_a_helper,
        with_a_reason_each,
        by_adding_text,
        beside_a_string_with_no_words,
        values_by_format,
        values_in_a_variable,
        joined_by_a_property,
        joined_by_a_constructor,
        joined_by_an_objects_text,
        joined_two_calls_earlier,
        of_two_kinds,
    ],
)
def test_like_problems_are_one_fault_however_many(fail):
    assert len({fingerprint(fail, products) for products in ORDERS + LONG_ORDERS}) == 1


@pytest.mark.parametrize("way", ["enum", "format", "one word", "one word first", "nested"])
def test_so_they_are_however_another_function_words_them(way):
    assert len({fingerprint(worded_elsewhere, products, way) for products in ORDERS + LONG_ORDERS}) == 1


def test_a_huge_list_is_still_the_same_fault():
    assert fingerprint(by_appending, ["saw"] * 2000) == fingerprint(by_appending, ["saw"])


def test_sentences_from_outside_count_in_any_order():
    def fail(*problems):
        raise MessageProcessingError(INVALID, ", ".join(problems))

    expired, unverified = "Passport has expired", "Address is not verified"
    assert fingerprint(fail, expired, unverified) == fingerprint(fail, unverified, expired)
    assert len({fingerprint(fail, *each) for each in ([expired], [unverified], [expired, unverified])}) == 3


@pytest.mark.parametrize("separator", ["; ", ", ", "\n", "\n- "])
def test_each_set_of_kinds_is_one_fault(separator):
    faults = [
        {
            fingerprint(of_two_kinds, **dict.fromkeys(kinds, products), separator=separator)
            for products in ORDERS
        }
        for kinds in (["unknown"], ["sold_out"], ["unknown", "sold_out"])
    ]
    assert [len(each) for each in faults] == [1, 1, 1]
    assert len(set.union(*faults)) == 3


@pytest.mark.parametrize("separator", ["; ", ", ", "\n"])
def test_a_kind_counts_even_if_another_has_all_its_words(separator):
    def fail(anywhere, here, unpriced):
        errors = [f"Product {each} is unknown" for each in anywhere]
        errors += [f"Product {each} is unknown in this region" for each in here]
        errors += [f"The price of {each} is unknown" for each in unpriced]
        raise MessageProcessingError(INVALID, separator.join(errors))

    choices = [each for each in itertools.product([0, 1], repeat=3) if any(each)]
    faults = [{fingerprint(fail, *(order * n for n in choice)) for order in ORDERS} for choice in choices]
    assert {len(each) for each in faults} == {1}
    assert len(set.union(*faults)) == len(choices)


def test_the_last_of_many_explanations_counts():
    def fail(*errors):
        raise MessageProcessingError(INVALID, "; ".join(errors))

    assert fingerprint(fail, *FROM_A_SERVER, "wrong year") != fingerprint(fail, *FROM_A_SERVER, "wrong zone")


def test_a_change_of_letter_case_leaves_the_sentences():
    def as_a_whole(products):
        raise MessageProcessingError(INVALID, "; ".join(problems_in(products)).capitalize())

    def one_by_one(products):
        raise MessageProcessingError(INVALID, "; ".join(each.capitalize() for each in problems_in(products)))

    def lowered(products):
        errors = [f"Unknown product {product}" for product in products]
        raise MessageProcessingError(INVALID, "; ".join(errors).lower())

    for fail in (as_a_whole, one_by_one, lowered):
        assert len({fingerprint(fail, products) for products in ORDERS}) == 1


class Report:
    def __init__(self):
        self.lines = []

    def summary(self):
        return "; ".join(self.lines)


def report_on(unknown, sold_out):
    report = Report()
    for product in [*sold_out, *unknown]:
        if product in unknown:
            report.lines.append(f"Unknown product {product}")
        else:
            report.lines.append(f"No stock for {product}")
    return report


def test_a_report_that_is_returned_joins_its_own_list():
    def fail(unknown, sold_out):
        report = report_on(unknown, sold_out)
        raise MessageProcessingError(INVALID, report.summary())

    (both,) = {fingerprint(fail, ["cup"], [each]) for each in ("pen", "sofa")}
    assert both != fingerprint(fail, ["cup"], [])


def test_an_explanation_in_a_problem_still_counts():
    one, other = (fingerprint(of_two_kinds, explained=[why]) for why in ("card expired", "account closed"))
    assert one != other


def test_so_does_each_of_a_servers_messages_in_any_order():
    def fail(*texts):
        replies = [{"message": text} for text in texts]
        raise MessageProcessingError(INVALID, "Refused: " + "; ".join(each["message"] for each in replies))

    expired, closed = "card expired", "account closed"
    assert len({fingerprint(fail, *each) for each in ([expired], [closed], [expired, closed])}) == 3
    assert fingerprint(fail, expired, closed) == fingerprint(fail, closed, expired, closed)


def test_so_does_the_word_after_field():
    def fail(*absent):
        raise MessageProcessingError(INVALID, "; ".join(f"Missing field {each}" for each in absent))

    assert fingerprint(fail, "email") != fingerprint(fail, "phone")


def test_the_wording_after_joined_values_counts():
    def fail(by_air):
        if by_air:
            raise MessageProcessingError(INVALID, "Cannot ship " + ", ".join(ORDERS[0]) + " by air")
        raise MessageProcessingError(INVALID, "Cannot ship " + ", ".join(ORDERS[0]) + " by sea")

    assert fingerprint(fail, by_air=True) != fingerprint(fail, by_air=False)


def test_a_joined_value_may_start_like_a_sentence_of_the_app():
    assert fingerprint(values_by_format, ["discontinued saw"]) == fingerprint(values_by_format, ["saw"])


@pytest.mark.parametrize("rest", [" (and {} more)", "; and {} others", " ... +{} more errors"])
def test_a_count_of_the_problems_left_out_is_data(rest):
    def fail(products):
        problems = problems_in(products)
        text = "; ".join(problems[:2])
        raise MessageProcessingError(INVALID, text + (rest.format(len(problems) - 2) if problems[2:] else ""))

    assert len({fingerprint(fail, products) for products in ORDERS}) == 1


def test_a_value_may_have_a_semicolon_if_the_list_has_another_separator():
    assert fingerprint(by_a_comprehension, ["saw; with spare blade"]) == fingerprint(
        by_a_comprehension, ["saw"]
    )


def test_a_count_before_the_list_is_data():
    def fail(products):
        errors = [f"Seat {product} is taken" for product in products]
        opening = f"Found {len(errors)} problem{'s' if len(errors) != 1 else ''}: "
        raise MessageProcessingError(INVALID, opening + "; ".join(errors))

    assert len({fingerprint(fail, products) for products in ORDERS}) == 1


def test_a_fields_name_in_a_sentence_counts_beside_a_code():
    def fail(*people):
        errors = [
            f"{each} has no firstName" if each.islower() else f"{each} has no lastName" for each in people
        ]
        raise MessageProcessingError(INVALID, "; ".join(errors), metadata={"code": "IncompleteContact"})

    assert fingerprint(fail, "buyer") == fingerprint(fail, "seller") != fingerprint(fail, "Buyer")


def numbered(errors):
    raise MessageProcessingError(
        INVALID, "Failed:\n" + "\n".join(f"{i}. {t}" for i, t in enumerate(errors, 1))
    )


def with_closing_words(errors):
    raise MessageProcessingError(INVALID, f"Cannot book: {'; '.join(errors)}. Please amend the request.")


def with_closing_words_added(errors):
    raise ValueError("Cannot book because " + " and ".join(errors) + ", please amend")


def by_line(errors):
    lines = [f"line {at}: {error}" for at, error in enumerate(errors)]
    raise ValueError("Booking failed: " + "; ".join(lines))


@pytest.mark.parametrize("fail", [numbered, with_closing_words, with_closing_words_added, by_line])
def test_a_servers_explanations_count_whatever_is_put_around_them(fail):
    lists = [["quota exceeded"], ["account suspended"], ["quota exceeded", "account suspended"]]
    assert len({fingerprint(fail, each) for each in lists}) == 3
    assert fingerprint(fail, lists[2]) == fingerprint(fail, lists[2][::-1] * 600)


@pytest.mark.parametrize("fail", [numbered, with_closing_words, with_closing_words_added, by_line])
def test_so_do_the_apps_sentences_whatever_their_values(fail):
    def book(rooms):
        fail([BOOKED.format(room) for room in rooms])

    orders = [
        ["rope"],
        ["Okafor", "rope"],
        ["saw", "winter garden set"],
        ["St. Mary"],
        ["kit: large", "rope"],
        *LONG_ORDERS,
    ]
    assert len({fingerprint(book, rooms) for rooms in orders}) == 1


def test_many_explanations_that_differ_in_a_number_are_one_fault():
    def fail(count):
        with_closing_words(REFUSALS[:count])

    assert len({fingerprint(fail, count) for count in (1, 30, 45, 5000)}) == 1


def test_a_long_list_is_not_cut_at_a_comma_within_an_item():
    def fail(names, error):
        raise MessageProcessingError(INVALID, "Not sent: " + ", ".join(f"{name} ({error})" for name in names))

    lists = [["saw"], *([name] * 300 for name in ("saw", "chair", "hammer", "blanket", "lamp", "notebook"))]
    assert len({fingerprint(fail, names, "refused, card expired") for names in lists}) == 1


def test_the_app_may_cut_a_list_itself():
    def fail(products, length):
        errors = problems_in(products)
        raise MessageProcessingError(INVALID, "; ".join(errors)[:length])

    assert len({fingerprint(fail, ["saw"] * 50, length) for length in range(200, 220)}) == 1


def test_a_huge_list_may_be_quoted_by_another_error():
    def fail(products):
        try:
            with_no_opening(products)
        except ValueError as error:
            raise MessageProcessingError(INVALID, f"Booking failed: {error}") from error

    assert fingerprint(fail, ["saw"] * 2000) == fingerprint(fail, ["table"])


def test_a_plural_is_the_same_sentence():
    def fail(products):
        text = f"Unsold products: {', '.join(products)}" if products[1:] else f"Unsold product: {products[0]}"
        raise MessageProcessingError(INVALID, text)

    assert len({fingerprint(fail, products) for products in ORDERS}) == 1


def test_joined_names_are_values_however_long():
    def fail(*names):
        raise MessageProcessingError(INVALID, f"Not sold here: {', '.join(names)}")

    assert fingerprint(fail, "saw") == fingerprint(fail, "blue cotton shirt with long sleeves", "saw")


def with_a_name_each(*texts, name):
    errors = {f"{name}{'s' * at}": text for at, text in enumerate(texts)}
    raise MessageProcessingError(
        INVALID, "Indexing failed: " + "; ".join(f"{each}: {error}" for each, error in errors.items())
    )


def after_an_id(*errors, name):
    # Before an id, the first word may be a name and is masked.
    raise ValueError(f"Payroll {name} failed: {'; '.join(errors)}")


def on_a_line_each(*texts, name):
    errors = [f"Quota exceeded for {name}", *texts]
    raise MessageProcessingError(INVALID, "Declaration refused:\n" + "\n".join(errors))


def under_any_name(*texts, name):
    failed = [f"Not enough of {name} on site"]
    for reply in [{"detail": text} for text in texts]:
        failed.append(reply["detail"])
    raise MessageProcessingError(INVALID, f"{len(failed)} bookings failed: " + "; ".join(failed))


@pytest.mark.parametrize("fail", [with_a_name_each, after_an_id, on_a_line_each, under_any_name])
def test_each_set_of_a_servers_explanations_is_one_fault(fail):
    booked, closed = "Room is already booked", "Account was closed"
    lists = [[[booked], [booked, booked]], [[closed]], [[booked, closed], [closed, booked, closed]]]
    faults = [
        {fingerprint(fail, *texts, name=name) for texts in alike for name in ("table", "ORD-17")}
        for alike in lists
    ]
    assert [len(each) for each in faults] == [1, 1, 1]
    assert len(set.union(*faults)) == 3


def test_a_masked_value_does_not_stand_for_another_sentences_first_word():
    def fail(coupons, cards):
        errors = [f"Coupon {each} has expired" for each in coupons]
        errors += [f"Card {each} has expired" for each in cards]
        raise MessageProcessingError(INVALID, "; ".join(errors))

    for kinds in (lambda each: ([each], []), lambda each: ([], [each])):
        assert fingerprint(fail, *kinds("gold")) == fingerprint(fail, *kinds("anna@example.com"))
