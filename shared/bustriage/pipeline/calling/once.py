"""Calls with an inbox: claim the keys, call, commit, send, and mark what was sent."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import cast

from bustriage.classification.categories import Category
from bustriage.classification.errors import MessageProcessingError
from bustriage.handlers.faults import as_outage
from bustriage.handlers.inbox import BaseInbox, InboxEntry, StoredSend, Transaction
from bustriage.handlers.key import content_hash, scoped
from bustriage.handlers.outbox import deliver
from bustriage.pipeline.attempt import Attempt, Work
from bustriage.pipeline.calling.outcome import Call, failed, share_errors
from bustriage.policy.deadlines import MOMENT
from bustriage.policy.decision import SUCCEEDED, Succeeded, Unfinished

# Calls the handler for some attempts, with these resources. It gives what came of each.
CallWith = Callable[[Sequence[Attempt], Mapping[object, object]], Awaitable[Sequence[Call]]]

_DUPLICATE = Call(SUCCEEDED, is_duplicate=True)
_CONFLICT = (
    "Another message with this key, but a different body, has been handled. "
    "Look at its producer, or make key= tell the two apart"
)


async def call_once(attempts: Sequence[Attempt], call_with: CallWith) -> Sequence[Call]:
    """All the attempts are of one route, and no two have the same key."""
    return await _Round(attempts).run(call_with)


async def look_up(attempt: Attempt) -> bool:
    """Finds out whether its work is committed, if the database answers. True if nothing is left to do."""
    received, key = attempt.received, inbox_key(attempt)
    clock, body_hash = received.runtime.clock, content_hash(attempt.content_to_compare)
    with suppress(Exception):
        async with (
            clock.timeout(received.endpoint.limits.hook_time(received.time_spent)),
            _inbox_of(attempt).transaction(clock) as transaction,
        ):
            entry = (await transaction.claim({key: body_hash}))[key]
        attempt.work = _work_of(attempt, entry, body_hash)
        return attempt.work is Work.COMMITTED and not entry.unsent
    return False


def inbox_key(attempt: Attempt) -> str:
    return scoped(attempt.received.endpoint.source, attempt.route.message_type, attempt.key)


class _Round:
    def __init__(self, attempts: Sequence[Attempt]) -> None:
        self._attempts = {inbox_key(attempt): attempt for attempt in attempts}
        self._hashes = {
            key: content_hash(attempt.content_to_compare) for key, attempt in self._attempts.items()
        }
        self._inbox, self._received = _inbox_of(attempts[0]), attempts[0].received
        self._clock = self._received.runtime.clock
        self._calls: dict[str, Call] = {}
        self._unsent: dict[str, Sequence[StoredSend]] = {}

    async def run(self, call_with: CallWith) -> Sequence[Call]:
        for attempt in self._attempts.values():
            attempt.work = Work.UNKNOWN
        async with AsyncExitStack() as turns, AsyncExitStack() as until_committed:
            try:
                async with self._time_limit():
                    await turns.enter_async_context(self._inbox.turns.take(self._attempts, self._clock))
                    transaction = await until_committed.enter_async_context(self._transaction())
                    entries = await transaction.claim(self._hashes)
            except Exception as error:
                failure = as_outage("The inbox could not be read", error)
                share_errors(attempts := list(self._attempts.values()))
                return [failed(attempt, failure, is_shared=len(attempts) > 1) for attempt in attempts]
            to_call = {key: entries[key] for key in self._attempts if self._needs_call(key, entries[key])}
            await self._call_and_commit(transaction, to_call, call_with)
            await until_committed.aclose()
            await self._forget_failed_jobs(to_call)
            if self._unsent:
                await self._send()
        self._inbox.purge_if_due(self._clock, self._received.runtime.background, len(to_call))
        return [self._calls[key] for key in self._attempts]

    def _needs_call(self, key: str, entry: InboxEntry) -> bool:
        attempt = self._attempts[key]
        attempt.work = _work_of(attempt, entry, self._hashes[key])
        if attempt.work is Work.ANOTHERS:
            conflict = MessageProcessingError(Category.PERMANENT_BUSINESS_RULE, _CONFLICT)
            self._calls[key] = failed(attempt, conflict)
            return False
        if entry.commits and not entry.is_done:
            # Whichever copy comes goes on from the latest poll that was committed.
            attempt.state = attempt.state._replace(polls=entry.polls, poll_state=entry.poll_state)
        if entry.unsent:
            self._unsent[key] = entry.unsent
        if entry.is_done or entry.unsent:
            goes_on = Call(Unfinished(MOMENT, entry.poll_state or "{}"))
            self._calls[key] = _DUPLICATE if entry.is_done else goes_on
            return False
        attempt.outbox.keep_back(entry.commits)
        return True

    async def _call_and_commit(
        self, transaction: Transaction, entries: Mapping[str, InboxEntry], call_with: CallWith
    ) -> None:
        attempts = [self._attempts[key] for key in entries]
        if attempts:
            calls = await call_with(attempts, transaction.lend([attempt.outbox for attempt in attempts]))
            self._calls |= zip(entries, calls, strict=True)
        done = {key: after for key, entry in entries.items() if (after := self._entry_after(key, entry))}
        if attempts and not done:
            return
        try:
            async with self._time_limit():
                await transaction.commit(done)
        except Exception as error:
            share_errors(attempts)
            for key in done:
                # The answer may be all that was lost.
                self._attempts[key].work = Work.UNKNOWN
                self._calls[key] = failed(
                    self._attempts[key], error, self._calls[key], is_shared=len(done) > 1
                )
            return
        for key, entry in done.items():
            self._attempts[key].work = Work.COMMITTED if entry.is_done else Work.NOT_COMMITTED
            if entry.unsent:
                self._unsent[key] = entry.unsent

    def _entry_after(self, key: str, entry: InboxEntry) -> InboxEntry | None:
        """None if the call left nothing to commit."""
        attempt, result, commits = self._attempts[key], self._calls[key].result, entry.commits + 1
        if not isinstance(result, Succeeded | Unfinished):
            return None
        sends = [StoredSend(commits, at, *send) for at, send in enumerate(attempt.outbox.hand_over())]
        if isinstance(result, Succeeded):
            return InboxEntry(self._hashes[key], commits, is_done=True, unsent=sends)
        return InboxEntry(
            self._hashes[key], commits, False, attempt.state.polls + 1, result.poll_state, sends
        )

    async def _forget_failed_jobs(self, entries: Mapping[str, InboxEntry]) -> None:
        for key, entry in entries.items():
            has_failed = not isinstance(self._calls[key].result, Succeeded | Unfinished)
            if entry.poll_state and has_failed and self._attempts[key].notes.restarts_polling:
                # If this fails, the next attempt polls the old job, and finds again that it has failed.
                with suppress(Exception):
                    async with self._time_limit(), self._transaction() as transaction:
                        await transaction.forget_poll(key)

    async def _send(self) -> None:
        sent: dict[str, list[StoredSend]] = {key: [] for key in self._unsent}
        errors: dict[str, Exception] = {}

        async def send_for(key: str) -> None:
            refusing = set[str]()
            for send in self._unsent[key]:
                # So that the messages to one entity keep their order.
                if send.entity.lower() not in refusing:
                    if error := await deliver(self._received.runtime.sender, send.entity, send.message):
                        refusing.add(send.entity.lower())
                        errors.setdefault(key, error)
                    else:
                        sent[key].append(send)

        with suppress(TimeoutError):
            async with self._time_limit():
                await asyncio.gather(*map(send_for, self._unsent))
        unmarked = await self._mark(sent)
        for key, sends in self._unsent.items():
            if left := len(sends) - len(sent[key]):
                what = f"The work is committed, but {left:,} of its messages are not sent"
                failure = as_outage(what, errors.get(key, TimeoutError()))
            elif unmarked:
                what = "The work is committed and its messages are sent, but the inbox could not note that"
                failure = as_outage(what, unmarked)
            else:
                continue
            self._calls[key] = failed(self._attempts[key], failure, self._calls[key])

    async def _mark(self, sent: Mapping[str, Sequence[StoredSend]]) -> Exception | None:
        try:
            if any(sent.values()):
                async with self._time_limit(), self._transaction() as transaction:
                    await transaction.mark_sent(sent)
        except Exception as error:
            return error
        return None

    def _transaction(self) -> AbstractAsyncContextManager[Transaction]:
        return self._inbox.transaction(self._clock)

    def _time_limit(self) -> AbstractAsyncContextManager[object]:
        left = self._received.endpoint.limits.handler_time_left(self._received.time_spent)
        return self._clock.timeout(left)


def _inbox_of(attempt: Attempt) -> BaseInbox:
    inbox = attempt.route.inbox
    assert inbox
    given = attempt.received.runtime.shared_resources.given
    return cast(BaseInbox, given.get(type(inbox), inbox))


def _work_of(attempt: Attempt, entry: InboxEntry, body_hash: str) -> Work:
    # An operator may have repaired the body of a job that is not finished.
    is_repaired = attempt.state.resubmits and not entry.is_done
    if entry.commits and entry.body_hash != body_hash and not is_repaired:
        return Work.ANOTHERS
    return Work.COMMITTED if entry.is_done else Work.NOT_COMMITTED
