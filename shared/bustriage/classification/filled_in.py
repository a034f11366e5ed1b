"""Takes the values that a handler has filled into its own sentence out of an error's text."""

import re
from collections.abc import Sequence
from functools import lru_cache

from bustriage.classification.findings import Raised
from bustriage.classification.templates import Wording, templates_of
from bustriage.redaction.identifiers import is_program_name
from bustriage.redaction.values.own_wording import own_wording
from bustriage.redaction.vocabulary import is_plain, words_in

_LONGEST_VALUE = 4  # in words; more may be an explanation
_WORD = re.compile(r"\w[\w.-]*\w")
_HAS_A_WORD = re.compile(r"[^\W\d_]{2}")
_BETWEEN_WORDS = "(?!(?<=[A-Za-z])[A-Za-z]){}(?!(?<=[A-Za-z])[A-Za-z])"
_NO_WORD = re.compile(r"[\d/]|^\W*$")
_QUOTED = re.compile(r"""(['"]).*\1""")
# These four are for the last word of a variable's name, or the word before what it fills in.
_EXPLAINS = re.compile(r"(?i)e|ex|exc|exception|err|errors?|reason|cause|why|problem|details?|message|msg")
_MAY_EXPLAIN = re.compile(
    rf"{_EXPLAINS.pattern}|args|because|said|says|text|body|content|resp|response|reply|result|json"
)
_NAMES_A_PART = re.compile(
    r"(?i)(?:field|column|key|attr\w*|propert(?:y|ie)|param\w*|header|setting|missing|required"
    r"|code|status|type|class|__name__)s?"
)
_NAMES_A_VALUE = re.compile(r"(?i)name|title")
_DEMAND = re.compile(r"""['"`]? (?:must|should|is (?:required|missing))\b""")
_SENTENCE_STOPS = re.compile(r"""[^\w\s'"`]\s*['"`]?$""")
_SENTENCE_GOES_ON = re.compile(r"""['"`]? \w""")
_LAST_WORD = re.compile(r"([^\W\d]+)\W*$")


def without_filled_in(message: str, raised: Raised) -> str:
    readings = (_taken_apart(message, template) for template in templates_of(raised))
    parts = max(readings, key=lambda parts: sum(len(wording.text) for wording, _ in parts), default=[])
    if not parts and raised.get("is_stated") is True:
        parts = _taken_apart(message, _wording_around_names(message))
    if not parts:
        return message
    following = [wording.text for wording, _ in parts[1:]]
    return "".join(
        wording.text + _without_data(filled_in, wording, after)
        for (wording, filled_in), after in zip(parts, [*following, ""], strict=True)
    )


def _taken_apart(message: str, wordings: Sequence[Wording]) -> list[tuple[Wording, str]]:
    """Each wording that it has, with what follows. Nothing, if they make no sentence."""
    parts, last, start = [], Wording(""), 0
    is_a_template = any(each.leaves_room for each in wordings)
    for wording in wordings:
        # Beside a template, such a string may belong to the metadata.
        find = re.Pattern.match if is_a_template and not wording.leaves_room else re.Pattern.search
        whole, masked = _patterns_of(wording.text)
        if not wording.text:
            last = last._replace(variable=last.variable or wording.variable)
        elif found := find(whole, message, start) or find(masked, message, start):
            parts.append((last, message[start : found.start()]))
            last, start = wording._replace(text=found[0]), found.end()
    parts.append((last, message[start:]))
    if not is_a_template and _is_long(" ".join(filled_in for _, filled_in in parts)):
        return []
    return parts if any(_HAS_A_WORD.search(wording.text) for wording, _ in parts) else []


@lru_cache(maxsize=1024)
def _patterns_of(text: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """As it is, and with masks, each of which may stand for several words."""
    whole, masked = "", ""
    for piece in re.findall(r"\s+|\w[\w.@-]*\w|.", text):
        # Spaces may have been joined or trimmed.
        pattern = r"\s++|^|$" if piece.isspace() else re.escape(piece)
        whole += f"(?>{pattern})"
        if piece.isspace():
            pattern += r"|(?<=\[\] )"
        elif len(piece) > 1 and not (piece.islower() and is_plain(piece)):
            pattern += r"|\[\]|(?<=\[\] )"
        masked += f"(?>{pattern})"
    return re.compile(_BETWEEN_WORDS.format(whole)), re.compile(_BETWEEN_WORDS.format(masked))


def _without_data(text: str, before: Wording, after: str) -> str:
    variable = (words_in(before.variable) or [""])[-1]
    announced = "".join(_LAST_WORD.findall(before.text[-40:]))
    # A KeyError's text is only the key, in quotes.
    if _EXPLAINS.fullmatch(variable):
        return " " if _QUOTED.fullmatch(text) and not _is_long(text) else text
    may_explain = _MAY_EXPLAIN.fullmatch(variable) or _MAY_EXPLAIN.fullmatch(announced)
    stands_apart = _SENTENCE_STOPS.search(before.text) if before.text else not _SENTENCE_GOES_ON.match(after)
    if _is_long(text) and (may_explain or (stands_apart and not _NAMES_A_VALUE.fullmatch(variable))):
        return text
    hints = [announced, before.variable, *words_in(before.variable)]
    names_a_part = may_explain or _DEMAND.match(after) or any(map(_NAMES_A_PART.fullmatch, hints))
    names = (word for word in _WORD.findall(text) if len(words_in(word)) > 1 and is_program_name(word))
    # The error's class, or bustriage, may have put more around the sentence.
    added = text.partition(": ")[2] if before.text else text.rpartition(": ")[0]
    return f" {' '.join(names) if names_a_part else ''} {added if _is_long(added) else ''} "


def _is_long(text: str) -> bool:
    return sum(not _NO_WORD.search(word) for word in text.split(" ")) > _LONGEST_VALUE


def _wording_around_names(message: str) -> list[Wording]:
    """For a sentence that is put together elsewhere. It may be a server's, so only names go."""
    words = _WORD.findall(message)
    plain = set(filter(is_plain, words))
    if plain.issuperset(words):
        return []
    pieces = {piece for piece in own_wording(f" {message} ", lambda _: False) if _HAS_A_WORD.search(piece)}
    if not plain.issubset(_WORD.findall(" ".join(pieces))):
        return []
    return [Wording(each) for each in sorted(pieces, key=lambda each: (message.find(each), -len(each)))]
