"""The host's side of a real worker: invocations, and gRPC settlement on Microsoft's classes."""

import asyncio
import json
import os
import socket
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from uuid import UUID, uuid4

import grpc
from azure.servicebus._pyamqp._decode import decode_payload
from azurefunctions.extensions.bindings.protos import settlement_pb2, settlement_pb2_grpc
from google.protobuf.empty_pb2 import Empty
from grpc_tools import protoc

from bustriage.messages.message import DESCRIPTION, REASON, SYSTEM_PROPERTIES
from bustriage.sandbox.binding import as_trigger_value
from tests.support import unavailable

HERE = Path(__file__).parent
TRACE_PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
LOCK_LOST = "Azure.Messaging.ServiceBus.ServiceBusException: The lock supplied is invalid. (MessageLockLost)."


class Settlement(settlement_pb2_grpc.SettlementServicer):
    def __init__(self, broker):
        self.broker = broker
        self.requests = []
        self.in_invocation = set()
        self.before_settling = None

    async def Complete(self, request, context):
        return await self._settle(request, context, self.broker.complete)

    async def Abandon(self, request, context):
        properties = decode_map(request.propertiesToModify)
        return await self._settle(request, context, lambda token: self.broker.abandon(token, properties))

    async def Deadletter(self, request, context):
        properties = decode_map(request.propertiesToModify) | {
            REASON: request.deadletterReason.value,
            DESCRIPTION: request.deadletterErrorDescription.value,
        }
        return await self._settle(request, context, lambda token: self.broker.dead_letter(token, properties))

    async def RenewMessageLock(self, request, context):
        return await self._settle(request, context, self.broker.renew)

    async def RenewSessionLock(self, request, context):
        self.requests.append(request)
        for stored in (each for entity in self.broker for each in entity):
            if stored.message.session_id == request.sessionId and stored.lock_token in self.in_invocation:
                self.broker.renew(stored.lock_token)
        return settlement_pb2.RenewSessionLockResponse()

    async def _settle(self, request, context, settle):
        self.requests.append(request)
        if self.before_settling:
            await self.before_settling(request, context)
        if request.locktoken not in self.in_invocation:
            await context.abort(
                grpc.StatusCode.FAILED_PRECONDITION, f"LockToken {request.locktoken} not found."
            )
        if not self.broker.is_locked(request.locktoken):
            await context.abort(grpc.StatusCode.UNKNOWN, LOCK_LOST)
        settle(request.locktoken)
        return Empty()


def decode_map(encoded):
    """Reads an AMQP map with the Service Bus SDK's decoder, as an application-properties section."""
    properties = (
        decode_payload(memoryview(b"\x00\x53\x74" + encoded)).application_properties if encoded else {}
    )
    return {
        k.decode(): v.decode() if isinstance(v, bytes) else as_trigger_value(v) for k, v in properties.items()
    }


@asynccontextmanager
async def settlement_service(broker):
    service, server = Settlement(broker), grpc.aio.server()
    settlement_pb2_grpc.add_SettlementServicer_to_server(service, server)
    service.port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        yield service
    finally:
        await server.stop(0)


class Worker:
    def __init__(self, process, reader, writer, settlement, functions):
        self.process, self.settlement, self.functions = process, settlement, functions
        self.logs, self.honours_deferred_binding = [], True
        self._reader, self._writer, self._replies = reader, writer, {}

    def gets_whole_messages(self, function):
        asks = self.functions[function].get("properties", {}).get("SupportsDeferredBinding")
        return bool(asks and self.honours_deferred_binding)

    async def deliver(self, function, stored, **bindings):
        """Invoke a function with a locked message, or a list. Returns the error that reached the host."""
        is_batch, invocation = isinstance(stored, list), str(uuid4())
        tokens = [each.lock_token for each in (stored if is_batch else [stored])]
        self._replies[invocation] = asyncio.get_running_loop().create_future()
        self.settlement.in_invocation.update(tokens)
        if is_batch and self.gets_whole_messages(function):
            data = {"collection_model_binding_data": {"model_binding_data": list(map(binding_data, stored))}}
        elif is_batch:
            data = {"collection_bytes": {"bytes": [each.message.body.hex() for each in stored]}}
        else:
            data = {"bytes": stored.message.body.hex()}
        body = {"name": self.functions[function]["name"], "data": data}
        order = {
            "invocation_id": invocation,
            "function_id": self.functions[function]["id"],
            "input_data": [body, *({"name": n, "data": {"string": text}} for n, text in bindings.items())],
            "trigger_metadata": batch_metadata(stored) if is_batch else trigger_metadata(stored),
            "trace_context": {"trace_parent": TRACE_PARENT},
        }
        self._writer.write(json.dumps(order).encode() + b"\n")
        error = await self._replies[invocation]
        self.settlement.in_invocation.difference_update(tokens)
        for token in filter(self.settlement.broker.is_locked, tokens) if error else ():
            self.settlement.broker.abandon(token)
        return error

    async def stop(self):
        """An orderly exit, which flushes telemetry."""
        self._writer.write_eof()
        assert await self.process.wait() == 0

    async def read_replies(self):
        with suppress(ConnectionError):
            while (line := await self._reader.readline()).endswith(b"\n"):
                reply = json.loads(line)
                if "log" in reply:
                    self.logs.append(reply["log"])
                elif not (waiting := self._replies.pop(reply["id"])).done():
                    waiting.set_result(reply["error"])
        for waiting in self._replies.values():
            if not waiting.done():
                waiting.set_result("the worker died")


@lru_cache(maxsize=1000)
def as_amqp(stored):
    """Kept, so that a benchmark can do this before it starts its clock."""
    from bustriage.sandbox.amqp import wire

    return wire.encode(stored)


def binding_data(stored):
    """As ServiceBusExtensionConfigProvider.cs makes it: the lock token, and then the AMQP message."""
    content = UUID(stored.lock_token).bytes_le + as_amqp(stored)
    return {"version": "1.0", "source": "AzureServiceBusReceivedMessage", "content": content.hex()}


def trigger_metadata(stored):
    """As ServiceBusTriggerBindingStrategy.cs fills it: times have seven decimals and no zone."""
    message = stored.message
    properties = {name: as_trigger_value(value) for name, value in message.properties.items()}
    texts = {name.title().replace("_", ""): getattr(message, name) for name in SYSTEM_PROPERTIES}
    values = {
        "DeliveryCount": stored.failed_deliveries + 1,
        "SequenceNumber": stored.sequence_number,
        "EnqueuedTimeUtc": f"{stored.enqueued_at:%Y-%m-%dT%H:%M:%S.%f}0",
        "ExpiresAtUtc": f"{stored.expires_at:%Y-%m-%dT%H:%M:%S.%f}0",
        "ApplicationProperties": properties,
        "UserProperties": properties,
    }
    return {
        **{
            name: {"string": text} for name, text in {**texts, "LockToken": stored.lock_token}.items() if text
        },
        **{name: {"json": json.dumps(value)} for name, value in values.items()},
    }


def batch_metadata(messages):
    """As GrpcMessageConversionExtensions.cs sends arrays: those of text lose their empty entries."""
    each, arrays = [trigger_metadata(stored) for stored in messages], {}
    for stored, fields in zip(messages, each, strict=True):
        fields["LockedUntil"] = {"json": json.dumps(stored.timer.due.isoformat())}
    for name in {name for fields in each for name in fields}:
        values = [fields[name] for fields in each if name in fields]
        if "string" in values[0]:
            arrays[f"{name}Array"] = {"collection_string": {"string": [value["string"] for value in values]}}
        elif name == "SequenceNumber":
            arrays[f"{name}Array"] = {
                "collection_sint64": {"sint64": [int(value["json"]) for value in values]}
            }
        else:
            arrays[f"{name}Array"] = {"json": f"[{','.join(value['json'] for value in values)}]"}
    return arrays


def require_runtime():
    if not find_spec("azure_functions_runtime"):
        unavailable("azure-functions-runtime, which needs Python 3.13,")


@asynccontextmanager
async def running_worker(directory, settlement, python=sys.executable, **settings):
    require_runtime()
    ours, theirs = socket.socketpair()
    path = os.pathsep.join(filter(None, [settings.pop("PYTHONPATH", None), _compiled_protos().name]))
    process = await asyncio.create_subprocess_exec(
        *(python, "-P", HERE / "worker_process.py", directory, str(theirs.fileno())),
        *("--functions-uri", f"http://127.0.0.1:{settlement.port}/"),
        env={**os.environ, "PYTHONPATH": path, **settings},
        pass_fds=[theirs.fileno()],
    )
    theirs.close()
    reader, writer = await asyncio.open_connection(sock=ours, limit=2**24)
    try:
        started = json.loads(await reader.readline())
        assert started["error"] is None, started["error"]
        worker = Worker(process, reader, writer, settlement, started["functions"])
        reading = asyncio.create_task(worker.read_replies())
        yield worker
        reading.cancel()
    finally:
        writer.close()
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@cache
def _compiled_protos():
    folder = tempfile.TemporaryDirectory()
    assert protoc.main(["protoc", f"-I{HERE}", f"--python_out={folder.name}", "worker.proto"]) == 0
    return folder
