"""Finds the words of a message in an error's text, and masks those that may be private."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from bustriage.redaction.identifiers import DOMAIN, is_id
from bustriage.redaction.text import MASK
from bustriage.redaction.values.known_values import ANY_GUID, LONG_PHRASE, TOKEN, KnownValues
from bustriage.redaction.values.message_bytes import MessageBytes
from bustriage.redaction.values.message_fields import MessageFields
from bustriage.redaction.values.spelling import folded, unescaped, without_umlauts
from bustriage.redaction.values.translations import translation_spans
from bustriage.redaction.values.words import ONE_CHARACTER_WORD, ONE_CHARACTER_WORDS, WORD, ascii_words
from bustriage.redaction.vocabulary import common_share, is_common

# What may be private although it is no uncommon word: an amount or a date, and a name in short words.
_ANY_FIGURE_OR_NAME = re.compile(rf"\b\d++(?:[.,]\d++)++|[{ONE_CHARACTER_WORDS}]{{2,}}+")
_PART_OF_A_CODE = re.compile(r"(?<=\w[-_./])[a-z]{2}|[a-z]{2}[-_./]\w|[A-Z]{2}-\d")
_LETTER_BY_LETTER = re.compile(r"(?<![\w'])'?(?:[^\W\d_](?:', '(?: ', ')?|[ ,.-] ?)){2,}[^\W\d_](?!\w)'?")
_HOST = re.compile(rf"(?<![\w.@-])((?:[\w-]{{1,63}}+\.){{0,8}}?)({DOMAIN})(?!\.\w)")


class MessageWords:
    def __init__(self, body: bytes, properties: Mapping[str, object], *, is_whole: bool = True) -> None:
        fields = MessageFields(body, properties)
        # Of a message that was not read whole, any uncommon word may be a part.
        self._is_cut = not (is_whole and fields.is_whole)
        self._bytes = MessageBytes({raw for _, raw in fields.binary}, fields.text)
        # The stack repeats the message.
        self._masked: dict[tuple[str, bool], str] = {}
        self._vouched: dict[str, frozenset[str]] = {}
        self._known = KnownValues(fields, body)

    def vouched_for(self, text: str) -> frozenset[str]:
        """The message's ids and field names that stand in `text`."""
        if text not in self._vouched:
            self._vouched[text] = frozenset(self._known.harmless.intersection(TOKEN.findall(text)))
        return self._vouched[text]

    def mask(self, text: str, *, is_stated: bool = False) -> str:
        if (text, is_stated) not in self._masked:
            self._masked[text, is_stated] = self._mask(text, is_stated)
        return self._masked[text, is_stated]

    def _mask(self, text: str, is_stated: bool) -> str:
        spans = [
            *self._known.figures.spans(text),
            *self._bytes.spans(text),
            *self._known.scripts.spans(text, self._known.harmless),
        ]
        spans += filter(None, map(self._private_span, self._runs(text)))
        spans += (
            found.span() for found in ANY_GUID.finditer(text) if found[0].lower() in self._known.private_guids
        )
        if self._is_cut or self._known.may_have_a_name:
            spans += translation_spans(text, self._known, is_stated=is_stated)
        spans += (each.span() for each in _LETTER_BY_LETTER.finditer(text) if self._spells_a_value(each[0]))
        if self._is_cut:
            spans += (
                each.span() for each in _ANY_FIGURE_OR_NAME.finditer(text) if not is_common(each[0].lower())
            )
        if not spans:
            return text
        ids = (m.span() for m in TOKEN.finditer(text) if self._is_an_id(m[0]))
        hosts = list(_HOST.finditer(text))
        stays = {at for span in (*ids, *(host.span(2) for host in hosts)) for at in range(*span)}
        subdomains = {at for host in hosts for at in range(*host.span(1))}
        parts, done = [], 0
        for start, end in sorted(spans):
            if start < done:
                done = max(done, end)
            elif not stays.issuperset(range(start, end)):
                # Without brackets, a host is still a host.
                parts += [text[done:start], MASK[1:-1] if start in subdomains else MASK]
                done = end
        return "".join(parts) + text[done:]

    def _spells_a_value(self, letters: str) -> bool:
        return MASK in self.mask("".join(filter(str.isalpha, letters)))

    def _is_an_id(self, text: str) -> bool:
        return text.lower() not in self._known.private_guids and (
            text in self._known.ids or bool(ANY_GUID.fullmatch(text))
        )

    def _runs(self, text: str) -> Iterator[list[re.Match[str]]]:
        """The words of `text`, grouped where they follow each other in a value too."""
        run, last = list[re.Match[str]](), ""
        for match in WORD.finditer(text):
            if match[1]:
                word = folded(match[1])
                if run and not self._is_pair(last, word) and not self._is_pair_in_bytes(run[-1], match):
                    yield run
                    run = []
                run.append(match)
                last = word
        if run:
            yield run

    def _is_pair(self, first: str, second: str) -> bool:
        return (first, second) in self._known.pairs or self._known.name_parts.issuperset((first, second))

    def _is_pair_in_bytes(self, first: re.Match[str], second: re.Match[str]) -> bool:
        """For the scripts in which each character counts as a word."""
        pair = first.string[first.start() : second.end()]
        return len(pair) == 2 and self._bytes.hold(pair)

    def _private_span(self, run: list[re.Match[str]]) -> tuple[int, int] | None:
        words = [word[1] for word in run]
        is_phrase = len(run) >= LONG_PHRASE or (
            len(run) > 1
            and (self._is_a_name(words) or not all(word.isascii() and is_common(word) for word in words))
        )
        is_private = is_phrase or any(map(self._is_private, run))
        return (run[0].start(), run[-1].end()) if is_private else None

    def _is_a_name(self, words: list[str]) -> bool:
        is_known = any(map(self._known.name_parts.issuperset, pairwise(map(str.lower, words))))
        return is_known or all(word[0].isupper() for word in words)

    def _is_private(self, found: re.Match[str]) -> bool:
        word = folded(written := found[1])
        if word in self._known.secret or (
            word in self._known.personal and word != "redacted" and not written.islower()
        ):
            return True
        if is_common(word) or (_is_too_short(word, found) and word not in self._known.personal):
            return False
        if word in self._known.words or (
            written not in self._known.field_names and self._bytes.hold(unescaped(written))
        ):
            return True
        if without_umlauts(word) in self._known.name_parts:
            return True
        if not written.isascii() and not self._known.words.isdisjoint(ascii_words(written)):
            return True
        # Escapes join characters that are words of their own.
        if ONE_CHARACTER_WORD.search(word) and not self._known.pairs.isdisjoint(pairwise(word)):
            return True
        if self._is_cut and not (is_id(written) or common_share(written) > 0.6):
            return True
        return self._known.joined.are_in(written)


def _is_too_short(word: str, found: re.Match[str]) -> bool:
    """As statuses and counts are. Two letters may be a surname, but not in eu-west-1 or WX-2231."""
    if len(word) == 2 and word.isalpha():
        return bool(_PART_OF_A_CODE.match(found.string, found.start()))
    return len(word) < (4 if word.isdigit() else 3)
