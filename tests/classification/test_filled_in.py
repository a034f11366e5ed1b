"""What a handler fills into its own sentence is data, unless it explains the fault or names a field."""

from enum import Enum

import pytest

from bustriage import Category, MessageProcessingError, classify

RULE = Category.PERMANENT_BUSINESS_RULE
PRODUCTS = [
    "hammer",
    "iPhone 15 Pro",
    "gift_card",
    "t-shirt",
    "BLUE_LARGE",
    "firstName",
    "Blue cotton shirt with long sleeves and a pocket",
    "Ιωάννης Παπαδόπουλος".encode().decode("latin-1"),
    "Вильгельм".encode().decode("cp437"),
]
EXPLANATIONS = ["the card of this account has expired", "this account is closed for new orders"]


def at_the_end(value):
    raise MessageProcessingError(RULE, f"Unknown product {value}")


def at_the_start(value):
    raise ValueError(f"{value} is out of stock")


def in_quotes(value):
    raise MessageProcessingError(RULE, f"No price for '{value}' in the list", metadata={"reason": "price"})


def after_a_colon(name):
    raise MessageProcessingError(RULE, f"Unknown product: {name.strip()}")


def out_of_a_message(value):
    message = {"product": value}
    raise MessageProcessingError(RULE, f"Cannot ship {message['product']}")


def with_a_code(value):
    raise MessageProcessingError(RULE, f"Unknown product {value}", metadata={"code": "UNLISTED"})


def by_percent(value):
    raise MessageProcessingError(RULE, "Unknown product %s" % value)  # noqa: UP031


def by_format(value):
    raise MessageProcessingError(RULE, "Unknown product {}".format(value))  # noqa: UP032


def by_adding(value):
    raise MessageProcessingError(RULE, "Unknown product " + value)


def while_handling_another(value):
    try:
        {}[value]
    except KeyError as error:
        raise MessageProcessingError(RULE, f"Unknown product {value}") from error


def with_an_explanation(value, why=EXPLANATIONS[0]):
    raise MessageProcessingError(RULE, f"Cannot ship {value}: {why}")


def with_one_that_is_added(value, why=EXPLANATIONS[0]):
    class ShippingError(Exception):
        def __str__(self):
            return f"{self.args[0]}: {why}"

    raise ShippingError(f"Cannot ship {value}")


def through_a_variable(value):
    if value is None:
        text = "No product"
    elif value:
        text = f"Unknown product {value}"
    else:
        text = f"Unknown {value!r}"
    raise ValueError(text)


def from_a_factory(value):
    def unknown():
        return MessageProcessingError(
            RULE,
            f"Unknown product {value}",
        )

    raise unknown()


def by_its_class(value):
    class UnknownProductError(Exception):
        def __init__(self, product):
            super().__init__(f"Unknown product {product}")

    raise UnknownProductError(value)


SETTINGS = None
SENTENCE = "Unknown product {product}"
SENTENCES = {"unknown": "Unknown product %s", "declined": "Declined: %s"}


class ShopError(Exception):
    def __init__(self, text=None, **values):
        super().__init__(text or self.template.format(**values))

    @classmethod
    def unknown(cls, product):
        return cls(f"No such product {product}")


class UnlistedError(ShopError):
    template = "Unlisted product {product}"


def unknown(product):
    return ValueError(f"Unknown product {product}")


def reject(text):
    raise MessageProcessingError(RULE, text)


def from_a_constant(value):
    raise MessageProcessingError(RULE, SENTENCE.format(product=value))


def from_a_catalogue(value):
    raise ValueError(SENTENCES["unknown"] % value)


class Sentence(Enum):
    UNKNOWN = "Unknown product {}"


def from_an_enum(value):
    raise ValueError(Sentence.UNKNOWN.value.format(value))


def from_a_function(value):
    raise unknown(value)


def from_a_class_method(value):
    raise ShopError.unknown(value)


def from_a_class_attribute(value):
    raise UnlistedError(product=value)


def through_a_helper(value):
    reject(f"Unknown product {value}")


def bit_by_bit(value):
    text = "Unknown product"
    text += f" {value}"
    raise MessageProcessingError(RULE, text)


def in_a_group(value):
    raise ExceptionGroup("Bad order", [ValueError(f"Unknown product {value}")])


def quoted_by_a_wrapper(value):
    try:
        at_the_start(value)
    except ValueError as error:
        raise MessageProcessingError(RULE, f"Order failed: {error}") from error


def wrapping_a_known_error(value):
    try:
        raise ConnectionResetError("peer gone")
    except OSError as error:
        raise RuntimeError(f"Cannot ship {value}") from error


def by_format_while_handling_another(value):
    try:
        {}[value]
    except KeyError as error:
        raise MessageProcessingError(RULE, "Unknown product {}".format(value)) from error  # noqa: UP032


def fingerprints(fail, *values):
    found = set()
    for value in values:
        with pytest.raises(Exception) as caught:
            fail(value)
        found.add(classify(caught.value).fingerprint)
    return found


@pytest.mark.parametrize(
    "fail",
    [
        at_the_end,
        at_the_start,
        in_quotes,
        after_a_colon,
        out_of_a_message,
        with_a_code,
        by_percent,
        by_format,
        by_adding,
        while_handling_another,
        with_an_explanation,
        with_one_that_is_added,
        through_a_variable,
        from_a_factory,
        by_its_class,
        from_a_constant,
        from_a_catalogue,
        from_an_enum,
        from_a_function,
        from_a_class_method,
        from_a_class_attribute,
        through_a_helper,
        bit_by_bit,
        in_a_group,
        quoted_by_a_wrapper,
        wrapping_a_known_error,
        by_format_while_handling_another,
    ],
)
def test_every_value_gives_one_fingerprint(fail):
    assert len(fingerprints(fail, *PRODUCTS)) == 1


def named_as_an_error(error):
    raise MessageProcessingError(RULE, f"Payment failed with {error}")


def out_of_a_reply(value):
    reply = {"detail": value}
    raise MessageProcessingError(RULE, f"Payment failed {reply['detail'].strip()}")


def in_brackets(value):
    raise MessageProcessingError(RULE, f"Payment failed ({value})")


def before_the_wording(value):
    raise MessageProcessingError(RULE, f"{value} (while paying)")


def after_because(value):
    raise MessageProcessingError(RULE, f"Payment failed because {value}")


@pytest.mark.parametrize(
    "fail",
    [
        named_as_an_error,
        out_of_a_reply,
        in_brackets,
        before_the_wording,
        after_because,
        lambda why: with_an_explanation("hammer", why),
        lambda why: with_one_that_is_added("hammer", why),
    ],
)
def test_each_explanation_has_its_own(fail):
    assert len(fingerprints(fail, *EXPLANATIONS)) == 2


def named_as_a_field(field_name):
    raise MessageProcessingError(RULE, f"Cannot read {field_name}")


def announced(each):
    raise MessageProcessingError(RULE, f"No such column '{each}'")


def required(each):
    raise MessageProcessingError(RULE, f"{each} must be set")


def named_as_a_code(value):
    reply = {"code": value}
    raise MessageProcessingError(RULE, f"Declined: {reply['code']}")


@pytest.mark.parametrize("fail", [named_as_a_field, announced, required, named_as_a_code])
def test_so_has_each_field_or_code(fail):
    assert len(fingerprints(fail, "firstName", "lastName", "RATE_LIMITED")) == 3


def test_two_sentences_in_one_function_stay_apart():
    def fail(value):
        raise ValueError(f"Unknown product {value}" if value else "Unknown tax rate")

    assert len(fingerprints(fail, "hammer", "")) == 2


def test_a_word_of_the_metadata_does_not_cut_an_explanation_short():
    def alone(text):
        raise MessageProcessingError(RULE, text, metadata={"about": "amount"})

    def filled_in(text):
        raise MessageProcessingError(RULE, f"Refused: {text}", metadata={"about": "amount"})

    texts = "the order amount is below the minimum", "the order amount is above the limit"
    assert (len(fingerprints(alone, *texts)), len(fingerprints(filled_in, *texts))) == (2, 2)


def test_a_word_that_the_raise_chooses_is_no_data():
    def fail(is_closed):
        raise MessageProcessingError(RULE, f"The order is {'closed' if is_closed else 'locked'} for now")

    assert len(fingerprints(fail, True, False)) == 2


def test_a_sentence_that_has_lost_words_to_masking():
    def fail(value):
        raise ValueError(f"Ask Wilhelmina Okafor for the price of {value}")

    assert len(fingerprints(fail, *PRODUCTS)) == 1


def test_a_class_that_words_the_error_itself():
    class MissingError(Exception):
        def __str__(self):
            return "No {} called {}".format(*self.args)

    def fail(value):
        raise MissingError("product", value)

    assert len(fingerprints(fail, "hammer", "nail")) == 1


def test_an_error_that_is_never_raised_as_in_a_batch():
    errors = [MessageProcessingError(RULE, f"Unknown product {each}") for each in PRODUCTS]
    assert len({classify(each).fingerprint for each in errors}) == 1


def by_get(value):
    reply = {"message": value}
    raise MessageProcessingError(RULE, f"Declined: {reply.get('message', 'unknown')}")


def joined(*problems):
    raise MessageProcessingError(RULE, f"Declined: {', '.join(problems)}")


def in_a_catalogue(reason):
    raise MessageProcessingError(RULE, SENTENCES["declined"] % reason)


def passed_to_a_helper(reason):
    reject(f"Declined: {reason}")


@pytest.mark.parametrize(
    "fail", [named_as_an_error, out_of_a_reply, by_get, joined, in_a_catalogue, passed_to_a_helper]
)
def test_a_short_explanation_is_known_by_its_variable(fail):
    assert len(fingerprints(fail, "card expired", "card stolen", "timeout")) == 3


def test_a_missing_key_explains_nothing():
    assert len(fingerprints(named_as_an_error, *map(KeyError, PRODUCTS[:6]))) == 1


def test_a_masked_value_is_not_taken_for_masked_wording():
    def fail(value):
        raise MessageProcessingError(RULE, f"Konto {value} Gesperrt")

    assert len(fingerprints(fail, "hammer", "of jane@example.com and more")) == 1


def test_a_field_of_one_word_is_known_by_its_variable():
    assert len(fingerprints(named_as_a_field, "email", "phone")) == 2


def test_a_lower_and_an_upper_limit_are_two_faults():
    assert len(fingerprints(reject, "Quantity must be > 0", "Quantity must be < 100")) == 2


def test_a_list_of_values_of_any_length():
    def fail(products):
        raise MessageProcessingError(RULE, f"Unknown products: {', '.join(products)}")

    assert len(fingerprints(fail, PRODUCTS[:1], PRODUCTS[:6])) == 1


def test_a_status_may_be_a_number():
    def fail(status_code):
        raise MessageProcessingError(RULE, f"Warehouse answered {status_code}")

    assert len(fingerprints(fail, 409, 422, 10422)) == 3


def test_a_reason_may_be_the_member_of_an_enum():
    def fail(reason):
        raise MessageProcessingError(RULE, f"Order rejected: {reason.value}")

    assert len(fingerprints(fail, *Enum("Reason", {"A": "frozen", "B": "expired"}))) == 2


def test_words_that_the_call_of_a_helper_spells_out():
    def require(is_met, what):
        if not is_met:
            raise MessageProcessingError(RULE, f"Check failed: {what}")

    def fail(number):
        require(number != 1, "stock available")
        require(number != 2, "customer active")

    assert len(fingerprints(fail, 1, 2)) == 2


def test_an_error_that_was_handled_words_no_other():
    def fail(text):
        try:
            at_the_end("hammer")
        except MessageProcessingError:
            reject(text)

    assert len(fingerprints(fail, "Unknown product list", "Unknown product price")) == 2


class Lazy:
    @property
    def __class__(self):
        raise RuntimeError("Not set up")


def test_a_value_may_have_the_colon_that_follows_it():
    def fingerprint_of(product, reason):
        with pytest.raises(MessageProcessingError) as caught:
            raise MessageProcessingError(RULE, f"Could not list {product}: {reason}")
        return classify(caught.value).fingerprint

    plain = fingerprint_of("table", "quota exceeded")
    assert fingerprint_of("kit: large", "quota exceeded") == plain
    assert fingerprint_of("table", "large: quota exceeded") != plain


def test_a_lazy_object_that_the_raise_names_is_not_woken(monkeypatch):
    monkeypatch.setitem(globals(), "SETTINGS", Lazy())
    with pytest.raises(MessageProcessingError) as caught:
        raise MessageProcessingError(RULE, f"No settings in {SETTINGS is None}")
    assert classify(caught.value).category is RULE
