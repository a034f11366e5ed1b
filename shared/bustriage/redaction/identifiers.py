"""Tells what is plainly a common word, a name in a program or an id from what may be somebody's data."""

import re

from bustriage.redaction.vocabulary import common_share, is_common, words_in

GUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
DOMAIN = r"[a-z0-9-]{1,63}+\.(?:com?\.[a-z]{2}|com|net|org|io|ai|dev|app|cloud|gov|edu|eu|de|test|local)\b"
FILE_EXTENSION = (
    r"\.(?i:pdf|png|jpe?g|gif|tiff?|docx?|xlsx?|pptx?|csv|txt|zip|gz|edi|eml|xml|json|dat|parquet)"
)
# The name of a field that describes a person.
PERSONAL_FIELD = re.compile(
    r"(?i)(?:^|first|last|full|given|family|middle|display|user|sur|maiden|customer|patient)[-_ ]?name$"
    r"|birth|born|address|street|city$|post(?:al)?[-_ ]?code|phone|mobile|passport|licen[cs]e|national|salary"
    r"|diagnos|gender|social|insur|tax[-_ ]?(?:id|n)"
    r"|account[-_ ]?n[uo]|(?<![a-z])(?:dob|mrn|nhs|ssn|zip|age)(?![a-z])"
)
ID_FIELD = re.compile(r"(?:(?<![A-Za-z])(?i:id|uuid|guid|ref|reference|sku)|[a-z](?:Id|ID|Ref|Guid|Uuid))s?$")
_CODE_FIELD = re.compile(r"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:code|status|field|method)$")
MEDIA_TYPE = r"(?:application|text|image|multipart)/[a-z][a-z+-]++(?![./\w])(?:; ?charset=[\w-]++)?"
# What stands after the name of a field or the like.
FOLLOWS_A_NAME = re.compile(
    r" (?:object|field|column|codec|package|module|header|method|parameter|is (?:a )?required|is not defined)"
    r"|: (?:Field required|Input should|\w+ should have|Extra inputs)"
)

_HARMLESS_KEYS = ("partition", "row", "idempotency", "foreign", "sort", "cache", "routing", "object", "blob")
_NOT_HARMLESS = "".join(f"(?<!{word})(?<!{word}[-_])" for word in _HARMLESS_KEYS)
_SECRET_WORDS = (
    "pass(?:words?|wd|phrase|code)|pwd|secrets?|api[-_]?keys|token|signature|credentials?|authorization|cookie|assertion"
    f"|(?<![a-z])(?:pass|pw|sig|auth|sas|jwt|ssn|cvv|cvc|pin|otp|iban|session[-_]?id|api key|access key)"
    f"|(?<=[a-z0-9_-]){_NOT_HARMLESS}key"
    r"|tokens(?=.?[=:]\W{0,3}[a-z])"  # and not a count of them
)
# The end of a name whose value is secret. The look-ahead only makes the scan fast.
SECRET_NAME = rf"(?=[acijkopst])(?:{_SECRET_WORDS})(?:[-_]?(?:value|hash|string|base64|\d))?"
SECRET_FIELD = re.compile(rf"(?i)(?:{SECRET_NAME}|card[-_]?number)$")

_OPAQUE_ID = re.compile(
    rf"{GUID}|[0-9a-f]{{24}}|0[0-9A-HJKMNP-TV-Z]{{25}}|0[0-9][0-9A-Za-z]{{13}}(?:[A-Z0-5]{{3}})?|0x[0-9a-fA-F]{{1,16}}"
    r"|[vV]?\d{1,3}(?:\.\d{1,3}){0,3}(?:(?:alpha|beta)\d?)?|[A-Za-z]{1,2}\d{1,3}"
    # An object's kind and then a random part, as in cus_NffrFeUfNV2Hib.
    r"|(?!(?:[sprx]k|tok|key|sec|pat|pwd?|api|auth|pass|sess)_)[a-z]{2,5}_"
    r"(?![A-Z]?[a-z]+(?:[A-Z][a-z]{2,})*\d*$)[A-Za-z0-9]{8,26}"
)
_NUMBERED = re.compile(r"([A-Za-z]{1,20})([-_]?)\d[\da-f]{0,11}(?:[-_]\d{1,12}){0,3}")
PROGRAM_NAME = re.compile(r"[A-Za-z_$@-][\w.$:/\[\]-]{0,119}", re.ASCII)


def is_id(text: str) -> bool:
    if numbered := _NUMBERED.fullmatch(text):
        kind, separator = numbered.groups()
        if (is_common(kind) and (separator or len(text) - len(kind) < 4)) or (separator and len(kind) <= 4):
            return not PERSONAL_FIELD.search(kind) and kind.lower() not in ("pass", "password", "secret")
    return bool(_OPAQUE_ID.fullmatch(text))


def holds_a_code(field: str, value: str) -> bool:
    """A server's word, a program's or an id, by the name of its field."""
    is_named_so = _CODE_FIELD.search(field) or (ID_FIELD.search(field) and not PERSONAL_FIELD.search(field))
    return bool(is_named_so) and " " not in value


def is_program_name(text: str) -> bool:
    """A field, class or code such as `first_name`, `NoneType` or `RATE_LIMITED`, but not `jane_doe`."""
    if not PROGRAM_NAME.fullmatch(text) or re.search(rf"\d{{4}}|{FILE_EXTENSION}$", text):
        return False
    share = common_share(text)
    return share == 1 or (share >= 0.5 and (share > 0.6 or is_common(words_in(text)[-1])) and "/" not in text)
