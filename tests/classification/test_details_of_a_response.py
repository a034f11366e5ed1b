"""What follows the status and URL in an HTTP error is read as any other error's text is."""

import httpx
import pytest

from bustriage import HttpProcessingError, classify

WORDS = [
    f"{colour} {thing}"
    for colour in ("red", "blue", "green", "white")
    for thing in ("saw", "door", "table", "chair", "hammer", "lamp", "shelf", "bed")
]


def refusal(*errors, status=422):
    request = httpx.Request("POST", "https://carrier.example/bookings")
    return httpx.Response(status, json={"errors": errors}, request=request)


def with_a_sentence(product):
    raise HttpProcessingError.from_response(refusal(), f"no stock of {product}")


def made_before_it_is_raised(product):
    return HttpProcessingError.from_response(refusal(), f"no stock of {product}")


def with_a_list(product):
    found = [f"no stock of {each}" for each in (product, "saw")]
    raise HttpProcessingError.from_response(
        refusal(),
        "; ".join(found),
    )


def wrapped(product):
    try:
        refusal().raise_for_status()
    except httpx.HTTPError as error:
        raise HttpProcessingError.wrap(error, f"could not book {product}") from error


def joined(*errors):
    response = refusal(*errors)
    raise HttpProcessingError.from_response(response, ", ".join(response.json()["errors"]))


def without_a_detail(*errors):
    raise HttpProcessingError.from_response(refusal(*errors))


def by_the_client(*errors):
    refusal(*errors).raise_for_status()


def fingerprint(handle, *arguments):
    with pytest.raises((HttpProcessingError, httpx.HTTPError)) as caught:
        raise handle(*arguments)
    return classify(caught.value).fingerprint


@pytest.mark.parametrize("handle", [with_a_sentence, made_before_it_is_raised, with_a_list, wrapped])
def test_a_value_in_the_handlers_words_is_data(handle):
    assert fingerprint(handle, "table") == fingerprint(handle, "chair")


@pytest.mark.parametrize("handle", [joined, without_a_detail, by_the_client])
def test_a_servers_explanations_count_in_any_order(handle):
    closed, no_route = "the account is closed", "no route today"
    both = fingerprint(handle, closed, no_route)
    assert both == fingerprint(handle, no_route, closed)
    assert len({both, fingerprint(handle, closed), fingerprint(handle, no_route)}) == 3


def test_it_does_not_matter_where_a_long_reply_is_cut():
    reasons = "; ".join(f"the {each} is not in the catalogue" for each in WORDS)
    texts = [f"order {'7' * length} is refused; {reasons}" for length in (3, 20, 40)]
    assert len({fingerprint(by_the_client, each) for each in texts}) == 1


def test_the_status_still_counts():
    errors = [HttpProcessingError.from_response(refusal(status=each), "not booked") for each in (400, 422)]
    assert len({classify(each).fingerprint for each in errors}) == 2
