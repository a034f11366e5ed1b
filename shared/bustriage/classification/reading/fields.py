"""Lists what an error holds, at any depth, within fixed limits and without reading from a stream."""

import json
import re
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from bustriage.classification.attributes import dig
from bustriage.classification.reading.sentences import status_in
from bustriage.redaction.text import MAX_TEXT

MAX_FIELDS = 500
MAX_DEPTH = 12
MAX_JSON = 2 * MAX_TEXT

# Names under which libraries keep a reply or a part of one.
_PART = re.compile(
    r"\w*(?:error|exception|response|body|detail|content|data|info|fault|result|reply|cause|message|msg)s?"
    r"|fields|codes|sys|issues|problems|violations|failures|lastattempt"
    r"|resp?|err|json|text|payload|meta|extensions|(?:kw)?args|status|causedby|reason|error(?:dict|list|obj\w*)"
)
# Names under which they keep what was sent, which says nothing about the failure.
_SENT = re.compile(
    r"req\w*|(?:raw|http|last|original)request\w*|sent\w*|input|instance|params|doc|document|obj|object|schema|variables|op"
    r"|validdata|parent"
)
# A property may do anything, such as download a body. Only these are run.
_CONSTANT = re.compile(
    r"(?:http|grpc)?status(?:code)?|headers|(?:is|should)?retr(?:y|y?i?able)|retryafter\w*"
    r"|(?:error|default)?code"
)
_HARMLESS = re.compile(rf"{_CONSTANT.pattern}|(?:error)?message|reason")
_RESPONSE = re.compile(r"(?:http|raw)?resp(?:onse)?(?:headers|body|status|statuscode|code)?")
_PRIVATE_FLAG = "_retryable"  # azure-servicebus means something else by it
_PAIR = re.compile(
    r"""["'](\w{1,40})["']\s{0,9}:\s{0,9}(?:"([^"\\]{1,300})"|'([^'\\]{1,300})')"""
    r"|<(?:\w{1,20}:)?(\w{1,40})(?: [^<>]{0,200})?>([^<]{1,300})<"
)
_SCALARS = (str, bytes, int, float)
_COLLECTIONS = (dict, list, tuple)


class ErrorField(NamedTuple):
    name: str
    """In lower case and without separators, so that `statusCode` and `_status_code` are one name."""
    value: Any
    depth: int
    trusted: bool
    """False under an unknown name, where it may be echoed data rather than part of the error."""
    in_response: bool = False


def fields_of(
    error: object, response: object, *, skip: Collection[str] = ()
) -> tuple[list[ErrorField], bool]:
    """The fields, shallowest first, and whether they are all there. Other exceptions are not entered."""
    found: list[ErrorField] = []
    waiting = deque([ErrorField("", error, 0, True), ErrorField("response", response, 1, True, True)])
    visited = 0
    while waiting:
        holder = waiting.popleft()
        for key, value in _entries(holder):
            if (visited := visited + 1) > MAX_FIELDS:
                return found, False
            name, is_part, was_sent = _name(key[:60]) if isinstance(key, str) else (holder.name, True, False)
            if value is None or was_sent or name in skip or value is error:
                continue
            if name == "value" and holder.name == "message":  # OData
                name = holder.name
            in_response = holder.in_response or bool(_RESPONSE.fullmatch(name))
            field = ErrorField(name, value, holder.depth + 1, holder.trusted and is_part, in_response)
            found.append(field._replace(trusted=holder.trusted))
            kind = type(value)
            if field.depth >= MAX_DEPTH or issubclass(kind, BaseException) or name.endswith("headers"):
                continue
            if issubclass(kind, _SCALARS):
                if is_part and issubclass(kind, (str, bytes)) and (parsed := parsed_body(value)):
                    waiting.append(field._replace(value=parsed))
            elif is_part or issubclass(kind, _COLLECTIONS):
                waiting.append(field)
    return found, True


def is_page(text: str) -> bool:
    return text[:200].lstrip("\ufeff \t\r\n").lower().startswith(("<!doctype html", "<html"))


def head_of(value: str | bytes, limit: int = MAX_TEXT) -> str:
    head = value[:limit]
    return head.decode(errors="replace") if isinstance(head, bytes) else head


def _entries(holder: ErrorField) -> Iterable[tuple[object, Any]]:
    value, limit = holder.value, MAX_FIELDS + 1
    entries: list[tuple[object, Any]] = []
    with suppress(Exception):
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return list(enumerate(islice(value, limit)))
        if isinstance(value, dict):
            entries = list(islice(value.items(), limit))
            # Validators list their complaints under the fields' names.
            if holder.trusted and all(_is_complaint(holder, *entry) for entry in entries):
                return [("errors", {"field": name, "message": said}) for name, said in entries]
            return entries
        own = dig(value, "__dict__") or {}
        entries += (entry for entry in islice(own.items(), limit) if entry[0] != _PRIVATE_FLAG)
        kind: type = type(value)
        entries += ((name, dig(value, name)) for name in _declared(kind) if name not in own)
        if isinstance(value, BaseException):
            entries += (("args", argument) for argument in value.args[:8])
            if isinstance(dig(value, "args.1"), str | bytes | dict):  # a number, then what it means
                entries.append(("number", value.args[0] if type(value.args[0]) is int else None))
    return entries


def _is_complaint(holder: ErrorField, key: Any, value: object) -> bool:
    is_listed = isinstance(value, list) and isinstance(dig(value, "0"), str)
    is_sentence = holder.name.endswith("errors") and isinstance(value, str) and " " in value
    return (is_listed or is_sentence) and not _name(str(key)[:60])[1]


@lru_cache(maxsize=1024)
def _declared(cls: type) -> tuple[str, ...]:
    """The names on a class that are safe to read: slots, constants and a few properties."""
    members = {
        name: member
        for base in reversed(cls.__mro__)
        if base.__module__ != "builtins"
        for name, member in vars(base).items()
        if not name.startswith("__")
    }
    return tuple(name for name, member in members.items() if _is_safe(_name(name)[0], member))


def _is_safe(name: str, member: object) -> bool:
    if isinstance(member, MemberDescriptorType) or type(member).__name__ == "_tuplegetter":
        return True
    if isinstance(member, (*_SCALARS, GetSetDescriptorType)):
        return bool(_CONSTANT.fullmatch(name))
    return not callable(member) and bool(_HARMLESS.fullmatch(name))


@lru_cache(maxsize=4096)
def _name(key: str) -> tuple[str, bool, bool]:
    name = re.sub(r"[\W_]", "", key.rpartition("__")[2]).lower()
    return name, bool(_PART.fullmatch(name)), bool(_SENT.fullmatch(name))


def parsed_body(body: str | bytes) -> object:
    """JSON as it is. Of XML, and of JSON that is cut or too long, the simple values near the start."""
    start = head_of(body, 200)
    before, brace, _ = start.partition("{")
    text = head_of(body, MAX_JSON)
    if brace and status_in(before):  # a client's sentence that ends in the body
        text = text[len(before) :]
    elif start.lstrip("\ufeff \t\r\n")[:1] not in ("{", "[", "<") or is_page(start):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text.removeprefix("\ufeff"))
    pairs = islice(_PAIR.finditer(text, 0, MAX_TEXT), MAX_FIELDS)
    return [{pair[1] or pair[4]: pair[2] or pair[3] or pair[5]} for pair in pairs]
