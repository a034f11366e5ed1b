"""How a session's message waits: in place under its lock, and across deliveries by being abandoned."""

from datetime import datetime, timedelta
from enum import Enum, auto

from bustriage.messages.outgoing import abandon_properties
from bustriage.pipeline import settling
from bustriage.pipeline.attempt import Received
from bustriage.pipeline.renewing import RENEW_EVERY
from bustriage.pipeline.settling import Settlement
from bustriage.pipeline.true_size import as_stored
from bustriage.policy.decision import Wait
from bustriage.ports import LockLostError

_MOST_SESSIONS_REMEMBERED = 1000


class Stayed(Enum):
    """Why a message is still in this delivery's hands."""

    UNTIL_DUE = auto()
    FOR_LACK_OF_ROOM = auto()


async def wait_in_place(received: Received, wait: Wait) -> Settlement | Stayed:
    """If this delivery cannot last that long, the message is abandoned with its state instead."""
    # Lost locks may have used up the deliveries that the wait was planned over.
    until = min(wait.at, received.deadlines.lock_window_end or wait.at)
    has_lock = await keep_lock(received, min(until, received.waits_until))
    if has_lock and until <= received.waits_until:
        return Stayed.UNTIL_DUE
    stored = await as_stored(received)
    properties = abandon_properties(stored.delivery, received.endpoint.source, wait.state, until)
    if has_lock and properties is None and not stored.problem:
        return Stayed.FOR_LACK_OF_ROOM
    # Even if the lock seems lost: only the lock token tells for sure, and it saves the state if not.
    settlement = await settling.abandon(received.runtime, received.delivery.lock_token, properties or {})
    return settlement._replace(is_abandoned=True, scheduling_error=stored.problem)


async def keep_lock(received: Received, until: datetime) -> bool:
    """False means that the session may have passed to someone else, so no attempt may follow."""
    clock = received.runtime.clock
    ends = clock.now() + (until - received.now())
    while True:
        await clock.sleep(max(min(ends - clock.now(), RENEW_EVERY), timedelta(0)))
        if not await renew(received):
            return False
        if clock.now() >= ends:
            return True


async def renew_if_due(received: Received) -> None:
    """The host stops renewing a fixed time after it accepted the session, however busy that is."""
    times, now = received.holds.renewed_at, received.runtime.clock.now()
    times[received.session] = since = times.pop(received.session, now)
    if len(times) > _MOST_SESSIONS_REMEMBERED:
        del times[next(iter(times))]
    if now - since >= RENEW_EVERY:
        await renew(received)


async def renew(received: Received) -> bool:
    """False if the lock is lost."""
    clock = received.runtime.clock
    try:
        async with clock.timeout(RENEW_EVERY / 4):
            await received.runtime.settler.renew_session(received.session)
        received.holds.renewed_at[received.session] = clock.now()
    except LockLostError:
        return False
    except Exception:
        pass  # the host's own renewal may still hold the lock
    return True
