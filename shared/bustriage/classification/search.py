"""Finds the error that decides, among an exception's causes and group members."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from bustriage.classification import rules
from bustriage.classification.attributes import dig
from bustriage.classification.categories import NO_RULE, Category, FailureType, OwnRules
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.findings import Finding, Raised, is_library
from bustriage.classification.reading.general import BY_NAME
from bustriage.classification.reading.reply import reply_of
from bustriage.classification.reading.veto import reconsidered

MAX_ERRORS = 25_000
MAX_GROUP_DEPTH = 64
# How far to look, around the error that decides, for a sign that a retry may succeed.
MAX_NEARBY = 10

EXPLICIT = "explicit"
_OWN = "policy:"
_NOTHING = Finding(Category.UNCLASSIFIED, NO_RULE)


class Found(NamedTuple):
    finding: Finding
    raised: Raised


class CauseSearch:
    def __init__(
        self,
        own_rules: OwnRules,
        adjust: Callable[[Finding, Raised], Finding],
        now: datetime,
        *,
        is_aside: bool = False,
    ) -> None:
        # A search of an error that was in flight is short, and starts no further one.
        self._is_aside = is_aside
        self._limit = MAX_NEARBY**2 if is_aside else MAX_ERRORS
        self._own_rules = own_rules
        self._adjust = adjust
        self._now = now
        # Holds the errors too, so that an id cannot be reused.
        self._seen: list[BaseException] = []
        self._started: set[int] = set()

    def run(self, error: BaseException, depth: int = 0) -> Found:
        self._started.add(id(error))
        chain = self._chain(error)
        if not chain:
            return Found(_NOTHING, Raised(error, self._now))
        members = self._members(chain[-1], depth)
        known = self._after_veto(self._built_in(chain, members), chain)
        # A stated category still takes Retry-After and the request from what the rules could read.
        base = known.finding if known else _NOTHING
        for raised in chain:
            if stated := _explicit(raised):
                metadata = {**base.metadata, **stated.metadata}
                return Found(
                    replace(stated, retry_after=stated.retry_after or base.retry_after, metadata=metadata),
                    raised,
                )
        if members and members.finding.rule == EXPLICIT:
            return members
        for raised in chain:
            if own := self._own(raised):
                return Found(replace(own, retry_after=base.retry_after, metadata=base.metadata), raised)
        if members and members.finding.rule.startswith(_OWN):
            return members
        if chain[0].get("is_stated") is not False:
            return known or Found(_NOTHING, chain[0])
        # An HttpProcessingError that only wraps: the cause decides, and the wrapper adds its metadata.
        finding, raised = known or Found(_NOTHING, chain[-1])
        added = chain[0].get("metadata")
        stated_fields = frozenset(added.keys() - finding.metadata.keys())
        finding = replace(finding, metadata={**finding.metadata, **added}, stated_fields=stated_fields)
        return Found(finding, raised)

    def _chain(self, error: BaseException | None) -> list[Raised]:
        """An error that two members of a group share is read for each."""
        chain, own = [], set[int]()
        while error is not None and id(error) not in own and len(self._seen) < self._limit:
            own.add(id(error))
            self._seen.append(error)
            chain.append(Raised(error, self._now))
            error = None if issubclass(type(error), BaseExceptionGroup) else rules.cause_of(chain[-1])
        return chain

    def _members(self, group: Raised, depth: int) -> Found | None:
        """The most cautious reading among a group's members, or among the errors that an error holds."""
        is_group = issubclass(type(group.error), BaseExceptionGroup)
        members = group.get("exceptions") if is_group else reply_of(group).held
        if not members or depth >= MAX_GROUP_DEPTH:
            return None
        found = []
        for member in members:
            if len(self._seen) >= self._limit:
                found.append(Found(_NOTHING, group))
                break
            if id(member) not in self._started:
                found.append(self.run(member, depth + 1))
        if not is_group and not reply_of(group).is_complete:
            found.append(Found(_NOTHING, group))
        best = min(found, key=_rank, default=None)
        return best if is_group or (best and best.finding.rule != NO_RULE) else None

    def _own(self, raised: Raised) -> Finding | None:
        for matcher, category in self._own_rules:
            # A faulty rule must not stop the message from being settled.
            with suppress(Exception):
                if isinstance(raised.error, matcher) if isinstance(matcher, type) else matcher(raised.error):
                    return Finding(category, f"{_OWN}{getattr(matcher, '__name__', 'predicate')}")
        return None

    def _built_in(self, chain: list[Raised], members: Found | None) -> Found | None:
        """The outermost reading wins, unless it is provisional and a cause knows better."""
        best = None
        for raised in chain:
            if finding := rules.read(raised):
                finding = self._adjust(finding, raised)
                best = _refined(best, Found(finding, raised))
                if not finding.provisional:
                    return best
        return _refined(best, members) if members else best

    def _after_veto(self, known: Found | None, chain: list[Raised]) -> Found | None:
        if known is None or (
            known.finding.rule.startswith(BY_NAME) and known.finding.category is _NOTHING.category
        ):
            # A library that raises its own error while it handles a transient one is reporting that one.
            module = str(type(chain[-1].error).__module__)
            return (
                self._in_flight(chain[-1:]) if module != "builtins" and is_library(module) else None
            ) or known
        finding, decisive = known
        if finding.rule == EXPLICIT:
            return known
        for raised in dict.fromkeys([decisive, *chain[:MAX_NEARBY]]):
            finding = reconsidered(finding, reply_of(raised), type(raised.error).__name__)
        if finding.category.type is FailureType.PERMANENT and not finding.rule.startswith(_OWN):
            return self._in_flight([*chain[:MAX_NEARBY], decisive], finding.metadata.get("status")) or Found(
                finding, decisive
            )
        return Found(finding, decisive)

    def _in_flight(self, chain: list[Raised], status: object = None) -> Found | None:
        """A transient error that was being handled, such as the 503 before a clean-up's 404."""
        if self._is_aside:
            return None
        earlier: dict[int, BaseException] = {}
        for raised in chain:
            context = raised.get("__context__")
            while context is not None and id(context) not in earlier and len(earlier) < MAX_NEARBY:
                earlier[id(context)] = context
                context = dig(context, "__context__")
        for error in earlier.values():
            found = CauseSearch(self._own_rules, self._adjust, self._now, is_aside=True).run(error)
            # An SDK raises its own error while it handles its HTTP client's, for one and the same reply.
            is_same_reply = status is not None and found.finding.metadata.get("status") == status
            if found.finding.category.type is FailureType.TRANSIENT and not is_same_reply:
                return found
        return None


def _refined(wrapper: Found | None, cause: Found) -> Found:
    if wrapper is None:
        return cause
    outer, inner = wrapper.finding, cause.finding
    adds_nothing = outer.category is not Category.UNCLASSIFIED and (
        inner.category in (outer.category, Category.UNCLASSIFIED)
        or outer.category.type is inner.category.type is FailureType.PERMANENT
    )
    if outer.rule.startswith(BY_NAME):
        adds_nothing = _name_stands(outer, inner, wrapper.raised.text)
    # What a library failed to parse was a reply, not the message.
    if adds_nothing or inner.category is Category.PERMANENT_MALFORMED:
        return wrapper
    return Found(replace(inner, metadata={**outer.metadata, **inner.metadata}), cause.raised)


def _name_stands(named: Finding, cause: Finding, text: str) -> bool:
    """A class name is the weakest evidence, but a cause does not turn "try again" into a dead letter."""
    if named.category is Category.UNCLASSIFIED:
        return cause.category is Category.UNCLASSIFIED and "status" not in cause.metadata
    if named.category.type is FailureType.PERMANENT:
        return cause.rule.startswith(BY_NAME) and cause.category.type is FailureType.PERMANENT
    if cause.category.type is FailureType.PERMANENT:
        return named.category is not Category.TRANSIENT_NETWORK  # which also reports a bad certificate
    # Of two that agree, the one that says where the call went says more.
    says_where = "url" in named.metadata or re.search(r"://|\w:\d", text)
    return cause.category is Category.UNCLASSIFIED or (cause.category is named.category and bool(says_where))


def _explicit(raised: Raised) -> Finding | None:
    error = raised.error
    if not (issubclass(type(error), MessageProcessingError) and raised.get("is_stated")):
        return None
    # A built-in base that is named first, such as `ValueError`, only keeps the arguments.
    category = raised.get("category", "args.0")
    if not isinstance(category, Category):
        return None
    wait, metadata = raised.get("retry_after"), raised.get("metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    return Finding(
        category,
        EXPLICIT,
        retry_after=wait if isinstance(wait, timedelta) else None,
        metadata=metadata,
        stated_fields=frozenset(metadata),
    )


def _rank(found: Found) -> tuple[bool, int, float]:
    finding = found.finding
    wait = finding.retry_after.total_seconds() if finding.retry_after else 0
    return finding.rule != EXPLICIT, finding.category.caution, -wait
