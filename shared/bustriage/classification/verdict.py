"""Searches an exception with the rules, and words the result. Loaded at the first failure."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from functools import partial
from types import MappingProxyType

from bustriage.classification import rules
from bustriage.classification.blame import UNKNOWN_INPUT, blamed
from bustriage.classification.categories import NO_RULE, TRANSIENT_STATUSES, Category
from bustriage.classification.classifier import Classification, Preferences, action_for
from bustriage.classification.dependency import dependency_of
from bustriage.classification.description import MAX_MESSAGE
from bustriage.classification.error_text import cause_of_time_out, metadata_without_credentials, safe_text
from bustriage.classification.findings import Finding, Raised
from bustriage.classification.fingerprints.filled_in import without_filled_in
from bustriage.classification.fingerprints.fingerprint import fingerprint
from bustriage.classification.fingerprints.gist import gist_of
from bustriage.classification.reading.vocabulary import is_unexplained
from bustriage.classification.search import EXPLICIT, CauseSearch, Found
from bustriage.redaction.message_values import MessageValues, active_values, hiding
from bustriage.redaction.redact import printable, redact_fields, shorten

_USE_DECODE = "If this was the message's body, parse it in decode= to dead-letter it at once"


def verdict(
    error: BaseException,
    policy: Preferences | None,
    now: datetime,
    body: bytes | None,
    *,
    retry_unknown: bool,
) -> Classification:
    statuses = policy.transient_http_status_codes if policy else TRANSIENT_STATUSES

    def adjusted(finding: Finding, raised: Raised) -> Finding:
        finding = replace(finding, metadata=metadata_without_credentials(finding.metadata, raised.error))
        return blamed(_with_statuses(statuses, finding), raised, body)

    search = CauseSearch(policy.own_rules if policy else (), adjusted, now)
    outer, values = Raised(error, now), active_values.get() or (MessageValues(body) if body else None)
    # The message's values are masked in what is shown, but sway neither the category nor the fingerprint.
    with hiding(None):
        finding, raised = found = search.run(error)
        hashed = _fingerprint(outer, found)
    with hiding(values):
        message = shorten(_message(outer, found), MAX_MESSAGE)
        metadata = redact_fields(finding.metadata, finding.stated_fields)
        dependency = dependency_of(raised, message, metadata)
    return Classification(
        category=finding.category,
        action=action_for(finding.category, retry_unknown),
        message=message,
        rule=shorten(printable(finding.rule), 120),
        error_type=shorten(printable(raised.type_name), 120),
        fingerprint=hashed,
        retry_after=finding.retry_after,
        metadata=MappingProxyType(metadata),
        dependency=dependency,
        ambiguous=_is_ambiguous(finding),
    )


def _fingerprint(outer: Raised, found: Found) -> str:
    finding, raised = found
    wording_of = partial(without_filled_in, outer=outer)
    gist = finding.gist or gist_of(_message(outer, found, wording_of), finding.metadata)
    return fingerprint(
        [raised] if outer.error is raised.error else [outer, raised],
        f"{finding.category} {gist}" if finding.rule == EXPLICIT else gist,
        finding.metadata,
        by_line=finding.rule == NO_RULE,
    )


def _is_ambiguous(finding: Finding) -> bool:
    # Where the service's own code says more than "500" or "internal error", that code is the rule.
    says_only_that_it_failed = finding.category is Category.TRANSIENT_SERVICE and (
        finding.rule == "http-status:500" or is_unexplained(finding.rule)
    )
    return finding.category is Category.UNCLASSIFIED or says_only_that_it_failed


def _with_statuses(transient: Collection[int], finding: Finding) -> Finding:
    if finding.status is None or (finding.status in transient) == (finding.status in TRANSIENT_STATUSES):
        return finding
    added = finding.status in transient
    category = Category.TRANSIENT_SERVICE if added else Category.PERMANENT_BUSINESS_RULE
    return replace(finding, category=category, rule=f"policy:transient_http_status_codes:{finding.status}")


def _message(outer: Raised, found: Found, text_of: Callable[[Raised, int], str] = safe_text) -> str:
    name, text = type(found.raised.error).__name__, text_of(found.raised, MAX_MESSAGE)
    if not text or found.finding.rule == NO_RULE:
        text = f"{printable(name)}: {text}".removesuffix(": ")
    # An application's own wrapper says what it was doing. A library's only repeats the cause.
    if outer.error is not found.raised.error and not rules.is_known(outer):
        context = text_of(outer, MAX_MESSAGE)
        text = context if text in context else f"{shorten(context, 200)}: {text}".removeprefix(": ")
    if found.finding.rule == UNKNOWN_INPUT:
        text = f"{shorten(text, MAX_MESSAGE // 2).rstrip('.')}. {_USE_DECODE}"
    if found.finding.category is Category.TRANSIENT_TIMEOUT and (cause := cause_of_time_out(found.raised)):
        why = text_of(cause, MAX_MESSAGE // 2)
        if not why or why not in text:
            why = f"{printable(type(cause.error).__name__)}: {why}".removesuffix(": ")
            text = f"{shorten(text, MAX_MESSAGE // 2)}, caused by {why}"
    return text
