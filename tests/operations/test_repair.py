import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bustriage.messages.message import Message
from bustriage.operations.changes.repairs.repair import Repair, RepairError
from bustriage.operations.letters.display import diff
from bustriage.policy.policy import ConfigurationError
from tests.support.letters import ENCODINGS, letter

ORDER = (
    ' {\r\n\t"z" : 1.10, "big":12345678901234567890123, "e":1E400,"s":"\\u00e9\\/",\n "to": {"city":"%s"}}\n'
)


def repaired(body, *assignments):
    return Repair.parse(assignments).apply_to(Message(body=body)).body


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("city", ["Århus", "x" * 300])
def test_only_the_value_changes(encoding, city):
    encode = ENCODINGS[encoding]
    assert repaired(encode(ORDER % "?"), f"body.to.city={city}") == encode(ORDER % city)


@pytest.mark.parametrize(
    ("before", "assignment", "after"),
    [
        ('{"a":"1"}', "body.a=2", '{"a":"2"}'),
        ('{"a":"1"}', "body.a:=2", '{"a":2}'),
        ('{"a":"1"}', 'body.a=","b":"', r'{"a":"\",\"b\":\""}'),
        ('{"a":1}', "body.a=2.50", '{"a":2.50}'),
        ('{"a":1}', 'body.a="2"', '{"a":"2"}'),
        ('{"a":true}', "body.a=False", '{"a":false}'),
        ('{"a":null}', "body.a=007", '{"a":"007"}'),
        ('{"a":null}', "body.a=7", '{"a":7}'),
        ('{"a":null}', "body.a=NaN", '{"a":"NaN"}'),
        ('{"a":1,"a":2}', "body.a=3", '{"a":3,"a":3}'),
        ('{"A":1}', "body.a=3", '{"A":3}'),
        ('{"A":1,"a":1}', "body.a=3", '{"A":1,"a":3}'),
        (r'{"\u0061":"\u00e9"}', "body.a=é", r'{"\u0061":"\u00e9"}'),
        ('{\n  "a": 1\n}', "body.b=x", '{\n  "a": 1,\n  "b": "x"\n}'),
        ("[{}, {}]", "body[*].b=1", '[{"b":1}, {"b":1}]'),
        ('{"a":[1 , 2]}', "body.a[-1]=3", '{"a":[1 , 3]}'),
    ],
)
def test_results(before, assignment, after):
    assert repaired(before.encode(), assignment).decode() == after


@pytest.mark.parametrize(
    ("body", "assignment", "problem"),
    [
        (b'{"a":1}', "body.a=many", "has a number there"),
        (b'{"a":1}', "body.a=NaN", "has a number there"),
        (b'{"a":1}', "body.b.c=1", "has no body.b"),
        (b'{"a":1}', "body.a.c=1", "no object or list at body.a"),
        (b'{"a":[]}', "body.a[0]=1", "no item 0"),
        (b'{"Ab":1,"aB":1}', "body.ab=1", "Name one exactly"),
        (b'{"a":1,}', "body.a=2", "not JSON"),
        (b"", "body.a=2", "not JSON"),
        (b"\x80\x81\x82", "body.a=2", "not text"),
        (b"[" * 201 + b"]" * 201, "body[0]:=2", "200 levels"),
    ],
)
def test_refusals(body, assignment, problem):
    with pytest.raises(RepairError, match=problem):
        repaired(body, assignment)


@pytest.mark.parametrize(
    "assignment",
    ["body=1", "properties.bustriage.attempts=1", "system.message_id=1", "body.a", "body.a:=text"],
)
def test_a_malformed_option(assignment):
    with pytest.raises(ConfigurationError) as refusal:
        Repair.parse([assignment])
    assert refusal.value.option == "set"


def test_json_in_an_amqp_value():
    message = letter(amqp_body=("value", '{"a": 1}')).message
    assert Repair.parse(["body.a=2"]).apply_to(message).amqp_body == ("value", '{"a": 2}')


def test_diff():
    assert diff(Message(body=b'{"a":[1.0],"b":1}'), Message(body=b'{"a":["1.0"],"b":1,"c":null}')) == [
        "- body.a[0]: 1.0",
        '+ body.a[0]: "1.0"',
        "+ body.c: null",
    ]


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES, VALUES, st.text(max_size=4), st.sampled_from([None, 0, 2]))
def test_it_agrees_with_writing_the_changed_document(other, old, key, indent):
    def document(value):
        return json.dumps([other, {key: value}, other], indent=indent).encode()

    assert repaired(document(old), f"body[1][{json.dumps(key)}]:=7") == document(7)
