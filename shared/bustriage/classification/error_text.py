"""Rebuilds an exception's message and stack from parts that are safe to show."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from bustriage.classification import rules
from bustriage.classification.attributes import first_found
from bustriage.classification.categories import Category, FailureType
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.fingerprint import source_path
from bustriage.redaction.redact import is_secret_field, printable, redact, redact_stated
from bustriage.redaction.text import MASK, built_in_that_words, text_of

_STACK_ERRORS = 6
_STACK_FRAMES = 20
_QUOTED_ERRORS = 3
# How waiting works inside a client, which says nothing of why it waited.
_PLUMBING = re.compile(r"Cancelled|SSLWant|WouldBlock|BlockingIO|Empty")


def safe_text(raised: Raised, limit: int, marked: Callable[[str], str] = str) -> str:
    """The message that a rule rebuilds from structured fields, or else the error's own text, scrubbed."""
    finding = rules.read(raised)
    # The handler chose these words for the dead letter.
    is_stated = _shows_its_message(raised) and raised.get("is_stated")
    if finding and finding.message is not None and not is_stated:
        return redact(
            marked(without_sent_credentials(finding.message, raised.error)), limit=limit, doubt=True
        )
    text, inner = raised.text, raised
    # A wrapper often quotes the error behind it, data and all.
    for _ in range(_QUOTED_ERRORS):
        if not (behind := _behind(inner)):
            break
        inner = Raised(behind, raised.now)
        if (quoted := inner.text) and quoted in text:
            rebuilt = without_sent_credentials(
                ((known := rules.read(inner)) and known.message) or quoted, behind
            )
            # The text of a wrapper from `wrap` has been rebuilt once already.
            if not is_stated and quoted in rebuilt and rebuilt in text:
                continue
            is_foreign = is_stated and not _shows_its_message(inner)
            text = text.replace(quoted, redact(rebuilt, doubt=True) if is_foreign else rebuilt, 1)
    text = marked(without_sent_credentials(text, raised.error))
    return redact_stated(text, limit=limit) if is_stated else redact(text, limit=limit, doubt=True)


def _shows_its_message(raised: Raised) -> bool:
    """With a base such as `KeyError` named first, it shows its arguments, which may be anything."""
    return isinstance(raised.error, MessageProcessingError) and (
        built_in_that_words(raised.error) is None or isinstance(raised.get("args.0"), Category)
    )


def without_sent_credentials(text: str, holder: object) -> str:
    """A server may echo the credentials of the request that an error or a response holds, with no label."""
    with suppress(Exception):
        for name, value in (first_found(holder, "request.headers", "response.request.headers") or {}).items():
            credential = value.rpartition(" ")[2]
            if len(credential) >= 8 and credential in text and is_secret_field(name):
                text = text.replace(credential, MASK)
    return text


def metadata_without_credentials(metadata: Mapping[str, Any], holder: object) -> dict[str, Any]:
    return {
        name: without_sent_credentials(value, holder) if isinstance(value, str) else value
        for name, value in metadata.items()
    }


def cause_of_time_out(raised: Raised) -> Raised | None:
    """The error behind a time-out, if it says more than that time ran out."""
    for _ in range(_STACK_ERRORS):
        stated = rules.cause_of(raised)
        if not (behind := stated or _context(raised)):
            break
        raised = Raised(behind, raised.now)
        category = finding.category if (finding := rules.read(raised)) else Category.UNCLASSIFIED
        if category is Category.TRANSIENT_TIMEOUT or _PLUMBING.search(type(behind).__name__):
            continue
        # One that was merely being handled counts if it may have been the reason to try again.
        return raised if stated or category.type is FailureType.TRANSIENT else None
    return None


def stack_blocks(error: BaseException) -> Iterator[str]:
    """A traceback for the error, then one for each error behind it or in its group."""
    now, seen = datetime.now(UTC), set[int]()
    waiting = deque([("", error)])
    while waiting and len(seen) < _STACK_ERRORS:
        heading, error = waiting.popleft()
        if id(error) in seen:
            continue
        seen.add(id(error))
        raised = Raised(error, now)
        yield heading + _block(raised)
        if isinstance(error, BaseExceptionGroup):
            waiting.extend(("Member of the group:\n", member) for member in error.exceptions[:_STACK_ERRORS])
        if cause := rules.cause_of(raised):
            waiting.append(("Caused by:\n", cause))
        elif (context := _context(raised)) and not raised.get("__suppress_context__"):
            waiting.append(("While handling:\n", context))


def innermost_place(error: BaseException) -> str | None:
    if not (frames := Raised(error, datetime.now(UTC)).application_frames()):
        return None
    frame, line = frames[-1]
    return printable(f"{source_path(frame.f_code.co_filename).name}:{line} in {frame.f_code.co_name}")


def _block(raised: Raised) -> str:
    lines = ["Traceback (most recent call last):"]
    for frame, line in deque(raised.frames(), _STACK_FRAMES):
        code = frame.f_code
        lines.append("  " + printable(f'File "{code.co_filename}", line {line}, in {code.co_name}'))
    lines.append(f"{printable(raised.type_name)}: {safe_text(raised, 300)}")
    lines += (
        redact(text_of(note), limit=300, doubt=True) for note in islice(raised.get("__notes__") or (), 3)
    )
    return "\n".join(lines)


def _behind(raised: Raised) -> BaseException | None:
    return rules.cause_of(raised) or _context(raised)


def _context(raised: Raised) -> BaseException | None:
    context = raised.get("__context__")
    return context if isinstance(context, BaseException) else None
