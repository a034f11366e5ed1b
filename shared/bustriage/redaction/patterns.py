"""What secrets and personal data look like in error text.

Every pattern runs in linear time: it starts at a literal or a boundary, and a value whose end is missing
is taken to run to the end of the text, so that no start is tried twice.
"""

import re
from collections.abc import Callable, Collection
from itertools import pairwise
from string import ascii_letters

from bustriage.redaction import echoes
from bustriage.redaction.identifiers import SECRET_NAME, is_id
from bustriage.redaction.names import mask_names
from bustriage.redaction.paths import mask_paths
from bustriage.redaction.personal import mask_personal
from bustriage.redaction.text import MASK
from bustriage.redaction.vocabulary import is_common

_QUOTED = r"""(?:\\+".*?(?:\\+"(?=[\s,}\]]|$)|$)|b?"(?:\\.|[^"\\])*+"?|b?'(?:\\.|''|[^'\\])*+'?)"""
_BARE = r"(?:(?![&,][\w-]{1,40}=)[^\s;])++"
_BRACKETED = r"\{(?:\}\}|[^}])*+\}?|\[(?!redacted)[^\]]*+\]?"
_VALUE = rf"(?:{_QUOTED}|{_BRACKETED}|{_BARE})"
_SCHEME = (
    r"(?:bearer|basic|digest|negotiate|ntlm|token|api-?key|sharedkey\w*|sharedaccesssignature|aws4\S+) +"
)

# In each pattern the first group stays and the rest of the match is masked.
_LABELLED = [
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----).*?(?:(?=-----END)|$)",
    rf"""((?:authorization|cookie)[ \t]?[:=][ \t]*+)(?!["'])(?:{_SCHEME})?"""
    r"""\S++(?:[ \t]?[\w-]{1,40}=\S++)*+""",
    r"((?:hooks\.slack\.com/\w+|webhook\.office\.com)/)\S++",
    rf"""({SECRET_NAME}(?: provided| is| was)?\\*+["']?\]?[ \t]{{0,8}}(?:=>|[:=]|%(?:25)*3D)\s{{0,8}})"""
    rf"""(?:{_SCHEME})?{_VALUE}""",
    rf"""((?<![\w-])key(?:=|["']: ?)){_VALUE}""",
    # ('api-key', '…'), ['--password', '…'], password '…', IDENTIFIED BY '…'
    rf"""((?:{SECRET_NAME}|--key)["'], ?|(?:{SECRET_NAME}|identified by) (?:is )?){_QUOTED}""",
    rf"({SECRET_NAME} (?:is )?)(?=[^\s\d]{{0,40}}\d)(?![\da-f]{{8}}-)[^\s,;]{{7,}}+",
    rf"((?<![\w-])--?[\w-]{{0,30}}?{SECRET_NAME}[ ]++)(?!-){_VALUE}",
    rf"""((?<=[\s"'])(?:-p|-u|--user)(?:["'], ?| )?)(?!\d+\b|[,\]]|["'][,\]]){_VALUE}""",
    rf"(<[\w:]{{0,30}}?{SECRET_NAME}>)[^<]++",
    r"(\b(?:bearer|basic) )(?=[a-z]{0,40}[\d._~+/=-][\w=]|[a-z]{20})[\w.~+/=-]{8,}+",
    rf"((?:header value|header part|header content)[: (]{{1,3}}){_QUOTED}",
]

# Echoes whose end the quoting does not show, as (what precedes, what follows).
# The value may itself hold what follows, so it runs to the last one.
_ECHOED = [
    (r"Key \([^=\n]{1,200}\)=\(", r"\) (?:already exists|is not present|is still referenced|conflicts)"),
    (r"Failing row contains |\nCONTEXT: |DETAIL: +Token |\[(?:SQL|parameters): ", None),
    (r"Duplicate entry '", r"' for key"),
    (r"right syntax to use near '", r"' at line"),
    (r"The duplicate key value is \(", r"\)\."),
    (r"dup key: |, full error: |with args beginning with: |Failed validating '\w+' in ", None),
    (r"Command # \d+ \(\w+ ", r"\) of pipeline"),
    (r"Command '(?:\['[^' ]{1,200}', |[^\[' ]{1,200} )", r"' (?:returned non-zero|timed out|died with)"),
]
_ECHO_PATTERNS = [
    r"(input_value=).*?(?=, input_type=\w+\]|$)",
    *(f"({start})" + (f"(?:.*(?={end})|.*)" if end else ".*") for start, end in _ECHOED),
]

_TOKENS = (
    r"eyJ[\w-]{8,}+(?:\.[\w-]*+){0,4}",
    r"(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|hf_|npm_|pypi-)[\w*-]{8,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}|ya29\.[\w.-]++|SG\.[\w-]{16,}+\.[\w-]++|dapi[0-9a-f]{32}",
    r"[\w.~-]{3}\dQ~[\w.~-]{20,}+",  # an Entra ID client secret
    r"\d{3}-\d\d-\d{4}(?![\w-])|\+\d{9,15}(?!\d)|[A-Z]{2}\d\d(?: [A-Z0-9]{4}){3,7}(?: \d{1,3})?",
)

_URL = re.compile(r"""(?<=://)[^\s"<>]++|(?<=:\\/\\/)[^\s"<>]++""")
_PORT_THEN_PATH = re.compile(r"(?:[^:@/?#]*+|\[[^\]]*+\])(?::\d++)?(?:[/?#]|\\/|$)")
_OPENS_A_REASON = re.compile(r"(?i)(?:token|credentials?|signature|authorization|auth|key): $")
_REQUEST_ID = re.compile(r"(?i)(?:(?:request|correlation|trace|activity|operation)[-_ ]?id\W{0,4}|req_)$")


def without_credentials(location: str) -> str:
    """What follows `://` in a URL, less its user, password, query and fragment."""
    # A password may hold an unescaped / ? # or @, unless what precedes it reads as a host.
    if not _PORT_THEN_PATH.match(location):
        head = location if ":" in location.partition("@")[0] else re.split("[/?#]", location, maxsplit=1)[0]
        first_at = head.find("@")
        authority_end = re.compile("[/?#]|$").search(head, max(first_at, 0))
        location = location[head.rfind("@", 0, authority_end.start() if authority_end else 0) + 1 :]
    return re.split("[?#]", location, maxsplit=1)[0]


def _url(match: re.Match[str]) -> str:
    location = match[0].rstrip("'.,)]}")
    return without_credentials(location) + match[0][len(location) :].lstrip("]")


def _labelled(match: re.Match[str]) -> str:
    """In "Invalid token: expired", what follows the colon is a reason."""
    is_reason = _OPENS_A_REASON.search(match[1]) and is_common(match[0][len(match[1]) :].rstrip(".,"))
    return match[0] if is_reason else match[1] + MASK


def _card(match: re.Match[str]) -> str:
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    checksum = sum(digits[::2]) + sum(sum(divmod(digit * 2, 10)) for digit in digits[1::2])
    # Written in groups it is a card even if mistyped. A plain run of digits may be an id.
    return MASK if checksum % 10 == 0 or not match[0].isdigit() else match[0]


def _random_text(match: re.Match[str]) -> str:
    """Random keys switch between cases and digits far more often than names and hex ids do."""
    text = match[0]
    if len(text) > 40 and text.endswith("="):
        return MASK
    if (
        text.startswith("req_")
        or is_id(text)
        or _REQUEST_ID.search(match.string[max(0, match.start() - 24) : match.start()])
    ):
        return text
    parts = text.split("/")
    if ("+" in text and _is_random(text)) or (
        len(parts) > 1 and not text.startswith("/") and _is_random(text, 0.55)
    ):
        return MASK
    return "/".join(MASK if _is_random(part) and not is_id(part) else part for part in parts)


def _is_random(text: str, threshold: float = 0.42) -> bool:
    if len(text) < 20 or text.islower() or text.isupper():
        return False
    kinds = text[:200].translate(_KINDS)
    switches = sum(a != b for a, b in pairwise(kinds))
    return (
        {"a", "A", "0"} <= set(kinds) and "aaaaaaaa" not in kinds[:40] and switches >= threshold * len(kinds)
    )


_KINDS = str.maketrans(ascii_letters + "0123456789", "a" * 26 + "A" * 26 + "0" * 10, "+/_-=")

_Substitute = str | Callable[[re.Match[str]], str]
_PATTERNS: list[tuple[re.Pattern[str], _Substitute]] = [
    *((re.compile(pattern, re.DOTALL), rf"\1{MASK}") for pattern in _ECHO_PATTERNS),
    # In a connection string, a password runs to the semicolon and may hold spaces or an @.
    (re.compile(r"""(?i)(; ?(?:password|pwd) ?= ?+)(?!["'{])[^;\n]++"""), rf"\1{MASK}"),
    # An Entra ID guest, whose # would otherwise be taken for the start of a URL's fragment.
    (re.compile(r"(?<![\w.+-])\w[\w.+'-]{0,128}+(?:#|%23)EXT(?:#|%23)(?:(?:@|%40)[\w.-]++)?"), MASK),
    (_URL, _url),
    *((re.compile(pattern, re.IGNORECASE | re.DOTALL), _labelled) for pattern in _LABELLED),
    # The query of a URL that is given without its scheme, as urllib3 gives it.
    (re.compile(r"""(?<=[\w/])\?[\w.%$\[\]-]{1,80}=[^\s"'<>]*+"""), ""),
    (re.compile(r"(?<![\w.:/-])[\w.-]{1,64}+:(?!//)[^\s@]{1,100}+@(?=\w)"), f"{MASK}@"),
    (re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_TOKENS)})"), MASK),
    (re.compile(r"(?<![\w.+-])\w[\w.+'-]{0,63}+(?:@|%40)[\w-]++(?:\.[\w-]++)+"), MASK),
    (
        re.compile(
            r"(?<![0-9A-Za-z.])[2-6]\d{3}"
            r"(?:\d{9,15}|(?:[ -]\d{4}){3}(?:[ -]\d{1,3}\b)?|[ -]\d{6}[ -]\d{4,5})(?![0-9A-Za-z])"
        ),
        _card,
    ),
    (re.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{20,}+={0,2}(?![A-Za-z0-9+/_-])"), _random_text),
]

# The patterns that start from a secret's name are the slowest, and most text holds none.
_NAMES_A_SECRET = re.compile(rf"(?i){SECRET_NAME}|identified by")
_NEEDS_A_NAME = [SECRET_NAME in pattern.pattern for pattern, _ in _PATTERNS]

# Plain words and short numbers, which most errors are, match none of the patterns above.
_WORTH_A_LOOK = re.compile(
    r"(?i)[^a-z0-9 ,]|\b\w{16}|\d{4}[ \d]|[a-z]\d\d |contains|bearer|basic|" + SECRET_NAME
)


def _by_patterns(text: str) -> str:
    nameless = None if _NAMES_A_SECRET.search(text) else text
    for (pattern, replacement), needs_a_name in zip(_PATTERNS, _NEEDS_A_NAME, strict=True):
        if not (needs_a_name and text == nameless):
            text = pattern.sub(replacement, text)
    return text


def masked(text: str, kept: Collection[str], *, doubt: bool) -> str:
    if _WORTH_A_LOOK.search(text):
        text = _by_patterns(echoes.mask_echoed_lines(text))
        text = echoes.mask_quoted(mask_paths(text, kept, files_too=doubt), kept, doubt=doubt)
        text = echoes.mask_fields(text, kept) if doubt or "{" in text else text
        text = echoes.mask_enclosed(text, kept) if doubt else text
    return mask_names(mask_personal(echoes.mask_unquoted_data(text), kept), kept) if doubt else text
