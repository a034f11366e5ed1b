"""A batch is decoded to the same messages as azure-functions gives by itself, with less work."""

import json
from importlib.util import module_from_spec
from types import SimpleNamespace
from unittest.mock import Mock
from uuid import UUID

import pytest
from azure.functions import servicebus
from azure.functions.meta import Datum
from azure.servicebus._pyamqp._encode import encode_payload
from azure.servicebus._pyamqp.message import Header, Properties
from azure.servicebus._pyamqp.message import Message as Amqp

from bustriage.adapters.functions.whole_messages import read_whole
from bustriage.messages.message import Message
from tests.support import app_for

TIMES = ["2030-01-02T03:04:05.1234567", "2030-01-02T03:04:05Z", "9999-12-31T23:59:59.9999999+00:00"]
TIMES += ["01/02/2030 03:04:05Z", "0001-01-01T00:00:00", None]
COUNT = 60


def decoded(module):
    arrays = {
        "UserProperties": [{"n": n} for n in range(COUNT)],
        "ApplicationProperties": [{"n": n} for n in range(COUNT)],
        "EnqueuedTimeUtc": TIMES * 10,
        "DeliveryCount": [1, 2],
        "Subject": None,
    }
    metadata = {f"{name}Array": Datum(json.dumps(values), "json") for name, values in arrays.items()}
    metadata["MessageIdArray"] = Datum(SimpleNamespace(string=["a", "b"]), "collection_string")
    bodies = Datum(SimpleNamespace(bytes=[b"x"] * COUNT), "collection_bytes")
    messages = module.ServiceBusMessageInConverter.decode(bodies, trigger_metadata=metadata)
    return [
        (m.application_properties, repr(m.enqueued_time_utc), m.delivery_count, m.subject, m.message_id)
        for m in messages
    ]


def test_the_messages_are_the_same_and_each_array_is_parsed_once(monkeypatch):
    async def handler(bodies: list[str]):
        pass

    # A second copy of the module, which nothing has changed.
    monkeypatch.setattr(type(servicebus.ServiceBusMessageInConverter), "_bindings", {})
    untouched = module_from_spec(servicebus.__spec__)
    servicebus.__spec__.loader.exec_module(untouched)
    expected = decoded(untouched)
    app_for(handler, batch=True)
    monkeypatch.setattr(json, "loads", loads := Mock(wraps=json.loads))
    assert decoded(servicebus) == expected
    assert loads.call_count < 10


def whole(**sections):
    """By the SDK's encoder, behind a lock token."""
    return read_whole(bytes(16) + bytes(encode_payload(bytearray(), Amqp(**sections))))


@pytest.mark.parametrize("size", [0, 255, 256, 70_000])
def test_a_whole_message_gives_its_body_and_its_texts(size):
    texts = {name: f"é {name}" for name in ("subject", "to", "reply_to")} | {"content_type": "a/b"}
    properties = Properties(UUID(int=7), correlation_id=12, group_id="g", reply_to_group_id="", **texts)
    assert whole(
        header=Header(ttl=5),
        message_annotations={b"x-opt-partition-key": "key", b"x-opt-sequence-number": 3},
        properties=properties,
        application_properties={"long": "x" * size, "subject": "not this"},
        data=[b"\x00Sw" * size, b"end"],
        footer={b"sum": 1},
    ) == Message(
        body=b"\x00Sw" * size + b"end",
        message_id=str(UUID(int=7)),
        correlation_id="12",
        session_id="g",
        partition_key="key",
        **texts,
    )


@pytest.mark.parametrize("value", ["text", b"bytes", 5, 2.5, True, UUID(int=1), [1, [2]], {"a": "x" * 300}])
def test_of_any_other_body_only_the_form_is_read(value):
    assert whole(value=value, footer={b"sum": 1}) == Message(body=b"", amqp_body=("value", None))
    assert whole(sequence=[[value]]).amqp_body == ("sequence", None)


def test_a_body_that_no_decoder_could_read_fails_nothing():
    assert read_whole(bytes(16) + b"\x00Sw" + b"\x00" * 100_000).amqp_body == ("value", None)
