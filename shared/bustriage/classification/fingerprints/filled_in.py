"""Takes the values that a handler has filled into its own sentence out of an error's text."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain

from bustriage.classification import rules
from bustriage.classification.error_text import safe_text
from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.bytecode import Template, Wording
from bustriage.classification.fingerprints.distant_joins import may_be_joined
from bustriage.classification.fingerprints.explanations import WORD, is_long, is_punctuation, without_data
from bustriage.classification.fingerprints.flow.traced import traced
from bustriage.classification.fingerprints.held_strings import strings_at_the_raise, with_plain_values
from bustriage.classification.fingerprints.item_ends import on_separate_lines, received_in, with_marks
from bustriage.classification.fingerprints.problem_lists import kinds_of_problem, list_behind, list_in
from bustriage.classification.fingerprints.templates import templates_of
from bustriage.classification.fingerprints.wording_patterns import patterns_of
from bustriage.redaction.text import MASK, MAX_TEXT, text_of
from bustriage.redaction.values.own_wording import own_wording
from bustriage.redaction.vocabulary import is_plain

_QUOTED_ERRORS = 4
_SENTENCES_OF_A_CUT_REPLY = 5
_MASKED = re.compile(rf"{re.escape(MASK)}(?:\.\w+)?")
_STATUS_LINE = re.compile(r"HTTP \d{3}\b.*?: ")
_HAS_A_WORD = re.compile(r"[^\W\d_]{2}")


def without_filled_in(raised: Raised, limit: int, outer: Raised) -> str:
    """Each mask becomes `[]`. An error that was never raised itself may be worded where `outer` was."""
    text = _redacted(raised, limit)
    errors = [raised] if raised.frames() or outer.error is raised.error else [raised, outer]
    while len(errors) < _QUOTED_ERRORS and (quoted := _quoted_by(errors[-1])):
        errors.append(quoted)
    groups = [group for each in errors for group in templates_of(each, text)]
    templates = [each for group in groups for each in group]
    if kinds := _kinds_in_a_list(errors, text, templates):
        return kinds
    if any(is_punctuation(each.text) and text.count(each.text) > 1 for each in chain(*templates)):
        plain = partial(with_plain_values, sentences=templates, strings=strings_at_the_raise(raised))
        text = _redacted(raised, limit, plain)
    if (wording := _wording_alone(text, groups)) is None and raised.get("is_stated") is True:
        wording = _wording_alone(text, [[_template_around_names(text)]])
    # A wrapper's text is searched for this one, so then it stays as it is.
    is_a_reply = outer.error is raised.error and _status_line_of(raised)
    return wording or (_with_a_line_per_sentence(text) if is_a_reply else text)


def _redacted(raised: Raised, limit: int, marked: Callable[[str], str] = str) -> str:
    status_line = _status_line_of(raised)
    return _MASKED.sub("[]", safe_text(raised, limit, lambda text: marked(text.removeprefix(status_line))))


def _status_line_of(raised: Raised) -> str:
    """What bustriage puts before a reply's detail. The status, URL and code in it count as metadata."""
    finding = rules.read(raised)
    found = _STATUS_LINE.match(finding.message or "") if finding and "status" in finding.metadata else None
    return found[0] if found else ""


def _with_a_line_per_sentence(reply: str) -> str:
    """So that their order does not count. Where a long one is cut depends on its data."""
    sentences = reply.split("; ")
    return "\n".join(sentences[:_SENTENCES_OF_A_CUT_REPLY] if reply.endswith("…") else sentences)


def _kinds_in_a_list(errors: list[Raised], text: str, templates: list[Template]) -> str | None:
    joined = list_in(templates)
    is_filled_in = any(each.variable for each in chain(*templates))
    if not joined and not (is_filled_in and any(map(may_be_joined, errors))):
        return None
    found = traced(errors, text)
    if not (joined := joined or list_behind(text, found)):
        return None
    marking = partial(with_marks, separator=joined.separator, traced=found, whole=_uncut_text_of(errors[0]))
    items, received = (
        on_separate_lines(_redacted(errors[0], MAX_TEXT, each))
        for each in (marking, partial(received_in, traced=found))
    )
    return kinds_of_problem(items, errors[0].text, {*received.split("\n")} - {""}, found, joined)


def _uncut_text_of(raised: Raised) -> str:
    if _status_line_of(raised):
        return ""
    text, stored = raised.text, raised.get("message", "args.0")
    if len(text) <= MAX_TEXT:
        return text
    return stored if type(stored) is str and stored.startswith(text) else ""


def _quoted_by(raised: Raised) -> Raised | None:
    behind = raised.get("__cause__", "__context__")
    # The two texts may have been cut at different places.
    is_quoted = behind is not None and text_of(behind)[: MAX_TEXT // 2] in raised.text
    return Raised(behind, raised.now) if is_quoted else None


def _wording_alone(text: str, groups: list[list[Template]]) -> str | None:
    """By the first group with a template that fits. Those after it may fit an explanation in the text."""
    for at, group in enumerate(groups):
        readings = (_taken_apart(text, template) for template in group)
        if parts := max(readings, key=lambda parts: sum(len(each.text) for each, _ in parts), default=[]):
            following = [*(wording.text for wording, _ in parts[1:]), ""]
            kept = ""
            for (wording, filled_in), after in zip(parts, following, strict=True):
                is_passed_in = any((Wording(filled_in),) in later for later in groups[at + 1 :])
                left = filled_in if is_passed_in else without_data(filled_in, wording, after)
                inner = _wording_alone(left, groups[at + 1 :]) if left.strip() else None
                kept += wording.text + (inner or left)
            return kept
    return None


def _taken_apart(message: str, wordings: Template) -> list[tuple[Wording, str]]:
    """Each wording that it has, with what follows. Nothing, if they make no sentence."""
    parts, last, start = [], Wording(""), 0
    is_a_template = any(each.leaves_room for each in wordings)
    for wording in wordings:
        # Beside a template, such a string may belong to the metadata.
        find = re.Pattern.match if is_a_template and not wording.leaves_room else re.Pattern.search
        whole, masked = patterns_of(wording.text)
        if not wording.text:
            last = last._replace(variable=last.variable or wording.variable)
        elif found := find(whole, message, start) or find(masked, message, start):
            parts.append((last, message[start : found.start()]))
            last, start = wording._replace(text=found[0]), found.end()
    parts.append((last, message[start:]))
    if not is_a_template and is_long(" ".join(filled_in for _, filled_in in parts)):
        return []
    return parts if any(_HAS_A_WORD.search(wording.text) for wording, _ in parts) else []


def _template_around_names(message: str) -> Template:
    """For a sentence that is put together elsewhere. It may be a server's, so only names go."""
    words = WORD.findall(message)
    plain = set(filter(is_plain, words))
    if plain.issuperset(words):
        return ()
    pieces = {piece for piece in own_wording(f" {message} ", lambda _: False) if _HAS_A_WORD.search(piece)}
    if not plain.issubset(WORD.findall(" ".join(pieces))):
        return ()
    return tuple(map(Wording, sorted(pieces, key=lambda each: (message.find(each), -len(each)))))
