"""Errors from Braintree, EasyPost and Google Maps."""

from urllib.parse import urlsplit

import braintree
import easypost
import googlemaps

from benchmarks.unseen_errors.case import (
    CONTENTION,
    DENIED,
    INVALID,
    MISSING,
    THROTTLED,
    TIMED_OUT,
    UNREACHABLE,
    Case,
)
from demo.server import Reply

STREET = "84 Marrowgate Lane"


def find_payment(url: str) -> object:
    port = str(urlsplit(url).port)
    local = braintree.Environment("local", "127.0.0.1", port, url, False, None, "127.0.0.1", port)
    settings = braintree.Configuration(local, merchant_id="acme", public_key="test", private_key="test")
    return braintree.BraintreeGateway(settings).transaction.find("8kq2m4xw")


def add_address(url: str) -> object:
    return easypost.easypost_client.EasyPostClient("test", api_base=f"{url}/v2").address.create(
        street1=STREET
    )


def find_place(url: str) -> object:
    return googlemaps.Client("AIzaTest", base_url=url, retry_over_query_limit=False).geocode(STREET)


CASES = [
    Case("Braintree: an unknown transaction", "braintree.NotFoundError", find_payment, Reply(404), MISSING),
    Case("Braintree: a rate limit", "braintree.TooManyRequestsError", find_payment, Reply(429), THROTTLED),
    Case(
        "Braintree: a gateway timeout", "braintree.GatewayTimeoutError", find_payment, Reply(504), TIMED_OUT
    ),
    Case("Braintree: wrong keys", "braintree.AuthenticationError", find_payment, Reply(401), DENIED),
    Case(
        "EasyPost: an address that fails verification",
        "easypost.InvalidRequestError",
        add_address,
        Reply(
            422,
            {
                "error": {
                    "code": "ADDRESS.VERIFY.FAILURE",
                    "message": "Unable to verify address.",
                    "errors": [
                        {
                            "code": "E.ADDRESS.NOT_FOUND",
                            "field": "address",
                            "message": "Address not found",
                            "suggestion": STREET,
                        }
                    ],
                }
            },
        ),
        INVALID,
        hidden=("Marrowgate",),
    ),
    Case(
        "EasyPost: verification is down, as 422",
        "easypost.InvalidRequestError",
        add_address,
        Reply(
            422,
            {
                "error": {
                    "code": "ADDRESS.VERIFY.UNAVAILABLE",
                    "message": "Address verification is not available. Please try again.",
                    "errors": [],
                }
            },
        ),
        CONTENTION,
    ),
    Case(
        "EasyPost: a rate limit",
        "easypost.RateLimitError",
        add_address,
        Reply(
            429,
            {
                "error": {
                    "code": "RATE_LIMITED",
                    "message": "You have been temporarily rate-limited due to excessive resource "
                    "consumption.",
                    "errors": [],
                }
            },
        ),
        THROTTLED,
    ),
    Case(
        "Google Maps: a rate limit, as 200",
        "googlemaps._OverQueryLimit",
        find_place,
        Reply(
            200,
            {
                "status": "OVER_QUERY_LIMIT",
                "error_message": "You have exceeded your rate-limit for this API.",
                "results": [],
            },
        ),
        THROTTLED,
    ),
    Case(
        "Google Maps: a wrong key, as 200",
        "googlemaps.ApiError",
        find_place,
        Reply(
            200,
            {"status": "REQUEST_DENIED", "error_message": "The provided API key is invalid.", "results": []},
        ),
        DENIED,
    ),
    Case(
        "Google Maps: a refused connection",
        "googlemaps.TransportError",
        find_place,
        None,
        UNREACHABLE,
        hidden=("Marrowgate", "AIzaTest"),
        kept=("127.0.0.1",),
    ),
]
