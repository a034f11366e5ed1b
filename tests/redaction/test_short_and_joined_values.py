"""Values that are easy to miss: they are short, or do not stand alone in the body or in the error."""

import json
import re
from base64 import b64encode
from random import Random

import pytest

from bustriage import Category, MessageProcessingError, classify
from tests.support.leaks import all_that_is_written


@pytest.mark.parametrize("value", ["Ng", "NG", "ng", "Qix", "Ли"])
@pytest.mark.parametrize("size", [0, 100, 50_000])
def test_a_short_name_among_binary_data_of_any_size(caplog, value, size):
    body = b"\xff\0\1" + value.title().encode() + b"\0\x90" + Random(0).randbytes(size)
    assert f"for {value}" not in all_that_is_written(caplog, body, value)


FIELDS = {
    "protobuf": (b"\x12\x02Ng\x1a", "Ng"),
    "msgpack": (b"\xa2Ng\xc5", "Ng"),
    "a length of four bytes": (b"\2\0\0\0Ng\xc5", "Ng"),
    "ended by a zero": (b"\xc5Ng\0", "Ng"),
    "padded": (b"\xc5Ng  ", "Ng"),
    "three letters that fill their field": (b"\xc5Qix\xc5", "Qix"),
    "two letters that fill their field": (b"\xc5Ng\xc5", "Ng"),
    "capitals that fill their field": (b"\xc5NG\xc5", "NG"),
    "with an umlaut written out": ("\0MÜLLER\0".encode("cp1252"), "Mueller"),
    "with another ending": (b"\0" + "Анна".encode("cp1251") + b"\0", "Анны"),
    "in half-width katakana": ("\0ﾔﾏﾀﾞ ".encode("cp932"), "ヤマダ"),
    "in full-width Latin": ("\0\uff34\uff41\uff4e\uff41\uff4b\uff41".encode("cp932"), "Tanaka"),
    "Turkish, in capitals": ("Y\u0131lmaz".encode(), "YILMAZ"),
}


@pytest.mark.parametrize(("field", "value"), FIELDS.values(), ids=FIELDS)
def test_a_name_between_two_attachments(caplog, field, value):
    noise = Random(0).randbytes(5000)
    body = b'{"record": "%s"}' % b64encode(noise + field + noise)
    assert f"for {value}" not in all_that_is_written(caplog, body, value)


JOINED = [
    ("000123Kowalczyk 0045", "Kowalczyk"),
    ("000123KOWALCZYK0045", "kowalczyk"),
    ("6224711KIM LEE   ", "Kim"),
    ("00017KOWALSKIEVA   ", "Eva"),
    ("17 KOWALSKILI   ", "LI"),
    ("17 KowalskiEva   ", "Eva"),
    ("17Zoë 0045", "Zoë"),
    ("JANKOWALCZYK  ", "Kowalczyk"),
    ("62200839201740000012345", "83920174"),
    ('{"name": "Kowalczyk"}', "kowalczyk2024"),
    ('{"name": "Kim"}', "JanKim"),
    ('{"name": "Kowalczyk"}', "Kowalczyka"),
    ('{"name": "김민수"}', "김민수님의"),
    ('{"name": "Y\u0131lmaz"}', "YILMAZ"),
    ('{"name": "Eva Kim"}', "Kims"),
    ('{"name": "Li Wu"}', "Wu7"),
    ('{"name": "Okafor"}', "aokafor"),
    ('{"holder": "Okafor"}', "okafors"),
    ('{"name": "Иванова"}', "Ивановой"),
    ('{"name": "Virtanen"}', "Virtaselle"),
    ('{"name": "सुरेश"}', "सुरेशको"),
    ('{"name": "สมชาย ใจดี"}', "ของสมชาย"),
    ("00017OKAFOR  19840312000012550EUR", "12 March 1984"),
    ("00017OKAFOR  12031984000012550EUR", "1984-03-12"),
    ("00017OKAFOR  19840312000012550EUR", "125.50"),
    ("00017OKAFOR  19840312000012550EUR", "12,550.00"),
    ("000170000012550{SMITH     ", "1255.00"),
    ("000170000048213E SMITH    ", "4,821.35"),
    ("000170000048213N SMITH    ", "4821.35"),
    ("L898902C36UTO7408122F1204159", "1974-08-12"),
]


@pytest.mark.parametrize(("body", "value"), JOINED)
def test_a_value_that_is_joined_to_more_in_the_body_or_in_the_error(caplog, body, value):
    assert f"for {value}" not in all_that_is_written(caplog, body.encode(), value)


SPELT_OTHERWISE = [
    ("Müller", "Mueller"),
    ("Müller", "muellers"),
    ("Mueller", "Müller"),
    ("Müller", "Mller"),
    ("Søren", "Soeren"),
    ("Åberg", "Aaberg"),
    ("Łoś", "Los"),
    ("Анна", "Анны"),
    ("Ева", "Еве"),
    ("Wu", "Wus"),
    ("annaokafor84", "Anna"),
    ("annaokafor84", "okafor"),
    ("ekim", "Kim"),
    ("Anna Okafor", "aokafor84"),
    ("Wałęsa", "Waesa"),
    ("Marek", "Markowi"),
    ("Pekka", "Pekan"),
    ("Kis", "Kisnek"),
    ("Will Page", "Will Page"),
    ("Иван Петров", "Petrov"),
    ("ﾔﾏﾀﾞ", "ヤマダ"),
]


@pytest.mark.parametrize("field", ["name", "holder"])
@pytest.mark.parametrize(("name", "value"), SPELT_OTHERWISE)
def test_a_name_that_is_spelt_otherwise(caplog, field, name, value):
    assert f"for {value}" not in all_that_is_written(caplog, json.dumps({field: name}).encode(), value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("Юрий", "Yuriy"), ("王小明", "Xiaoming"), ("محمد", "muhammad"), ("박", "Park"), ("田中", "TANAKA")],
)
def test_a_name_that_is_put_into_latin_letters_is_masked_but_no_code(caplog, name, value):
    body, rest = json.dumps({"name": name}).encode(), "with status ECONNRESET in ORD-17"
    assert value not in all_that_is_written(caplog, body, f"{value} with status ECONNRESET", ending=rest)


@pytest.mark.parametrize(
    ("body", "value"),
    [
        (b"id;customer\n1;" + "Иван Петров".encode("cp1251"), "Petrov"),
        (b"00017%s     20240101" % "Иван Петров".encode(), "petrov"),
        (b'{"name": "Will Page"}', "will-page"),
        (b'{"name": "Will Page"}', "wpage84"),
    ],
)
def test_a_name_that_the_handler_has_worked_on(caplog, body, value):
    assert f"for {value}" not in all_that_is_written(caplog, body, value)


def test_a_slug_in_latin_letters():
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, "No petrov-17")
    assert classify(error, body='{"name": "Петров"}'.encode()).message == "No [redacted]-17"


def test_an_id_stays_that_is_a_field_of_a_fixed_width_record(caplog):
    all_that_is_written(caplog, b"ORD-17    Anna Okafor     20240101", "Okafor")


def test_a_code_stays_though_a_word_of_the_body_begins_it(caplog):
    body = b'{"holder": "Ng", "item": "Gizmo"}'
    all_that_is_written(caplog, body, "Ng in GizmoDiscontinued", ending="in GizmoDiscontinued")


@pytest.mark.parametrize("body", [b'{"a": "Ng", "ean": "4006382350531"}', b'{"a": "Ng", "ORDERID": 23505}'])
def test_a_number_stays_if_it_is_an_id_or_only_stands_inside_another(caplog, body):
    all_that_is_written(caplog, body, "Ng in 23505", ending="in 23505")


def test_a_short_name_in_a_field_that_does_not_say_it_is_one(caplog):
    assert "for Ng" not in all_that_is_written(caplog, b'{"holder": "Ng"}', "Ng")


GARBLINGS = {
    "cp1252": lambda name: name.encode().decode("cp1252", errors="replace"),
    "latin-1": lambda name: name.encode().decode("latin-1"),
    "cp437": lambda name: name.encode().decode("cp437"),
    "mac": lambda name: name.encode().decode("mac_roman"),
    "gbk": lambda name: name.encode().decode("gbk", errors="replace"),
    "cp932": lambda name: name.encode().decode("cp932", errors="replace"),
    "utf-16": lambda name: name.encode("ascii", errors="ignore").decode().encode("utf-16-le").decode(),
    "ascii": lambda name: name.encode("ascii", errors="replace").decode(),
    "entities": lambda name: name.encode("ascii", errors="xmlcharrefreplace").decode(),
    "slug": lambda name: re.sub("[^a-z]+", "-", name.lower()),
}


def left_of(value, body):
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, f"No {value} in ORD-17")
    kept = re.fullmatch("No (.*) in ORD-17", classify(error, body=body.encode()).message)[1]
    return "".join(filter(str.isalnum, kept.replace("[redacted]", "")))


@pytest.mark.parametrize("garbling", GARBLINGS)
@pytest.mark.parametrize("layout", ['{"name": "%s"}', "0000017%s20240101"])
def test_a_name_whose_letters_were_garbled(layout, garbling):
    names = "Işık Yıldız", "Tomáš Wałęsa", "Søren Bjørn", "Иван Петров", "王小明"  # noqa: RUF001
    assert [left_of(GARBLINGS[garbling](name), layout % name) for name in names] == [""] * len(names)


@pytest.mark.parametrize("layout", ["id;who\n17;%s", "0000017%s     20240101", "0000017%s20240101"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Will Page", ["Will Page", "WILL PAGE", "Page, Will", "will-page", "wpage84", "pagewill"]),
        ("Li Wu", ["li-wu", "lwu84", "wuli"]),
        ("Søren Bjørn", ["Sren", "bjrnsren"]),
        ("Éva Kovács", ["Évának"]),
    ],
)
def test_a_full_name_in_a_field_that_is_not_named_as_one(layout, name, values):
    assert [left_of(value, layout % name) for value in values] == [""] * len(values)


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("1,Will,Page", "Will Page"),
        ('{"firstName": "Will", "lastName": "Page"}', "will.page"),
        ("0001LONG      BILL", "Bill Long"),
        ('{"firstName": "Amy", "lastName": "Ng"}', "amy.ng"),
        ('{"name": "Li Xiao Ming"}', "xiaoming.li"),
        ('{"name": "Jürgen Müller"}', "JA14rgen MA14ller"),
        ('{"name": "Wałęsa"}', "WaAAsa"),
        ('{"name": "Wałęsa"}', "WaAATMsa"),
        ('{"lastName": "Mueller"}', "Muller"),
        ('{"lastName": "MULLER"}', "Mueller"),
    ],
)
def test_a_name_that_the_handler_has_put_together_or_respelt(body, value):
    assert left_of(value, body) == ""


@pytest.mark.parametrize(
    "text", ["订单不存在或者已经取消", "注文が見つかりません", "Заказ не найден", "l\u2019été"]
)
def test_an_error_in_another_language_is_not_taken_for_a_garbled_name(text):
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, text)
    assert classify(error, body='{"name": "王小明", "street": "Søndergade"}'.encode()).message == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["Ng", "Kim", "Anna Okafor"])
def test_a_name_in_utf_16_that_was_read_a_byte_at_a_time(encoding, name):
    assert left_of(name.encode(encoding).decode(), json.dumps({"name": name})) == ""


def test_a_lone_common_word_of_a_title_stays_and_so_do_accents():
    body = '{"event": "Order Created", "name": "Zoë"}'
    assert left_of("Order refusé at 25°C", body) == "Orderrefuséat25C"


@pytest.mark.parametrize(
    ("body", "text"), [("<a>%s</a>", "No %.0s"), ("é\0%s", "No %.0s"), ("é%.0s", "No %s")]
)
def test_an_entity_with_an_endless_number_changes_no_category(body, text):
    entity = f"&#{'1' * 5000};"
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, text % entity)
    assert classify(error, body=(body % entity).encode()).category is Category.PERMANENT_VALIDATION


@pytest.mark.parametrize(
    "value", ["AKIAIOSFODNN7EXAMPLE", "4111111111111111", "123-45-6789", "Kim", "1299.99"]
)
@pytest.mark.parametrize("before", ["a\0b\0", "1\0002\0", "é\x8a"])
def test_a_value_is_not_joined_to_the_control_characters_before_it(before, value):
    error = MessageProcessingError(Category.PERMANENT_VALIDATION, f"Bad record {before}{value} here")
    assert classify(error, body=b'{"a": "Kim", "b": 1299.99}').message.endswith("[redacted] here")
