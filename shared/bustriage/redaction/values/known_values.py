"""Sorts the values of a message into its ids, its words, and those words that are private in any case."""

import re
from functools import cached_property, lru_cache
from itertools import pairwise
from string import digits
from uuid import UUID

from bustriage.redaction.identifiers import GUID, ID_FIELD, PERSONAL_FIELD, SECRET_FIELD, is_id
from bustriage.redaction.values.figures import Figures
from bustriage.redaction.values.joined import JoinedWords
from bustriage.redaction.values.message_fields import MAX_BODY, MessageFields
from bustriage.redaction.values.scripts import OtherScripts
from bustriage.redaction.values.spelling import ascii_pieces, folded, in_ascii, user_names, without_umlauts
from bustriage.redaction.values.words import ascii_words, folded_words
from bustriage.redaction.vocabulary import is_common, is_ordinary

LONG_PHRASE = 4
_PADDED_CODE = re.compile(r"(?:^|(?<=  ))[A-Z]{1,20}-[\d-]++(?=  |$)")
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]{1,30}+"
# Digits may touch it, as they do in a fixed-width record.
_FULL_NAME = re.compile(rf"(?<![^\W\d_]){_CAPITALISED}(?: {_CAPITALISED}){{1,3}}+")
# A field of its own, in a record whose fields have no names.
_PART_OF_A_NAME = re.compile(rf"(?:^|(?<=\d)|(?<=  )){_CAPITALISED}(?=$|\d|  )")
ANY_GUID = re.compile(GUID)
_DIGEST = re.compile(r"(?i)(?=\d*[a-f])[0-9a-f]{32,}")
TOKEN = re.compile(r"\w[\w-]*+")
_ORIGIN = re.compile(r"^\w{1,20}://[^/@]*+(?!@)|@[\w.-]++$")
_HOLDS_A_TERM = re.compile(r"(?i)(?:status|type|kind|currency|method|channel)$")
_RECORD = re.compile(r"(?i)(?:order|invoice|job|batch|ticket|shipment|tracking)(?:[-_]?(?:number|no|id))?$")


class KnownValues:
    def __init__(self, fields: MessageFields, body: bytes) -> None:
        self.ids, self.harmless, self.words = set[str](), set[str](), set[str]()
        self.pairs = set[tuple[str, str]]()
        # Any two of these side by side may be a full name, even if both are common words.
        self.name_parts = set[str]()
        # Private even if they are common words, as the surname Page is.
        self.personal, self.secret = set[str](), set[str]()
        self.private_guids, self._private_tokens = set[str](), set[str]()
        self._terms = set[str]()
        self.figures, self.joined = Figures(), JoinedWords(self.words, self.personal)
        self.scripts = OtherScripts(body[:MAX_BODY])
        self.field_names = {name for name, _ in fields.values}
        for name, value in fields.values:
            self._add(name, value)
        # Even if it also stands in another field, or in one whose name could not be read.
        self.ids -= self._private_tokens
        self.harmless -= self._private_tokens
        self.name_parts |= self.personal
        self.words.update(set(map(without_umlauts, self.name_parts)) - self.name_parts)
        for name, raw in fields.binary:
            is_secret, is_personal, _ = _kind_of(name[-64:])
            if len(raw) == 16 and (is_secret or is_personal):
                self.private_guids |= {str(UUID(bytes=raw)), str(UUID(bytes_le=raw))}

    @cached_property
    def may_have_a_name(self) -> bool:
        """Whatever its field is called, and however it is written."""
        words = (each.rstrip(digits) for each in self.words)
        return bool(self.name_parts) or any(each.isalpha() and not is_common(each) for each in words)

    def may_be_a_name(self, word: str) -> bool:
        """`word` is folded."""
        is_unlisted = word in self.words and len(word) > 2 and word.isalpha() and not is_ordinary(word)
        return (is_unlisted and word not in self._terms) or (word in self.name_parts and not is_common(word))

    def _add(self, name: str, value: str) -> None:
        is_secret, is_personal, is_id_field = _kind_of(name[-64:])
        if name[:1].islower():
            self.harmless.add(name)
        is_token = len(value) <= 64 and TOKEN.fullmatch(value)
        if is_token and not (is_secret or is_personal) and (is_id_field or is_id(value)):
            self.ids.add(value)
            self.harmless.add(value)
            return
        if is_secret or is_personal:
            self.private_guids.update(ANY_GUID.findall(value.lower()))
            self._private_tokens.add(value)
        elif not name:
            self.ids.update(filter(is_id, _PADDED_CODE.findall(value)))
        value = _ORIGIN.sub("", value) if "@" in value or "://" in value else value
        if not _DIGEST.fullmatch(value):
            self.figures.add(value)
        self._add_words(name, value, is_secret=is_secret, is_personal=is_personal)
        if _HOLDS_A_TERM.search(name[-64:]):
            self._terms.update(folded_words(value))
        if not name:
            self.name_parts.update(map(folded, _PART_OF_A_NAME.findall(value)))
        for full_name in _FULL_NAME.findall(value) if " " in value else ():
            if full_name[0].isupper():
                self._add_full_name(full_name, is_the_whole_value=full_name == value)

    def _add_full_name(self, full_name: str, *, is_the_whole_value: bool) -> None:
        """Whatever its field is called."""
        if not is_the_whole_value:
            self._add_words("", full_name, is_secret=False, is_personal=False)
        for spelling in {full_name} if full_name.isascii() else {full_name, *in_ascii(full_name)}:
            if len(words := folded_words(spelling)) > 1:
                self.name_parts.update(words)
                self.words |= (made := user_names(words[0], words[-1]))
                self.joined.add_user_names(made)

    def _add_words(self, name: str, value: str, *, is_secret: bool, is_personal: bool) -> None:
        words = folded_words(value)
        self.words.update(words)
        self.pairs.update(pairwise(words))
        respelt = set[str]()
        if not value.isascii():
            self.words.update(respelt := ascii_words(value))
            self.pairs.update(pairwise(ascii_pieces(value)))
            self.scripts.add(value, is_personal=is_personal)
        self.joined.add(name, value, (*words, *respelt))
        if len(words) <= LONG_PHRASE:
            self.words.add("".join(words))
            if is_secret or is_personal:
                self.personal.update(
                    word for word in (*words, *respelt) if len(word) > 1 and not word.isdigit()
                )
            if is_secret and len(words) == 1:
                self.secret.update(words)


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> tuple[bool, bool, bool]:
    """Whether a field of this name holds a secret, personal data, an id."""
    is_id_field = ID_FIELD.search(name) or _RECORD.search(name)
    return bool(SECRET_FIELD.search(name)), bool(PERSONAL_FIELD.search(name)), bool(is_id_field)
