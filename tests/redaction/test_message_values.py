"""Whatever stands in the message is masked in its errors, however either spells it."""

import bz2
import gzip
import io
import json
import lzma
import struct
import tracemalloc
import zipfile
import zlib
from base64 import b64encode, encodebytes, urlsafe_b64encode
from random import Random
from urllib.parse import quote
from uuid import UUID

import pytest

from bustriage import Category, MessageProcessingError, classify
from bustriage.redaction.values.message_fields import MAX_BODY
from tests.support import outage
from tests.support.rig import rig_for


def message(text, body):
    return classify(outage(text), body=body if isinstance(body, bytes) else body.encode()).message


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"a": [{"b": "Zoë Okonkwo"}]}),
        json.dumps({"inner": json.dumps({"b": "Zoë Okonkwo"})}),
        json.dumps({"Zoë Okonkwo": 1}),
        json.dumps({"b": "Zoë Okonkwo"}).encode("utf-16"),
        "<a><b>Zo&#235; Okonkwo</b></a>",
        '<a b="Zoë Okonkwo"/>',
        "\ufeffid,name\r\n7,Zoë Okonkwo\r\n",
        "b=Zo%C3%AB+Okonkwo&c=1",
        "please call Zoë Okonkwo today",
        '{"b": "Zo\\u00eb Okonkwo", broken',
    ],
)
@pytest.mark.parametrize(
    "echo", ["Zoë Okonkwo", "ZOE", "okonkwo", "Zo%C3%AB%20Okonkwo", "Zo\\u00eb", "Okonk"]
)
def test_any_format_and_spelling(body, echo):
    assert message(f"no match for {echo} here", body) == "no match for [redacted] here"


def test_ids_field_names_hosts_and_common_words_stay():
    body = {"orderId": "qzjx", "shoeSize": 44, "link": "https://files.contoso.com/a", "note": "the order"}
    text = "the order qzjx has shoeSize 44 at files.contoso.com"
    assert message(text, json.dumps(body)) == text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("surname", "Page"),
        ("nationalId", "AB-123456"),
        ("pay", 85000),
        ("d", "1984-03-12"),
        ("n", "山田太郎"),
    ],
)
def test_values_that_look_harmless(field, value):
    assert message(f"refused {value}", json.dumps({field: value})) == "refused [redacted]"


def test_past_the_limit_any_uncommon_word_may_be_in_the_body():
    body = " " * MAX_BODY + "okonkwo"
    assert message("no match for okonkwo in order 17", body) == "no match for [redacted] in order 17"


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("2025-07-04T15:42:10Z", "20250704154210"),
        ("2025-07-04T15:42:10Z", "20250704T154210Z"),
        ("1984-03-12", "198403120000"),
        ("/Date(447897600000)/", "1984-03-12"),
        (1751643730, "2025-07-04 15:42:10"),
        (85123.45, "85.1k"),
        (1234567, "1.23M"),
    ],
)
def test_compact_times_unix_times_and_abbreviated_amounts(value, written):
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, f"Refused {written} today")
    assert classify(error, body=json.dumps({"value": value}).encode()).message == "Refused [redacted] today"


@pytest.mark.parametrize("name", ["Marie LeBlanc", "JoAnn DeVries", "DeShawn LeBlanc"])
def test_a_name_with_an_inner_capital(name):
    assert classify(RuntimeError(f"Customer {name} not found")).message.endswith(
        "Customer [redacted] not found"
    )


@pytest.mark.parametrize("place", ["binary property", "base64 in the body", "base64 of JSON in the body"])
@pytest.mark.parametrize(
    ("name", "value"), [("token", "hunter2swordfish"), ("customer", "Zbigniew Kowalczyk")]
)
def test_a_value_that_the_handler_decodes_from_base64(place, name, value):
    def handler(body: dict):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, f"Refused {value}")

    inner = json.dumps({name: value}) if "JSON" in place else value
    body = {name: b64encode(inner.encode()).decode()} if "body" in place else {}
    result = rig_for(handler).deliver("jobs", body, properties={} if body else {name: value.encode()})
    assert result.dead_letter.description == "[Attempt 1] Refused [redacted]"


NAME = "Zbigniew Kowalczyk"
IN_BASE64 = b64encode(NAME.encode() + b"!").decode()
# A line ends in the middle of the first name.
WRAPPED = encodebytes(("x " * 26 + NAME).encode()).decode()


@pytest.mark.parametrize(
    "body",
    [
        f"<a><d>{IN_BASE64}</d></a>",
        f"a,b\n1,{IN_BASE64}\n",
        IN_BASE64,
        json.dumps({"d": IN_BASE64.rstrip("=")}),
        json.dumps({"d": b64encode(json.dumps({"inner": IN_BASE64}).encode()).decode()}),
        json.dumps({"d": f"https://files.example.com/a/{IN_BASE64}"}),
        WRAPPED,
        "<a>" + WRAPPED.replace("\n", "\n   ") + "</a>",
        json.dumps({"d": f"data:text/plain;base64,{IN_BASE64}"}),
        "a=1&d=" + quote(b64encode(f"Zbigniew?>? {NAME[9:]} ???>>>".encode()), safe=""),
        json.dumps({IN_BASE64: 1}),
        json.dumps({"auth": f"Basic {IN_BASE64}"}),
        json.dumps({"d": urlsafe_b64encode(f"???>>> {NAME}".encode()).decode()}),
        json.dumps({"d": WRAPPED}),
        json.dumps({"d": b64encode(NAME.encode("utf-16")).decode()}),
        json.dumps({"d": b64encode(b"\xff\x12" + NAME.encode()).decode()}),
    ],
)
def test_base64_in_any_place_and_dialect(body):
    assert message(f"Refused {NAME}", body) == "Refused [redacted]"


@pytest.mark.parametrize(("name", "value"), [("cvv", "737"), ("password", "Bob")])
def test_a_short_secret_in_base64(name, value):
    assert (
        message(f"Refused {value}", json.dumps({name: b64encode(value.encode()).decode()}))
        == "Refused [redacted]"
    )


@pytest.mark.parametrize("name", ["apiKey", "password", "clientSecret", "nationalId"])
@pytest.mark.parametrize("spelling", [str.lower, str.upper])
def test_a_guid_in_a_secret_or_personal_field(name, spelling):
    private, order = "3f9c2a71-b0de-4c1a-9d2e-1234567890ab", "7d1e55c0-0a4b-4f6e-8c3d-ba0987654321"
    body = json.dumps({name: private, "orderId": order})
    assert message(f"Refused {spelling(private)} for {order}", body) == f"Refused [redacted] for {order}"


def in_base64(raw, name="d"):
    return json.dumps({name: b64encode(raw).decode()})


@pytest.mark.parametrize("as_body", [bytes, in_base64], ids=["the body", "a field"])
@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress, lambda raw: zlib.compress(raw, wbits=-15)])
def test_a_value_that_the_handler_decompresses(pack, as_body):
    body = as_body(pack(json.dumps({"customer": NAME, "orderId": "ORD-17"}).encode()))
    assert message(f"Refused {NAME} for ORD-17", body) == "Refused [redacted] for ORD-17"


def test_what_is_too_large_to_decompress_or_packed_in_another_way_is_not_taken_for_harmless():
    name = b"Kowalczyk"
    legacy = lzma.compress(name, lzma.FORMAT_ALONE)
    in_two_parts = gzip.compress(b"first") + gzip.compress(name)
    for raw in gzip.compress(b" " * 2 * MAX_BODY + name), in_two_parts, bz2.compress(name), legacy:
        assert message("Refused Kowalczyk", in_base64(raw)) == "Refused [redacted]"


@pytest.mark.parametrize("as_body", [bytes, in_base64], ids=["the body", "a field"])
@pytest.mark.parametrize(
    ("name", "encodings"),
    [
        ("Müller", "latin-1 utf-16 utf-16-le utf-16-be utf-32"),
        ("Kim", "utf-16-le cp500"),
        ("Wałęsa", "cp1250 iso8859-2"),
        ("Щербаков", "cp1251 cp866 koi8-r utf-16-le"),
        ("山田太郎", "shift_jis gb18030 big5 utf-16-le utf-16-be utf-8"),
        ("김민준", "euc_kr"),
    ],
)
def test_a_value_in_another_encoding_or_among_other_bytes(name, encodings, as_body):
    for encoding in encodings.split():
        for frame in b"", b"\xff\x12\x06":
            body = as_body(frame + name.encode(encoding))
            assert message(f"Refused {name}", body) == "Refused [redacted]", (encoding, frame)


@pytest.mark.parametrize("written", [str.upper, json.dumps, ascii])
def test_such_a_value_in_another_case_or_escaped(written):
    assert (
        "ller" not in message(f"Refused {written('Müller')}", in_base64("Müller".encode("latin-1"))).lower()
    )


TOKEN = b"\x8f\x12Ab\xc3\x00~\x99"


@pytest.mark.parametrize(
    "written",
    [TOKEN.hex(), TOKEN.hex().upper(), TOKEN.hex(":"), TOKEN.hex("-"), TOKEN[:4].hex()],
)
def test_bytes_that_the_handler_writes_out(written):
    assert message(f"Refused {written} today", in_base64(TOKEN, "token")) == "Refused [redacted] today"


def test_text_that_the_handler_writes_in_hex():
    assert message(f"Refused {b'tiger7'.hex()}", '{"password": "tiger7"}') == "Refused [redacted]"


@pytest.mark.parametrize("form", ["bytes", "bytes_le"])
def test_a_secret_of_sixteen_bytes_that_is_written_as_a_guid(form):
    raw = Random(0).randbytes(16)
    assert message(f"Refused {UUID(**{form: raw})}", in_base64(raw, "apiKey")) == "Refused [redacted]"


@pytest.mark.parametrize("size", [2000, 700_000])
def test_an_attachment_masks_no_word_by_chance(size):
    text = "Contoso refused SKU 48213377 with 0x80004005 in eu-west-1: Überweisung, 注文が見つかりません"
    text += ". ERP, ETA TBD, OCR, WMS, WX-2231"
    assert message(text, in_base64(Random(0).randbytes(size) + b"\x1f\x8b\x08\xff" * 9, "pdf")) == message(
        text, "{}"
    )


def described(body, text, **options):
    def handler(body: bytes):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, text)

    return (
        rig_for(handler).deliver("jobs", body, **options).dead_letter.description.removeprefix("[Attempt 1] ")
    )


@pytest.mark.parametrize("name", ["Zorblavsky", "Rose Hill"])
@pytest.mark.parametrize("number", [17, 65])
def test_a_binary_record_that_begins_as_utf_16_would(name, number):
    record = struct.pack("<H16sd", number, name.encode(), 19.99)
    assert described(record, f"Refused {name}") == "Refused [redacted]"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_text_in_a_wide_encoding_keeps_its_field_names(encoding):
    body = json.dumps({"tenantRef": 7, "who": "Zoë"}, ensure_ascii=False).encode(encoding)
    assert (
        described(body, "No tenantRef Zoë") == message("No tenantRef Zoë", body) == "No tenantRef [redacted]"
    )


def zipped(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("first.txt", "nothing")
        archive.writestr("second.txt", content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress, zipped])
def test_a_compressed_part_in_the_middle_is_read_and_masks_nothing_else(pack):
    packed = pack(json.dumps({"name": "鈴木花子", "street": "Zorblavsky"}, ensure_ascii=False).encode() * 2)
    body = in_base64(b"\0\0\0\x2a" + packed + b"\r\n--end")
    assert (
        message("Contoso: ORA-00001 for 鈴木花子 in Zorblavsky", body)
        == "Contoso: ORA-00001 for [redacted] in [redacted]"
    )


@pytest.mark.parametrize("value", ["鈴木花子", "48,213.75", "12.03.84", "Wu"])
def test_what_cannot_be_read_may_hold_any_name_or_number(value):
    for raw in b"head" + bz2.compress(value.encode()), zipped(value, zipfile.ZIP_LZMA):
        assert message(f"Refused {value} with 404", in_base64(raw)) == "Refused [redacted] with 404"


def test_hex_in_the_message_or_of_wide_text():
    assert message("Refused Zorblavsky", json.dumps({"d": b"Zorblavsky".hex()})) == "Refused [redacted]"
    assert message(f"Refused {'Müller'.encode('utf-16-le').hex()}", '{"d": "Müller"}') == "Refused [redacted]"


def test_the_digits_in_digests_are_no_numbers():
    assert message("Refused with E1042", json.dumps(["a1042b" + "c" * 58])) == "Refused with E1042"


def test_a_letter_that_unfolds_to_many_takes_little_memory():
    tracemalloc.start()
    message("Refused today", "\ufdfa" * 50_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30 * 1024 * 1024


@pytest.mark.parametrize("name", ["山田太郎", "Müller"])
def test_escaped_text_among_other_bytes(name):
    as_xml = f"<a>{name}</a>".encode("ascii", "xmlcharrefreplace")
    for text in json.dumps({"a": name}).encode(), json.dumps(name).encode(), as_xml:
        assert message(f"Refused {name}", b"\0\0\0\0\x07" + text) == "Refused [redacted]", text


@pytest.mark.parametrize(("head", "encoding"), [(b"\0\0\0\0\x07", "utf-8"), (b"", "cp1252")])
def test_json_among_other_bytes_keeps_its_ids_and_field_names(head, encoding):
    text = '{"orderId": "A7731X", "CustomerRef": 1, "who": "Müller"}'.encode(encoding)
    masked = message("No orderId A7731X or CustomerRef for Müller", (head + text) * 2)
    assert masked == "No orderId A7731X or CustomerRef for [redacted]"


@pytest.mark.parametrize("written", [json.dumps, quote])
def test_a_long_name_in_japanese_that_the_error_escapes(written):
    name = "たなかはなこ"
    assert (
        message(f"Refused {written(name)}", json.dumps({"a": name})).replace('"', "") == "Refused [redacted]"
    )
