"""Values that a handler gets only by decoding its body: into any class, or from behind a header."""

import json
import logging
import struct
from email import message_from_string
from types import MappingProxyType, SimpleNamespace
from xml.etree.ElementTree import fromstring

import pytest
from pydantic import BaseModel, SecretStr

from bustriage import Category, MessageProcessingError
from tests.support import sandbox_for


class Plain:
    def __init__(self, holder):
        self.holder, self.itself = holder, self


class Slotted:
    __slots__ = ("holder",)

    def __init__(self, holder):
        self.holder = holder


class Model(BaseModel):
    holder: SecretStr


class Broken(Plain):
    def __getstate__(self):
        raise TypeError("It cannot be pickled")


def all_that_is_written(caplog, body, value, decode=None):
    def fail(content: object if decode else bytes, *rest):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, f"No account for {value} in ORD-17")

    caplog.set_level(logging.DEBUG)
    letter = sandbox_for(fail, decode=decode, on_dead_letter=fail).deliver("jobs", body).dead_letter
    assert "No account for [redacted] in ORD-17" in letter.description
    return str([letter.description, letter.properties, *map(vars, caplog.records)])


MAKERS = {
    "a class that refers to itself": Plain,
    "slots": Slotted,
    "one that cannot be pickled": Broken,
    "a namespace": lambda name: SimpleNamespace(holder=name),
    "a mapping": lambda name: MappingProxyType({"holder": name}),
    "a dict with bytes": lambda name: {"holder": name, "photo": b"\xff\xd8"},
    "a generator": lambda name: (Plain(each) for each in ["first", name]),
    "a secret field": lambda name: Model(holder=name),
    "an element": lambda name: fromstring(f"<a><b>{name}</b></a>"),
    "an e-mail": lambda name: message_from_string(f"To: {name}\n\nHello"),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_values_of_any_object_that_decode_returns(caplog, make):
    written = all_that_is_written(caplog, b"yksvalbroZ", "Zorblavsky", lambda body: make(body[::-1].decode()))
    assert "Zorblavsky" not in written


def test_a_number_from_a_binary_record(caplog):
    written = all_that_is_written(
        caplog, struct.pack(">I", 83920174), "83920174", lambda body: Plain(*struct.unpack(">I", body))
    )
    assert "83920174" not in written


SCHEMA = b"\0\0\0\0\7"
HEADED = {
    "a length that reads as <": (b"<" + b'{"name":"Rose Hill"}'.ljust(60), "Rose Hill"),
    "serialised twice": (SCHEMA + json.dumps(json.dumps({"name": "Müßigbrodt"})).encode(), "Müßigbrodt"),
    "indented, and serialised twice": (
        SCHEMA + json.dumps(json.dumps([{"name": "Müßigbrodt"}], indent=2)).encode(),
        "Müßigbrodt",
    ),
    "UTF-16": (SCHEMA + '{"name":"Ng"}'.encode("utf-16-le"), "Ng"),
    "big-endian UTF-16": (SCHEMA + '{"name":"Łź"}'.encode("utf-16-be"), "Łź"),
}


@pytest.mark.parametrize(("body", "value"), HEADED.values(), ids=HEADED)
def test_json_behind_a_header(caplog, body, value):
    assert f"for {value}" not in all_that_is_written(caplog, body, value)
