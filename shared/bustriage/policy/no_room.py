"""How a message waits if no retry copy of it fits: under its lock, with nothing stored on it."""

from datetime import timedelta
from random import Random

from bustriage.policy.decide import decide
from bustriage.policy.decision import Failed, Postpone, Retry, Undone
from bustriage.policy.situation import Situation
from bustriage.policy.waits import least_wait


def wait_under_lock(
    result: Undone, situation: Situation, longest: timedelta, random: Random
) -> timedelta | None:
    """None if its next delivery would come too early or once too often, or would begin a job anew."""
    policy, decision = situation.policy, decide(result, situation, random)
    if not isinstance(decision, Retry | Postpone):
        return None
    wait = min(max(decision.at - situation.now, policy.schedule_timeout), longest)
    if last_chance := situation._replace(state=decision.state).last_chance:
        wait = max(min(wait, last_chance - situation.now), timedelta(0))
    asked = least_wait(result, situation)
    # A pause without a failure of its own comes of a call that it shared with its batch.
    has_had_a_call = isinstance(result, Failed) or bool(asked)
    is_spent = has_had_a_call and situation.state.attempts + 1 >= policy.max_attempts
    return None if is_spent or wait < asked else wait
