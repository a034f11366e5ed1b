"""Undoes the ways in which one word can be written."""

import re
import unicodedata
from urllib.parse import unquote_to_bytes

_LONGEST_WORD = 1000


def folded(word: str) -> str:
    """One spelling for a word in any letter case, with or without accents and escapes."""
    if word.isascii() and word.isalnum():
        return word.lower()
    # In capitals, the Turkish i without a dot is an I.
    letters = unicodedata.normalize("NFKD", unescaped(word[:_LONGEST_WORD]).casefold().replace("\u0131", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def unescaped(word: str) -> str:
    raw = unquote_to_bytes(word.replace("\\x", "%"))
    try:
        word = raw.decode()
    except UnicodeDecodeError:
        # As Python's `ascii` writes it.
        word = raw.decode("latin-1")
    return unicode_escapes_undone(word)


def unicode_escapes_undone(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
