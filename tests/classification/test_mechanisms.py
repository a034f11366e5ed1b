"""The veto, the general reader and the vocabulary. The expected categories are model-labelled."""

import httpx
import pytest
import requests

from bustriage import Category, HttpProcessingError, MessageProcessingError, Policy, classify
from tests.support.expect import expect, failure


def error_named(name, module="vendor_sdk", **attributes):
    error = type(name, (Exception,), {"__module__": module})("failed")
    vars(error).update(attributes)
    return error


@pytest.mark.parametrize("get", [requests.get, httpx.get])
@pytest.mark.parametrize(
    ("status", "body", "headers", "category", "wait"),
    [
        (403, b"", {"Retry_After": "9"}, "THROTTLING", 9),
        (403, b"", {"X_RateLimit_Remaining": "0", "X_RateLimit_Reset": "30"}, "THROTTLING", 30),
        (409, b"", {"X_Should_Retry": "true"}, "RESOURCE", None),
        (400, {"a": [{"b": {"code": "ConcurrentUpdate"}}]}, {}, "RESOURCE", None),
        (400, b"\xef\xbb\xbf<Error><Code>Throttled</Code></Error>", {}, "THROTTLING", None),
        (400, {"code": "RowLocked", "padding": "x" * 100_000}, {}, "RESOURCE", None),
        (400, {"code": "InvalidTimeout", "message": "busy, locked, try again"}, {}, "VALIDATION", None),
        (400, {"code": "SizeLimitExceeded"}, {}, "VALIDATION", None),
        (404, {"code": "ConnectionNotFound"}, {"X_RateLimit_Remaining": "7"}, "NOT_FOUND", None),
        (401, {"retryable": False}, {}, "AUTHORIZATION", None),
    ],
)
def test_the_servers_word_outranks_its_status(servers, get, status, body, headers, category, wait):
    response = get(servers.reply(status, body, **headers))
    expect(response.raise_for_status, category, wait=wait)
    expect(HttpProcessingError.from_response(response), category, wait=wait)


def test_a_transient_error_in_flight_vetoes_but_not_what_the_user_said(http):
    def clean_up_with(call):
        try:
            requests.get(f"{http}/503").raise_for_status()
        finally:
            call()

    def state():
        raise MessageProcessingError(Category.PERMANENT_NOT_FOUND, "gone")

    error = failure(lambda: clean_up_with(requests.get(f"{http}/404").raise_for_status))
    expect(error, "SERVICE")
    expect(lambda: clean_up_with(state), "NOT_FOUND")
    policy = Policy(rules={requests.HTTPError: Category.PERMANENT_NOT_FOUND})
    assert classify(error, policy=policy).category == "PERMANENT_NOT_FOUND"


def test_a_stream_is_not_consumed_and_a_property_is_not_run(servers):
    class LazyError(Exception):
        @property
        def body(self):
            return self.response.content

    error = LazyError()
    error.response = requests.get(servers.reply(404, b"unread"), stream=True)
    expect(error, "NOT_FOUND")
    assert error.response.raw.read() == b"unread"


@pytest.mark.parametrize(
    ("error", "category", "wait"),
    [
        (error_named("Failed", __name__, status_code=429, retry_after=12), "THROTTLING", 12),
        (error_named("Failed", status=503, body=b'{"retryAfterMs": 1500}'), "SERVICE", 1.5),
        (error_named("Failed", errors=[{"status": 400}, {"index": {"status": 429}}]), "THROTTLING", None),
        (error_named("Failed", errors=[{"status": 400}] * 900 + [{"status": 429}]), "UNCLASSIFIED", None),
        (error_named("Failed", original=ConnectionResetError()), "NETWORK", None),
        (error_named("Failed", code=404), "UNCLASSIFIED", None),
        (error_named("Failed", order={"status": 404, "code": "not_found"}), "UNCLASSIFIED", None),
        (error_named("RateLimitExceededException", status=403), "THROTTLING", None),
        (error_named("LDAPInvalidCredentialsResult"), "AUTHORIZATION", None),
        (error_named("NoBrokersAvailable"), "SERVICE", None),
        (error_named("NonRetryableError"), "UNCLASSIFIED", None),
        (error_named("ResponseValidationError"), "UNCLASSIFIED", None),
        (error_named("TemplateNotFound"), "UNCLASSIFIED", None),
        (error_named("OrderNotFound", __name__), "UNCLASSIFIED", None),
        (KeyError({"code": "NotFound"}), "UNCLASSIFIED", None),
    ],
)
def test_shapes_and_names(error, category, wait):
    expect(error, category, wait=wait)


@pytest.mark.parametrize(
    ("code", "ambiguous"), [(None, True), ("InternalError", True), ("ServerBusy", False)]
)
def test_a_500_is_ambiguous_unless_its_code_says_more(code, ambiguous):
    assert classify(error_named("Failed", http_status=500, code=code)).ambiguous is ambiguous


def test_a_wrapped_error_is_worded_once_though_its_text_is_a_part_of_its_wording():
    response = httpx.Response(404, request=httpx.Request("GET", "http://crm/a"))
    cause = httpx.HTTPStatusError("Not Found", request=response.request, response=response)
    said = classify(HttpProcessingError.wrap(cause, "Sync failed")).message
    assert said == "Sync failed: HTTP 404 Not Found from GET http://crm/a: Not Found"
