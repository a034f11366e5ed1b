"""Finds the error that decides, among an exception's causes and group members."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from bustriage.classification import rules
from bustriage.classification.categories import Category, FailureType
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.evidence import Finding, Raised

MAX_ERRORS = 25_000
MAX_GROUP_DEPTH = 64

Matcher = type[BaseException] | Callable[[BaseException], object]
OwnRules = Sequence[tuple[Matcher, Category]]

EXPLICIT = "explicit"
_NOTHING = Finding(Category.UNCLASSIFIED, "none")
# In a group, retrying is the safe choice unless every member is permanent.
_CAUTION = {FailureType.TRANSIENT: 0, FailureType.UNKNOWN: 1, FailureType.PERMANENT: 2}


class Found(NamedTuple):
    finding: Finding
    raised: Raised


class Search:
    def __init__(self, own_rules: OwnRules, adjust: Callable[[Finding], Finding], now: datetime) -> None:
        self._own_rules = own_rules
        self._adjust = adjust
        self._now = now
        # Holds the errors too, so that an id cannot be reused.
        self._seen: dict[int, BaseException] = {}

    def run(self, error: BaseException, depth: int = 0) -> Found:
        chain = self._chain(error)
        if not chain:
            return Found(_NOTHING, Raised(error, self._now))
        members = self._members(chain[-1], depth)
        for raised in chain:
            if finding := _explicit(raised):
                return Found(finding, raised)
        if members and members.finding.rule == EXPLICIT:
            return members
        for raised in chain:
            if finding := self._own(raised):
                return Found(finding, raised)
        return self._built_in(chain) or members or Found(_NOTHING, chain[0])

    def _chain(self, error: BaseException | None) -> list[Raised]:
        chain = []
        while error is not None and id(error) not in self._seen and len(self._seen) < MAX_ERRORS:
            self._seen[id(error)] = error
            chain.append(Raised(error, self._now))
            error = None if issubclass(type(error), BaseExceptionGroup) else rules.cause_of(chain[-1])
        return chain

    def _members(self, group: Raised, depth: int) -> Found | None:
        if not issubclass(type(group.error), BaseExceptionGroup) or depth >= MAX_GROUP_DEPTH:
            return None
        found = []
        for member in group.get("exceptions") or ():
            if len(self._seen) >= MAX_ERRORS:
                found.append(Found(_NOTHING, group))
                break
            if id(member) not in self._seen:
                found.append(self.run(member, depth + 1))
        return min(found, key=_rank, default=None)

    def _own(self, raised: Raised) -> Finding | None:
        for matcher, category in self._own_rules:
            # A faulty rule must not stop the message from being settled.
            with suppress(Exception):
                if isinstance(raised.error, matcher) if isinstance(matcher, type) else matcher(raised.error):
                    rule = f"policy:{getattr(matcher, '__name__', 'predicate')}"
                    # The built-in reading still supplies Retry-After, the status and a safe message.
                    known = rules.read(raised) or _NOTHING
                    return replace(known, category=category, rule=rule, status=None)
        return None

    def _built_in(self, chain: list[Raised]) -> Found | None:
        fallback = None
        for raised in chain:
            if finding := rules.read(raised):
                found = Found(self._adjust(finding), raised)
                if not finding.provisional:
                    return found
                fallback = fallback or found
        return fallback


def _explicit(raised: Raised) -> Finding | None:
    error = raised.error
    if issubclass(type(error), MessageProcessingError) and isinstance(raised.get("category"), Category):
        return Finding(
            raised.get("category"),
            EXPLICIT,
            retry_after=raised.get("retry_after"),
            metadata=raised.get("metadata") or {},
        )
    return None


def _rank(found: Found) -> tuple[bool, int, float]:
    finding = found.finding
    wait = finding.retry_after.total_seconds() if finding.retry_after else 0
    return finding.rule != EXPLICIT, _CAUTION[finding.category.type], -wait
