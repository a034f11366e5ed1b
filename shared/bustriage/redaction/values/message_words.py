"""Finds the words of a message in an error's text, and masks those that may be private."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from uuid import UUID

from bustriage.redaction.identifiers import DOMAIN, GUID, ID_FIELD, PERSONAL_FIELD, SECRET_FIELD, is_id
from bustriage.redaction.text import MASK
from bustriage.redaction.values.figures import Figures
from bustriage.redaction.values.joined import JoinedWords
from bustriage.redaction.values.message_bytes import MessageBytes
from bustriage.redaction.values.message_fields import MAX_BODY, MessageFields
from bustriage.redaction.values.scripts import OtherScripts
from bustriage.redaction.values.spelling import (
    ascii_pieces,
    folded,
    in_ascii,
    in_usual_width,
    unescaped,
    unicode_escapes_undone,
    user_names,
)
from bustriage.redaction.vocabulary import common_share, is_common

_LONG_PHRASE = 4

_ONE_CHARACTER_WORDS = r"\u3040-\u30ff\u3400-\u9fff"
# Accents, and the vowel signs of India's scripts.
_MARKS = r"\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\x[89a-f][0-9a-f]|%[89A-Fa-f][0-9A-Fa-f]"
# The first two alternatives are separators, which must not be read as the start of a word.
_WORD = re.compile(
    rf"%[0-7][0-9A-Fa-f]|\\[nrt]|((?:[^\W_{_ONE_CHARACTER_WORDS}]++|{_ESCAPE}|[{_MARKS}])++|[{_ONE_CHARACTER_WORDS}])"
)
_ONE_CHARACTER_WORD = re.compile(f"[{_ONE_CHARACTER_WORDS}]")
_PADDED_CODE = re.compile(r"(?:^|(?<=  ))[A-Z]{1,20}-[\d-]++(?=  |$)")
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]{1,30}+"
# Digits may touch it, as they do in a fixed-width record.
_FULL_NAME = re.compile(rf"(?<![^\W\d_]){_CAPITALISED}(?: {_CAPITALISED}){{1,3}}+")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+")
_GUID = re.compile(GUID)
_DIGEST = re.compile(r"(?i)(?=\d*[a-f])[0-9a-f]{32,}")
# What may be private although it is no uncommon word: an amount or a date, and a name in short words.
_ANY_FIGURE_OR_NAME = re.compile(rf"\b\d++(?:[.,]\d++)++|[{_ONE_CHARACTER_WORDS}]{{2,}}+")
_PART_OF_A_CODE = re.compile(r"(?<=\w[-_./])[a-z]{2}|[a-z]{2}[-_./]\w|[A-Z]{2}-\d")
_NAME = re.compile(r"\w[\w-]*+")
_ORIGIN = re.compile(r"^\w{1,20}://[^/@]*+(?!@)|@[\w.-]++$")
_HOST = re.compile(rf"(?<![\w.@-])((?:[\w-]{{1,63}}+\.){{0,8}}?)({DOMAIN})(?!\.\w)")
_RECORD = re.compile(r"(?i)(?:order|invoice|job|batch|ticket|shipment|tracking)(?:[-_]?(?:number|no|id))?$")


class MessageWords:
    def __init__(self, body: bytes, properties: Mapping[str, object], *, is_whole: bool = True) -> None:
        fields = MessageFields(body, properties)
        # Of a message that was not read whole, any uncommon word may be a part.
        self._is_cut = not (is_whole and fields.is_whole)
        self._bytes = MessageBytes({raw for _, raw in fields.binary}, fields.text)
        # The stack repeats the message.
        self._masked: dict[str, str] = {}
        self._vouched: dict[str, frozenset[str]] = {}
        self._ids, self._harmless, self._words = set[str](), set[str](), set[str]()
        self._pairs, self._name_pairs = set[tuple[str, str]](), set[tuple[str, str]]()
        # Private even if they are common words, as the surname Page is.
        self._personal, self._secret = set[str](), set[str]()
        self._private_guids, self._private_tokens = set[str](), set[str]()
        self._figures, self._joined = Figures(), JoinedWords(self._words, self._personal)
        self._scripts = OtherScripts(body[:MAX_BODY])
        self._field_names = {name for name, _ in fields.values}
        for name, value in fields.values:
            self._add(name, value)
        # Even if it also stands in another field, or in one whose name could not be read.
        self._ids -= self._private_tokens
        self._harmless -= self._private_tokens
        for name, raw in fields.binary:
            is_secret, is_personal, _ = _kind_of(name[-64:])
            if len(raw) == 16 and (is_secret or is_personal):
                self._private_guids |= {str(UUID(bytes=raw)), str(UUID(bytes_le=raw))}

    def vouched_for(self, text: str) -> frozenset[str]:
        """The message's ids and field names that stand in `text`."""
        if text not in self._vouched:
            self._vouched[text] = frozenset(self._harmless.intersection(_NAME.findall(text)))
        return self._vouched[text]

    def mask(self, text: str) -> str:
        if text not in self._masked:
            self._masked[text] = self._mask(text)
        return self._masked[text]

    def _mask(self, text: str) -> str:
        spans = [
            *self._figures.spans(text),
            *self._bytes.spans(text),
            *self._scripts.spans(text, self._harmless),
        ]
        spans += filter(None, map(self._private_span, self._runs(text)))
        spans += (found.span() for found in _GUID.finditer(text) if found[0].lower() in self._private_guids)
        if self._is_cut:
            spans += (
                each.span() for each in _ANY_FIGURE_OR_NAME.finditer(text) if not is_common(each[0].lower())
            )
        if not spans:
            return text
        ids = (m.span() for m in _NAME.finditer(text) if self._is_an_id(m[0]))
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

    def _is_an_id(self, text: str) -> bool:
        return text.lower() not in self._private_guids and (text in self._ids or bool(_GUID.fullmatch(text)))

    def _runs(self, text: str) -> Iterator[list[re.Match[str]]]:
        """The words of `text`, grouped where they follow each other in a value too."""
        run, last = list[re.Match[str]](), ""
        for match in _WORD.finditer(text):
            if match[1]:
                word = folded(match[1])
                if run and (last, word) not in self._pairs and not self._is_pair_in_bytes(run[-1], match):
                    yield run
                    run = []
                run.append(match)
                last = word
        if run:
            yield run

    def _is_pair_in_bytes(self, first: re.Match[str], second: re.Match[str]) -> bool:
        """For the scripts in which each character counts as a word."""
        pair = first.string[first.start() : second.end()]
        return len(pair) == 2 and self._bytes.hold(pair)

    def _private_span(self, run: list[re.Match[str]]) -> tuple[int, int] | None:
        words = [word[1] for word in run]
        is_phrase = len(run) >= _LONG_PHRASE or (
            len(run) > 1
            and (self._is_a_name(words) or not all(word.isascii() and is_common(word) for word in words))
        )
        is_private = is_phrase or any(map(self._is_private, run))
        return (run[0].start(), run[-1].end()) if is_private else None

    def _is_a_name(self, words: list[str]) -> bool:
        lowered = [word.lower() for word in words]
        is_known = self._personal.issuperset(lowered) or not self._name_pairs.isdisjoint(pairwise(lowered))
        return is_known or all(word[0].isupper() for word in words)

    def _is_private(self, found: re.Match[str]) -> bool:
        word = folded(written := found[1])
        if word in self._secret or (word in self._personal and word != "redacted" and not written.islower()):
            return True
        if _is_too_short(word, found) or is_common(word):
            return False
        if word in self._words or (written not in self._field_names and self._bytes.hold(unescaped(written))):
            return True
        if not written.isascii() and not self._words.isdisjoint(_ascii_words(written)):
            return True
        # Escapes join characters that are words of their own.
        if _ONE_CHARACTER_WORD.search(word) and not self._pairs.isdisjoint(pairwise(word)):
            return True
        if self._is_cut and not (is_id(written) or common_share(written) > 0.6):
            return True
        return self._joined.are_in(written)

    def _add(self, name: str, value: str) -> None:
        is_secret, is_personal, is_id_field = _kind_of(name[-64:])
        if name[:1].islower():
            self._harmless.add(name)
        is_token = len(value) <= 64 and _NAME.fullmatch(value)
        if is_token and not (is_secret or is_personal) and (is_id_field or is_id(value)):
            self._ids.add(value)
            self._harmless.add(value)
            return
        if is_secret or is_personal:
            self._private_guids.update(_GUID.findall(value.lower()))
            self._private_tokens.add(value)
        elif not name:
            self._ids.update(filter(is_id, _PADDED_CODE.findall(value)))
        value = _ORIGIN.sub("", value) if "@" in value or "://" in value else value
        if not _DIGEST.fullmatch(value):
            self._figures.add(value)
        self._add_words(name, value, is_secret=is_secret, is_personal=is_personal)
        for full_name in _FULL_NAME.findall(value) if " " in value else ():
            if full_name[0].isupper():
                self._add_full_name(full_name)
                if full_name != value:
                    self._add_words("", full_name, is_secret=False, is_personal=False)

    def _add_full_name(self, full_name: str) -> None:
        """Whatever its field is called. It is private as a whole, even if each of its words is common."""
        for spelling in {full_name} if full_name.isascii() else {full_name, *in_ascii(full_name)}:
            if len(words := _folded_words(spelling)) > 1:
                pairs = {*pairwise(words), (words[-1], words[0])}
                self._pairs |= pairs
                self._name_pairs |= pairs
                self._words |= (made := user_names(words[0], words[-1]))
                self._joined.add("", "", made)

    def _add_words(self, name: str, value: str, *, is_secret: bool, is_personal: bool) -> None:
        words = _folded_words(value)
        self._words.update(words)
        self._pairs.update(pairwise(words))
        respelt = set[str]()
        if not value.isascii():
            self._words.update(respelt := _ascii_words(value))
            self._pairs.update(pairwise(ascii_pieces(value)))
            self._scripts.add(value, is_personal=is_personal)
        self._joined.add(name, value, (*words, *respelt))
        if len(words) <= _LONG_PHRASE:
            self._words.add("".join(words))
            if is_secret or is_personal:
                self._personal.update(
                    word for word in (*words, *respelt) if len(word) > 1 and not word.isdigit()
                )
            if is_secret and len(words) == 1:
                self._secret.update(words)


def _is_too_short(word: str, found: re.Match[str]) -> bool:
    """As statuses and counts are. Two letters may be a surname, but not in eu-west-1 or WX-2231."""
    if len(word) == 2 and word.isalpha():
        return bool(_PART_OF_A_CODE.match(found.string, found.start()))
    return len(word) < (4 if word.isdigit() else 3)


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> tuple[bool, bool, bool]:
    """Whether a field of this name holds a secret, personal data, an id."""
    is_id_field = ID_FIELD.search(name) or _RECORD.search(name)
    return bool(SECRET_FIELD.search(name)), bool(PERSONAL_FIELD.search(name)), bool(is_id_field)


def _folded_words(text: str) -> list[str]:
    if text.isascii() and "%" not in text and "\\" not in text:
        return _PLAIN_WORD.findall(text.lower())
    # Escapes may stand for characters that are words of their own.
    return [folded(word) for word in _WORD.findall(in_usual_width(unicode_escapes_undone(text))) if word]


def _ascii_words(text: str) -> set[str]:
    return {word for spelling in in_ascii(text) for word in _folded_words(spelling) if len(word) > 2}
