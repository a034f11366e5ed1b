"""Proves, through the real host, that dead-lettering and a delayed retry work."""

from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from azure.servicebus.aio import ServiceBusClient

from bustriage.adapters.servicebus.sender import SdkSender
from bustriage.handlers import probe
from bustriage.messages.message import DESCRIPTION, REASON, Message
from bustriage.messages.properties import VERSION, prefixed, read_time
from bustriage.operations.changes.plan import Target, locked
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.connection import Namespace
from bustriage.operations.namespace.location import Location
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.problems import OperationError
from bustriage.operations.progress import Job

# A probe that no app picks up expires into the dead-letter queue, where a later run removes it.
LIFE = timedelta(minutes=15)
_PAUSE = timedelta(seconds=1)


@dataclass(frozen=True)
class ProbeResult:
    probe: str
    passed: bool
    detail: str


async def smoke(namespace: Namespace, location: Location, timeout: timedelta) -> list[ProbeResult]:
    """Probes go straight to the retry queue, which no other subscriber reads."""
    if location.sessions:
        raise OperationError(f"'{location}' has sessions, which a probe would hold")
    if not (retry_queue := location.retry_queue):
        raise location.no_retry_queue("to send probes to")
    clock, sent = namespace.clock, {f"probe-{uuid4().hex}": kind for kind in (probe.DEAD_LETTER, probe.RETRY)}
    queues = location.dead_letters_of_copies
    earlier, found, probes = Reading(namespace, queues), dict[str, Letter](), set[Target]()
    async for letter in earlier.letters():
        if letter.own("probe") and letter.enqueued_at < clock.now() - LIFE:
            probes.add(Target.of(letter, earlier.place))
    await _send(namespace.client, retry_queue, sent)
    deadline, passed = clock.now() + timeout, {} if location.partitioned else earlier.highest
    while len(found) < len(sent) and clock.now() < deadline:
        await clock.sleep(_PAUSE)
        reading = Reading(namespace, queues, after=passed)
        async for letter in reading.letters():
            if kind := sent.get(letter.own("originalMessageId")):
                found[kind] = letter
                probes.add(Target.of(letter, reading.place))
    # A later run removes what this one cannot.
    with suppress(OperationError):
        async with aclosing(locked(namespace, list(probes), Job())) as batches:
            async for sweep, letters in batches:
                await sweep.remove(letters)
    return [_probe_result(kind, found.get(kind), retry_queue, timeout) for kind in sent.values()]


async def _send(client: ServiceBusClient, queue: str, probes: dict[str, str]) -> None:
    sender = SdkSender(lambda: client)
    try:
        for message_id, kind in probes.items():
            properties = prefixed(version=VERSION, attempts=0, originalMessageId=message_id, probe=kind)
            await sender.send(
                queue, Message(body=b"probe", message_id=message_id, properties=properties, time_to_live=LIFE)
            )
    finally:
        await sender.close()


def _probe_result(kind: str, letter: Letter | None, queue: str, timeout: timedelta) -> ProbeResult:
    if letter is None:
        seconds = timeout.total_seconds()
        advice = (
            f"Check that the app is running, and has the Data Receiver and Data Sender roles on '{queue}'"
        )
        return ProbeResult(kind, False, f"No dead letter within {seconds:.0f} s. {advice}")
    properties = letter.message.properties
    if properties.get(REASON) != probe.REASON or letter.own("attempts") != (2 if kind == probe.RETRY else 1):
        return ProbeResult(
            kind, False, f"Dead-lettered as {properties.get(REASON)}: {properties.get(DESCRIPTION)}"
        )
    if kind == probe.DEAD_LETTER:
        return ProbeResult(kind, True, "Dead-lettered at once, with its reason and properties")
    first, last = read_time(properties, "firstFailureAt"), read_time(properties, "deadLetteredAt")
    waited = last - first if first and last else timedelta(0)
    # Two instances may have handled the attempts, and their clocks may differ a little.
    return ProbeResult(kind, waited > probe.DELAY / 2, f"Retried after {waited.total_seconds():.1f} s")
