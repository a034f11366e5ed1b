"""Secrets that reach a classification by way of a wrapper, a field or an odd URL."""

import httpx
import pytest

from bustriage import Category, HttpProcessingError, MessageProcessingError, classify
from bustriage.redaction.redact import redact

KEY = "5f2b9c1e7a3d4f60b8e91c27"


def refusal(reply):
    request = httpx.Request("GET", "https://api.example.com/v1/orders", headers={"x-api-key": KEY})
    response = httpx.Response(401, json=reply, request=request)
    return httpx.HTTPStatusError(f"Refused {KEY}", request=request, response=response)


def caused_by(cause, error):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("reply", [{"message": f"{KEY} was not accepted here"}, {"code": KEY}])
@pytest.mark.parametrize(
    "raise_as",
    [
        lambda error: error,
        lambda error: caused_by(error, RuntimeError(f"call failed: {error}")),
        lambda error: caused_by(
            error, MessageProcessingError(Category.PERMANENT_AUTHORIZATION, f"No: {error}")
        ),
        lambda error: HttpProcessingError.from_response(error.response),
    ],
)
def test_a_key_that_the_server_echoes(reply, raise_as):
    failure = classify(raise_as(refusal(reply)))
    assert KEY not in f"{failure.message} {dict(failure.metadata)}"


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:/hunter2/pw9@db/x",
        "api_keys=hunter2 secrets=hunter2 passwords: hunter2 tokens=hunter2",
        "GET https://example.com/reset/hunter2/x.py",
    ],
)
def test_text(text):
    assert "hunter2" not in redact(text)


def test_a_field_whose_name_is_cut_or_masked():
    metadata = {"setting_" * 9 + "password": "hunter2", "access_token": "hunter2", "tokens": "hunter2"}
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, "No", metadata=metadata)
    assert "hunter2" not in classify(error, body=b'{"auth": "token"}').metadata.values()


@pytest.mark.parametrize("order", [1, -1])
def test_a_member_of_a_group_counts_though_it_is_also_anothers_cause(order):
    members = [caused_by(cause := TimeoutError(), httpx.InvalidURL("bad")), cause]
    assert classify(ExceptionGroup("both", members[::order])).category is Category.TRANSIENT_TIMEOUT
