"""Values that a handler gets only by decoding its body: into any class, or from behind a header."""

import csv
import ctypes
import json
import sqlite3
import struct
from array import array
from contextlib import closing
from dataclasses import dataclass
from email import message_from_string
from enum import Enum
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple
from xml.dom.minidom import parseString
from xml.etree.ElementTree import fromstring

import pytest
from google.protobuf import any_pb2, descriptor_pb2, proto_builder, struct_pb2, timestamp_pb2, wrappers_pb2
from lxml import etree, objectify
from pydantic import BaseModel, SecretStr

from bustriage.redaction.values import objects
from tests.support.leaks import all_that_is_written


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


class Unloaded:
    @property
    def __class__(self):
        raise RuntimeError("A lazy proxy loads its object when asked for its class")


def with_holder(value, name):
    value.holder = name
    return value


class Private(BaseModel):
    _holder: str


def private(name):
    (model := Private())._holder = name
    return model


MAKERS = {
    "a class that refers to itself": Plain,
    "slots": Slotted,
    "one that cannot be pickled": Broken,
    "beside a lazy proxy": lambda name: Plain([Unloaded(), name]),
    "a namespace": lambda name: SimpleNamespace(holder=name),
    "a mapping": lambda name: MappingProxyType({"holder": name}),
    "a dict with bytes": lambda name: {"holder": name, "photo": b"\xff\xd8"},
    "a member of an enum": lambda name: Plain(Enum("Holder", {"A": name}, type=str).A),
    "its name": lambda name: Plain(Enum("Holder", {name: "a"}, type=str)[name]),
    "a key with underscores": lambda name: Plain({"__type": name}),
    "a private attribute": private,
    "an attribute of a dict": lambda name: with_holder(type("Row", (dict,), {})(), name),
    "an attribute of a list": lambda name: with_holder(type("Rows", (list,), {})(), name),
    "an attribute of a text": lambda name: with_holder(type("Text", (str,), {})("x"), name),
    "an array": lambda name: Plain(array("B", name.encode())),
    "a generator": lambda name: (Plain(each) for each in ["first", name]),
    "a secret field": lambda name: Model(holder=name),
    "an element": lambda name: fromstring(f"<a><b>{name}</b></a>"),
    "an lxml tree": lambda name: etree.fromstring(f"<a><!-- c --><b c='{name}'/></a>").getroottree(),
    "its comment": lambda name: objectify.fromstring(f"<a><!-- {name} --><b>1</b></a>"),
    "a document": lambda name: parseString(f"<a b='{name}'/>"),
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


def test_a_number_of_a_class_that_has_attributes_too(caplog):
    def decode(body):
        return Plain(with_holder(type("Account", (int,), {}).from_bytes(body), "x"))

    assert "83920174" not in all_that_is_written(caplog, struct.pack(">I", 83920174), "83920174", decode)


class Sealed(NamedTuple):
    token: str

    @property
    def holder(self):
        raise SystemExit("Nothing may run it")


class Cached(Plain):
    name = cached_property(lambda self: self.holder[::-1])


class View(Slotted):
    def name(self):
        return self.holder[::-1].decode()


class Proxy(Plain):
    def __getattr__(self, name):
        return self.holder[::-1]


def row_of(body):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("select ?", [body[::-1].decode()]).fetchone()


LAZY = {
    "attributes made on demand": lambda body: Proxy(body.decode()),
    "a class in C that shows nothing": row_of,
    "a property": lambda body: Sealed(body.decode()),
    "a cached one": lambda body: [Cached(body.decode())],
    "a method of an object that keeps bytes": View,
    "a reader": lambda body: csv.DictReader(["holder", body[::-1].decode()]),
    "a generator inside": lambda body: Plain(each[::-1].decode() for each in [body]),
    "a function": lambda body: Plain(lambda: body[::-1].decode()),
}


@pytest.mark.parametrize("decode", LAZY.values(), ids=LAZY)
@pytest.mark.parametrize("value", ["Zorblavsky", "Ng", "48213.75"])
def test_with_an_object_that_works_values_out_any_uncommon_word_is_masked(caplog, decode, value):
    assert f"for {value}" not in all_that_is_written(caplog, value[::-1].encode(), value, decode, "in ")


def test_a_number_in_a_ctypes_structure(caplog):
    class Record(ctypes.BigEndianStructure):
        _fields_ = (("account", ctypes.c_uint32),)

    body = struct.pack(">I", 83920174)
    assert "83920174" not in all_that_is_written(caplog, body, "83920174", Record.from_buffer_copy, "in ")


def test_an_object_that_only_stores_its_values_costs_the_error_no_other_word(caplog):
    class Side(Enum):
        FRONT = 1
        label = property(lambda self: self.name.title())

    @dataclass
    class Scan:
        holder: str
        photo: bytes
        side: Side = Side.FRONT

    def decode(body):
        return Scan(body[::-1].decode(), b"\xff\xd8")

    assert "Zorblavsky" not in all_that_is_written(caplog, b"yksvalbroZ", "Zorblavsky", decode)


def struct_of(**fields):
    (message := struct_pb2.Struct()).update(fields)
    return message


Account = proto_builder.MakeSimpleProtoClass({"number": descriptor_pb2.FieldDescriptorProto.TYPE_INT64})
PROTOBUF = {
    "a class made at run time": (Account(number=83920174), "83920174"),
    "a wrapped number": (wrappers_pb2.Int64Value(value=83920174), "83920174"),
    "a double": (descriptor_pb2.UninterpretedOption(double_value=48213.75), "48,213.75"),
    "a repeated number": (descriptor_pb2.FileDescriptorProto(public_dependency=[1, 83920174]), "83920174"),
    "an enum": (descriptor_pb2.FieldOptions(jstype="JS_STRING"), "JS_STRING"),
    "a repeated enum": (descriptor_pb2.FieldOptions(targets=["TARGET_TYPE_ONEOF"]), "TARGET_TYPE_ONEOF"),
    "a key": (struct_of(balances={"83920174": {"cents": 5}}), "83920174"),
    "a time": (timestamp_pb2.Timestamp(seconds=-100_000_000), "1966-10-31"),
    "its seconds": (timestamp_pb2.Timestamp(seconds=447897600), "447897600"),
    "a personal id": (struct_of(people=[{"national_id": "AB-1234"}]), "AB-1234"),
}


@pytest.mark.parametrize(("message", "value"), PROTOBUF.values(), ids=PROTOBUF)
def test_the_fields_of_a_protobuf_message(caplog, message, value):
    assert value not in all_that_is_written(caplog, message.SerializeToString(), value, message.FromString)


@pytest.mark.parametrize("value", ["83920174", "48213.75"])
def test_with_a_packed_protobuf_message_any_figure_is_masked(caplog, value):
    (packed := any_pb2.Any()).Pack(
        descriptor_pb2.UninterpretedOption(positive_int_value=83920174, double_value=48213.75)
    )
    body = packed.SerializeToString()
    assert value not in all_that_is_written(caplog, body, value, packed.FromString, "in ")


def test_a_personal_id_whose_name_only_the_object_shows(caplog):
    def decode(body):
        return SimpleNamespace(national_id=body[14:].decode())

    in_msgpack = b"\x81\xabnational_id\xa7AB-1234"
    assert "AB-1234" not in all_that_is_written(caplog, in_msgpack, "AB-1234", decode)


def test_of_an_object_too_large_to_read_any_uncommon_word_is_masked(caplog, monkeypatch):
    monkeypatch.setattr(objects, "_MOST_PARTS", 5)
    large = Plain([*range(9), "Zorblavsky"])
    written = all_that_is_written(caplog, b"?", "Zorblavsky", lambda _: large, "in [redacted]-17")
    assert "Zorblavsky" not in written


@pytest.mark.parametrize(("total", "value"), [(1299.99, "1,299.99"), (1299.99, "1.299,99"), (2500, "2,500")])
def test_an_amount_whose_groups_are_also_small_numbers_of_the_body(caplog, total, value):
    body = json.dumps({"total": total, "quantities": [1, 2, 99, 500]}).encode()
    assert f"for {value}" not in all_that_is_written(caplog, body, value)


@pytest.mark.parametrize("key", ["83920174", "4471-220981", "1984-03-12", "Müßigbrodt"])
def test_a_key_that_is_data(caplog, key):
    assert f"for {key}" not in all_that_is_written(caplog, json.dumps({"balances": {key: 5}}).encode(), key)


def test_a_comment_in_xml(caplog):
    body = b"<order><!-- Zielinski --><id>1</id></order>"
    assert "Zielinski" not in all_that_is_written(caplog, body, "Zielinski")


SCHEMA = b"\0\0\0\0\7"
HEADED = {
    "a length that reads as <": (b"<" + b'{"name":"Rose Hill"}'.ljust(60), "Rose Hill"),
    "serialised twice": (SCHEMA + json.dumps(json.dumps({"name": "Müßigbrodt"})).encode(), "Müßigbrodt"),
    "indented, and serialised twice": (
        SCHEMA + json.dumps(json.dumps([{"name": "Müßigbrodt"}], indent=2)).encode(),
        "Müßigbrodt",
    ),
    "a length that reads as text": (b"\x20" + b"!" + b'{"name": "Ng"}', "Ng"),
    "UTF-16": (SCHEMA + '{"name":"Ng"}'.encode("utf-16-le"), "Ng"),
    "big-endian UTF-16": (SCHEMA + '{"name":"Łź"}'.encode("utf-16-be"), "Łź"),
}


@pytest.mark.parametrize(("body", "value"), HEADED.values(), ids=HEADED)
def test_json_behind_a_header(caplog, body, value):
    assert f"for {value}" not in all_that_is_written(caplog, body, value)
