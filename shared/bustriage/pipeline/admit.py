"""The first step: gathers the news that bears on a message, and asks the policy whether to call."""

from collections.abc import Callable
from typing import TypeVar

from bustriage.pipeline.attempt import Attempt
from bustriage.policy import admit as rules
from bustriage.policy.deadlines import MOMENT
from bustriage.policy.decision import ADMITTED, Admission, Admitted, Ending, Queued, Skipped

A = TypeVar("A", bound=Admission)


async def admit(attempt: Attempt) -> Admission:
    state, received = attempt.state, attempt.received
    if not state.is_waiting:
        return ADMITTED
    if (booking := state.booking) and booking.place and booking.due > attempt.started_at + MOMENT:
        attempt.state = state._replace(booking=await received.runtime.trackers.rates.revised(booking))
    admission = await _with_news(attempt, lambda: rules.admit(attempt.situation(state.cause, state.declared)))
    if isinstance(admission, Admitted):
        attempt.admitted = admission
    return admission


async def admit_to_dependency(attempt: Attempt, declared: str) -> Admitted | Skipped | Queued:
    return await _with_news(attempt, lambda: rules.admit_to_dependency(attempt.situation(None, declared)))


async def _with_news(attempt: Attempt, ask: Callable[[], A]) -> A:
    tracker, state = attempt.received.tracker, attempt.state
    await tracker.catch_up(state)
    admission = ask()
    # Another instance may just have made that trial, or seen a message recover from that bug.
    if isinstance(admission, Admitted) and (admission.trial_of or admission.ending is Ending.BUG_WINDOW):
        await tracker.catch_up(state, is_urgent=True)
        admission = ask()
    if isinstance(admission, Admitted) and admission.trial_of:
        tracker.note_trial(admission.trial_of, state, attempt.received.now())
    return admission
