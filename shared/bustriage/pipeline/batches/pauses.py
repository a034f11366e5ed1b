"""Sends the parts of a batch away without spending an attempt, as when a quota interrupts their search."""

from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from bustriage.classification.classifier import Classification
from bustriage.messages.state import RetryState
from bustriage.pipeline.attempt import Attempt
from bustriage.pipeline.batches.search import BatchSearch, Part, is_final, without
from bustriage.pipeline.calling.outcome import Call
from bustriage.policy import batches
from bustriage.policy.deadlines import MOMENT
from bustriage.policy.decision import Failed, Skipped


class _Refused(NamedTuple):
    """A call that was refused as a whole. The next shows whether one of its own messages is the cause."""

    part: Part
    # Those of its first message.
    call: Call
    state_before: RetryState
    was_first: bool
    was_last: bool


class Pauses:
    def __init__(
        self, search: BatchSearch, finish: Callable[[Mapping[Attempt, Call]], Awaitable[None]]
    ) -> None:
        self._search, self._finish = search, finish
        # One end of the search for all parts, so that their pauses are alike and they come back together.
        self._until: datetime | None = None
        self._refused: _Refused | None = None
        # A message that is called alone after that, and the rest of its part.
        self._probe: Part = ()
        self._probed: Part = ()
        # By key.
        self._sent_away: dict[str, Attempt] = {}

    async def come_back(self, part: Part, limit: int) -> None:
        """In calls for at most `limit` messages."""
        for attempt in part:
            attempt.state = attempt.state._replace(batch_limit=limit)
            self._sent_away[attempt.key] = attempt
        await self._finish({attempt: Call(Skipped(attempt.state.declared)) for attempt in part})

    async def come_back_alone(self, part: Part, refusal: Classification) -> None:
        """For their last call. No further search begins with it."""
        now = part[0].received.now()
        due = now + batches.shortest_pause(refusal, part[0].route.policy, 0)
        for attempt in part:
            attempt.state = attempt.state.refused(refusal, now)._replace(not_before=due, search_until=now)
        await self.come_back(part, 1)

    def wait_under_lock(self, part: Part, made: Sequence[Call]) -> timedelta | None:
        """For a pause that ends too late for a retry copy, but before other batches expire behind it."""
        is_of_whole_call = made[0].is_shared or len(part) == 1
        due = self._end_of_pause(part[0], made[0]) if self._search.was_answered and is_of_whole_call else None
        if due is None or all(_lives_until(attempt, due) for attempt in part):
            return None
        assert isinstance(made[0].result, Failed)
        now = part[0].received.now()
        wait = batches.shortest_pause(
            made[0].result.failure, part[0].route.policy, self._search.refusals_in_a_row
        )
        is_too_late = any(each.situation(None, None).is_about_to_expire(now + wait) for each in part)
        return None if is_too_late else wait

    async def after_call(self, part: Part, made: Sequence[Call], others: deque[Part]) -> set[Attempt]:
        """Returns the messages of the call that now wait. Those that wait with them leave `others`."""
        search, before, paused, due = self._search, part[0].state, list[Attempt](), None
        for attempt, one in zip(part, made, strict=True):
            _note_shared_pause(attempt, one)
            due = self._end_of_pause(attempt, one)
            # A probe is to be like the rest of its part, which it rejoins.
            if due and self._pause(attempt, one, due, was_called=part is not self._probe):
                paused.append(attempt)
        is_whole = len(paused) == len(part)
        if due and is_whole and search.refusals_in_a_row >= batches.REFUSALS_BEFORE_STOPPING:
            await self._stop(part, made[0], due, others)
            return set(paused)
        if search.was_heard and (refused := self._take_refused()):
            await (self._excuse(refused) if search.refusals_in_a_row else self._blame(refused))
        if is_whole:
            self._refused = _Refused(part, made[0], before, search.calls == 1, not others)
            self._put_a_probe_first(others)
        else:
            await self.come_back(paused, len(part))
        return set(paused)

    async def after_all_parts(self) -> None:
        """No later call has shown whether the one that was refused is at fault."""
        if not (refused := self._take_refused()):
            return
        if len(refused.part) > 1:
            is_suspect = refused.was_first or refused.was_last
        else:
            is_suspect = refused.was_first and not is_final(refused.part[0], refused.call)
        await (self._blame(refused) if is_suspect else self._excuse(refused))

    def keep_searching(self, attempt: Attempt, part: Part) -> None:
        """For one that a dependency or a quota sends away. Back among the others, it would begin again."""
        is_probed = part is self._probe or part is self._probed
        attempt.state = attempt.state._replace(batch_limit=len(self._probed) + 1 if is_probed else len(part))
        if self._search.was_answered:
            until = batches.end_of_search(attempt.received.now(), attempt.route.policy)
            attempt.state = attempt.state._replace(search_until=until)

    def _take_refused(self) -> _Refused | None:
        refused, self._refused = self._refused, None
        return refused

    async def _excuse(self, refused: _Refused) -> None:
        await self._send_back(refused, len(refused.part))

    async def _blame(self, refused: _Refused) -> None:
        """A part comes back in halves. A message that stood alone has had an attempt of its own."""
        part = refused.part
        if len(part) == 1:
            part[0].state = refused.state_before
            await self._finish({part[0]: refused.call})
            return
        await self._send_back(refused, (len(part) + 1) // 2)

    async def _send_back(self, refused: _Refused, limit: int) -> None:
        """An answer since its refusal shortens its pause, and renews its search."""
        for attempt in refused.part:
            if due := self._end_of_pause(attempt, refused.call):
                self._pause(attempt, refused.call, due)
        await self.come_back(refused.part, limit)

    def _put_a_probe_first(self, others: deque[Part]) -> None:
        """A whole part might be refused for another message like the last."""
        if len(largest := max(others, key=len, default=())) > 1:
            self._probe = self._search.probes(largest, 1)
            self._probed = others[others.index(largest)] = without(self._probe, largest)
            others.appendleft(self._probe)

    async def _stop(self, part: Part, refusal: Call, due: datetime, others: deque[Part]) -> None:
        if refused := self._take_refused():
            await self._excuse(refused)
        if part is self._probe:
            others[others.index(self._probed)] = [*self._probed, *part]
        else:
            await self.come_back(part, len(part))
        for other in [others.popleft() for _ in range(len(others))]:
            waiting = {each: None for each in other if self._pause(each, refusal, due, was_called=False)}
            await self.come_back(list(waiting), len(other))
            if rest := [each for each in other if each not in waiting]:
                others.append(rest)

    async def without_those_that_wait(self, copies: Part) -> Part:
        """A later copy waits with the earlier one, or it could be given up for work that is then done."""
        to_call = []
        for copy in copies:
            if earlier := self._sent_away.get(copy.key):
                state = earlier.state
                copy.state = copy.state._replace(not_before=state.not_before, search_until=state.search_until)
                await self.come_back([copy], state.batch_limit or 1)
            else:
                to_call.append(copy)
        return to_call

    def _end_of_pause(self, attempt: Attempt, made: Call) -> datetime | None:
        """None unless that call met something that would interrupt a search."""
        if made.was_cut_off or not isinstance(result := made.result, Failed):
            return None
        if not batches.interrupts_a_search(result.failure, self._search.refusals_in_a_row):
            return None
        self._until = self._until or attempt.state.search_until
        now, search = attempt.received.now(), self._search
        time_left = self._until - now if self._until and not search.was_answered else None
        return now + batches.pause(result.failure, attempt.route.policy, time_left, Random(search.seed))

    def _pause(self, attempt: Attempt, refusal: Call, due: datetime, *, was_called: bool = True) -> bool:
        """Notes the wait on the message, if it may wait."""
        until = attempt.state.search_until
        # Only progress renews it, so that no outage keeps a search going.
        may_wait_for_quota = not until or self._search.got_past_a_quota
        is_renewed = self._search.was_answered or (may_wait_for_quota and _dies_of_a_quota(attempt, refusal))
        if attempt.is_in_search and is_renewed:
            until = batches.end_of_search(due, attempt.route.policy)
        if not (until and until > attempt.received.now() and _lives_until(attempt, due)):
            return False
        # Those that were not called go first next time.
        attempt.state = attempt.state._replace(not_before=due, search_until=until + MOMENT * was_called)
        if isinstance(refusal.result, Failed) and (was_called or not attempt.state.last_failure):
            attempt.state = attempt.state.refused(refusal.result.failure, attempt.received.now())
        return True


def _note_shared_pause(attempt: Attempt, made: Call) -> None:
    if made.is_shared and isinstance(made.result, Failed):
        failure, pause = made.result.failure, timedelta(0)
        if batches.is_throttling(failure):
            pause = batches.shortest_pause(failure, attempt.route.policy, 0)
        attempt.state = attempt.state._replace(shared_pause=pause)


def _dies_of_a_quota(attempt: Attempt, made: Call) -> bool:
    """Another part of its batch may have used that up."""
    return (
        isinstance(made.result, Failed)
        and batches.is_throttling(made.result.failure)
        and is_final(attempt, made)
    )


def _lives_until(attempt: Attempt, time: datetime) -> bool:
    last_chance = attempt.situation(None, None).last_chance
    return last_chance is None or time + MOMENT < last_chance
