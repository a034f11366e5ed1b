"""Takes the values that a handler has filled into its own sentence out of an error's text."""

import re
from functools import lru_cache

from bustriage.classification.bytecode import Template, Wording
from bustriage.classification.findings import Raised
from bustriage.classification.templates import templates_of
from bustriage.redaction.identifiers import is_program_name
from bustriage.redaction.text import MASK
from bustriage.redaction.values.own_wording import own_wording
from bustriage.redaction.vocabulary import is_plain, words_in

_LONGEST_VALUE = 4  # in words; more may be an explanation
_QUOTED_ERRORS = 4
_MASKED = re.compile(rf"{re.escape(MASK)}(?:\.\w+)?")
_WORD = re.compile(r"\w[\w.-]*\w")
_HAS_A_WORD = re.compile(r"[^\W\d_]{2}")
_BETWEEN_WORDS = "(?!(?<=[A-Za-z])[A-Za-z]){}(?!(?<=[A-Za-z])[A-Za-z])"
_NO_WORD = re.compile(r"[\d/]|^\W*$")
_QUOTED = re.compile(r"""(['"]).*\1""")
# These four are for the last word of a variable's name, or the word before what it fills in.
_EXPLAINS = re.compile(r"(?i)e|ex|exc|exception|err|cause|why|msg|(?:error|reason|problem|detail|message)s?")
_MAY_EXPLAIN = re.compile(
    rf"{_EXPLAINS.pattern}|args|because|said|says|text|body|content|resp|response|reply|result|json"
)
_NAMES_A_PART = re.compile(
    r"(?i)(?:field|column|key|attr\w*|propert(?:y|ie)|param\w*|header|setting|missing|required"
    r"|code|status|type|class|__name__)s?"
)
_NAMES_A_VALUE = re.compile(r"(?i)name|title")
# And this is for the whole name, since `field_value` holds data.
_HOLDS_A_PART = re.compile(r"(?i)(?:field|column|attr|attribute|status)s?(?:_?names?)?$|__name__")
_DEMAND = re.compile(r"""['"`]? (?:must|should|is (?:required|missing))\b""")
_SENTENCE_STOPS = re.compile(r"""[^\w\s'"`]\s*['"`]?$""")
_SENTENCE_GOES_ON = re.compile(r"""['"`]? \w""")
_LAST_WORD = re.compile(r"([^\W\d]+)\W*$")


def without_filled_in(text: str, raised: Raised, outer: Raised) -> str:
    """Each mask becomes `[]`. An error that was never raised itself may be worded where `outer` was."""
    text = _MASKED.sub("[]", text)
    errors = [raised] if raised.frames() or outer.error is raised.error else [raised, outer]
    # A wrapper often quotes the error behind it.
    while len(errors) < _QUOTED_ERRORS and (behind := errors[-1].get("__cause__", "__context__")) is not None:
        errors.append(Raised(behind, raised.now))
    groups = [group for each in errors for group in templates_of(each, text)]
    if (wording := _wording_alone(text, groups)) is None and raised.get("is_stated") is True:
        wording = _wording_alone(text, [[_template_around_names(text)]])
    return wording or text


def _wording_alone(text: str, groups: list[list[Template]]) -> str | None:
    """By the first group with a template that fits. Those after it may fit an explanation in the text."""
    for at, group in enumerate(groups):
        readings = (_taken_apart(text, template) for template in group)
        if parts := max(readings, key=lambda parts: sum(len(each.text) for each, _ in parts), default=[]):
            following = [*(wording.text for wording, _ in parts[1:]), ""]
            kept = ""
            for (wording, filled_in), after in zip(parts, following, strict=True):
                left = _without_data(filled_in, wording, after)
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
    if _HOLDS_A_PART.search(before.variable):
        return text
    # A KeyError's text is only the key, in quotes.
    if _EXPLAINS.fullmatch(variable):
        return " " if _QUOTED.fullmatch(text) and not _is_long(text) else text
    may_explain = _MAY_EXPLAIN.fullmatch(variable) or _MAY_EXPLAIN.fullmatch(announced)
    stands_apart = _SENTENCE_STOPS.search(before.text) if before.text else not _SENTENCE_GOES_ON.match(after)
    # A list of values is no sentence, however many it has.
    items = text.split(", ") if variable.endswith("s") and not may_explain else [text]
    if any(map(_is_long, items)) and (
        may_explain or (stands_apart and not _NAMES_A_VALUE.fullmatch(variable))
    ):
        return text
    hints = [announced, before.variable, *words_in(before.variable)]
    names_a_part = may_explain or _DEMAND.match(after) or any(map(_NAMES_A_PART.fullmatch, hints))
    names = (word for word in _WORD.findall(text) if len(words_in(word)) > 1 and is_program_name(word))
    # The error's class, or `wrap`, may have put more around the sentence.
    added = text.partition(": ")[2] if before.text else text.rpartition(": ")[0]
    return f" {' '.join(names) if names_a_part else ''} {added if _is_long(added) else ''} "


def _is_long(text: str) -> bool:
    return sum(not _NO_WORD.search(word) for word in text.split(" ")) > _LONGEST_VALUE


def _template_around_names(message: str) -> Template:
    """For a sentence that is put together elsewhere. It may be a server's, so only names go."""
    words = _WORD.findall(message)
    plain = set(filter(is_plain, words))
    if plain.issuperset(words):
        return ()
    pieces = {piece for piece in own_wording(f" {message} ", lambda _: False) if _HAS_A_WORD.search(piece)}
    if not plain.issubset(_WORD.findall(" ".join(pieces))):
        return ()
    return tuple(map(Wording, sorted(pieces, key=lambda each: (message.find(each), -len(each)))))
