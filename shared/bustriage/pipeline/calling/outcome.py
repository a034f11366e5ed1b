"""`Call`: what came of the second step, for one message."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from bustriage.classification.classifier import Classification
from bustriage.classification.description import failing_frame
from bustriage.classification.errors import MessageProcessingError
from bustriage.messages.state import dependency_name
from bustriage.pipeline.attempt import Attempt
from bustriage.pipeline.call_errors import CallErrors
from bustriage.policy.decision import SUCCEEDED, AttemptResult, Failed, Skipped
from bustriage.redaction.redact import Scalar


class Call(NamedTuple):
    """Without `seconds`, the handler was not run."""

    result: AttemptResult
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
    was_cut_off: bool = False
    # When its block failed. A batch's call may go on for long after that.
    failed_at: datetime | None = None


_NO_CALL = Call(SUCCEEDED)
# In a batch: another message ended the call, or undid it, so this one needs a new one.
SPOILED = Call(Skipped(None))


def failed(
    attempt: Attempt,
    error: BaseException,
    call: Call = _NO_CALL,
    declared: str | None = None,
    *,
    is_shared: bool = False,
) -> Call:
    """`call`, as it is once this error has ended it, in the block of the `declared` dependency if any."""
    failure, stack = classified(error, attempt, is_shared=is_shared)
    if declared:
        failure = replace(failure, dependency=dependency_name(declared))
    restarts, ending = attempt.notes.restarts_polling, attempt.admitted.ending
    return call._replace(
        result=Failed(failure, attempt.started_at, ending, restarts, declared, is_its_own=restarts),
        stack=stack,
        frame=failing_frame(error),
        is_duplicate=False,
        is_shared=is_shared,
        was_cut_off=isinstance(error, MessageProcessingError) and error.is_cut_off,
    )


def classified(
    error: BaseException, attempt: Attempt, *, is_shared: bool = False
) -> tuple[Classification, str]:
    """With its stack."""
    seen = attempt.seen
    errors = attempt.call_errors or CallErrors([seen])
    return errors.classified(
        error, None if is_shared else seen.body, attempt.route.policy, attempt.received.now()
    )


def share_errors(attempts: Sequence[Attempt]) -> None:
    errors = CallErrors([each.seen for each in attempts])
    for attempt in attempts:
        attempt.call_errors = errors
