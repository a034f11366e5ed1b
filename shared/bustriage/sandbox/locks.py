"""How long the host keeps a delivery locked by itself."""

from datetime import datetime, timedelta

from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import Stored
from bustriage.sandbox.indexing import Trigger

# The host's default for sessionIdleTimeout.
_IDLE = timedelta(minutes=1)


class HostLocks:
    """It renews a message for a time after its delivery, a session after it was accepted, and no batch."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        # When each session's lock runs out, and when its latest delivery ended.
        self._locked_until: dict[tuple[Trigger, str | None], datetime] = {}
        self._ended_at: dict[tuple[Trigger, str | None], datetime] = {}

    def begin(self, trigger: Trigger, stored: Stored) -> None:
        if trigger.is_batch or not (trigger.endpoint and stored.lock_token):
            return
        now, session = self._broker.now(), (trigger, stored.message.session_id)
        until = self._broker.renew(stored.lock_token) + trigger.endpoint.limits.lock_renewal
        if trigger.sessions:
            is_still_open = session in self._ended_at and now - self._ended_at.pop(session) < _IDLE
            if not (is_still_open and self._locked_until[session] > now):
                self._locked_until[session] = until
            until = self._locked_until[session]
        self._broker.lock_until(stored.lock_token, until)

    def renewed(self, trigger: Trigger, stored: Stored, until: datetime) -> None:
        self._locked_until[trigger, stored.message.session_id] = until

    def end(self, trigger: Trigger, stored: Stored) -> None:
        if trigger.sessions and trigger.endpoint:
            self._ended_at[trigger, stored.message.session_id] = self._broker.now()
