"""An edit changes only what was edited."""

import json

from hypothesis import given
from hypothesis import strategies as st

from bustriage.messages.body import Body
from bustriage.messages.message import Message
from bustriage.operations.changes.repairs.editing import editable, edited
from tests.support.letters import ENCODINGS

OLD, NEW = "OLDWORD", "new wörd"

encodings = st.sampled_from(list(ENCODINGS.values()))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a é/"\\\n\x7f\u202e😀', max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abé", max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)
layouts = st.sampled_from([{"separators": (",", ":")}, {}, {"indent": 2}, {"indent": "\t"}])
lines = st.lists(st.text("ab é\t", max_size=5), max_size=4)


@st.composite
def json_texts(draw):
    value = {"before": draw(values), "edited": draw(st.sampled_from(["", "/", "\n"])) + OLD, "price": 1.25}
    text = json.dumps([value, draw(values)], ensure_ascii=draw(st.booleans()), **draw(layouts))
    text = text.replace("1.25", "1.250E0").replace("/", draw(st.sampled_from(["/", "\\/"])))
    return (text + draw(st.sampled_from(["", "\n"]))).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@st.composite
def plain_texts(draw, line_ends=(["\n"], ["\r\n"], ["\n", "\r\n"])):
    ends = st.sampled_from(draw(st.sampled_from(line_ends)))
    return "".join(line + draw(ends) for line in ["start", *draw(lines), f"an {OLD}", *draw(lines)])


def sent(body, change):
    """A browser sends every line end as CRLF."""
    text = change(editable(Body(body))).replace("\r\n", "\n").replace("\n", "\r\n")
    return edited(Message(body=body), text).content


@given(json_texts() | plain_texts(), encodings)
def test_an_unchanged_text_gives_the_same_bytes(text, encode):
    assert sent(encode(text), lambda shown: shown) == encode(text)


@given(json_texts() | plain_texts(), encodings)
def test_changing_a_word_changes_only_that_word(text, encode):
    assert sent(encode(text), lambda shown: shown.replace(OLD, NEW)) == encode(text.replace(OLD, NEW))


@given(json_texts(), encodings)
def test_adding_a_field_leaves_the_rest_as_it_was_written(text, encode):
    body = Body(sent(encode(text), lambda shown: shown.replace("1.250E0", '1.250E0, "added": 7')))
    assert body.raw == encode(text.replace("1.250E0", '1.250E0,"added":7'))


def test_an_edited_string_keeps_its_escapes():
    body = rb'{"a": "\u00e9 old", "b": "old"}'
    assert sent(body, lambda shown: shown.replace("old", "new")) == body.replace(b"old", b"new")
