"""Calls a trigger function with the arguments that the Functions host would give it."""

import asyncio
import inspect
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import uuid4

from azure.functions.servicebus import ServiceBusMessage

from bustriage.adapters.functions.invocation import invoke, invoke_batch
from bustriage.adapters.functions.whole_messages import WholeBatch
from bustriage.adapters.servicebus.amqp_values import typed
from bustriage.handlers.functions.body import unreadable_body
from bustriage.messages.binary_properties import as_given
from bustriage.messages.message import DESCRIPTION, REASON, SYSTEM_PROPERTIES, Message
from bustriage.operations.letters.property_values import shown
from bustriage.pipeline.runtime import Runtime
from bustriage.sandbox.entity import Stored
from bustriage.sandbox.indexing import Trigger
from bustriage.sandbox.watching import OnError, WatchedRoutes

_thread_storage = threading.local()


async def call(
    trigger: Trigger,
    messages: Sequence[Stored],
    runtimes: Sequence[Runtime],
    on_error: Mapping[str, OnError],
    before_handler: Callable[[], None],
    are_whole: bool,
) -> None:
    """With one message, unless the trigger takes batches. `on_error` is by lock token."""
    received: Any = _received_together(messages) if trigger.is_batch else _received(messages[0])
    if are_whole:
        received = WholeBatch(received, [_whole(stored.message) for stored in messages])
    elif body := next(filter(None, (stored.message.amqp_body for stored in messages)), None):
        raise unreadable_body(body[0])
    context: Any = SimpleNamespace(
        invocation_id=str(uuid4()),
        function_name=trigger.name,
        function_directory=str(Path.cwd()),
        retry_context=None,
        thread_local_storage=_thread_storage,
        trace_context=SimpleNamespace(trace_parent="", trace_state="", attributes={}),
    )
    if endpoint := trigger.endpoint:
        endpoint = replace(endpoint, routes=WatchedRoutes(endpoint.routes, on_error, before_handler))
        if trigger.is_batch:
            await invoke_batch(endpoint, str(trigger.source), received, context, runtimes)
        else:
            await invoke(endpoint, str(trigger.source), received, context, runtimes[0])
        return
    arguments: dict[str, Any] = {trigger.parameter: received}
    if _takes_context(trigger):
        arguments["context"] = context
    before_handler()
    if inspect.iscoroutinefunction(trigger.function):
        await trigger.function(**arguments)
    else:
        await asyncio.to_thread(trigger.function, **arguments)


def as_trigger_value(value: Any) -> object:
    """Properties reach a trigger as JSON, so richer types arrive as text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return as_given(value)
    # As .NET's own types come over AMQP.
    if hasattr(value, "descriptor"):
        return as_trigger_value(shown(typed(str(value.descriptor), value.value)))
    if isinstance(value, datetime):
        return value.isoformat()
    # Numbers that came over AMQP are subclasses, which a trigger would never see.
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return str(value)


@cache
def _takes_context(trigger: Trigger) -> bool:
    return "context" in inspect.signature(trigger.function).parameters


def _received_together(messages: Sequence[Stored]) -> list[ServiceBusMessage]:
    """The host drops the empty entries from each array of text, so the others land on earlier messages."""
    fields = list(map(_fields, messages))
    for name in [name for name in fields[0] if any(isinstance(each[name], str) for each in fields)]:
        texts = iter([each[name] for each in fields if each[name]])
        for each in fields:
            each[name] = next(texts, None)
    return [ServiceBusMessage(body=s.message.body, **each) for s, each in zip(messages, fields, strict=True)]


def _whole(message: Message) -> Message:
    """As much as the app reads of one."""
    texts: dict[str, Any] = {name: getattr(message, name) or None for name in SYSTEM_PROPERTIES}
    return Message(body=message.body, amqp_body=message.amqp_body and (message.amqp_body[0], None), **texts)


class _Datum(NamedTuple):
    """An entry of a message's `metadata`. Few handlers read one, so it goes through JSON only then."""

    value: object

    @property
    def python_value(self) -> object:
        return json.loads(json.dumps(self.value, default=as_trigger_value))


@cache
def _as_dotnet_name(name: str) -> str:
    return name.title().replace("_", "")


def _received(stored: Stored) -> ServiceBusMessage:
    fields = _fields(stored)
    metadata = {_as_dotnet_name(name): _Datum(value) for name, value in fields.items() if value is not None}
    return ServiceBusMessage(body=stored.message.body, trigger_metadata=metadata, **fields)


def _fields(stored: Stored) -> dict[str, Any]:
    message = stored.message
    properties = {name: as_trigger_value(value) for name, value in message.properties.items()}
    return {
        **{name: getattr(message, name) for name in SYSTEM_PROPERTIES},
        "label": message.subject,
        "application_properties": properties,
        "user_properties": properties,
        "lock_token": stored.lock_token,
        "locked_until": stored.timer and stored.timer.due,
        "delivery_count": stored.failed_deliveries + 1,
        "sequence_number": stored.sequence_number,
        "enqueued_time_utc": stored.enqueued_at,
        "expires_at_utc": stored.expires_at,
        "dead_letter_reason": properties.get(REASON),
        "dead_letter_error_description": properties.get(DESCRIPTION),
    }
