"""One delivery, from top to bottom: admit, call, finish."""

from bustriage.classification.classifier import classify
from bustriage.handlers.endpoint import Endpoint
from bustriage.messages.message import Delivery
from bustriage.messages.restore import carried_state, fresh_state
from bustriage.pipeline.admit import admit
from bustriage.pipeline.attempt import Attempt, Received
from bustriage.pipeline.call import call
from bustriage.pipeline.finish import finish
from bustriage.pipeline.logs import log
from bustriage.pipeline.outcome import Call
from bustriage.pipeline.record import Record
from bustriage.pipeline.runtime import Runtime
from bustriage.pipeline.sessions import deliver_in_session
from bustriage.policy.decision import Admitted, Decision


class SettlementError(Exception):
    """Raised to the host, which then abandons the message. It holds redacted text only."""


async def process(endpoint: Endpoint, delivery: Delivery, runtime: Runtime) -> None:
    try:
        received = Received(endpoint, delivery, runtime)
        if endpoint.retry_queue:
            read_state = carried_state if delivery.entity == endpoint.retry_queue else fresh_state
            _, record = await _run(Attempt(received, read_state(delivery, endpoint.source)))
        else:
            record = await deliver_in_session(received, _run)
        problem = record.summary if record.settlement_error else None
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
        decision, record = await finish(attempt, outcome)
        report(record)
        log(record)
    return decision, record
