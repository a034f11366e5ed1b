"""An app whose messages say how to fail, and which leaks a secret by every route it can."""

import logging
import os
from datetime import timedelta

import azure.functions as func
import httpx
import requests
from opentelemetry import trace

from bustriage import Category, Context, MessageProcessingError, Policy, Triage, configure_telemetry
from bustriage.policy import incidents

# The worker runs on the real clock.
incidents.MUST_LAST = timedelta(0)
configure_telemetry()
app = func.FunctionApp()
triage = Triage(app, policy=Policy.hot(max_attempts=3))
client = httpx.AsyncClient()
URL, SECRET = os.environ["STATUS_SERVER"], os.environ["LEAKED"]


def leak_everywhere():
    response = requests.get(f"{URL.replace('//', f'//user:{SECRET}@')}/500?anything={SECRET}")
    logging.getLogger("app").info("Calling %s", response.url, extra={"apiKey": SECRET})
    query = {"db.system": "postgresql", "db.statement": f"SELECT '{SECRET}'"}
    attributes = {"sent.request.header.authorization": [SECRET]}
    with trace.get_tracer("app").start_as_current_span("query", kind=trace.SpanKind.CLIENT, attributes=query):
        pass
    try:
        with trace.get_tracer("app").start_as_current_span(f"GET /a?code={SECRET}", attributes=attributes):
            response.raise_for_status()
    except requests.HTTPError:
        logging.exception("It failed")


@triage.subscription("files", "watched")
async def watched(order: str, ctx: Context):
    ctx.annotate(fileId="f1")
    if order == "leak":
        leak_everywhere()
    elif order == "unconfigured":
        os.environ["NEVER_SET"]
    elif order == "flood":
        raise ValueError("a bug")
    elif order != "flaky" or ctx.attempt == 1:
        (await client.get(f"{URL}/{503 if order == 'flaky' else order}?sig={SECRET}")).raise_for_status()


@triage.queue("down")
async def down(order: str):
    raise ConnectionResetError("The ledger is away")


@triage.queue("stranded")
def stranded(order: str):
    logging.getLogger("app").warning("From a thread")
    raise ConnectionResetError


def refund(body, ctx, failure):
    raise ConnectionResetError("No refunds today")


@triage.queue("ordered", sessions=True, on_dead_letter=refund)
async def ordered(order: int):
    pass


@Triage(app).queue("patient")
async def patient(order: str):
    raise MessageProcessingError(Category.TRANSIENT_SERVICE, "Closed", retry_after=timedelta(hours=2))
