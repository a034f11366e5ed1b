"""`Attempt`: one try at one message, which each step of the pipeline is given."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from time import monotonic
from types import GeneratorType
from typing import Protocol

from bustriage.handlers import probe
from bustriage.handlers.context import Context, Notes
from bustriage.handlers.dependency import Gate, NoGate
from bustriage.handlers.endpoint import Endpoint
from bustriage.handlers.functions.body import decoded
from bustriage.handlers.key import scoped
from bustriage.handlers.outbox import Outbox
from bustriage.handlers.sending import encode
from bustriage.health.holds import Holds
from bustriage.messages.body import Body
from bustriage.messages.message import Delivery
from bustriage.messages.state import RetryState
from bustriage.pipeline.call_errors import CallErrors, Seen
from bustriage.pipeline.runtime import Runtime
from bustriage.policy.deadlines import Deadlines
from bustriage.policy.decision import ADMITTED
from bustriage.policy.situation import Situation
from bustriage.redaction.text import is_text


class Received:
    """A delivery in this instance's hands. Under a session's lock it may have several attempts."""

    def __init__(self, endpoint: Endpoint, delivery: Delivery, runtime: Runtime) -> None:
        self.endpoint = endpoint
        self.delivery = delivery
        self.runtime = runtime
        self.tracker = runtime.trackers.of(endpoint.source)
        self._time = runtime.trackers.table.time
        self._time.note_past(delivery.enqueued_at)
        # By this machine's clock, which unlike `now` is never corrected in the middle of a delivery.
        self._began = runtime.clock.now()
        # A session's message has no room for its state, so it cannot go on in another delivery.
        self.is_too_full = False

    def now(self) -> datetime:
        return self._time.now()

    @property
    def time_spent(self) -> timedelta:
        return self.runtime.clock.now() - self._began

    def countdown(self, time_limit: timedelta) -> Callable[[], timedelta]:
        """`time_limit` counts from the start of the delivery. It runs out even if the clock stands still."""
        whole, began = time_limit - self.time_spent, monotonic()
        return lambda: min(time_limit - self.time_spent, whole - timedelta(seconds=int(monotonic() - began)))

    @property
    def received_at(self) -> datetime:
        return self._began + self._time.correction

    @property
    def session(self) -> str:
        return self.delivery.message.session_id or ""

    @property
    def holds(self) -> Holds:
        return self.runtime.trackers.holds_of(self.endpoint.source, self.endpoint.connection)

    @property
    def waits_until(self) -> datetime:
        """How long a session's message can wait in this delivery."""
        return self.received_at + self.endpoint.limits.lock_wait

    @property
    def is_last_wait(self) -> bool:
        """Whether a session's message has to end in this delivery."""
        return (self.deadlines.lock_window_end or self.waits_until) <= self.waits_until

    @property
    def deadlines(self) -> Deadlines:
        endpoint, delivery = self.endpoint, self.delivery
        if endpoint.retry_queue:
            return Deadlines(is_last_delivery=delivery.delivery_count >= endpoint.policy.max_delivery_count)
        if self.is_too_full:
            return Deadlines(lock_window_end=self.waits_until)
        last_chance = endpoint.limits.last_chance_in_session(delivery, self.received_at, endpoint.policy)
        return Deadlines(lock_window_end=last_chance)


class Work(Enum):
    """What the inbox has under a message's key."""

    NOT_COMMITTED = auto()
    COMMITTED = auto()
    # That of a message with a different body.
    ANOTHERS = auto()
    UNKNOWN = auto()


class Order(Protocol):
    """Of a session that is held after a dead letter. Each is false if what it needs could not be stored."""

    async def before_dead_letter(self) -> bool: ...
    async def note_success(self) -> bool: ...


class Attempt:
    def __init__(self, received: Received, state: RetryState, order: Order | None = None) -> None:
        self.order = order
        self.received = received
        self.state = state
        self.started_at = received.now()
        # A router's `by` function and the handler share these.
        self.outbox = Outbox(received.runtime.sender, received.delivery, state)
        self.notes = Notes()
        self.admitted = ADMITTED
        # Its batch was split, in this delivery or an earlier one.
        self.is_in_search = state.batch_limit is not None
        # Set for a call with other messages, whose values its errors may hold too.
        self.call_errors: CallErrors | None = None
        self.key = state.idempotency_key
        self.route = received.endpoint.routes.choose(received.delivery, state, self._context_for_routing)
        if state.probe:
            self.route = self.route._replace(policy=probe.POLICY, on_dead_letter=None, inbox=None)
        elif self.route.key:
            self._find_key()
        self.work = Work.UNKNOWN if self.route.inbox else Work.NOT_COMMITTED

    def begin_again(self) -> None:
        """For another call in a smaller part of its batch. What it sends gets the same ids as before."""
        self.outbox = Outbox(self.received.runtime.sender, self.received.delivery, self.state)
        self.notes, self.is_in_search = Notes(), True
        if self.route.key:
            self._find_key()

    @property
    def keyed_state(self) -> RetryState:
        """As user code sees it. The pipeline follows each copy by a key of its own."""
        is_own = self.key == self.state.idempotency_key
        return self.state if is_own else self.state._replace(idempotency_key=self.key)

    @cached_property
    def seen(self) -> Seen:
        """As the handler sees it, which is what an error can echo or be blamed on."""
        content = self._decoded()
        # A binary record can happen to decode as UTF-16, which would hide its words.
        return Seen(self._as_bytes(content, keeps_binary=True), self.received.delivery.message, content)

    @property
    def content_to_compare(self) -> bytes:
        """The same for every copy. An object from `decode=` may have a default such as a new id."""
        content = self._decoded()
        return self._as_bytes(content if isinstance(content, bytes | str | dict | list) else None)

    def _decoded(self) -> object:
        """Anew, since the handler may have changed its own. None if that fails."""
        with suppress(Exception, SystemExit):
            content = decoded(self.received.delivery.message.body, self.route.decode)
            # It could be read only once.
            return tuple(content) if isinstance(content, GeneratorType | map) else content
        return None

    def _as_bytes(self, content: object, *, keeps_binary: bool = False) -> bytes:
        """The message's own body, if there is no content or it cannot be written."""
        body = self.received.delivery.message.body
        with suppress(Exception, SystemExit):
            if content is not None:
                read = Body(body := encode(content))
                body = read.content if keeps_binary and not is_text(read.content) else read.text.encode()
        return body

    def context(self, gate: Gate, time_limit: timedelta) -> Context:
        """`time_limit` counts from the start of the delivery."""
        delivery, left = self.received.delivery, self.received.countdown(time_limit)
        return Context(delivery, self.keyed_state, self.started_at, self.outbox, gate, self.notes, left)

    def _find_key(self) -> None:
        received, route = self.received, self.route
        try:
            found = route.key_of(received.delivery, self.state, self._context_for_routing)
        except Exception as error:
            self.route = route._replace(key_error=error, inbox=None)
            if route.inbox:
                self.outbox.keep_back(commits=0)
        else:
            self.key = scoped(received.endpoint.source, route.message_type, found)
            self.outbox.state = self.keyed_state

    def _context_for_routing(self) -> Context:
        spent = self.received.time_spent
        return self.context(NoGate(), spent + self.received.endpoint.limits.handler_time_left(spent))

    def situation(self, cause: str | None, declared: str | None) -> Situation:
        """As of now, with what is known of that cause and that declared dependency."""
        received, route = self.received, self.route
        health = received.tracker.health(route.name, cause, declared)
        return Situation(self.state, route.policy, received.deadlines, health, received.now())
