"""Masks the words of running text that may be somebody's name, in any letter case and script."""

import re
from collections.abc import Collection, Iterator

from bustriage.redaction.identifiers import FOLLOWS_A_NAME, is_id, is_program_name
from bustriage.redaction.text import MASK
from bustriage.redaction.vocabulary import begins_a_word, common_share, is_ordinary, is_plain

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_LETTERS = rf"(?:[^\W\d_{UNSPACED}]++|[\u0300-\u036f\u0900-\u0e7f])++"
# Of a space or a sign, whose own letters and digits begin no word.
AFTER_AN_ESCAPE = r"(?<=\\[nrt])|(?<=%[0-7][0-9A-Fa-f])|(?<=(?:%25|.\\x)[0-7][0-9A-Fa-f])"
# One word or two that are joined. Longer chains, and what touches code, are hosts and names in programs.
_WORD = re.compile(
    rf"(?:(?<![./\\$@%-])(?<![^\W{UNSPACED}])|{AFTER_AN_ESCAPE})(?:[OoDd]')?({_LETTERS})"
    rf"(?:[._-]({_LETTERS}))?+(\d*+)(?![A-Za-z_(=\\]|[.-]\w|:[\w/:])"
)
_BESIDE = re.compile(r"([^\W\d_]{3,}+),? \0|\0,? ([^\W\d_]{3,}+)")
_SENTENCE_START = re.compile(r"""(?:^|[.!?:;\])\n-]\s*|\\n|['"(>]|\d )$""")
_THING = re.compile(
    r"(?i)\b(?:field|column|table|type|property|attribute|class|object|model|host|server|database|schema"
    r"|relation|index|constraint|queue|topic|container|bucket|parameter|argument|module|function)s?:? [\[(]?$"
)
PERSON = "user(?: ?name| account)?|customer|patient|employee|member|recipient|person|login|mailbox"
_PERSON = re.compile(rf"(?i)(?:{PERSON})[:= ]+$")
# A word in capitals that stands so is a code: [QUOTAX], status QUOTAX. So is one that nobody could say.
_AS_A_CODE = re.compile(r"(?i)(?:code|status|state|errno|error|reason|flag|method|command)\W{1,3}\0|\[\0\]")
UNSPEAKABLE = re.compile(r"[B-DF-HJ-NP-TV-XZ]{3,}|.*[BCDFGJKPQTVXZ]{4}.*")
# These are common words, but beside a name they are part of it.
_ALSO = r"\b(?:Max|Will|May|Page|Long|Price|Grant|Day|Jan|Field|Street|van|von|der?|la|da|bin|al|[A-Z]\.?)"
_AROUND_A_NAME = re.compile(r"""["`<>]|(?<!\w)'|'(?!\w)|(?<=[a-z]{3})(?:-|_(?=\d))|(?<=[a-z]{4})\d++""")
_FULL_NAME = re.compile(rf"(?:{_ALSO} ){{0,3}}\0(?: (?:\0|{_ALSO}(?!\w)))*+")


def mask_names(text: str, kept: Collection[str]) -> str:
    """Each word is first replaced by a NUL, so that a full name can become one mask."""
    text = _WORD.sub(lambda word: "\0" if _is_name(word, kept) else word[0], text.replace("\0", " "))
    for start, end in reversed(list(unlisted_spans(text))):
        text = f"{text[:start]}\0{text[end:]}"
    return _FULL_NAME.sub(MASK, text) if "\0" in text else text


def name_spans(text: str, kept: Collection[str]) -> Iterator[tuple[int, int]]:
    """Also of those in quotes, in a slug or before a number, which `mask_names` leaves to other rules."""
    bare = _AROUND_A_NAME.sub(lambda found: " " * len(found[0]), text)
    return (word.span() for word in _WORD.finditer(bare) if _is_name(word, kept))


def _is_name(match: re.Match[str], kept: Collection[str]) -> bool:
    word, text, (start, end) = match[0], match.string, match.span()
    if is_plain(word) or len(word) == 1 or word in kept:
        return False
    before, after = text[max(0, start - 24) : start], text[end : end + 24]
    if _PERSON.search(before):
        return not (is_id(word) or is_program_name(word))
    # What stands alone in quotes has been judged already.
    if match[3] or before[-1:] + after[:1] in ("''", '""', "``", "<>"):
        return False
    beside = ("".join(found) for found in _BESIDE.findall(f"{before}\0 \0{after}"))
    is_paired = any(common_share(other, is_ordinary) < 1 for other in beside)
    is_code = word.isupper() and (
        _AS_A_CODE.search(f"{before}\0{after}") or UNSPEAKABLE.fullmatch(word) or is_program_name(word)
    )
    if not is_paired and (is_code or _THING.search(before) or FOLLOWS_A_NAME.match(after)):
        return False
    if word == word.lower() or word.isupper():
        return not any(map(is_ordinary, filter(None, match.groups())))
    if not re.sub("^(?:Ma?c|[A-Z][aeiou])(?=[A-Z][a-z])", "", word).istitle() or (
        match[2] and is_program_name(word)
    ):
        return False
    return is_paired or not (_SENTENCE_START.search(before) and common_share(word, is_ordinary) == 1)


def unlisted_spans(text: str) -> Iterator[tuple[int, int]]:
    """Of Chinese, Japanese or Korean, all but the listed words and up to two particles between them."""
    for run in _UNSPACED_RUN.finditer(text):
        start, end = run.span()
        at = start
        while start < end:
            longest = min(10, end - at) if begins_a_word(text[at : at + 2]) else 0
            size = next((n for n in range(longest, 1, -1) if is_ordinary(text[at : at + n])), 0)
            if not size and at < end:
                at += 1
                continue
            if not (at - start < 3 and all(map(is_ordinary, text[start:at]))):
                yield start, at
            start = at = at + size
