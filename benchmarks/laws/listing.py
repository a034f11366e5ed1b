"""Notes what `sessions list` would say of a held session, beside what the broker holds."""

from collections.abc import Collection, Iterable

from benchmarks.laws.history import History, Job, Listing
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.sessions import Sessions


def note_listing(history: History, dead: Collection[Letter], active: Collection[Letter], at: float) -> None:
    """Both are of one session."""

    def jobs_of(letters: Iterable[Letter | None]) -> list[Job]:
        numbers = {each.message.properties.get("number") for each in letters if each}
        return [job for job in history.jobs if job.number in numbers]

    if jobs_of(dead):
        there = jobs_of([*dead, *active])
        (session,) = Sessions.among(dead, active, holds=True)
        named = [job.number for job in jobs_of([session.first])]
        counted = session.behind + len(named)
        there[0].listings.append(Listing(at, len(there), counted, next(iter(named), None), session.cause))
