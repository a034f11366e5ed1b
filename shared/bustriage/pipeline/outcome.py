"""`Call`: what came of the second step, for one message."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from bustriage.classification.classifier import Classification, classify
from bustriage.classification.description import failing_frame, safe_stack
from bustriage.handlers.body import UnknownTypeError
from bustriage.messages.properties import producer_properties
from bustriage.messages.state import dependency_name
from bustriage.pipeline.attempt import Attempt
from bustriage.policy.decision import SUCCEEDED, Failed, Result
from bustriage.redaction.message_values import MessageValues, hiding
from bustriage.redaction.redact import Scalar


class Call(NamedTuple):
    """Without `seconds`, the handler was not run."""

    result: Result
    seconds: float | None = None
    annotations: Mapping[str, Scalar] = {}
    stack: str | None = None
    frame: str | None = None
    # Spent waiting in place for turns under a rate.
    queued: timedelta = timedelta(0)
    # The inbox had its work already.
    is_duplicate: bool = False
    # The failure is that of a call for several messages, so it may be another's fault.
    is_shared: bool = False


_NO_CALL = Call(SUCCEEDED)


def failed(
    attempt: Attempt, error: BaseException, call: Call = _NO_CALL, declared: str | None = None
) -> Call:
    """`call`, as it is once this error has ended it, in the block of the `declared` dependency if any."""
    failure, stack = classified(error, attempt)
    if declared:
        failure = replace(failure, dependency=dependency_name(declared))
    restarts, ending = attempt.notes.restarts_polling, attempt.admitted.ending
    result = Failed(failure, attempt.started_at, ending, restarts, declared, is_its_own=restarts)
    return call._replace(result=result, stack=stack, frame=failing_frame(error), is_duplicate=False)


def classified(error: BaseException, attempt: Attempt) -> tuple[Classification, str]:
    """With its stack. The message's values are masked in both."""
    message, now, policy = attempt.received.delivery.message, attempt.received.now(), attempt.route.policy
    if isinstance(error, UnknownTypeError):
        return classify(error, policy=policy, now=now), ""
    body = attempt.content
    with hiding(MessageValues(body, {"subject": message.subject, **producer_properties(message.properties)})):
        return classify(error, policy=policy, now=now, body=body), safe_stack(error)
