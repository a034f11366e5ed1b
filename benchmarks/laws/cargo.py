"""The large properties that a producer may add. The host gives the binary ones to the app as base64."""

from base64 import b64encode
from random import Random
from typing import Literal

Roomy = Literal["one blob", "many blobs", "blobs beside base64 text", "almost full"]
Cramped = Literal["no room in a session", "no room for a copy", "no room for a reason"]
Cargo = Roomy | Cramped

_bytes = Random(0).randbytes
# The blobs fit in a message with room to spare, but not as the host gives them.
CARGO: dict[Cargo | None, dict[str, bytes | str]] = {
    None: {},
    "one blob": {"blob": _bytes(30_000)},
    "many blobs": {f"blob{number}": _bytes(1000) for number in range(50)},
    "blobs beside base64 text": {"text": "QUJD" * 6000, "left": _bytes(16_000), "right": _bytes(16_000)},
    # It leaves about 1.5 KB.
    "almost full": {"left": "-" * 32_000, "right": "-" * 32_000},
    # About 700, 200 and 20 bytes.
    "no room in a session": {"left": "-" * 32_390, "right": "-" * 32_390},
    "no room for a copy": {"left": "-" * 32_640, "right": "-" * 32_640},
    "no room for a reason": {"left": "-" * 32_730, "right": "-" * 32_730},
}
AS_GIVEN = {
    kind: {name: b64encode(v).decode() if isinstance(v, bytes) else v for name, v in properties.items()}
    for kind, properties in CARGO.items()
}
