"""AMQP values with their exact types, which the SDK's decoder would otherwise merge.

It gives bytes for strings, symbols and binary alike, and int for every integer and timestamp. A .NET
consumer casts a property to the type it was sent as, so a resubmitted message must keep them apart.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID

from bustriage.adapters.servicebus import private_calls

# By AMQP format code. String, boolean, int, double, uuid and decimal have Python types of their own.
_FORMAT_CODES = {
    "binary": (0xA0, 0xB0),
    "symbol": (0xA3, 0xB3),
    "ubyte": (0x50,),
    "ushort": (0x60,),
    "uint": (0x43, 0x52, 0x70),
    "ulong": (0x44, 0x53, 0x80),
    "byte": (0x51,),
    "short": (0x61,),
    "long": (0x55, 0x81),
    "float": (0x72,),
    "timestamp": (0x83,),
}
# .NET's DateTimeOffset, TimeSpan and Uri are a long or a string under a descriptor such as this.
_DESCRIBED = "com.microsoft:"
_NATIVE: dict[str, Callable[[Any], Any]] = {"double": float, "uuid": UUID, "decimal": Decimal}


def typed(kind: str, value: Any) -> Any:
    """Behaves as `value`, and remembers its AMQP type."""
    base: type = type(value)
    return _subclass(kind, base)(value)


def type_of(value: Any) -> str:
    """Its AMQP type. Empty if a Python type stands for that."""
    return str(getattr(value, "amqp_type", ""))


@cache
def add_missing_decoders() -> None:
    """One message with such a value, as a .NET `char`, would otherwise fail every read of its queue."""
    missing: dict[int, Callable[..., tuple[memoryview, Any]]] = {
        0x73: lambda buffer, *_: (buffer[4:], bytes(buffer[:4]).decode("utf-32-be", "replace").encode()),
        # The two short decimal types, which .NET does not send, are kept as their bytes.
        0x74: lambda buffer, *_: (buffer[4:], typed("binary", bytes(buffer[:4]))),
        0x84: lambda buffer, *_: (buffer[8:], typed("binary", bytes(buffer[:8]))),
    }
    decoders = private_calls.decoders()
    for code, decode in missing.items():
        decoders[code] = decoders[code] or decode


@cache
def keep_exact_types() -> None:
    """Makes the SDK's decoder tag what it reads. Tagged values behave as plain ones do for other readers."""
    add_missing_decoders()
    decoders = private_calls.decoders()

    def tagging(kind: str, decode: Callable[..., Any]) -> Callable[..., Any]:
        def decode_and_tag(*arguments: Any) -> Any:
            rest, value = decode(*arguments)
            return rest, typed(kind, value)

        return decode_and_tag

    for kind, codes in _FORMAT_CODES.items():
        for code in codes:
            decoders[code] = tagging(kind, decoders[code])


def from_sdk(value: Any) -> Any:
    if type(value) is bytes:
        return value.decode(errors="replace")
    if type(value) is int:
        return value
    if isinstance(descriptor := getattr(value, "descriptor", None), bytes) and isinstance(value, int | bytes):
        return typed(descriptor.decode(), int(value) if isinstance(value, int) else value.decode())
    if type_of(value) == "symbol":
        return typed("symbol", value.decode())
    if isinstance(value, dict):
        return {from_sdk(key): from_sdk(item) for key, item in value.items()}
    return [from_sdk(item) for item in value] if isinstance(value, list) else value


def to_sdk(value: Any) -> Any:
    if type(value) is str and value.isascii():
        return value
    if (kind := type_of(value)).startswith(_DESCRIBED):
        return _encoded("symbol", kind), _encoded("long" if isinstance(value, int) else "string", value)
    if kind:
        return _encoded(kind, value)
    if isinstance(value, bytes):
        # The SDK would send a property's plain bytes as a string, and fail if they are not UTF-8.
        return _encoded("binary", value)
    if isinstance(value, int) and not -(2**31) <= value < 2**31:
        # The SDK takes a plain int for 32 bits.
        return _encoded("long" if value < 2**63 else "ulong", value)
    if isinstance(value, dict):
        return _encoded("map", [(to_sdk(key), to_sdk(item)) for key, item in value.items()])
    if isinstance(value, list):
        return [to_sdk(item) for item in value]
    # JSON from the host can hold half of a surrogate pair, which UTF-8 cannot.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def to_json(value: Any) -> Any:
    """Strings, booleans, null and 32-bit integers are plain. Anything else is `{"type": …, "value": …}`."""
    if isinstance(value, bytes):
        return {"type": "binary", "value": b64encode(value).decode()}
    if isinstance(value, float):
        return {"type": type_of(value) or "double", "value": repr(float(value))}
    if kind := type_of(value):
        return {"type": kind, "value": value}
    if isinstance(value, datetime):
        at = value if value.tzinfo else value.replace(tzinfo=UTC)
        return {"type": "timestamp", "value": int(at.timestamp() * 1000)}
    if isinstance(value, UUID | Decimal):
        return {"type": type(value).__name__.lower(), "value": str(value)}
    if isinstance(value, dict):
        return {"type": "map", "value": [[to_json(key), to_json(item)] for key, item in value.items()]}
    return [to_json(item) for item in value] if isinstance(value, list) else value


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return [from_json(item) for item in value] if isinstance(value, list) else value
    kind, content = value["type"], value["value"]
    if kind == "map":
        return {from_json(key): from_json(item) for key, item in content}
    if kind in _NATIVE:
        return _NATIVE[kind](content)
    if kind not in _FORMAT_CODES and not kind.startswith(_DESCRIBED):
        raise ValueError(f"unknown type {kind!r}")
    if kind == "binary":
        return typed(kind, b64decode(content, validate=True))
    if kind == "symbol" or (kind.startswith(_DESCRIBED) and isinstance(content, str)):
        return typed(kind, str(content))
    return typed(kind, float(content) if kind == "float" else int(str(content)))


@cache
def _subclass(kind: str, base: type) -> type:
    return type(kind, (base,), {"amqp_type": kind})


def _encoded(kind: str, value: Any) -> dict[str, Any]:
    return {"TYPE": kind.upper(), "VALUE": value}
