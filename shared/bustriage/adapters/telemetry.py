"""A span and metrics for each attempt, through whichever OpenTelemetry providers the process has."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from opentelemetry import metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from bustriage.pipeline.outcome import Outcome, Step

SCOPE = "bustriage"
_ON_SPANS = ("entity", "messageId", "attempt", "action", "category", "fingerprint")

_tracer, _meter = trace.get_tracer(SCOPE), metrics.get_meter(SCOPE)
_outcomes = _meter.create_counter("bustriage.outcomes", description="Attempts, by what became of them")
_attempts = _meter.create_histogram("bustriage.attempts", description="Attempts that a message took in all")
_delay = _meter.create_histogram("bustriage.delay", "s", "The wait before the next attempt or poll")
_duration = _meter.create_histogram("bustriage.handler.duration", "s", "Time in the handler")


@contextmanager
def traced(outcome: Outcome, trace_parent: str | None) -> Iterator[None]:
    """The function returns normally after a failure, so only this span can show the attempt as failed."""
    parent = TraceContextTextMapPropagator().extract({"traceparent": trace_parent}) if trace_parent else None
    with _tracer.start_as_current_span(
        f"process {outcome.source}",
        parent,
        trace.SpanKind.CONSUMER,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        yield
        # Telemetry must not turn a settled message into a failed invocation.
        with suppress(Exception):
            _describe(span, outcome)
            if not outcome.is_probe:
                _measure(outcome)


def _describe(span: trace.Span, outcome: Outcome) -> None:
    if not span.is_recording():
        return
    fields = outcome.fields()
    span.set_attributes({name: fields[name] for name in _ON_SPANS if name in fields})
    if outcome.failure or outcome.scheduling_error or outcome.settlement_error:
        span.set_status(trace.StatusCode.ERROR, outcome.summary)
    if failure := outcome.failure:
        exception = {
            "type": failure.error_type,
            "message": failure.message,
            "stacktrace": outcome.stack or "",
        }
        span.add_event("exception", {f"exception.{name}": value for name, value in exception.items()})


def _measure(outcome: Outcome) -> None:
    # Each of these has a small, fixed set of values.
    dimensions = {
        "entity": str(outcome.source),
        "category": outcome.failure.category.value if outcome.failure else "NONE",
        "action": outcome.step.value,
    }
    _outcomes.add(1, dimensions)
    if outcome.handler_seconds is not None:
        _duration.record(outcome.handler_seconds, dimensions)
    if outcome.delay is not None:
        _delay.record(outcome.delay.total_seconds(), dimensions)
    if outcome.step in (Step.COMPLETE, Step.DEAD_LETTER):
        _attempts.record(outcome.attempt, dimensions)
