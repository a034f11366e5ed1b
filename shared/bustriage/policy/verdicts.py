"""Is a repeated fingerprint a bug or an outage? The evidence, and what it amounts to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from zlib import crc32

from bustriage.classification.categories import Category
from bustriage.classification.classifier import Classification

SEVERAL = 5
ATTEMPTS_WHEN_CONFIRMED = 2
# Long enough for some other message to succeed meanwhile, and for the breaker to notice an outage.
WAIT_WHEN_CONFIRMED = timedelta(seconds=45)
ONE_SAMPLE_IN = 20
LAPSES_AFTER = timedelta(hours=1).total_seconds()
# A fingerprint that messages keep recovering from is not worth an alert.
TRUSTED_AFTER_RECOVERY = timedelta(minutes=10).total_seconds()


class Verdict(StrEnum):
    NONE = "none"
    SUSPECTED = "suspected"
    CONFIRMED = "confirmed"


@dataclass(frozen=True, slots=True)
class Evidence:
    """What is known of one fingerprint. Times are POSIX seconds.

    Merging gives the same result in any order and however often, so instances need no coordination.
    """

    fingerprint: str
    first_seen: float
    last_seen: float
    recovered_at: float = 0
    # The latest few messages, each with the time of its first failure.
    failing: Mapping[str, float] = field(default_factory=dict)
    exhausted: Mapping[str, float] = field(default_factory=dict)

    def merge(self, other: "Evidence") -> "Evidence":
        older, newer = sorted((self, other), key=lambda evidence: evidence.last_seen)
        if older.has_lapsed(newer.first_seen):
            return newer
        recovered_at = max(self.recovered_at, other.recovered_at)
        return Evidence(
            self.fingerprint,
            min(self.first_seen, other.first_seen),
            newer.last_seen,
            recovered_at,
            _latest(
                self.failing, other.failing, after=recovered_at and recovered_at + TRUSTED_AFTER_RECOVERY
            ),
            _latest(self.exhausted, other.exhausted, after=recovered_at),
        )

    def has_lapsed(self, now: float) -> bool:
        return now - self.last_seen > LAPSES_AFTER

    def verdict(self, last_success: float) -> Verdict:
        if len(self.exhausted) >= SEVERAL:
            return Verdict.CONFIRMED
        # A success must fall among the failures, not only before them, as at the start of an outage.
        others_complete = len(self.failing) >= SEVERAL and last_success >= min(self.failing.values())
        return Verdict.SUSPECTED if others_complete else Verdict.NONE


def is_ambiguous(failure: Classification) -> bool:
    """HTTP 500 and unknown errors, unless the service itself has said that the error is transient."""
    return (
        failure.category is Category.UNCLASSIFIED
        or failure.rule == "http-status:500"
        or (failure.metadata.get("status") == 500 and failure.rule.startswith(("aws:", "grpc:")))
    )


def keeps_full_retries(idempotency_key: str) -> bool:
    """A small sample, without which no recovery could ever be seen."""
    return crc32(idempotency_key.encode(errors="replace")) % ONE_SAMPLE_IN == 0


def _latest(one: Mapping[str, float], other: Mapping[str, float], after: float) -> dict[str, float]:
    messages = sorted((time, key) for key, time in (*one.items(), *other.items()) if time > after)
    return dict(list({key: time for time, key in messages}.items())[-SEVERAL:])
