"""All that uses azure-functions' private parts, mostly to refuse its decorators on a handler."""

import inspect
import json
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from types import SimpleNamespace
from typing import Any

import azure.functions as func
from azure.functions.decorators.function_app import FunctionBuilder
from azure.functions.meta import Datum
from azure.functions.servicebus import ServiceBusMessageInConverter

from bustriage.adapters.functions.whole_messages import WholeBatch, read_whole
from bustriage.policy.policy import ConfigurationError


def function_of(builder: object) -> Any:
    """What a decorator of azure-functions has gathered so far. None for anything else."""
    return builder._function if isinstance(builder, FunctionBuilder) else None


def unregister(app: func.FunctionApp | func.Blueprint, builder: FunctionBuilder) -> None:
    app._function_builders.remove(builder)


def replace_user_function(builder: FunctionBuilder, function: Callable[..., Any]) -> None:
    builder._function._func = function


@cache
def prepare_batch_decoding() -> bool:
    """Lets azure-functions take whole messages. False for a release of it that has other parts.

    It also parses each JSON array of a batch again for every message, and tries 13 formats on each time.
    That would block the event loop, for many seconds if 1,000 messages have retry properties.
    """
    converter: Any = ServiceBusMessageInConverter
    try:
        get_item, parse_time = converter._get_from_metadata_array, converter._parse_datetime
        decode_bodies = converter.decode_multiple_messages
    except AttributeError:
        return False

    def decode_whole_messages_too(data: Datum, *, trigger_metadata: Mapping[str, Any]) -> Any:
        if data.type != "collection_model_binding_data":
            return decode_bodies(data, trigger_metadata=trigger_metadata)
        own = [read_whole(each.content) for each in data.value.model_binding_data]
        bodies = Datum(SimpleNamespace(bytes=[message.body for message in own]), "collection_bytes")
        return WholeBatch(decode_bodies(bodies, trigger_metadata=trigger_metadata), own)

    def get_item_parsing_once(trigger_metadata: Mapping[str, Any], array_name: str, index: int) -> Any:
        datum = trigger_metadata.get(array_name)
        if datum is None or datum.type != "json":
            return get_item(trigger_metadata, array_name, index)
        if not hasattr(datum, "parsed_array"):
            datum.parsed_array = json.loads(datum.value) or []
        return datum.parsed_array[index] if index < len(datum.parsed_array) else None

    def parse_iso_time_first(text: str | None) -> Any:
        try:
            return datetime.fromisoformat(text) if text else None
        except ValueError:
            return parse_time(text)

    converter._get_from_metadata_array = staticmethod(get_item_parsing_once)
    converter._parse_datetime = staticmethod(parse_iso_time_first)
    converter.decode_multiple_messages = staticmethod(decode_whole_messages_too)
    return True


def refuse_decorated(function: object) -> None:
    """For a decorator below ours, which hands us its builder."""
    if isinstance(function, FunctionBuilder):
        raise _misplaced(function._function.get_user_function())


def before_indexing(trigger: Any, check: Callable[[], None]) -> None:
    """By then the whole app is loaded, and an error still stops it from starting."""
    build = trigger.build

    def checked_build(*arguments: Any, **keywords: Any) -> Any:
        check()
        return build(*arguments, **keywords)

    trigger.build = checked_build


def refuse_later_decorators(
    app: func.FunctionApp | func.Blueprint, handlers: list[Callable[..., Any]]
) -> None:
    """For a decorator above ours. It shows only at indexing, as a function of its own with no trigger."""
    ours = list(map(inspect.unwrap, handlers))
    for other in (builder._function for builder in app._function_builders):
        if other.get_trigger() is None and inspect.unwrap(other.get_user_function()) in ours:
            raise _misplaced(other.get_user_function())


def _misplaced(handler: Callable[..., Any]) -> ConfigurationError:
    return ConfigurationError(
        f"Handler {getattr(handler, '__name__', '')} also has a decorator of azure-functions. In place of "
        "@app.function_name, pass name= to bustriage's decorator. In place of a binding, use ctx.send or the "
        "service's own client: the host writes bindings after the message is completed, so they can be lost. "
        "For the Durable client, annotate a parameter with DurableOrchestrationClient"
    )
