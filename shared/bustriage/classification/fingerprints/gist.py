"""What is left of an error's text and URL without their data."""

import re
from collections.abc import Mapping

from bustriage.redaction.identifiers import FILE_EXTENSION, is_id, is_program_name
from bustriage.redaction.paths import template
from bustriage.redaction.text import MASK, text_of
from bustriage.redaction.vocabulary import is_common, words_in

_PIECE = re.compile(
    r"""(?P<url>\b\w{1,20}://\S++)|(?P<path>(?<![^\s'"(=])[\w.:\[\]-]*+[/\\][^\s'"]*+)"""
    r"""|(?<!\w)(?P<quote>['"`])(?P<quoted>[^'"`]{0,80}+)(?P=quote)(?!\w)|\w[\w.-]*+"""
    r"|(?P<escapes>(?:%[0-9A-Fa-f]{2})++)|(?<= )[<>]=?(?= )"
)
_BYTES_PREFIX = re.compile(r"""\bb(?=['"])""")
_VERSION = re.compile(r"(?i)v\d{1,2}(?:\.\d)?")
_FILE = re.compile(f"{FILE_EXTENSION}$")
_DATE_WORD = re.compile("Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec")
_ANNOUNCES_DATA = re.compile(
    r"(?i)(?:\b(?:value|got|input|near|entry|data|float|base \d+)|user|customer):? b?$"
)
# A code made only of these words says no more than a status does.
_VAGUE = re.compile(
    r"(?i)(?:bad|invalid|request|error|exception|validation|failed|argument|parameter|value|input|internal|server"
    r"|client|unknown|general|api|user|soap|[\W_])*+|\d{3}"
)


def gist_of(message: str, metadata: Mapping[str, object]) -> str:
    """Beside a telling code, only the names in the message count, since vendors reword the rest."""
    has_code = not _VAGUE.fullmatch(text_of(metadata.get("code", ""))[:100])
    if has_code and metadata.get("field"):
        return ""
    # Only a list of problems or a reply has lines: one for each, in any order.
    lines = {_gist_of_line(each, metadata, has_code=has_code) for each in message.split("\n")}
    return "\n".join(sorted(filter(None, lines)))


def _gist_of_line(message: str, metadata: Mapping[str, object], *, has_code: bool) -> str:
    words = []
    message = _BYTES_PREFIX.sub("", message)
    for piece in _PIECE.finditer(message):
        if piece["url"]:
            words += [] if "url" in metadata else [path_shape(piece["url"].rstrip("'\".,:)"))]
        elif piece["path"] or piece["escapes"]:
            continue
        elif (quoted := piece["quoted"]) is not None:
            if not _ANNOUNCES_DATA.search(message[max(0, piece.start() - 12) : piece.start()]):
                words += [word for word in quoted.split() if "/" not in word and _is_fixed(word)]
        elif _is_fixed(word := piece[0].rstrip(".")) and (not has_code or len(words_in(word)) > 1):
            words.append(word)
    # A list of like problems is one fault, however long.
    return " ".join(dict.fromkeys(words))


def path_shape(url: str) -> str:
    """`https://h/v1/users/jane/orders/17` gives `v1/users/#/orders/#`."""
    shape = []
    path = re.sub(r"^[\w+.-]+://[^/]*|[?#].*", "", url.replace(MASK, "0"))
    for segment in template(path).split("/")[1:]:
        name = segment.partition("(")[0]
        verb = name.partition(":")[2]
        is_data = MASK in name or is_id(name) or re.search(r"\d", name) or _FILE.search(name)
        shape.append(f"#{verb}" if is_data and not _VERSION.fullmatch(name) else name)
    # A blob's name may have any number of folders.
    return re.sub(r"#(?:/#)+", "#", "/".join(shape))


def _is_fixed(word: str) -> bool:
    if word.isdigit() or _DATE_WORD.fullmatch(word):
        return False
    if is_common(word):
        return True
    if re.search(r"\d", word) and not ("_" in word and is_program_name(word)):
        return False
    return not (
        is_id(word) or _FILE.search(word) or re.fullmatch(r"[a-f]{12,}|[a-z]{2,5}_[A-Za-z]*[A-Z]\w*", word)
    )
