"""What a sentence may tell: a status, a sub-code, a wait, or a state that passes. Never a lasting one."""

import re

from bustriage.classification.categories import Category
from bustriage.classification.reading.statuses import PHRASES
from bustriage.classification.reading.vocabulary import pattern_of

_MAX_SENTENCE = 1000
# Quotations, and whatever is announced as a value, may be the sender's own words.
_DATA = re.compile(
    r"""(?is)"[^"]*+"|(?<!\w)(?:''\w[^']*+''|'[^']*+')|`[^`]*+`|“[^“”]*+”"""
    r"""|(?:\b(?:value|got|input):|value is|=\(|\[SQL:).*"""
)
_STATUS = re.compile(
    r"(?i)\b(?:http(?:/[\d.]{1,3})?(?: ?error)?|status(?:[ _]?code)?|response code)\W{1,3}([45]\d\d)\b"
    r"|^(?:(?:api )?error(?: code)?\W{1,3}|[(\[])?(40[013489]|422|429|50[0234])(?:[)\]:,]| -| (?-i:[A-Z])|$)"
    r"|\b([45]\d\d)\W{1,3}(?:client error|server error|error responses"
    rf"|{'|'.join(re.escape(phrase) for status, phrase in PHRASES.items() if status >= 400)})"
)
_SUB_CODE = re.compile(r"(?i)\b(?:error,? (?:data|code)|sub-?(?:code|status))\W{1,3}(\d[\da-fx]{0,9})\b")
_WAIT = re.compile(
    r"(?i)\b(?:retry|try again) (?:after|in) (\d{1,9}(?:\.\d{1,9})?) ?(ms|s|sec|second|minute)s?\b"
)
_MILLISECONDS = {"ms": 1, "minute": 60_000}
# Phrases are separated by commas, and the first category that matches decides.
_PASSING = {
    Category.TRANSIENT_THROTTLING: r"""
        rate limit(ed| exceeded| reached), exceeded (\w+ ){1,3}rate limit, too many requests, throttled""",
    Category.TRANSIENT_RESOURCE: r"""
        (is|are|was|been|currently|temporarily) locked, locked (by|for (?!url)\w+),
        deadlock\w*, resource lock, lock (wait )?(timeout|conflict),
        (acquire|obtain|get) (\w+ ){0,2}(lock|exclusive access), is busy,
        (another|other|previous|concurrent|conflicting|pending) (\w+ ){1,6}(in progress|running),
        (already|still|currently) in progress, (operation|update) in progress, (?<!status )is in progress,
        concurrently, lock (is )?held, (version|etag) mismatch,
        (modified|changed|updated|edited) by (another|someone|a different), by another (process|operation),
        by another transaction, (another \w+|someone else) (has )?(modified|changed|updated),
        (has been|was) (modified|changed) (since|after), has been modified(?=[.;]),
        being (modified|updated|edited|processed|created|deleted), concurrent (update|modification|change)s?,
        (save|edit|update|write|version) conflict, pool exhausted,
        (too many|max number of) (clients|connections), no connection available, connection slots""",
    Category.TRANSIENT_SERVICE: r"""
        temporarily unavailable, wait(ing)? (\w+ ){0,5}(and|then|before) (you )?(try(ing)? again|retry\w*),
        (?<!and )(?<!then )(?<!not )(?<!n't )(try|retry|resubmit)( \w+){0,3} (later|shortly),
        (?<!and )(?<!not )(try again|retry) (in|after) (a few|a moment|a minute|a while|some time)""",
}
# These explain a failure that nothing else does, but do not outweigh a refusal.
_UNREACHED = {
    Category.TRANSIENT_TIMEOUT: "timed out, timeout expired",
    Category.TRANSIENT_NETWORK: r"""
        connection (already |is |was )?(refused|reset|aborted|closed|lost|not available), network error,
        (cannot|can't|could not|unable to|failed to) (connect|establish), server closed the connection""",
}
_LOCKED_OUT = re.compile(r"\b(?:account|user|login|card)(?: \S+){0,4}? locked")
_JUST_TRY_AGAIN = re.compile(
    r"(?:^|[.!] |, (?=please))(?:please )?(?:try again|retry(?: (?:the|your) \w+)?)(?:[.!]|$)"
)
_NEEDS_A_CHANGE = r"""
    invalid, incorrect, wrong (?!please)\w+, not valid, required, missing, must, check, fix, correct, choose,
    already, not found, expired, declined, denied, too (long|large)
"""


def own_words(text: str) -> str:
    return " ".join(_DATA.sub("", text[:_MAX_SENTENCE]).split())


def status_in(text: str) -> int | None:
    match = _STATUS.search(own_words(text))
    return int(match[1] or match[2] or match[3]) if match else None


def sub_code_in(text: str) -> str | None:
    return match[1] if (match := _SUB_CODE.search(own_words(text))) else None


def milliseconds_in(text: str) -> float | None:
    if match := _WAIT.search(words := own_words(text)):
        return float(match[1]) * _MILLISECONDS.get(match[2].lower(), 1000)
    return float(match[1]) if (match := re.search(r"RetryAfterMs=(\d{1,9})", words)) else None


def passing_state(text: str, *, sent: str = "", is_refusal: bool = False) -> Category | None:
    """The transient category that a sentence speaks of, in words that are not from what was `sent`."""
    words = _LOCKED_OUT.sub("", own_words(text).lower())
    for category, phrases in (_PASSING if is_refusal else _UNREACHED | _PASSING).items():
        if not all(_is_echo(match, sent) for match in pattern_of(phrases).finditer(words)):
            return category
    is_enough = _JUST_TRY_AGAIN.search(words) and not pattern_of(_NEEDS_A_CHANGE).search(words)
    return Category.TRANSIENT_SERVICE if is_enough and "try again" not in sent else None


def _is_echo(match: re.Match[str], sent: str) -> bool:
    """With a little of what stands before or after it, since a few words are shared by chance."""
    (start, end), words = match.span(), match.string
    return words[max(start - 5, 0) : end] in sent or words[start : end + 5] in sent
