"""What is read from a reply, and when its sentence vetoes. The expected categories are model-labelled."""

import json
import socket
import threading
from types import SimpleNamespace

import httpx
import ldap3
import pytest
import requests

from bustriage import HttpProcessingError, classify
from tests.classification.test_cloud_clients import chat, put_item
from tests.classification.test_http_clients import with_azure_core
from tests.classification.test_mechanisms import error_named
from tests.support.expect import expect, failure
from tests.support.sharepoint import sharepoint


def bind_error(data):
    """What ldap3 raises when Active Directory refuses a bind."""
    reason = f"80090308: LdapErr: DSID-0C09044E, comment: AcceptSecurityContext error, data {data}, v2580\0"

    def element(tag, content):
        return bytes([tag, len(content)]) + content

    def refuse():
        with listener, listener.accept()[0] as client:
            message_id = client.recv(1024)[2:]
            result = element(0x0A, bytes([49])) + element(4, b"") + element(4, reason.encode())
            client.sendall(element(0x30, message_id[: 2 + message_id[1]] + element(0x61, result)))

    listener = socket.create_server(("127.0.0.1", 0))
    server = ldap3.Server("127.0.0.1", listener.getsockname()[1], get_info=ldap3.NONE)
    threading.Thread(target=refuse, daemon=True).start()
    connection = ldap3.Connection(server, "svc", "hunter2", raise_exceptions=True)
    error = failure(connection.bind)
    connection.strategy.close()
    return error


def test_a_sub_code_in_the_servers_sentence_tells_faults_apart():
    results = {
        data: expect(bind_error(data), "AUTHORIZATION", keeps=["AcceptSecurityContext error", data])
        for data in ("52e", "532", "775")
    }
    assert [result.metadata["code"] for result in results.values()] == ["49/52e", "49/532", "49/775"]
    assert len({result.fingerprint for result in results.values()}) == 3


def test_a_number_in_a_sentence_is_not_always_a_code():
    error = error_named("Failed", status=400, body={"code": "bad_address", "message": "No postal code 90210"})
    assert classify(error).metadata["code"] == "bad_address"


@pytest.mark.parametrize("envelope", ["error", "odata.error"])
def test_sharepoint_asks_to_resubmit(servers, envelope):
    reason = (
        "Save Conflict\n\nYour changes conflict with those made concurrently by another user. If you want "
        "your changes to be applied, click Back in your Web browser, refresh the page, "
        "and resubmit your changes."
    )
    code = "-2130246326, Microsoft.SharePoint.SPException"
    url = servers.reply(409, {envelope: {"code": code, "message": {"lang": "en-US", "value": reason}}})
    site = sharepoint(url)
    result = expect(site.web.get().execute_query, "RESOURCE", keeps=["Your changes conflict"])
    assert str(result.metadata["code"]) == "-2130246326"


CLIENTS = {
    "requests": lambda url: requests.get(url).raise_for_status(),
    "httpx": lambda url: httpx.get(url).raise_for_status(),
    "azure-core": with_azure_core,
    "openai": lambda url: chat(url)(),
    "botocore": lambda url: put_item(url)(),
}
PASSING = [
    'The file "a.docx" is locked for shared use by someone.',
    "Another operation is in progress on this resource.",
    "The record was modified by another user.",
    "The object has been modified; please apply your changes to the latest version",
    "We couldn't do that, please try again later.",
    "Something went wrong. Please try again.",
    "The user record is locked by another process.",
    "Cannot update while a deployment is in progress.",
    "The page '' is locked by 'editor'.",
    "Wait a moment and try again.",
    "Unable to obtain exclusive access to this record",
    "API rate limit exceeded for this installation.",
]
LASTING = [
    "The account is locked.",
    "Your user account has been temporarily locked.",
    "Choose another name and try again.",
    "Fix the errors and try again.",
    "Top up your balance, then try again later.",
    "Invalid email address. Please try again.",
    "Do not try again later.",
    "The title 'Another operation is in progress' is taken.",
    'Cannot parse "please try again later" as a date.',
    "There is an error near ''the record is locked'' at line 1",
    "Unexpected value: the door is locked",
    "The status cannot be set to in progress.",
]


@pytest.mark.parametrize("client", CLIENTS)
def test_the_servers_sentence_may_veto(servers, client):
    def is_retried(sentence):
        body = {"message": sentence} if client == "botocore" else {"error": {"message": sentence}}
        url = servers.reply(400, body, x_amzn_ErrorType="ValidationException")
        return classify(failure(lambda: CLIENTS[client](url))).retryable

    assert [sentence for sentence in PASSING if not is_retried(sentence)] == []
    assert [sentence for sentence in LASTING if is_retried(sentence)] == []


def test_what_was_sent_cannot_veto(servers):
    note = "please try again later"
    url = servers.reply(422, {"message": f"No template is called {note}", "input": {"message": note}})
    expect(httpx.post(url, json={"note": note}).raise_for_status, "VALIDATION")
    expect(requests.post(url, json={"note": note}).raise_for_status, "VALIDATION")


def test_the_applications_sentence_cannot_veto(servers):
    error = error_named("ImportFailed", __name__, message="Please try again later")
    error.__cause__ = failure(requests.get(servers.reply(404)).raise_for_status)
    expect(error, "NOT_FOUND")


def test_a_sentence_never_makes_a_verdict_permanent(servers):
    reason = {"message": "Not found: invalid request, access denied"}
    expect(requests.get(servers.reply(503, reason)).raise_for_status, "SERVICE")
    expect(error_named("Failed", body=reason), "UNCLASSIFIED")


def test_the_response_outranks_the_request(servers):
    reply = {"code": "too_fast", "message": "Said so"}
    error = error_named(
        "Failed",
        headers={"Content-Type": "application/json"},
        body=json.dumps({"status": 404, "code": "sent_code", "message": "Sent text"}),
        status=400,
        response=requests.get(servers.reply(429, reply, Retry_After="7")),
    )
    result = expect(error, "THROTTLING", wait=7, keeps=["Said so"])
    assert result.metadata["code"] == "too_fast"
    assert "sent_code" not in repr(result) and "Sent text" not in result.message


def test_a_closed_stream_inside_a_response_is_no_cause():
    response = SimpleNamespace(status=404, content=SimpleNamespace(_exception=ConnectionError("closed")))
    expect(error_named("Failed", response=response), "NOT_FOUND")


SAID = "The title cannot be blank"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"type": "https://a.example/no_title", "title": "Bad Request", "detail": SAID}, "no_title"),
        ({"errors": [{"status": "400", "code": "no_title", "title": SAID}]}, "no_title"),
        ({"error": {"type": "no_title", "reason": SAID}}, "no_title"),
        ({"status": "error", "name": "NO_TITLE", "details": [{"description": SAID}]}, "NO_TITLE"),
        ({"error": {"code": 400, "type": "api", "errors": [{"reason": "empty", "message": SAID}]}}, "empty"),
        ({"message": "Validation failed", "errors": {"title": [SAID]}}, None),
        ({"errorMessages": [SAID]}, None),
        ({"summary": [SAID]}, None),
        ({"due": [SAID]}, None),
        (f"<Fault><faultcode>Empty</faultcode><faultstring>{SAID}</faultstring></Fault>".encode(), "Empty"),
        (SAID.encode(), None),
    ],
)
def test_the_reason_and_the_code_survive(servers, body, code):
    response = requests.get(servers.reply(400, body))
    for error in (response.raise_for_status, HttpProcessingError.from_response(response)):
        assert expect(error, "VALIDATION", keeps=[SAID]).metadata.get("code") == code


def test_properties_and_further_codes_are_read():
    error = error_named("Failed", status=400, type="card_error")
    type(error).code, type(error).message = property(lambda _: 2001), property(lambda _: SAID)
    result = expect(error, "VALIDATION", keeps=[SAID])
    assert (str(result.metadata["code"]), result.metadata["otherCodes"]) == ("2001", "card_error")


@pytest.mark.parametrize(
    ("text", "category", "wait"),
    [
        ("HTTP 429: calm down, try again in 20s", "THROTTLING", 20),
        ("(404)\nReason: Not Found", "NOT_FOUND", None),
        ("The call failed with status code 503", "SERVICE", None),
        ("[401] The key was revoked", "AUTHORIZATION", None),
        ('Error code: 400 - {"error": {"code": "row_locked"}}', "RESOURCE", None),
        ("Error code: 400 - {'error': {'code': 'row_locked'}}", "RESOURCE", None),
        ("Connection reset by peer", "NETWORK", None),
        ("Order 404 has no lines", "UNCLASSIFIED", None),
        ("404 rows were skipped", "UNCLASSIFIED", None),
        ("No page is called 'HTTP 404'", "UNCLASSIFIED", None),
    ],
)
def test_an_error_that_is_only_text(text, category, wait):
    expect(type(error_named("Failed"))(text), category, wait=wait)
    assert "status" not in classify(type(error_named("Failed", __name__))(text)).metadata


@pytest.mark.parametrize(
    "sentence",
    [
        "Please retry in a few minutes",
        "Please retry after some time",
        "Another user has modified this record",
        "Row was updated or deleted by another transaction",
        "The record is locked by another user",
    ],
)
def test_a_sentence_counts_though_the_request_shares_a_few_of_its_words(servers, sentence):
    response = requests.post(servers.reply(409, {"message": sentence}), json={"note": "Gate is locked, ring"})
    expect(response.raise_for_status, "RESOURCE")
