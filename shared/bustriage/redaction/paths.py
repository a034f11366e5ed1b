"""Turns the path of a URL or a file into a template: its fixed words and ids stay, and the rest is masked."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from bustriage.redaction.identifiers import DOMAIN, FILE_EXTENSION, MEDIA_TYPE, is_id
from bustriage.redaction.text import MASK
from bustriage.redaction.vocabulary import common_share, is_common, is_ordinary, words_in

# The keys of an OData segment may hold quotes, spaces, slashes and one more pair of brackets.
_KEYS = r"\((?:\w{1,40}=|'|%27)(?:[^()\n]|\([^()\n]{0,40}+\)){0,400}+\)"
_NOT_A_PATH = rf"{MEDIA_TYPE}|(?i:and/or|read/write|i/o|n/a)\b|\[?\d++/\d[\w.]{{0,9}}+(?![\w/])"
# A space is part of a path if a folder or a file's extension follows before the sentence goes on.
_SPACED = (
    r"(?:(?! (?:is|was|are|does|did|has|not|cannot|could|failed|returned)\b) [\w'&,()-]{1,40}+){1,8}"
    rf"(?=[/\\]\w|{FILE_EXTENSION}\b)"
)
_SEGMENT = rf"""(?:{_KEYS}|'(?=\w)|,(?=\S)|[^\s'"`<>(),;/\\])*+"""
_PATH = re.compile(
    rf"""(?<![^\s'"`(<=,])(?!{_NOT_A_PATH})(?P<root>(?:[\w+.-]{{1,30}}://)?[^\s'"`(<=,/\\]*+)"""
    rf"(?P<path>(?=/|(?<=\b[A-Z]:)\\)(?:[/\\](?:[\w-]++{_SPACED})?{_SEGMENT})++)"
)
_STEP = re.compile(rf"(?<=[/\\])(?:{_KEYS}|[^/\\])++")
_ODATA_KEY = re.compile(r"(\w{1,40}=)?('(?:''|'(?=\w)|[^'])*+'?|[^,)]++)")
_FILE = re.compile(rf"(.+?)((?:{FILE_EXTENSION}){{1,2}})")
_FILE_NAME = re.compile(rf"(?<![\w./\\%\]-])[\w%-][\w.%-]{{0,200}}?{FILE_EXTENSION}(?![\w(])")
_BEFORE_SECRET = re.compile(r"(?i)(?:hook|token|reset|invite|verify|secret|password|phone|ssn)s?$")
_COLLECTION = re.compile(r"(?i)home|people|user|customer|patient|profile|[a-z]++(?<=s)")
_GUEST = re.compile(f"_{DOMAIN}")


def mask_paths(text: str, kept: Collection[str], *, files_too: bool) -> str:
    def path(match: re.Match[str]) -> str:
        is_url = "://" in match["root"] or text.endswith("url: ", 0, match.start())
        is_closing_tag = text.endswith("<", 0, match.start()) and not is_url
        if not (is_url or files_too) or is_closing_tag or (match[0].endswith(".py") and not is_url):
            return match[0]
        path = match["path"].rstrip(".:")
        return match["root"] + template(path, kept, match["root"]) + match["path"][len(path) :]

    text = _PATH.sub(path, text) if "/" in text or "\\" in text else text
    return _FILE_NAME.sub(lambda name: _segment(name[0], "", kept), text) if files_too else text


def template(path: str, kept: Collection[str] = (), root: str = "") -> str:
    previous = root if root.isalpha() else ""

    def step(match: re.Match[str]) -> str:
        nonlocal previous
        shown, previous = _segment(match[0], previous, kept), match[0]
        return shown

    return _STEP.sub(step, path)


def _segment(segment: str, previous: str, kept: Collection[str]) -> str:
    text = unquote(segment)
    name, bracket, keys = text.partition("(")
    if bracket and name.isidentifier():
        return f"{name}({_ODATA_KEY.sub(lambda key: _odata_key(key, kept), keys)}"
    if file := _FILE.fullmatch(text):
        stem = file[1]
        return segment if stem in kept or is_id(stem) or stem.isdigit() or _is_fixed(stem) else MASK + file[2]
    # As in models/layout:analyze.
    name, colon, verb = text.partition(":")
    if colon and _is_fixed(verb):
        return f"{_segment(name.replace('%', ' '), previous, kept)}:{verb}"
    return segment if _stays(text, previous, kept) else MASK


def _odata_key(key: re.Match[str], kept: Collection[str]) -> str:
    value = key[2].strip("'")
    stays = value in kept or is_id(value) or (value.isdigit() and len(value) < 8)
    return key[0] if stays else f"{key[1] or ''}'{MASK}'"


def _stays(text: str, previous: str, kept: Collection[str]) -> bool:
    if len(text) < 3 or _is_fixed(text) or re.fullmatch(r"\{\w+\}|\[redacted\]|20[012]\d-\d\d-01", text):
        return True
    if text in kept or text.isdigit() or is_id(text):
        return not _BEFORE_SECRET.search(previous)
    if not re.fullmatch(r"[$_.]?[A-Za-z][A-Za-z_-]{0,40}\d?", text) or _BEFORE_SECRET.search(previous):
        return False
    # What follows a collection is one of its members.
    if _COLLECTION.fullmatch(previous):
        return False
    words = words_in(text)
    if len(words) == 1:
        return text.islower() and (is_ordinary(text) or not previous)
    return is_common(words[-1]) or (text[0].islower() and is_common(words[0]) and text.isalpha())


def _is_fixed(text: str) -> bool:
    return (
        bool(re.fullmatch(r"[$_.]?[A-Za-z][A-Za-z_.-]{0,60}\d{0,2}", text))
        and common_share(text) == 1
        and sum(len(word) < 3 for word in words_in(text)) < 3
        and not _GUEST.search(text)
    )
