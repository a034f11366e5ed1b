"""Watches a few resubmitted messages before the rest are sent."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from azure.servicebus.exceptions import ServiceBusError

from bustriage.classification.classifier import classify
from bustriage.classification.redaction import redact
from bustriage.operations.dead_letter_queue import peek_all
from bustriage.operations.dead_letters import DeadLetters, Selection, Target
from bustriage.operations.letter import Letter

_PAUSE = timedelta(seconds=1)


def split(targets: Sequence[Target], count: int) -> tuple[list[Target], list[Target]]:
    """Canaries, taken from each fingerprint in turn since one fault says nothing of another, and the rest."""
    seen, turns = Counter[str](), {}
    for target in targets:
        turns[target] = seen[target.fingerprint]
        seen[target.fingerprint] += 1
    chosen = set(sorted(targets, key=turns.__getitem__)[:count])
    return [t for t in targets if t in chosen], [t for t in targets if t not in chosen]


async def watch(
    letters: DeadLetters, queue: str, sent: set[tuple[str, int]], timeout: timedelta
) -> str | None:
    """Why not to go on, or None if every canary has left the queue and none is a dead letter."""

    def is_canary(letter: Letter) -> bool:
        return (letter.idempotency_key, letter.count("resubmits")) in sent

    deadline = letters.clock.now() + timeout
    try:
        async with letters.client.get_queue_receiver(queue) as receiver:
            while True:
                copies = (Letter.read(str(letters.source), queue, m) async for m in peek_all(receiver))
                waiting = [copy async for copy in copies if is_canary(copy)]
                if failed := next((copy for copy in waiting if copy.count("attempts")), None):
                    return f"Canary {failed.message_id} failed again: {failed.own('category')}"
                if not waiting or letters.clock.now() >= deadline:
                    break
                letters.report(f"Watching {len(waiting)} canaries")
                await letters.clock.sleep(_PAUSE)
    except ServiceBusError as error:
        return f"The canaries cannot be watched on '{queue}': {classify(error).message}"
    # Only now: a message that left the queue after this look would be missed.
    async for letter, _ in letters.peek(Selection()):
        if is_canary(letter):
            why = redact(letter.description, limit=300)
            return f"Canary {letter.message_id} failed again: {letter.category}: {why}"
    if waiting:
        return f"{len(waiting)} canaries had not finished in time. Is the app running?"
    return None
