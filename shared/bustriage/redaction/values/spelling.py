"""Undoes the ways in which one word can be written."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import unquote_to_bytes

LATIN = r"[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u1e00-\u1eff]"
NOT_LATIN = re.compile(r"[^\W\d_\0-\u02ff\u1e00-\u1eff]")
UNREADABLE = "\ufffd"
# Text without these is neither escaped nor garbled.
NOT_PLAIN = re.compile(r"[^\0-\x7f]|[%&\\]")
MAYBE_GARBLED = re.compile(r"""[^ "'()\[\]=:,/]+""")
# UTF-8 is often read as one of these by mistake.
WESTERN_CODE_PAGES = "cp1252", "cp1250", "cp437", "cp850", "mac_roman"
CODE_PAGES = (*WESTERN_CODE_PAGES, "cp1251", "cp932", "cp936", "cp949", "cp950")
_LONGEST_WORD = 1000
# For a word of so many letters. A longer one loses three.
_STEMS = {1: 1, 2: 2, 3: 2, 4: 3, 5: 3, 6: 4}
# These have no accent that could be taken off.
_BARE = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe"}
_WRITTEN_OUT = {"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe", "đ": "dj"}
_TO_LATIN = str.maketrans(_BARE), str.maketrans(_BARE | _WRITTEN_OUT)
# Latin letters to their wide forms, and katakana to their narrow ones.
_TO_OTHER_WIDTH = {ord(unicodedata.normalize("NFKC", chr(code))): code for code in range(0xFF01, 0xFFA0)}


def folded(word: str) -> str:
    """One spelling for a word in any letter case, with or without accents and escapes."""
    if word.isascii() and word.isalnum():
        return word.lower()
    # In capitals, the Turkish i without a dot is an I.
    letters = unicodedata.normalize("NFKD", unescaped(word[:_LONGEST_WORD]).casefold().replace("\u0131", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def in_ascii(text: str) -> set[str]:
    """As Latin letters are put for a system that takes no others: Müller as Mueller, or as Mller."""
    # It may have been read in the wrong code page before that.
    misread = (text.encode(errors="replace").decode(page, errors="ignore") for page in ("cp1252", "latin-1"))
    forms = [unicodedata.normalize("NFKD", each) for each in (*misread, text)]
    lowered = unicodedata.normalize("NFC", text.lower())
    return {
        *map(lowered.translate, _TO_LATIN),
        *(each.encode("ascii", errors="ignore").decode().lower() for each in (*forms, lowered)),
    }


def without_umlauts(word: str) -> str:
    """Mueller as Muller."""
    return re.sub("(?<=[aou])e", "", word)


def ascii_pieces(text: str) -> list[str]:
    """What is left where each other letter is replaced by a sign: M?ller, m-ller."""
    return re.findall("[a-z0-9]+", unicodedata.normalize("NFC", text.lower()))


def user_names(first: str, last: str) -> set[str]:
    return {first + last, last + first, first[0] + last}


def with_special_letters(word: str) -> set[str]:
    """What it may have been before it was put into ASCII or into capitals."""
    swaps = (("ß", "ss"), ("\u0131", "i"), *_WRITTEN_OUT.items())
    return {word.lower().replace(usual, special).capitalize() for special, usual in swaps}


def in_usual_width(text: str) -> str:
    return re.sub("[\uff01-\uff9f]+", lambda run: unicodedata.normalize("NFKC", run[0]), text)


def in_other_width(word: str) -> str:
    return unicodedata.normalize("NFD", word).translate(_TO_OTHER_WIDTH)


def stem_of(word: str) -> str:
    """What is likely to stay of a name when its ending changes."""
    if len(word) < 4 and word.isascii():
        return word
    return word[: max(len(word) - 3, _STEMS.get(len(word), 0))]


def readings(token: str, code_pages: Iterable[str]) -> Iterator[str]:
    """What it may have been before it was escaped, or read in the wrong code page."""
    if token.isascii():
        yield unescaped(entities_undone(token))
        return
    for page in code_pages:
        # What could not be read is taken for a byte that continues a letter.
        parts = (part.encode(page, errors="replace") for part in token.split(UNREADABLE))
        yield b"\x90".join(parts).decode(errors="ignore")


def unescaped(word: str) -> str:
    raw = unquote_to_bytes(word.replace("\\x", "%"))
    try:
        word = raw.decode()
    except UnicodeDecodeError:
        # As Python's `ascii` writes it.
        word = raw.decode("latin-1")
    return unicode_escapes_undone(word)


def entities_undone(text: str) -> str:
    # Python refuses to read a number of thousands of digits.
    return html.unescape(re.sub(r"&#(?=\d{100})", " ", text))


def unicode_escapes_undone(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
