"""Microsoft's worker runtime in a process of its own, driven by JSON lines on a socket."""

import asyncio
import json
import logging
import socket
import sys
from types import SimpleNamespace

import azure_functions_runtime as runtime
import worker_pb2 as protos


def request(**content):
    return SimpleNamespace(request=protos.StreamingMessage(**content), properties={"protos": protos})


async def main(directory, descriptor):
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=descriptor), limit=2**24)

    def say(**content):
        writer.write(json.dumps(content, default=str).encode() + b"\n")

    class Forward(logging.Handler):
        def emit(self, record):
            say(log={**vars(record), "message": record.getMessage()})

    async def invoke(order):
        data = order["input_data"][0]["data"]
        if many := data.get("collection_bytes"):
            many["bytes"] = list(map(bytes.fromhex, many["bytes"]))
        elif whole := data.get("collection_model_binding_data"):
            for each in whole["model_binding_data"]:
                each["content"] = bytes.fromhex(each["content"])
        else:
            data["bytes"] = bytes.fromhex(data["bytes"])
        result = (await runtime.invocation_request(request(invocation_request=order))).result
        say(id=order["invocation_id"], error=None if result.status else str(result.exception))

    logging.getLogger("bustriage").addHandler(Forward())
    logging.getLogger().setLevel(logging.INFO)
    sys.path.insert(0, directory)
    runtime.start_threadpool_executor()
    started = await runtime.worker_init_request(
        request(worker_init_request={"function_app_directory": directory})
    )
    functions = (await runtime.functions_metadata_request(request())).function_metadata_results
    say(
        error=None if started.result.status else str(started.result.exception),
        functions={f.name: {"id": f.function_id, **json.loads(f.raw_bindings[0])} for f in functions},
    )
    async with asyncio.TaskGroup() as invocations:
        while line := await reader.readline():
            invocations.create_task(invoke(json.loads(line)))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
