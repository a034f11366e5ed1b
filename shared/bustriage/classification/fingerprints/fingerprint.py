"""A short hash that is the same for every occurrence of one fault."""

import linecache
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import sha256
from itertools import groupby
from pathlib import PurePath

from bustriage.classification.findings import Raised
from bustriage.classification.fingerprints.gist import path_shape
from bustriage.redaction.redact import redact
from bustriage.redaction.text import text_of

VERSION = "v3"

_HOST = re.compile(r"://(\[[^\]]*\]|[^/:]*)")
_NUMBER = re.compile(r"\b\d+\b")


def fingerprint(errors: Iterable[Raised], gist: str, metadata: Mapping[str, object], *, by_line: bool) -> str:
    """`errors` ends with the one that decided. `metadata` is not redacted: only its hash leaves."""
    method, status, code, field, url = (
        text_of(metadata.get(name, ""))[:500] for name in ("method", "status", "code", "field", "url")
    )
    parts = [*(each[:300] for each in gist.split("\n")), method, status, code, _NUMBER.sub("#", field)]
    if url:
        parts += [*_HOST.findall(redact(url))[:1], path_shape(url)]
    for raised in errors:
        frames = raised.application_frames()
        places = (
            f"{source_path(frame.f_code.co_filename).stem}.{frame.f_code.co_qualname}" for frame, _ in frames
        )
        # However deep a recursion went, it is the same fault.
        parts += [type(raised.error).__name__, *(place for place, _ in groupby(places))]
        if by_line and frames:
            # Two bugs in one function can give the same message. The line's text survives edits around it.
            frame, line = frames[-1]
            linecache.checkcache(frame.f_code.co_filename)
            parts.append(linecache.getline(frame.f_code.co_filename, line or 0).strip()[:300])
    return f"{VERSION}-{sha256(chr(0).join(parts).encode(errors='replace')).hexdigest()[:12]}"


@lru_cache(maxsize=256)
def source_path(filename: str) -> PurePath:
    """Parsing a path is slow, and an app has few source files."""
    return PurePath(filename)
