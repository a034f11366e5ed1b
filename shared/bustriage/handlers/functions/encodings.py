"""Names the encodings that a handler needs `decode=` for."""

import re

_ENCODINGS = (
    (rb"\x1f\x8b", "is gzip-compressed", "gzip.decompress"),
    (rb"\x78[\x01\x5e\x9c\xda]", "is zlib-compressed", "zlib.decompress"),
    (rb'"?H4sI', "is gzip inside base64", "a function that undoes both"),
    (rb'"?(?:ey[JA]|ew[0okA]|W3s|Ww[0o]|77u/)[\w+/=\r\n-]*"?\s*$', "is base64-encoded", "base64.b64decode"),
    (rb'"\s*(?:\\[rn]|\s)*[{\[]', "is JSON encoded twice, as a string that holds JSON", "json.loads"),
    (rb"(?s)@.+http://schemas\.", "is .NET binary XML, but no whole string", "a function that parses it"),
    (rb"<", "is XML, not JSON", "a function that parses it"),
)
_LOOKED_AT = 256


def describe_encoding(content: bytes | str) -> str | None:
    """What to do about a body that could not be read, if its start shows why."""
    beginning = content[:_LOOKED_AT]
    head = (beginning.encode(errors="replace") if isinstance(beginning, str) else beginning).lstrip()
    for start, what, remedy in _ENCODINGS:
        if re.match(start, head):
            return f"The body {what}. Register the handler with decode= set to {remedy}"
    return None
