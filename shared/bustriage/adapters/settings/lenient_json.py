"""JSON as the host and `func` accept it: with comments, trailing commas, single quotes and bare keys."""

import json
import re
from typing import Any

# An unclosed string or comment runs to the end, so that the text is scanned once.
_STRING = r'"(?:\\.|[^"\\])*+"?'
_EXTENSION = re.compile(
    rf"{_STRING}|'(?P<quoted>(?:\\.|[^'\\])*+)'?|(?P<comment>//[^\r\n]*|/\*.*?(?:\*/|\Z))"
    r"|(?P<word>[\w$]++)(?P<colon>\s*+:)?|(?P<space>\s)",
    re.DOTALL,
)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])", re.DOTALL)
_QUOTE_OR_ESCAPE = re.compile(r'\\.|"', re.DOTALL)


def parse_lenient_json(content: bytes) -> Any:
    # As in .NET, a byte that does not decode is replaced.
    text = content.decode(json.detect_encoding(content), errors="replace")
    text = _EXTENSION.sub(_standard, text)
    return json.loads(_TRAILING_COMMA.sub(lambda match: match[1] or "", text), strict=False)


def _standard(token: re.Match[str]) -> str:
    if token["comment"] or token["space"]:
        return "\n" * token[0].count("\n") or " "  # errors keep their line numbers
    if token["colon"]:
        return f'"{token["word"]}"{token["colon"]}'
    if token["quoted"] is not None:
        requoted = {'"': '\\"', "\\'": "'"}
        inner = _QUOTE_OR_ESCAPE.sub(lambda match: requoted.get(match[0], match[0]), token["quoted"])
        return f'"{inner}"'
    return token[0]
