"""Lets one call into its declared dependencies, or ends it there, and notes how each block ended."""

import asyncio
import threading
from collections import deque
from contextlib import nullcontext
from datetime import datetime, timedelta

from bustriage.classification.categories import Category, FailureType
from bustriage.classification.classifier import Classification, classify
from bustriage.handlers.dependency import Block, Entry, Postponed
from bustriage.messages.outgoing import may_have_no_copy
from bustriage.messages.state import Booking
from bustriage.pipeline.admit import admit_to_dependency
from bustriage.pipeline.attempt import Attempt
from bustriage.policy.decide import rate_too_low
from bustriage.policy.decision import Admitted, Failed, Queued, Skipped
from bustriage.policy.policy import ConfigurationError
from bustriage.policy.rates import TurnRequest
from bustriage.policy.waits import requested_wait

_MAX_ERRORS = 100


class Siblings:
    """What the gates of one batch call share."""

    def __init__(self) -> None:
        # Once one message has asked for a turn, sending a later one away could throw that one's work away.
        self.has_begun = False
        # By dependency: the end of a pause that it asked for in this call.
        self.pauses: dict[str, datetime] = {}


class DependencyGate:
    def __init__(
        self,
        attempt: Attempt,
        time_limit: timedelta,
        admitted: Admitted | None,
        siblings: Siblings | None = None,
    ) -> None:
        """`time_limit` counts from the start of the delivery. A hook has no admission."""
        # Once set, it decides the attempt, whatever the handler does with the exception.
        self.refusal: Skipped | Queued | Failed | None = None
        self.queued = timedelta(0)
        self.is_one_of_many, self._siblings = siblings is not None, siblings or Siblings()
        self._attempt = attempt
        self._received = attempt.received
        self._time_limit = time_limit
        self._admitted = admitted
        self._loop, self._loop_thread = attempt.outbox.loop, attempt.outbox.loop_thread
        self._entered = {admitted.trial_of} if admitted else set()
        self._rates: dict[str, float] = {}
        # Blocks that are entered together ask in turn, so that the later ones count as repeats.
        self._asking = asyncio.Lock()
        # For each dependency, the error that its latest block ended with, if any, and when.
        self._endings: dict[str, BaseException | None] = {}
        self.left_at: dict[str, datetime] = {}
        # Each belongs to the first block that it left, which is the innermost.
        self._errors: list[tuple[BaseException, str]] = []

    @property
    def had_turn(self) -> bool:
        return bool(self._rates)

    def enter_from_thread(self, entry: Entry) -> Block | None:
        if threading.get_ident() == self._loop_thread:
            raise ConfigurationError("An async handler must enter a dependency by async with")
        return self._attempt.outbox.run_on_loop(self.enter(entry))

    async def enter(self, entry: Entry) -> Block | None:
        # A sync handler may run a loop of its own.
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.to_thread(self.enter_from_thread, entry)
        async with self._asking:
            call_at = None if self.refusal else await self._ask(entry)
        if call_at and (wait := call_at - self._received.now()) > timedelta(0):
            self.queued += wait
            await self._received.runtime.clock.sleep(wait)
        if self.refusal:
            return None
        return self._received.runtime.clock.begin_call() if call_at else nullcontext()

    def leave(self, dependency: str, error: BaseException | None) -> None:
        self.left_at[dependency] = self._received.now()
        if error is None:
            self._endings[dependency] = None
        elif not isinstance(error, Postponed) and self.blamed_for(error) in (None, dependency):
            self._endings[dependency] = error
            self._errors = [*self._errors[-_MAX_ERRORS:], (error, dependency)]
            # The others in its call cannot wait for the end of that call to hear of it.
            if self.is_one_of_many and (
                until := self._end_of_pause(classify(error, now=self._received.now()))
            ):
                self._siblings.pauses[dependency] = until

    def blamed_for(self, error: BaseException) -> str | None:
        """The dependency whose block the error left, also if it was wrapped afterwards."""
        pending = deque([error] if self._errors else [])
        for _ in range(_MAX_ERRORS):
            if not pending:
                break
            error = pending.popleft()
            if blamed := next((dependency for left, dependency in self._errors if left is error), None):
                return blamed
            if isinstance(error, Postponed):
                continue
            members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
            pending.extend(filter(None, (*members, error.__cause__ or error.__context__)))
        return None

    async def share_answers(self, blamed: str | None) -> None:
        """Anything but a retryable failure shows that a dependency is up."""
        received, now = self._received, self._received.now()
        last_errors = {dependency: error for error, dependency in self._errors}
        for dependency, ending in self._endings.items():
            failure = classify(last_errors[dependency], now=now) if dependency in last_errors else None
            if failure and (until := self._end_of_pause(failure)):
                await self._pause(dependency, until)
            # One that failed the attempt is not up, even if another call to it went well.
            if not (failure and failure.retryable and (ending or dependency == blamed)):
                received.tracker.note_answer(dependency, self.left_at[dependency])

    async def lift_removed_rate(self) -> None:
        """After a call that went well. If it had no need of the turn that it queued for, nor has the line."""
        booking = self._attempt.state.booking
        if booking and booking.place and booking.dependency in self._endings.keys() - self._rates.keys():
            await self._received.runtime.trackers.rates.lift(booking.dependency)

    async def _ask(self, entry: Entry) -> datetime | None:
        """The time of its turn, if it has to wait for one."""
        may_postpone = self._admitted is not None and not self._is_failed_call(entry.error)
        is_last_call = self._admitted is not None and self._admitted.ending is not None
        if may_postpone and not is_last_call and entry.dependency not in self._entered:
            admission = self._behind_a_sibling(entry) or await admit_to_dependency(
                self._attempt, entry.dependency
            )
            if not isinstance(admission, Admitted):
                self.refusal = admission
                return None
            self._entered.add(entry.dependency)
        return None if entry.rate is None else await self._take_turn(entry, entry.rate, may_postpone)

    def _behind_a_sibling(self, entry: Entry) -> Queued | None:
        until = self._siblings.pauses.get(entry.dependency)
        if until and until > self._received.now():
            return Queued(self._attempt.state.booking_after_pause(entry.dependency, until))
        return None

    def _end_of_pause(self, failure: Classification) -> datetime | None:
        if failure.category is Category.TRANSIENT_THROTTLING and failure.retry_after:
            return self._received.now() + requested_wait(failure, self._attempt.route.policy)
        return None

    def _is_failed_call(self, error: BaseException | None) -> bool:
        """Postponing the message in the middle of one would hide it, though it must count as an attempt."""
        if not isinstance(error, Exception):
            return False
        failure = classify(error)
        # An unknown error from outside any block may be the handler's own flow, like a cache's KeyError.
        return failure.retryable and (failure.type is FailureType.TRANSIENT or bool(self.blamed_for(error)))

    async def _take_turn(self, entry: Entry, rate: float, may_postpone: bool) -> datetime | None:
        attempt, situation, dependency = self._attempt, self._attempt.situation(None, None), entry.dependency
        # Sent away, a part of a batch would die of its own search, while under its lock it cannot expire.
        cannot_leave = not may_postpone or (attempt.is_in_search and situation.is_last_chance)
        can_keep_a_place = not may_have_no_copy(self._received.delivery.message)
        is_repeat = dependency in self._rates or not self._admitted
        time_left = self._time_limit - self._received.time_spent
        if not (can_keep_a_place or cannot_leave or is_repeat):
            lock_left = self._received.waits_until - self._received.now()
            time_left = min(time_left, max(lock_left, timedelta(0)))
        request = TurnRequest(
            dependency=dependency,
            rate=rate,
            outer_rate=entry.outer_rate,
            time_left=time_left,
            is_repeat=is_repeat,
            waits_in_place=cannot_leave or not can_keep_a_place,
            can_keep_a_place=can_keep_a_place,
            follows_a_sibling=self.is_one_of_many and self._siblings.has_begun,
            is_session=situation.deadlines.is_in_session,
            is_released=attempt.state.is_released,
            booking=attempt.state.booking,
            last_chance=situation.last_chance,
        )
        self._siblings.has_begun = True
        turn = await self._received.runtime.trackers.rates.take_turn(request)
        if isinstance(turn, datetime):
            self._rates[dependency] = rate
            return turn
        if isinstance(turn, Booking):
            self.refusal = Queued(turn)
        else:
            ending = self._admitted.ending if self._admitted else None
            self.refusal = rate_too_low(request, self._time_limit, attempt.started_at, ending)
        return None

    async def _pause(self, dependency: str, until: datetime) -> None:
        if rate := self._rates.get(dependency):
            await self._received.runtime.trackers.rates.pause(dependency, rate, until)
        else:
            self._received.tracker.note_pause(dependency, until, self._received.now())
