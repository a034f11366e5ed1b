"""One handler's held and failing sessions, from a reading of all its messages."""

from dataclasses import dataclass, field

from bustriage.operations.letters.sessions import Session, Sessions
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Location
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.progress import Job


@dataclass
class SessionList:
    location: Location
    sessions: list[Session] = field(default_factory=list)
    # What was not read.
    gaps: list[str] = field(default_factory=list)

    async def read(self, namespace: Namespace, job: Job | None = None) -> None:
        location, found = self.location, Sessions(holds=self.location.holds)
        dead = Reading(namespace, location.queues("dead"), job)
        async for letter in dead.letters():
            found.add_dead(letter)
        active = Reading(namespace, [*location.queues("active"), *location.queues("waiting")], job)
        async for letter in active.letters():
            found.add_active(letter)
        self.sessions, self.gaps = found.troubled(), dead.gaps + active.gaps
