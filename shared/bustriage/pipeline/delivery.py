"""One delivery, from top to bottom: admit, call, finish."""

from collections.abc import Awaitable, Callable, Sequence

from bustriage.classification.classifier import classify
from bustriage.handlers.endpoint import Endpoint
from bustriage.messages.message import Delivery
from bustriage.messages.restore import state_of
from bustriage.pipeline.admit import admit
from bustriage.pipeline.attempt import Attempt, Received
from bustriage.pipeline.batches.delivery import deliver_batch
from bustriage.pipeline.calling.call import call
from bustriage.pipeline.calling.outcome import Call
from bustriage.pipeline.finish import finish
from bustriage.pipeline.records.logs import log
from bustriage.pipeline.records.record import Record
from bustriage.pipeline.runtime import Runtime
from bustriage.pipeline.sessions.delivery import deliver_in_session
from bustriage.policy.decision import Admitted, Decision


class SettlementError(Exception):
    """Raised to the host, which then abandons the message. It holds redacted text only."""


async def process(endpoint: Endpoint, delivery: Delivery, runtime: Runtime) -> None:
    async def deliver() -> list[Record]:
        received = Received(endpoint, delivery, runtime)
        if not endpoint.retry_queue:
            return [await deliver_in_session(received, _run)]
        return [(await _run(Attempt(received, state_of(delivery, endpoint.source, endpoint.retry_queue))))[1]]

    await _reporting_to_host(deliver())


async def process_batch(
    endpoint: Endpoint, read: Callable[[], Awaitable[Sequence[Delivery | None]]], runtimes: Sequence[Runtime]
) -> None:
    """`read` gives None for a message that it could not read."""

    async def deliver() -> list[Record]:
        pairs = zip(await read(), runtimes, strict=True)
        batch = [Received(endpoint, delivery, runtime) for delivery, runtime in pairs if delivery]
        records = await deliver_batch(batch) if batch else []
        if unread := len(runtimes) - len(batch):
            raise LookupError(f"A peek did not show {unread} messages of the batch")
        return records

    await _reporting_to_host(deliver())


async def _reporting_to_host(delivery: Awaitable[list[Record]]) -> None:
    try:
        problem = next((record.summary for record in await delivery if record.settlement_error), None)
    except Exception as error:
        problem = f"bustriage could not process the delivery: {classify(error).message}"
    # Raised out here, so that it has no chain of unredacted errors behind it.
    if problem:
        raise SettlementError(problem)


async def _run(attempt: Attempt) -> tuple[Decision, Record]:
    received = attempt.received
    with received.runtime.observe(received.endpoint.source, received.delivery.trace_parent) as report:
        try:
            admission = await admit(attempt)
            outcome = await call(attempt) if isinstance(admission, Admitted) else Call(admission)
        finally:
            attempt.outbox.discard()
        decision, record = await finish(attempt, outcome, received.runtime.random)
        report(record)
        log(record)
    return decision, record
