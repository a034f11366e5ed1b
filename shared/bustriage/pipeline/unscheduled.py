"""What becomes of a message that should wait and has no retry copy: it is given back, or given up."""

from datetime import timedelta
from typing import NamedTuple

from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.settling import Settlement
from bustriage.policy.decide import give_up_unscheduled
from bustriage.policy.decision import DeadLetter, Undone, Wait
from bustriage.policy.no_room import wait_under_lock
from bustriage.policy.situation import Situation
from bustriage.policy.waits import least_wait


class GivenUp(NamedTuple):
    """It can no longer be made to wait."""

    letter: DeadLetter
    problem: str


class Unscheduled(NamedTuple):
    received: Received
    result: Undone
    # The one that the wait was decided in.
    situation: Situation
    wait: Wait

    async def give_back(self, pause: timedelta | None, problem: str) -> Settlement | GivenUp:
        """After `pause`. With None, or on its last delivery, it is given up instead."""
        received, result, situation, wait = self
        if pause is None or received.deadlines.is_last_delivery:
            return GivenUp(give_up_unscheduled(result, wait, situation.state, received.now()), problem)
        if pause:
            await received.runtime.clock.sleep(pause)
        settlement = await settling.abandon(received.runtime, received.delivery.lock_token, {})
        return settlement._replace(is_abandoned=True, scheduling_error=problem)

    async def wait_without_room(self, problem: str) -> Settlement | GivenUp:
        received, result, situation, _ = counted = self._with_earlier_deliveries()
        limits = received.endpoint.limits
        # A batch's trigger takes no other messages meanwhile.
        wanted = least_wait(result, situation) if received.endpoint.is_batch else limits.lock_wait
        longest = limits.scheduling_time(received.time_spent, situation.policy, wanted)
        return await counted.give_back(
            wait_under_lock(result, situation, longest, received.runtime.random), problem
        )

    def _with_earlier_deliveries(self) -> "Unscheduled":
        """They could save nothing. The last attempt is left for this one."""
        received, _, situation, wait = self
        left = situation.policy.max_attempts - 1 - situation.state.attempts
        unsaved = min(received.delivery.delivery_count - 1, left)
        # A call that it shared with its batch counts too, as it will in the next delivery.
        shared = bool(wait.state.refused_since)
        return self._replace(
            situation=situation._replace(state=situation.state.with_unsaved_deliveries(unsaved)),
            wait=wait._replace(state=wait.state.with_unsaved_deliveries(unsaved + shared)),
        )
