"""Finds the strings that the frames hold in an error's text, before it is redacted."""

from collections.abc import Iterator
from itertools import pairwise

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.bytecode import Template, Wording, statement_at
from bustriage.classification.fingerprints.explanations import WORD, explains, is_punctuation
from bustriage.classification.fingerprints.flow.live import strings_in

_LONGEST = 500
_END = Wording("")


def strings_at_the_raise(raised: Raised) -> set[str]:
    """Those in the variables that it names."""
    return strings_in(
        [
            frame.f_locals.get(name)
            for frame, line in raised.application_frames()[-1:]
            for name in statement_at(frame.f_code, line, "RAISE_VARARGS").names
        ]
    )


def with_plain_values(text: str, sentences: list[Template], strings: set[str]) -> str:
    """Blanks the punctuation in a value that could be taken for a sentence's own. The length stays."""
    wordings = {each for sentence in sentences for each in sentence if each.text in text}
    marks = {each.text for each in wordings if is_punctuation(each.text)}
    worded = {each.text for each in wordings if WORD.search(each.text)}
    pairs = [each for sentence in sentences for each in pairwise([*sentence, _END])]
    slots = {(one.text, other.text) for one, other in pairs if _takes_a_value(one, other)}
    before, after = (tuple(worded.intersection(side)) for side in zip(("", ""), *slots, strict=True))
    values = {each for each in found_in(text, strings) if not any(part in each for part in worded)}
    for start, end in [*spans_of(values, text)]:
        if text.endswith(before, 0, start) or text.startswith(after, end):
            value = text[start:end]
            for mark in sorted(marks):
                value = value.replace(mark, " " * len(mark))
            text = text[:start] + value + text[end:]
    return text


def _takes_a_value(wording: Wording, following: Wording) -> bool:
    # A placeholder may have no name.
    has_room = bool(wording.variable or (wording.text and following is not _END))
    return has_room and not wording.is_list and not explains(wording.variable)


def found_in(text: str, strings: set[str]) -> set[str]:
    return {each for each in strings if len(each) <= _LONGEST and each.strip(" ;|•\n") and each in text}


def spans_of(strings: set[str], text: str) -> Iterator[tuple[int, int]]:
    """From left to right, and not within a word. Of two that start together, the longer wins."""
    lengths = sorted(set(map(len, strings)), reverse=True)
    reached = 0
    for start in range(len(text)):
        if start < reached or text[start - 1 : start].isalnum():
            continue
        for end in (start + length for length in lengths if start + length <= len(text)):
            if not text[end : end + 1].isalnum() and text[start:end] in strings:
                yield start, (reached := end)
                break
