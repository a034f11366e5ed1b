"""Tells a filled-in explanation, status or field, which marks a fault, from a filled-in value."""

import re
from string import ascii_lowercase, digits

from bustriage.classification.fingerprints.bytecode import Wording
from bustriage.redaction.identifiers import is_program_name
from bustriage.redaction.vocabulary import words_in

_LONGEST_VALUE = 4  # in words; more may be an explanation
WORD = re.compile(r"\w[\w.-]*\w")
# Numbers are otherwise taken for data later on.
_DIGITS_AS_LETTERS = str.maketrans(digits, ascii_lowercase[-10:])
_NO_WORD = re.compile(r"[\d/]|^\W*$")
_QUOTED = re.compile(r"""(['"]).*\1""")
# These five are for the last word of a variable's name, or the word before what it fills in.
_LISTS_EXPLANATIONS = re.compile("errors|reasons|problems|failures|issues|violations|rejections")
_EXPLAINS = re.compile(
    r"(?i)e|ex|exc|exception|err|cause|why|msg|error|reason|problem|details?|messages?"
    rf"|{_LISTS_EXPLANATIONS.pattern}"
)
_MAY_EXPLAIN = re.compile(
    rf"{_EXPLAINS.pattern}|args|because|said|says|text|body|content|resp|response|reply|result|json"
)
_NAMES_A_PART = re.compile(
    r"(?i)(?:field|column|key|attr\w*|propert(?:y|ie)|param\w*|header|setting|missing|required"
    r"|code|status|type|class|__name__)s?"
)
_NAMES_A_VALUE = re.compile(r"(?i)(?:name|title)s?")
# And this is for the whole name, since `field_value` holds data.
_HOLDS_A_PART = re.compile(
    r"(?i)(?:field|column|attr|attribute|status)s?(?:_?names?)?$"
    r"|(?:status|reason|error)_?(?:code|name|value)$|__name__"
)
_BEFORE_A_FIELD = re.compile(r"""(?i)\b(?:field|column) ['"`]?$""")
_DEMAND = re.compile(r"""['"`]? (?:must|should|is (?:required|missing))\b""")
_SENTENCE_STOPS = re.compile(r"""[^\w\s'"`]\s*['"`]?$""")
_SENTENCE_GOES_ON = re.compile(r"""['"`]? \w""")
_LAST_WORD = re.compile(r"([^\W\d]+)\W*$")
# Not what separates items. Nor a hyphen or slash with no space, which a name or path needs.
_PUNCTUATION = re.compile(r" ?[^\w\s,;|•]+ ")


def without_data(text: str, before: Wording, after: str) -> str:
    """`text` is what stands between two wordings."""
    variable = (words_in(before.variable) or [""])[-1]
    announced = "".join(_LAST_WORD.findall(before.text[-40:]))
    if _HOLDS_A_PART.search(before.variable) or (_BEFORE_A_FIELD.search(before.text) and variable != "value"):
        return text.translate(_DIGITS_AS_LETTERS) if text.isdigit() else text
    # A KeyError's text is only the key, in quotes.
    if explains(before.variable):
        return " " if _QUOTED.fullmatch(text) and not is_long(text) else text
    may_explain = _MAY_EXPLAIN.fullmatch(variable) or _MAY_EXPLAIN.fullmatch(announced)
    stands_apart = _SENTENCE_STOPS.search(before.text) if before.text else not _SENTENCE_GOES_ON.match(after)
    # A list of values is no sentence, however many it has.
    items = [text] if may_explain else text.split(", ")
    if any(map(is_long, items)) and (
        may_explain or (stands_apart and not _NAMES_A_VALUE.fullmatch(variable))
    ):
        return text
    hints = [announced, before.variable, *words_in(before.variable)]
    names_a_part = may_explain or _DEMAND.match(after) or any(map(_NAMES_A_PART.fullmatch, hints))
    names = (word for word in WORD.findall(text) if len(words_in(word)) > 1 and is_program_name(word))
    # The error's class, or `wrap`, may have put more around the sentence.
    added = text.partition(": ")[2] if before.text else text.rpartition(": ")[0]
    return f" {' '.join(names) if names_a_part else ''} {added if is_long(added) else ''} "


def explains(variable: str) -> bool:
    return any(map(_EXPLAINS.fullmatch, words_in(variable)[-1:]))


def lists_explanations(variable: str) -> bool:
    return any(map(_LISTS_EXPLANATIONS.fullmatch, words_in(variable)[-1:]))


def is_punctuation(text: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(text))


def is_long(text: str) -> bool:
    return sum(not _NO_WORD.search(word) for word in text.split(" ")) > _LONGEST_VALUE
