"""`Endpoint`: an entity that the app reads, and what handles its messages."""

from dataclasses import dataclass

from bustriage.handlers.route import Routes
from bustriage.messages.message import Source
from bustriage.policy.deadlines import HostLimits
from bustriage.policy.policy import Policy


@dataclass(frozen=True, eq=False, kw_only=True)
class Endpoint:
    name: str
    source: Source
    # None for sessions, where a copy would break the order.
    retry_queue: str | None
    # Whether a dead letter holds back the rest of its session.
    holds_sessions: bool = False
    is_batch: bool = False
    connection: str
    # Its routes may have their own, but for what concerns the entity.
    policy: Policy
    limits: HostLimits
    routes: Routes

    @property
    def replay_queue(self) -> str | None:
        """Where a resume sends for a subscription, which nothing can be sent to. It has sessions too."""
        return self.source.retry_queue if self.holds_sessions and self.source.subscription else None

    @property
    def second_queue(self) -> str | None:
        """What its second trigger reads, if it has one."""
        return self.retry_queue or self.replay_queue

    @property
    def policies(self) -> list[Policy]:
        return [route.policy for route in self.routes.all()]

    def entity(self, name: str) -> Source:
        """The one that a delivery names: the source, or else the queue that its copies come on."""
        return self.source if name == str(self.source) else Source(name)
