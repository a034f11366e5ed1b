"""`classify`: from any exception to a decision that is safe to log."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from types import MappingProxyType
from typing import Protocol

from bustriage.classification.categories import Action, Category, FailureType
from bustriage.classification.evidence import Finding, Raised
from bustriage.classification.redaction import Scalar, redact, redact_fields
from bustriage.classification.search import Found, OwnRules, Search
from bustriage.classification.statuses import TRANSIENT_STATUSES

MAX_MESSAGE = 1000


class Preferences(Protocol):
    """The part of a `Policy` that bears on classification."""

    @property
    def own_rules(self) -> OwnRules: ...
    @property
    def transient_http_status_codes(self) -> Collection[int]: ...
    @property
    def treat_unknown_as_transient(self) -> bool: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Classification:
    """What a failure is and what to do about it. All of its text is redacted."""

    category: Category
    action: Action
    message: str
    rule: str
    error_type: str
    retry_after: timedelta | None = None
    metadata: Mapping[str, Scalar] = field(default_factory=dict, hash=False)

    @property
    def type(self) -> FailureType:
        return self.category.type

    @property
    def retryable(self) -> bool:
        return self.action is Action.RETRY


def classify(
    error: BaseException, *, policy: Preferences | None = None, now: datetime | None = None
) -> Classification:
    """Classify an exception. Never raises.

    `policy` adds a service's own rules and status list. `now` anchors a `Retry-After` date.
    """
    now = now or datetime.now(UTC)
    retry_unknown = policy is None or policy.treat_unknown_as_transient
    statuses = policy.transient_http_status_codes if policy else TRANSIENT_STATUSES
    try:
        found = Search(policy.own_rules if policy else (), partial(_with_statuses, statuses), now).run(error)
        finding = found.finding
        return Classification(
            category=finding.category,
            action=_action(finding.category, retry_unknown),
            message=_message(Raised(error, now), found),
            rule=redact(finding.rule, limit=120),
            error_type=redact(found.raised.names[0].removeprefix("builtins."), limit=120),
            retry_after=finding.retry_after,
            metadata=MappingProxyType(redact_fields(finding.metadata)),
        )
    except Exception:
        return Classification(
            category=Category.UNCLASSIFIED,
            action=_action(Category.UNCLASSIFIED, retry_unknown),
            message="The exception could not be inspected",
            rule="none",
            error_type="unknown",
        )


def _action(category: Category, retry_unknown: bool) -> Action:
    if category is Category.UNCLASSIFIED:
        return Action.RETRY if retry_unknown else Action.FAIL
    return Action.RETRY if category.type is FailureType.TRANSIENT else Action.FAIL


def _with_statuses(transient: Collection[int], finding: Finding) -> Finding:
    if finding.status is None or (finding.status in transient) == (finding.status in TRANSIENT_STATUSES):
        return finding
    added = finding.status in transient
    category = Category.TRANSIENT_SERVICE if added else Category.PERMANENT_BUSINESS_RULE
    return replace(finding, category=category, rule=f"policy:transient_http_status_codes:{finding.status}")


def _message(outer: Raised, found: Found) -> str:
    text = found.finding.message or found.raised.text
    name = type(found.raised.error).__name__
    if not text.strip():
        text = name
    elif found.finding.category is Category.UNCLASSIFIED and found.finding.message is None:
        text = f"{name}: {text}"
    message = redact(text, limit=MAX_MESSAGE)
    if outer.error is found.raised.error or isinstance(outer.error, BaseExceptionGroup):
        return message
    return redact(f"{redact(outer.text, limit=200)}: {message}", limit=MAX_MESSAGE)
