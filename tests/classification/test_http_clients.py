"""Real HTTP clients against servers that misbehave. The expected categories are model-labelled."""

import json
import smtplib
import urllib.request

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3
from azure.core import PipelineClient
from azure.core.rest import HttpRequest

from tests.support.expect import expect


async def with_aiohttp(url, timeout=20):
    async with aiohttp.request(
        "GET", url, timeout=aiohttp.ClientTimeout(timeout), raise_for_status=True
    ) as reply:
        await reply.json()


async def with_async_httpx(url, timeout=20):
    async with httpx.AsyncClient(timeout=timeout) as client:
        (await client.get(url)).raise_for_status().json()


def with_requests(url, timeout=20):
    response = requests.get(url, timeout=timeout)
    response.raise_for_status()
    response.json()


def with_azure_core(url, timeout=20):
    response = PipelineClient(url, policies=[]).send_request(HttpRequest("GET", url), read_timeout=timeout)
    response.raise_for_status()
    response.json()


CLIENTS = {
    "requests": with_requests,
    "httpx": lambda url, timeout=20: httpx.get(url, timeout=timeout).raise_for_status().json(),
    "httpx2": lambda url, timeout=20: httpx2.get(url, timeout=timeout).raise_for_status().json(),
    "async httpx": with_async_httpx,
    "aiohttp": with_aiohttp,
    "azure-core": with_azure_core,
    "urllib": lambda url, timeout=20: json.load(urllib.request.urlopen(url, timeout=timeout)),
    "urllib3": lambda url, timeout=20: urllib3.request("GET", url, timeout=timeout, retries=1).json(),
}


@pytest.fixture(params=CLIENTS)
def get(request):
    return CLIENTS[request.param]


FAULTS = {
    "refused": (lambda s: s.refused(), "NETWORK"),
    "disconnected": (lambda s: s.raw(b""), "NETWORK"),
    "garbled": (lambda s: s.raw(b"junk\r\n\r\n"), "NETWORK"),
    "body cut": (lambda s: s.cut_body(), "NETWORK"),
    "reset in the body": (lambda s: s.cut_body(reset=True), "NETWORK"),
    "chunks cut": (
        lambda s: s.raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"),
        "NETWORK",
    ),
    "dropped TLS handshake": (lambda s: s.raw(b"").replace("http:", "https:"), "NETWORK"),
    "untrusted certificate": (lambda s: s.untrusted(), "AUTHORIZATION"),
    "error page with status 200": (
        lambda s: s.reply(200, b"<html>Down</html>", Content_Type="text/html"),
        "UNCLASSIFIED",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_transport_faults(servers, get, fault):
    start, category = FAULTS[fault]
    url = start(servers)
    expect(lambda: get(f"{url}/a?sig=hunter2"), category, hides=["hunter2"])


def test_timeout(servers, get):
    expect(lambda: get(servers.silent(), timeout=0.15), "TIMEOUT")


def test_dns(get, no_dns):
    expect(lambda: get("http://again.invalid"), "NETWORK")


@pytest.mark.parametrize("client", sorted(set(CLIENTS) - {"urllib3"}))
@pytest.mark.parametrize(
    ("status", "headers", "category", "wait"),
    [
        (404, {}, "NOT_FOUND", None),
        (503, {"Retry_After": "7"}, "SERVICE", 7),
        (429, {"retry_after_ms": "1500", "Retry_After": "1"}, "THROTTLING", 1.5),
        (429, {"x_ms_retry_after_ms": "250"}, "THROTTLING", 0.25),
        (429, {"retry_after_ms": "-inf", "Retry_After": "3"}, "THROTTLING", 3),
    ],
)
def test_the_status_decides_and_the_url_is_safe(servers, client, status, headers, category, wait):
    url = f"{servers.reply(status, **headers)}/settings/timeout/503"
    result = expect(lambda: CLIENTS[client](f"{url}?code=hunter2"), category, wait=wait, hides=["hunter2"])
    assert (result.metadata["status"], result.metadata["url"], result.rule) == (
        status,
        url,
        f"http-status:{status}",
    )


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp", "urllib"])
def test_a_url_from_an_unset_setting(client):
    expect(lambda: CLIENTS[client]("None/api/jobs"), "CONFIGURATION")


def test_urllib3_bad_port():
    expect(lambda: urllib3.request("GET", "http://api.invalid:port"), "CONFIGURATION")


@pytest.mark.parametrize("client", ["requests", "aiohttp", "urllib"])
def test_a_redirect_loop_is_no_network_fault(servers, client):
    expect(lambda: CLIENTS[client](servers.reply(302, Location="/")), "UNCLASSIFIED")


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp", "azure-core", "urllib3"])
def test_any_unparseable_reply_is_not_a_malformed_message(servers, client):
    expect(lambda: CLIENTS[client](servers.reply(200, b"{half")), "UNCLASSIFIED")


@pytest.mark.parametrize(("status", "category"), [(502, "SERVICE"), (503, "SERVICE"), (429, "THROTTLING")])
def test_a_clients_own_retries_ran_out(servers, status, category):
    url, retries = servers.reply(status), urllib3.Retry(1, status_forcelist=[status])
    session = requests.Session()
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
    expect(lambda: session.get(url), category)
    expect(lambda: urllib3.request("GET", url, retries=retries), category)


def test_a_connect_timeout(monkeypatch):
    def never_answered(*arguments, **options):
        raise TimeoutError("timed out")

    monkeypatch.setattr(urllib3.util.connection, "create_connection", never_answered)
    expect(lambda: requests.get("http://127.0.0.1:1"), "TIMEOUT")


def test_exhausted_pools(servers):
    url = servers.reply(200, b"x" * 100_000)
    limits, timeout = httpx.Limits(max_connections=1), httpx.Timeout(20, pool=0.01)
    with httpx.Client(limits=limits, timeout=timeout) as client, client.stream("GET", url):
        expect(lambda: client.get(url), "RESOURCE")
    pool = urllib3.connection_from_url(url, maxsize=1, block=True)
    with pool.request("GET", "/", preload_content=False):
        expect(lambda: pool.request("GET", "/", pool_timeout=0.01), "RESOURCE")


def test_smtp_4xx_is_temporary():
    expect(smtplib.SMTPConnectError(451, b"4.7.1 Greylisted"), "SERVICE")
    expect(smtplib.SMTPAuthenticationError(535, b"5.7.8 Bad credentials"), "AUTHORIZATION")
