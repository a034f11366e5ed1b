"""One handler's evidence about fingerprints, shared with other instances in the background.

No message ever waits for the store. A verdict is acted on only if the store confirmed it moments ago.
"""

import json
from collections import OrderedDict
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from zlib import crc32

from bustriage.classification.classifier import classify
from bustriage.pipeline.message import Source
from bustriage.pipeline.outcome import log_event
from bustriage.pipeline.runtime import Runtime
from bustriage.policy.verdicts import LAPSES_AFTER, SEVERAL, Evidence, Verdict

VERSION = 1
# Fingerprints share this many rows for each handler, which is what bounds the table.
ROWS = 256
SUCCESSES = "successes"
SYNC_EVERY = 5
FRESH_FOR = 60
COMPLAIN_EVERY = 600
ROWS_PER_SYNC = 16
SYNC_TIMEOUT = timedelta(seconds=10)
KEEP_ROWS = timedelta(days=1)


@dataclass(slots=True)
class _Entry:
    evidence: Evidence
    synced_at: float = 0
    announced: Verdict = Verdict.NONE


class Ledger:
    def __init__(self, source: Source, runtime: Runtime) -> None:
        self.last_success = 0.0
        self._source = source
        self._runtime = runtime
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        # Fingerprints with news for the store, most urgent first.
        self._unsynced: OrderedDict[str, None] = OrderedDict()
        self._last_note = self._next_sync = self._next_purge = self._next_complaint = 0.0
        self._is_syncing = self._is_urgent = False

    def succeeded(self, now: float) -> None:
        self.last_success = max(now, self.last_success)
        # A handler with no ambiguous failures never touches the store.
        if now - self._last_note < LAPSES_AFTER:
            self._sync_soon(now)

    def note(self, news: Evidence) -> bool:
        """Adds evidence. Returns whether the fingerprint is a confirmed bug that the store knows of."""
        now = self._last_note = news.last_seen
        name = news.fingerprint
        known = self._entries.pop(name, None)
        entry = self._entries[name] = known or _Entry(news)
        first_recovery = news.recovered_at > (known.evidence.recovered_at if known else 0) + FRESH_FOR
        entry.evidence = entry.evidence.merge(news)
        self._unsynced[name] = None
        if first_recovery or news.exhausted:
            self._unsynced.move_to_end(name, last=False)
            self._is_urgent = True
        if len(self._entries) > ROWS:
            self._unsynced.pop(self._entries.popitem(last=False)[0], None)
        self._sync_soon(now)
        self._announce(entry)
        return entry.announced is Verdict.CONFIRMED and entry.synced_at > 0

    def is_fresh(self, fingerprint: str, now: float) -> bool:
        return fingerprint in self._entries and now - self._entries[fingerprint].synced_at <= FRESH_FOR

    def _announce(self, entry: _Entry) -> None:
        verdict = entry.evidence.verdict(self.last_success)
        # With sparse traffic, suspicion comes and goes between successes. Only cleared evidence ends it.
        stands = entry.announced is Verdict.SUSPECTED and len(entry.evidence.failing) >= SEVERAL
        if verdict is not entry.announced and not (verdict is Verdict.NONE and stands):
            entry.announced, name = verdict, entry.evidence.fingerprint
            log_event(
                self._source,
                f"Fingerprint {name}: {_MEANINGS[verdict]}",
                event="verdict",
                verdict=verdict.value,
                fingerprint=name,
            )

    def _sync_soon(self, now: float) -> None:
        if not self._is_syncing and (self._is_urgent or now >= self._next_sync):
            self._is_syncing, self._is_urgent, self._next_sync = True, False, now + SYNC_EVERY
            self._runtime.spawn(self._sync())

    async def _sync(self) -> None:
        clock = self._runtime.clock
        try:
            async with clock.timeout(SYNC_TIMEOUT):
                await self._exchange()
        except Exception as error:
            self._is_urgent = False
            if (now := clock.now().timestamp()) >= self._next_complaint:
                self._next_complaint = now + COMPLAIN_EVERY
                problem = classify(error).message
                log_event(
                    self._source,
                    f"Evidence cannot be shared, so all messages get ordinary retries: {problem}",
                    event="store",
                )
        finally:
            self._is_syncing = False
        if self._is_urgent:
            self._sync_soon(clock.now().timestamp())

    async def _exchange(self) -> None:
        store, clock, partition = self._runtime.store, self._runtime.clock, str(self._source).lower()

        async def share(row: str, ours: Evidence) -> Evidence:
            return _read(await store.update(partition, row, partial(_combined, ours), clock.now())) or ours

        shared = await share(SUCCESSES, Evidence(SUCCESSES, self.last_success, self.last_success))
        self.last_success = max(self.last_success, shared.last_seen)
        for name in list(self._unsynced)[:ROWS_PER_SYNC]:
            if not (entry := self._entries.get(name)):
                continue
            sent = entry.evidence
            shared = await share(str(crc32(name.encode(errors="replace")) % ROWS), sent)
            if entry.evidence is sent:
                self._unsynced.pop(name, None)
            if shared.fingerprint == name:
                entry.evidence, entry.synced_at = entry.evidence.merge(shared), clock.now().timestamp()
                self._announce(entry)
        if (now := clock.now()).timestamp() >= self._next_purge:
            self._next_purge = now.timestamp() + LAPSES_AFTER
            await store.purge(now - KEEP_ROWS)


_MEANINGS = {
    Verdict.NONE: "no longer looks like a bug",
    Verdict.SUSPECTED: "a bug is suspected, since it hits several messages while others complete",
    Verdict.CONFIRMED: "a bug is confirmed, so its messages are now dead-lettered after two attempts",
}


def _combined(ours: Evidence, text: str | None) -> str:
    theirs = _read(text)
    if theirs and theirs.fingerprint == ours.fingerprint:
        ours = ours.merge(theirs)
    elif theirs and not theirs.has_lapsed(ours.last_seen) and _weight(theirs) >= _weight(ours):
        # Another fingerprint has this row. Ours goes without a verdict, which is the safe way to be wrong.
        ours = theirs
    return json.dumps({"version": VERSION, **asdict(ours)})


def _weight(evidence: Evidence) -> tuple[int, int]:
    return len(evidence.exhausted), len(evidence.failing)


def _read(text: str | None) -> Evidence | None:
    """A damaged row is replaced. A newer release's is left alone."""
    try:
        row = json.loads(text or "")
        if (version := row.pop("version")) == VERSION:
            evidence = Evidence(**row)
            return evidence.merge(evidence)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
    raise ValueError(f"The evidence has format version {version!r}, and this release reads {VERSION}")
