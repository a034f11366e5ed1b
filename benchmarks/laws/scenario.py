"""One case for the simulation, as plain data. Times are seconds into the run, and defaults are harmless."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from benchmarks.laws.cargo import Cargo
from bustriage import Policy
from bustriage.messages.message import Source

START = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE, HOUR = 60, 3600
# Stands for an error that no rule knows.
UNKNOWN = 0

POLICIES = {
    "default": Policy(),
    "restated": Policy(min_retry_window=timedelta(hours=6)),
    "three attempts": Policy(max_attempts=3),
    "two attempts": Policy(max_attempts=2, min_retry_window=timedelta(hours=2)),
    "one attempt": Policy(max_attempts=1),
    "one hour": Policy(min_retry_window=timedelta(hours=1), max_delay=timedelta(minutes=5)),
    "hot": Policy.hot(),
    "no bugs": Policy(detect_bugs=False, min_retry_window=timedelta(hours=2)),
    "never postponed": Policy(max_postponement=timedelta(0)),
    "postponed longer": Policy(min_retry_window=timedelta(minutes=20), max_postponement=timedelta(hours=2)),
}


EntityKind = Literal["plain", "partitioned", "forwards its dead letters"]


class Use(BaseModel, frozen=True):
    """How a handler calls one service."""

    service: str
    is_declared: bool = False
    by_tenant: bool = False
    times: int = 1
    # The later uses happen inside this one's block.
    encloses: bool = False
    # Its normal answer is a 404, which the handler catches outside the block.
    answers_404: bool = False


class Route(BaseModel, frozen=True):
    uses: tuple[Use, ...] = ()
    policy: str = "default"
    polls: int = 0
    # Its job fails once, and is begun again.
    restarts: bool = False
    sends: bool = False
    has_hook: bool = False
    has_inbox: bool = False
    # Where its services are called. In a resource, their faults are failures to open or to close.
    calls_in: Literal["handler", "opening", "closing"] = "handler"


class Queue(BaseModel, frozen=True):
    routes: tuple[Route, ...] = (Route(),)
    # How many sessions its messages are spread over.
    sessions: int = 0
    router: Literal["subject", "function that sends"] = "subject"
    holds: bool = False
    # It is a subscription, so the copies of a resume come on another entity than the producer's messages.
    is_on_topic: bool = False
    entity: EntityKind = "plain"
    # How a batch handler calls its services and reports a failure. It has one route and no sessions.
    batch: Literal["names it", "raises", "calls for all"] | None = None

    @property
    def is_held(self) -> bool:
        """After a dead letter."""
        return bool(self.sessions and self.holds)

    @property
    def is_refused(self) -> bool:
        """It should hold its sessions and cannot."""
        return self.is_held and self.entity != "plain"


class Wave(BaseModel, frozen=True):
    """Messages that are alike. `queue` and `route` count round, so that removing one leaves a valid case."""

    queue: int = 0
    route: int = 0
    begins: float = 0
    count: int = 1
    every: float = 0
    tenants: int = 1
    life: float | None = None
    # The status that these messages alone get from their last service, for ever.
    flaw: int | None = None
    # To a route with an inbox, the producer sends each a second time, this much later.
    repeats_after: float | None = None
    # In a held session or a batch, one in so many has a body that the host cannot read.
    unreadable_every: int | None = None
    cargo: Cargo | None = None


class Outage(BaseModel, frozen=True):
    service: str
    lasts: float
    status: int = 503
    begins: float = 0
    tenant: int | None = None
    share_of_calls: float = 1
    # Seconds down, then seconds up, over and over.
    flaps: tuple[float, float] | None = None
    fails_after: float = 0
    retry_after: float | None = None


class Limit(BaseModel, frozen=True):
    """A service's `rate`, which the handlers declare, or its quota, which it enforces by 429."""

    service: str
    rate: float | None = None
    calls_a_minute: int | None = None


class Scenario(BaseModel, frozen=True):
    seed: int = 0
    queues: tuple[Queue, ...] = (Queue(),)
    waves: tuple[Wave, ...] = ()
    outages: tuple[Outage, ...] = ()
    limits: tuple[Limit, ...] = ()
    instances: int = 1
    restart_every: float | None = None
    # When the app is deployed again, and by how much that multiplies its rates.
    redeploy: tuple[float, float] | None = None
    # Of the first instance of each trigger.
    skew: float = 0
    table_down: tuple[float, float] | None = None
    table_latency: float = 0
    # The chance of a crash, a lost lock, a refusal, a lost reply or a hang at each step of a delivery.
    mishap_chance: float = 0
    timeout_minutes: int = 10
    # Otherwise the host sends a batch as arrays, with their texts mixed up.
    sends_whole_messages: bool = True
    # How often an operator resumes held sessions, and may be interrupted. In the end one always does.
    resume_every: float | None = None

    def source(self, index: int) -> Source:
        return Source(f"queue{index}", "work" if self.queues[index].is_on_topic else None)

    def queue_of(self, wave: Wave) -> int:
        return wave.queue % len(self.queues)

    def route_of(self, wave: Wave) -> int:
        queue = self.queues[self.queue_of(wave)]
        return wave.route % (1 if queue.batch else len(queue.routes))

    def rate_of(self, use: Use) -> float | None:
        """Before any redeploy."""
        rates = (limit.rate for limit in self.limits if limit.service == use.service)
        return next(rates, None) if use.is_declared else None
