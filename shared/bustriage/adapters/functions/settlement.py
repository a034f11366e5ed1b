"""Settles messages through the Functions host's gRPC `Settlement` service.

The requests are a few small protobuf messages. Writing them by hand keeps protobuf out of the app, where
its version would have to match the worker's.
"""

import struct
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from urllib.parse import urlsplit

import grpc

from bustriage.ports import LockLostError
from bustriage.redaction.redact import Scalar

_METHODS = ("Complete", "Abandon", "Deadletter", "RenewMessageLock", "RenewSessionLock")
_sessions_in_flight: Counter[str] = Counter()


@contextmanager
def session_in_flight(session_id: str) -> Iterator[None]:
    _sessions_in_flight[session_id] += 1
    try:
        yield
    finally:
        _sessions_in_flight[session_id] -= 1
        if not _sessions_in_flight[session_id]:
            del _sessions_in_flight[session_id]


class HostRefusedError(Exception):
    pass


class HostSettler:
    async def complete(self, lock_token: str) -> None:
        await self._call("Complete", _field(1, lock_token.encode()))

    async def abandon(self, lock_token: str, properties: Mapping[str, Scalar]) -> None:
        await self._call("Abandon", _with_properties(lock_token, properties))

    async def renew_message(self, lock_token: str) -> None:
        await self._call("RenewMessageLock", _field(1, lock_token.encode()))

    async def renew_session(self, session_id: str) -> None:
        try:
            await self._call("RenewSessionLock", _field(1, _utf8(session_id)))
        except LockLostError:
            # The host finds a session by its id alone, so the lost lock may be another handler's.
            if _sessions_in_flight[session_id] <= 1:
                raise

    async def dead_letter(
        self, lock_token: str, reason: str, description: str, properties: Mapping[str, Scalar]
    ) -> None:
        request = _with_properties(lock_token, properties)
        # Each is a google.protobuf.StringValue, which wraps its text in a field 1.
        for number, text in (3, reason), (4, description):
            request += _field(number, _field(1, _utf8(text))) if text else b""
        await self._call("Deadletter", request)

    @cached_property
    def _methods(self) -> "dict[str, grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]]":
        # The host is on this machine, so an HTTP proxy must not be used.
        channel = grpc.aio.insecure_channel(host_address(sys.argv), [("grpc.enable_http_proxy", 0)])
        return {name: channel.unary_unary(f"/Settlement/{name}") for name in _METHODS}

    async def _call(self, method: str, request: bytes) -> None:
        try:
            await self._methods[method](request)
        except grpc.aio.AioRpcError as error:
            # The host sends .NET's whole exception; its first line has the reason.
            details = (error.details() or "").partition("\n")[0]
            unknown_token = error.code() is grpc.StatusCode.FAILED_PRECONDITION and "Session" not in method
            if unknown_token or "LockLost" in (error.details() or ""):
                raise LockLostError from None
            raise HostRefusedError(f"{method} gave {error.code().name}: {details}") from None


def host_address(arguments: Sequence[str]) -> str:
    """The address that the host passed to this worker on its command line."""
    options = dict(pairwise(part for argument in arguments for part in argument.split("=", 1)))
    if uri := options.get("--functions-uri"):
        return urlsplit(uri).netloc
    if "--host" in options and "--port" in options:
        return f"{options['--host']}:{options['--port']}"
    raise HostRefusedError("No Functions host started this process. In tests, use bustriage.testing")


def _with_properties(lock_token: str, properties: Mapping[str, Scalar]) -> bytes:
    return _field(1, lock_token.encode()) + (_field(2, _amqp_map(properties)) if properties else b"")


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field."""
    header, size = bytearray([number << 3 | 2]), len(content)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + content


def _amqp_map(properties: Mapping[str, Scalar]) -> bytes:
    items = b"".join(_amqp_value(part) for item in properties.items() for part in item)
    return struct.pack(">BII", 0xD1, len(items) + 4, len(properties) * 2) + items


def _amqp_value(value: Scalar) -> bytes:
    if isinstance(value, bool):
        return b"\x41" if value else b"\x42"
    if isinstance(value, int):
        return struct.pack(">Bq", 0x81, value)
    if isinstance(value, float):
        return struct.pack(">Bd", 0x82, value)
    text = _utf8(value)
    return struct.pack(">BI", 0xB1, len(text)) + text


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
