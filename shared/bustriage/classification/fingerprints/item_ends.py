"""Finds where the items of a joined list end, which its separator alone does not show."""

import re
from collections.abc import Iterable

from bustriage.classification.fingerprints.flow.traced import Traced
from bustriage.classification.fingerprints.held_strings import found_in, spans_of, with_plain_values

# Redaction puts a text on one line, so a mark stands in for a line break until then.
_MARK = " ¶\n"
_MARKS = re.compile(" ?¶(?: ¶)* ?")
# Unlike a comma, these are rare in a value, so they end an item unless it is seen to go on.
_CLEAR_SEPARATORS = ";|•\n"
# How many characters of a long text are read, and how far past them an item is looked for.
_START, _END, _MARGIN = 3500, 500, 500


def with_marks(text: str, separator: str, traced: Traced, whole: str) -> str:
    """`text` is not yet redacted, so the strings that the frames hold can be found in it.

    It may have been cut. `whole` has not, and is empty if that cannot be had.
    """
    separator = separator or next((each.separator for each in traced.joins), "")
    if len(text) <= _START + _MARGIN:
        return _without_a_cut_item(_marked(text, separator, traced), traced)
    # Words may follow a long list, so its middle is left out rather than its end.
    start = _marked(text[: _START + _MARGIN], separator, traced)[:-_MARGIN]
    end = _marked(whole[-_END - _MARGIN :], separator, traced)[_MARGIN:]
    between = _MARK if _MARK in start or not separator else separator
    start, end = start.rpartition(between)[0] or start, end.partition(between)[2]
    return _without_a_cut_item(start + between + end if end else start, traced)


def _without_a_cut_item(marked: str, traced: Traced) -> str:
    """The app may have cut its text to a length."""
    before, _, last = marked.rpartition(_MARK)
    last = last.strip().rstrip(".…")
    is_whole = any(each.rstrip(".…") == last for each in traced.joined_strings)
    is_cut = before and not is_whole and any(each.startswith(last) for each in traced.joined_strings)
    return before if is_cut else marked


def _marked(text: str, separator: str, traced: Traced) -> str:
    text = text.replace("¶", "?")
    separators = [each.separator for each in traced.joins]
    values, items = _values_in(text, separator, traced), _items_in(text, traced)
    spans = [*spans_of(values | items, text)]
    clear = _clear_among([separator, *separators] if separator else _CLEAR_SEPARATORS)
    within = {at for start, end in spans for at in range(start, end)}
    ends = {at + 1 for at, each in enumerate(text) if each in clear and at not in within}
    if separator and not _clear_among(separator):
        # Beside a value, it may be that of a list of values instead, or a space in a sentence.
        is_used_once = separator.strip() and separators.count(separator) == 1
        for start, end in spans:
            if is_used_once or text[start:end] not in values:
                ends.update([start] if text.endswith(separator, 0, start) else ())
                ends.update([end + len(separator)] if text.startswith(separator, end) else ())
    # What has not gone into the join may have come out of it.
    plain = with_plain_values(text, traced.sentences, traced.joined_strings)
    marked = "".join(_MARK + each if at in ends else each for at, each in enumerate(plain))
    # A word such as "and" would count as part of the item before it.
    return marked.replace(separator + _MARK, _MARK) if separator.strip().isalpha() else marked


def received_in(text: str, traced: Traced) -> str:
    """With a mark between them, so that they can be redacted as they are in the text."""
    # The app may have changed their case or trimmed them.
    lowered = text.lower()
    found = found_in(lowered, {each.lower().strip(" .\n") for each in traced.received})
    return _MARK.join(
        text[at : at + size] for at, size in sorted((lowered.find(each), len(each)) for each in found)
    )


def on_separate_lines(marked: str) -> str:
    return _MARKS.sub("\n", marked)


def _values_in(text: str, separator: str, traced: Traced) -> set[str]:
    """A string with one of the app's sentences in it is no value, and may be a whole list."""
    wordings = {each.text.strip() for sentence in traced.sentences for each in sentence}
    wordings = found_in(text, wordings - {separator.strip()})
    return {each for each in found_in(text, traced.strings) if not any(part in each for part in wordings)}


def _items_in(text: str, traced: Traced) -> set[str]:
    are_lists = _clear_among(each.separator for each in traced.joins if each.is_inner)
    return set() if are_lists else found_in(text, traced.joined_strings)


def _clear_among(separators: Iterable[str]) -> set[str]:
    return set("".join(separators)).intersection(_CLEAR_SEPARATORS)
