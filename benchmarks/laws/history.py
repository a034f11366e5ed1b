"""What the handlers, their services and the broker saw in one run. The laws are judged by this alone."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from benchmarks.laws.cargo import Cramped
from benchmarks.laws.scenario import POLICIES, UNKNOWN, Queue, Route, Scenario, Use, Wave
from bustriage import Policy

# A declared dependency: its name, and its key if it has one.
Key = tuple[str, int | None]


@dataclass
class Call:
    """One call that a service answered."""

    job: "Job" = field(repr=False)
    use: Use
    began: float
    ended: float
    # None for an ordinary answer.
    status: int | None = None
    retry_after: float = 0

    @property
    def is_retryable_failure(self) -> bool:
        return self.status not in (None, 400)

    @property
    def is_ambiguous(self) -> bool:
        return self.status in (500, UNKNOWN)


@dataclass
class Delivery:
    began: float
    count: int
    ended: float = 0
    had_mishap: bool = False
    hook_began: bool = False
    # The description, if it ended in a dead letter. After a crash a message can have two.
    letter_text: str = ""
    letter_has_key: bool = False


@dataclass
class Run:
    """One run of a handler."""

    delivery: Delivery
    began: float
    ended: float = 0
    outcome: Literal["done", "poll", "failed", "held", "cut off"] = "cut off"
    failed_call: Call | None = None
    # The block that it was not let into.
    held_at: Use | None = None


class Effect(NamedTuple):
    """A row that a handler wrote in its inbox's transaction."""

    work: int
    poll: int
    is_last: bool
    sent: frozenset[str]
    # When it was committed.
    at: float = 0


class Listing(NamedTuple):
    """What the tools said of a held session."""

    at: float
    # How many of its messages were on the broker, and how many it said.
    there: int
    counted: int
    # The message that it said the session waits for.
    named: int | None
    cause: str


@dataclass(eq=False)
class Job:
    """One message as its producer sent it, with all its copies."""

    number: int
    wave: Wave
    queue: Queue
    route: Route
    place: tuple[int, int]
    sent_at: float
    tenant: int
    # Its body. A producer's repeat has that of the first.
    work: int
    is_unreadable: bool = False
    deliveries: list[Delivery] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    # For each copy that was stored, the id of the message that it was made from.
    copied_from: list[str | None] = field(default_factory=list)
    # The bodies that its handler passed to `ctx.send` in runs that came to their end.
    promised: set[str] = field(default_factory=set)
    outcome: str = "pending"
    letter_reason: str = ""
    letter_text: str = ""
    # The delivery in which the app dead-lettered it. None if the broker did, or nobody.
    given_up_in: Delivery | None = None
    # It was a dead letter of a held session, which an operator sent back or dropped.
    was_held: bool = False
    skipped_at: float | None = None
    resumes: int = 0
    # When a resume stopped at it, since it could not be sent.
    stopped_at: float | None = None
    # Those made while it was the earliest of its session on the broker.
    listings: list[Listing] = field(default_factory=list)
    # What the app allowed, when a resume asked to skip or repair it, that an unfinished one rules out.
    second_changes: list[str] = field(default_factory=list)
    seen_subjects: set[str | None] = field(default_factory=set)
    # The producer's properties that its handler saw with another value, or that a copy has as another type.
    altered: set[str] = field(default_factory=set)

    @property
    def policy(self) -> Policy:
        return POLICIES[self.route.policy]

    @property
    def session(self) -> int | None:
        return self.work % self.queue.sessions if self.queue.sessions else None

    @property
    def subject(self) -> str | None:
        """In a batch only some have one, so that the host mixes them up."""
        return (None if self.number % 2 else f"s{self.number}") if self.queue.batch else str(self.place[1])

    @property
    def is_cramped(self) -> bool:
        return self.wave.cargo in get_args(Cramped)

    @property
    def cannot_keep_its_state(self) -> bool:
        """So it waits only as long as its locks last."""
        return self.is_cramped and bool(self.queue.sessions or self.wave.cargo != "no room in a session")

    @property
    def mishaps(self) -> int:
        return sum(delivery.had_mishap for delivery in self.deliveries)

    @property
    def ended(self) -> float:
        return max((delivery.ended for delivery in self.deliveries), default=self.sent_at)

    def key_for(self, use: Use) -> Key:
        return use.service, self.tenant if use.by_tenant else None


@dataclass
class History:
    scenario: Scenario
    jobs: list[Job] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    declared_calls: defaultdict[Key, list[Call]] = field(default_factory=lambda: defaultdict(list))
    # The bodies on the queue that the handlers send to, which detects duplicates.
    received: set[str] = field(default_factory=set)
    effects: list[Effect] = field(default_factory=list)
    rated_entries: int = 0
    table_requests: int = 0
    # Deliveries that open or close a resume.
    receipts: int = 0
    # By queue and session: when another tool first removed a letter or a receipt.
    tampered_at: dict[tuple[int, int | None], float] = field(default_factory=dict)

    def copies_of(self, job: Job) -> list[Job]:
        return [other for other in self.jobs if other.work == job.work]
