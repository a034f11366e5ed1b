"""Dead letters by cause, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

from bustriage.classification.categories import Category
from bustriage.classification.description import MAX_MESSAGE
from bustriage.messages.json_text import as_json
from bustriage.messages.sessions import PARKED, RECEIPT
from bustriage.messages.sizes import MAX_REASON_UNITS
from bustriage.operations.letters.causes import reason_shape, without_secrets
from bustriage.operations.letters.fields import Field
from bustriage.operations.letters.letter import Letter
from bustriage.policy.decision import Stop
from bustriage.redaction.redact import redact

MAX_GROUPS = 2000
RARE_CAUSES = "(rare causes)"
_LONGEST_VALUE = 300
_MAX_BUCKETS = 512
_MAX_SAMPLES = 4
_MAX_DEPENDENCIES = 100
_OTHER_DEPENDENCIES = "(others)"
_RESOLUTIONS = {
    RARE_CAUSES: "Too many causes to count apart, so other counts may be low. Narrow them with a filter.",
    **{category.value: category.resolution for category in Category},
    PARKED: "They did not fail. Fix the letter that they wait for, then resume their sessions.",
    RECEIPT: "A resume was interrupted. Resume the sessions again, which removes these.",
    "MaxDeliveryCountExceeded": "Find why the handler fails, crashes or loses its lock, then resubmit.",
    "TTLExpiredException": "It was not read in time. Check that the app runs, then resubmit or discard.",
}
# Each such letter tells only how its own session stood at the time.
_DESCRIPTIONS = {PARKED: "They wait for earlier messages", RECEIPT: "They are the app's answers to a resume"}
_STOPS = {
    Stop.CONFIRMED_BUG.value: "stopped early as a confirmed bug: fix it and deploy before resubmitting",
    Stop.BUG_WINDOW_ENDED.value: "failed for the whole bug window while others succeeded: look for a bug",
    Stop.POSTPONED_TOO_LONG.value: "waited out the whole retry window: resubmit when the outage is over",
    Stop.MESSAGE_EXPIRES.value: "would have expired before another attempt: check the time to live",
    Stop.LOCK_WINDOW_ENDED.value: "could wait no longer under a session lock: resume it after the outage",
    Stop.POLL_DEADLINE.value: "reached the poll deadline: check the job before resubmitting",
    Stop.SCHEDULING_FAILED.value: "could not be sent to the retry queue: check that it exists and has room",
}

_Key = tuple[str, str, str | None]


@dataclass
class Group:
    fingerprint: str
    category: str
    first_seen: datetime
    last_seen: datetime
    # Of the field that it is grouped by, as JSON. None if it has none.
    value: str | None = None
    count: int = 0
    stop_reasons: Counter[str] = field(default_factory=Counter)
    # One fingerprint can cover several, such as hosts that differ only in a number.
    dependencies: Counter[str] = field(default_factory=Counter)
    _samples: Counter[str] = field(default_factory=Counter)
    _bucket_seconds: int = 1
    _buckets: Counter[int] = field(default_factory=Counter)

    @property
    def rank(self) -> tuple[bool, int]:
        """The largest first, but letters that only wait for another come after every real cause."""
        return self.category in (PARKED, RECEIPT), -self.count

    @property
    def sample_error(self) -> str:
        """The commonest of the errors, redacted."""
        return next((redact(text, limit=MAX_MESSAGE) for text, _ in self._samples.most_common(1)), "")

    @property
    def resolution(self) -> str:
        return _RESOLUTIONS.get(self.category, "Read the error, fix its cause, then resubmit or discard.")

    @property
    def dependency(self) -> str | None:
        """The one that most of the letters name."""
        return next(
            (name for name, _ in self.dependencies.most_common() if name != _OTHER_DEPENDENCIES), None
        )

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} {_STOPS[stop]}." for stop, count in self.stop_reasons.items() if stop in _STOPS]

    def add(self, letter: Letter) -> None:
        time = letter.time
        self.count += 1
        self.first_seen, self.last_seen = min(self.first_seen, time), max(self.last_seen, time)
        if letter.is_classified and (stop := letter.own("stopReason")):
            self.stop_reasons[str(stop)] += 1
        if letter.is_classified and (dependency := letter.own("dependency")):
            name = without_secrets(str(dependency))
            has_room = name in self.dependencies or len(self.dependencies) < _MAX_DEPENDENCIES
            self.dependencies[name if has_room else _OTHER_DEPENDENCIES] += 1
        description = _DESCRIPTIONS.get(self.category, letter.description)
        self._add_sample(description or ("" if letter.category == self.category else letter.category))
        self._add_time(int(time.timestamp()), 1)

    def absorb(self, other: "Group") -> None:
        self.count += other.count
        self.first_seen = min(self.first_seen, other.first_seen)
        self.last_seen = max(self.last_seen, other.last_seen)
        for bucket, count in other._buckets.items():
            self._add_time(bucket * other._bucket_seconds, count)

    def _add_sample(self, text: str) -> None:
        text = text[:MAX_REASON_UNITS]
        if text in self._samples or len(self._samples) < _MAX_SAMPLES:
            self._samples[text] += 1
        else:
            # The rarest hands over its count, so a frequent text wins however late it first comes.
            rarest = min(self._samples, key=self._samples.__getitem__)
            self._samples[text] = self._samples.pop(rarest) + 1

    def _add_time(self, seconds: int, letters: int) -> None:
        self._buckets[seconds // self._bucket_seconds] += letters
        while len(self._buckets) > _MAX_BUCKETS:
            finer, self._buckets = self._buckets, Counter()
            self._bucket_seconds *= 2
            for bucket, count in finer.items():
                self._buckets[bucket // 2] += count

    def histogram(self, start: datetime, end: datetime, bars: int) -> list[int]:
        counts, span = [0] * bars, max((end - start).total_seconds(), 1)
        for bucket, count in self._buckets.items():
            position = int((bucket * self._bucket_seconds - start.timestamp()) / span * bars)
            counts[min(max(position, 0), bars - 1)] += count
        return counts


class Grouping:
    def __init__(self, by: Field | None = None) -> None:
        """With `by`, each cause is split by that field's value."""
        self._by = by
        self._groups: dict[_Key, Group] = {}
        # For each group of another framework's letters, their reason if they all have the same.
        self._reasons: dict[_Key, str | None] = {}
        self._rare: Group | None = None

    def add(self, letter: Letter) -> None:
        # A policy may give one fault different categories over time.
        by = self._by
        value = as_json(by.value(letter))[:_LONGEST_VALUE] if by and by.values(letter) else None
        key = letter.fingerprint, letter.category if letter.is_classified else "", value
        if key not in self._groups:
            if len(self._groups) == MAX_GROUPS:
                self._merge_the_rarest()
            category = key[1] or reason_shape(without_secrets(letter.category))
            self._groups[key] = Group(letter.fingerprint, category, letter.time, letter.time, value)
            if not letter.is_classified:
                self._reasons[key] = letter.category
        elif key in self._reasons and self._reasons[key] != letter.category:
            self._reasons[key] = None
        self._groups[key].add(letter)

    def groups(self) -> list[Group]:
        """By rank. A reason that has one cause serves as its fingerprint."""
        causes = Counter(
            name for name, _ in {(g.category.lower(), g.fingerprint) for g in self._groups.values()}
        )
        found = []
        for key, each in self._groups.items():
            reason = self._reasons.get(key)
            if reason and reason == without_secrets(reason):
                is_alone = causes[each.category.lower()] == 1 and not self._rare
                found.append(replace(each, category=reason, fingerprint=reason if is_alone else key[0]))
            else:
                found.append(each)
        return sorted(found, key=lambda each: each.rank) + ([self._rare] if self._rare else [])

    def _merge_the_rarest(self) -> None:
        for key in sorted(self._groups, key=lambda key: self._groups[key].count)[: MAX_GROUPS // 2]:
            rare = self._groups.pop(key)
            self._reasons.pop(key, None)
            self._rare = self._rare or Group(RARE_CAUSES, RARE_CAUSES, rare.first_seen, rare.last_seen)
            self._rare.absorb(rare)
