"""A batch of deliveries: many admits, one call, many finishes. A call that fails as a whole is split."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta
from math import inf
from random import Random
from typing import Any, NamedTuple

from bustriage.classification.classifier import classify
from bustriage.handlers.functions.body import unreadable_body
from bustriage.messages.restore import state_of
from bustriage.pipeline.admit import admit
from bustriage.pipeline.attempt import Attempt, Received
from bustriage.pipeline.batches.call import BatchCall
from bustriage.pipeline.batches.pauses import Pauses
from bustriage.pipeline.batches.search import (
    BatchSearch,
    Part,
    is_final,
    is_too_late_for_a_call,
    may_meet_a_quota,
    needs_a_probe,
    without,
)
from bustriage.pipeline.calling.call import activate, call
from bustriage.pipeline.calling.once import call_once
from bustriage.pipeline.calling.outcome import SPOILED, Call, failed
from bustriage.pipeline.finish import finish
from bustriage.pipeline.records.logs import log
from bustriage.pipeline.records.record import Record, Step
from bustriage.pipeline.renewing import RENEW_EVERY, renewing
from bustriage.policy import batches
from bustriage.policy.batches import Next
from bustriage.policy.decision import Admitted, Failed, OutOfTime, Queued, Skipped, Succeeded
from bustriage.policy.situation import clamp

# As many as the host would run at once without batches.
_HOOKS_AT_ONCE = 16
_SOONEST_RENEWAL, _LATEST_RENEWAL = timedelta(seconds=1), timedelta(minutes=1)


class _Kind(NamedTuple):
    """What the messages of one call have in common."""

    earlier_copies: int
    limit: int | None
    # What a call returns applies to all of them.
    poll_state: str | None
    search_until: datetime | None

    @property
    def rank(self) -> tuple[int, float, float]:
        """The part of a search that has waited longest goes first, and otherwise the largest."""
        return (
            self.earlier_copies,
            self.search_until.timestamp() if self.search_until else inf,
            -(self.limit or inf),
        )


async def deliver_batch(batch: Sequence[Received]) -> list[Record]:
    return await _Delivery(batch).run()


class _Delivery:
    def __init__(self, batch: Sequence[Received]) -> None:
        self._first, self._unsettled = batch[0], dict.fromkeys(batch)
        self._records: dict[Attempt, Record] = {}
        # With less left, a call could be cut off through no fault of its messages.
        self._time_for_calls = batch[0].endpoint.limits.handler_time / 2
        self._parts = deque[Part]()
        # Copies under one key wait for the earlier ones, so that an inbox sees them as the duplicates.
        self._later_copies: list[Part] = []
        self._turns_that_fitted: int | None = None
        self._failed_together = set[Attempt]()
        self._bodies: dict[Attempt, Any] = {}
        self._search = BatchSearch(self._first.runtime.random.random())
        self._pauses = Pauses(self._search, self._finish)
        self._hook_turns = asyncio.Semaphore(_HOOKS_AT_ONCE)

    async def run(self) -> list[Record]:
        first = self._first
        locked_for = (first.delivery.locked_until or first.now() + RENEW_EVERY * 3) - first.now()
        # The host renews no lock of a batch.
        with renewing(first.runtime, self._renew, clamp(locked_for / 3, _SOONEST_RENEWAL, _LATEST_RENEWAL)):
            await self._admit()
            await self._probe_a_lasting_failure()
            await self._call_parts()
            for copies in self._later_copies:
                self._parts.append(await self._pauses.without_those_that_wait(copies))
                await self._call_parts()
        return list(self._records.values())

    async def _probe_a_lasting_failure(self) -> None:
        """If a message gets through alone, what refuses the others may be one of them."""
        suspects = [
            each for part in self._parts if part[1:] and any(map(needs_a_probe, part)) for each in part
        ]
        search = self._search
        for attempt in suspects:
            attempt.is_in_search |= may_meet_a_quota(attempt)
        for probe in (probes := search.probes(suspects, len(suspects))):
            self._parts = deque(without([probe], part) for part in self._parts)
            probe.is_in_search |= search.was_answered or search.got_past_a_quota
            await self._call([probe])
            # One is enough, unless it was given up. Then each of the others gets its last call alone too.
            is_enough = probe is probes[0] and search.was_answered
            record = self._records.get(probe)
            has_ended = record and record.step in (Step.DEAD_LETTER, Step.COMPLETE)
            if is_enough or not has_ended:
                break
        for attempt in suspects if search.was_heard else ():
            attempt.state = attempt.state._replace(failed_together=False)
            attempt.is_in_search |= search.was_answered

    async def _call_parts(self) -> None:
        while self._parts:
            if part := self._parts.popleft():
                await self._call(part)
        await self._pauses.after_all_parts()

    async def _renew(self) -> None:
        renewals = (each.runtime.settler.renew_message(each.delivery.lock_token) for each in self._unsettled)
        await asyncio.gather(*renewals, return_exceptions=True)

    async def _admit(self) -> None:
        ended: dict[Attempt, Call] = {}
        parts, copies = defaultdict[_Kind, list[Attempt]](list), defaultdict[str, int](int)
        for received in self._unsettled:
            endpoint = received.endpoint
            attempt = Attempt(received, state_of(received.delivery, endpoint.source, endpoint.retry_queue))
            activate(attempt)
            if amqp_body := received.delivery.message.amqp_body:
                # No policy may make it wait, since a copy would lack its body.
                failure = classify(unreadable_body(amqp_body[0]))
                ended[attempt] = Call(Failed(failure, attempt.started_at, None))
            elif not isinstance(admission := await admit(attempt), Admitted):
                ended[attempt] = Call(admission)
            elif attempt.state.probe:
                ended[attempt] = await call(attempt)
            elif error := self._decode(attempt):
                ended[attempt] = failed(attempt, error)
            else:
                state = attempt.state
                limit = state.batch_limit and batches.call_limit(attempt.situation(None, None))
                kind = _Kind(copies[attempt.key], limit, state.poll_state, state.search_until)
                parts[kind].append(attempt)
                copies[attempt.key] += bool(attempt.route.inbox)
        for kind in sorted(parts, key=lambda kind: kind.rank):
            line = self._later_copies if kind.earlier_copies else self._parts
            line.extend(_pieces(parts[kind], kind.limit or len(parts[kind])))
        await self._finish(ended)

    def _decode(self, attempt: Attempt) -> BaseException | None:
        try:
            self._bodies[attempt] = attempt.route.body(attempt.received.delivery, attempt.state)
        except (Exception, SystemExit) as error:
            return error
        return None

    async def _call(self, part: Part) -> None:
        search = self._search
        if search.calls and not search.was_answered and all(map(is_too_late_for_a_call, part)):
            await self._finish(dict.fromkeys(part, Call(OutOfTime())))
            return
        if search.calls and self._first.time_spent > self._time_for_calls:
            await self._pauses.come_back(part, len(part))
            return
        is_first, self._turns_that_fitted = not search.calls, None
        search.calls += 1
        try:
            made = await (
                call_once(part, self._call_with) if part[0].route.inbox else self._call_with(part, {})
            )
        finally:
            for attempt in part:
                attempt.outbox.discard()
        search.note_call(made)
        wait = self._pauses.wait_under_lock(part, made)
        if wait and self._first.time_spent + wait < self._time_for_calls:
            await self._first.runtime.clock.sleep(wait)
            # In halves, since one of its own messages may be what is refused.
            self._call_again(_halves(part))
            return
        paused = await self._pauses.after_call(part, made, self._parts)
        own, shared, spoiled = dict[Attempt, Call](), dict[Attempt, Call](), list[Attempt]()
        for attempt, one in zip(part, made, strict=True):
            if attempt in paused:
                continue
            # A later call has only what time the earlier ones left.
            was_short_of_time = one.was_cut_off and not is_first and isinstance(one.result, Failed)
            if one.result is SPOILED.result:
                spoiled.append(attempt)
            else:
                (shared if one.is_shared or was_short_of_time else own)[attempt] = one
        for attempt, one in own.items():
            is_throttled = isinstance(one.result, Failed) and batches.is_throttling(one.result.failure)
            if attempt.is_in_search and (is_throttled or isinstance(one.result, Skipped | Queued)):
                self._pauses.keep_searching(attempt, part)
        await self._finish(own)
        if self._turns_that_fitted:
            # As large a call would again use its turns and then be undone.
            self._call_again(_pieces(spoiled, batches.limit_after_cut_off(self._turns_that_fitted)))
        else:
            # If few were at fault, each further call would find only one more.
            is_one_more = len(part) - len(spoiled) == 1 and not is_first
            self._call_again(_halves(spoiled) if is_one_more else [spoiled])
        if shared:
            await self._after_shared_failure(shared)

    async def _call_with(self, attempts: Part, lent: Mapping[object, object]) -> Sequence[Call]:
        for attempt in attempts:
            # The handler may have changed the body that it had before.
            if attempt not in self._bodies and (error := self._decode(attempt)):
                return [failed(each, error) if each is attempt else SPOILED for each in attempts]
        # An inbox gives each its committed poll state, which a copy may not have had.
        if len({attempt.state.poll_state for attempt in attempts}) > 1:
            return [SPOILED] * len(attempts)
        activate(attempts[0])
        one_call = BatchCall(attempts, [self._bodies.pop(attempt) for attempt in attempts])
        made = await one_call.run(lent)
        self._turns_that_fitted = one_call.turns_that_fitted
        return made

    async def _after_shared_failure(self, calls: dict[Attempt, Call]) -> None:
        part, search = list(calls), self._search
        shared = search.shared_failure(calls)
        match batches.after_shared_failure(shared):
            case Next.ACCEPT:
                limit = batches.limit_after_cut_off(len(part)) if shared.was_cut_off else len(part)
                for attempt in part:
                    if shared.was_cut_off or (attempt.is_in_search and not search.everything_fails):
                        attempt.state = attempt.state._replace(batch_limit=limit)
                if batches.is_refusal(shared.failure) and not shared.was_cut_off:
                    self._failed_together.update(part)
                # One call is one sign of an incident, and only a message that has failed before gives it.
                witness = max(part, key=lambda attempt: attempt.state.failing_since is not None)
                await self._finish({a: c._replace(is_shared=a is not witness) for a, c in calls.items()})
            case Next.COME_BACK:
                await self._pauses.come_back(part, batches.limit_after_cut_off(len(part)))
            case Next.COME_BACK_ALONE:
                await self._pauses.come_back_alone(part, shared.failure)
            case Next.EACH_ALONE:
                self._call_again([[attempt] for attempt in part])
            case Next.HALVE:
                self._call_again(_halves(part))
                self._parts = deque(search.with_probes(self._parts))

    def _call_again(self, parts: Sequence[Part]) -> None:
        for part in parts:
            by_poll_state = defaultdict[str | None, list[Attempt]](list)
            for attempt in part:
                attempt.begin_again()
                by_poll_state[attempt.state.poll_state].append(attempt)
            self._parts.extend(by_poll_state.values())

    async def _finish(self, calls: Mapping[Attempt, Call]) -> None:
        if calls:
            await asyncio.gather(*map(self._finish_one, calls, calls.values()))

    async def _finish_one(self, attempt: Attempt, made: Call) -> None:
        received, is_done = attempt.received, isinstance(made.result, Succeeded)
        if isinstance(made.result, Failed):
            attempt.state = attempt.state._replace(failed_together=attempt in self._failed_together)
        may_run_hook = not is_done and attempt.route.on_dead_letter and is_final(attempt, made)
        async with self._hook_turns if may_run_hook else nullcontext():
            with received.runtime.observe(received.endpoint.source, received.delivery.trace_parent) as report:
                _, record = await finish(attempt, made, self._random_for(attempt, made))
                report(record)
                log(record)
        del self._unsettled[received]
        self._records[attempt] = record

    def _random_for(self, attempt: Attempt, made: Call) -> Random:
        """Messages draw the same wait, and so stay a batch, unless a quota has taken only some of them."""
        is_throttled = isinstance(made.result, Failed) and batches.is_throttling(made.result.failure)
        is_over_quota = is_throttled and self._search.has_succeeded and attempt not in self._failed_together
        if is_over_quota or isinstance(made.result, Succeeded):
            return attempt.received.runtime.random
        return Random(self._search.seed)


def _pieces(part: Part, size: int) -> list[Part]:
    return [part[start : start + size] for start in range(0, len(part), size)]


def _halves(part: Part) -> list[Part]:
    return [part[: len(part) // 2], part[len(part) // 2 :]]
