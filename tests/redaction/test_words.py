"""Names in running text go, and the words of a reason stay."""

from importlib.resources import files

import pytest

from bustriage import redact


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("no mailbox for ingrid okonkwo", "no mailbox for [redacted]"),
        ("no user named 'okonkwo' or named ingrid", "no user named '[redacted]' or named [redacted]"),
        ("Hunter Okonkwo met Max van Okonkwo", "[redacted] met [redacted]"),
        ("unknown user mark.okonkwo7", "unknown user [redacted]"),
        ("duplicate (Okonkwo) in ingrid/billing", "duplicate ([redacted]) in [redacted]/billing"),
        ("failed\\nokonkwo unknown", "failed\\n[redacted] unknown"),
        ("john smith has no seat", "[redacted] has no seat"),
        ("okonkwo: no such account", "[redacted]: no such account"),
        ("Okonkwo was not found", "[redacted] was not found"),
        ("cannot invite anders, li wu or zoë.", "cannot invite [redacted], [redacted] or [redacted]."),
        ("ingrid.okonkwo and anne-marie are away", "[redacted] and [redacted] are away"),
        ("o'okonkwo's seat is taken", "[redacted]'s seat is taken"),
        ("{'message': 'ingrid is not allowed'}", "{'message': '[redacted] is not allowed'}"),
        ("no seat (the owner ingrid has left)", "no seat (the owner [redacted] has left)"),
        ("no seat for иванова or محمد or प्रिया", "no seat for [redacted] or [redacted] or [redacted]"),
        ("no mailbox for OKONKWO", "no mailbox for [redacted]"),
        ("SMITH was not found, nor LEE", "[redacted] was not found, nor [redacted]"),
        ("cannot invite mark, bill or Stone", "cannot invite [redacted], [redacted] or [redacted]"),
        ("Bush has no seat", "[redacted] has no seat"),
        ("用户 张伟 不存在", "用户 [redacted] 不存在"),
        ("该用户王有为不存在", "该用户[redacted]不存在"),
        ("ユーザー山田さくらが見つかりません", "ユーザー[redacted]見つかりません"),
        ("사용자 이가은 찾을 수 없습니다", "사용자 [redacted] 찾을 수 없습니다"),
    ],
)
def test_a_name_goes(text, masked):
    assert redact(text, doubt=True) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Wrong input: Vector dimension error: expected dim: 384, got 1024",
        "Expected: 384, got: 1024",
        "80090308: LdapErr: DSID-0C09044E, comment: AcceptSecurityContext error, data 52e, v4563",
        "Invalid value: must be no more than 63 characters",
        "Invalid format: the date must look like YYYY-MM-DD",
        "ExpiredToken: The security token included in the request is expired",
        "Invalid credentials: account is locked",
        'ORA-01400: cannot insert NULL into ("SHOP"."ORDERS"."QTY")',
        "OOM command not allowed when used memory > 'maxmemory'.",
        "{'required_replicas': 2, 'limit': 1000, 'actual': 2500}",
        "would be [1031212/1gb], which is larger than the limit",
        "received message larger than max (5242880 vs. 4194304)",
        "Too Many Requests (slow down; nightly ceiling overshot)",
        "Input should be 'sedan', 'wagon' or 'coupe'",
        "Content type 'text/plain;charset=UTF-8' is not application/x-ndjson",
        "The maximum number of 10000 rows was exceeded",
        "Greylisted, please try again in 300 seconds",
        "Customer overdrawn; the cheque bounced and wasn't honoured",
        "cannot reach host pgprod, kv-westeu.vault.azure.net or db-qzjx:5432 in 30 ms",
        "column custno of shoe_qzjx in qzjx.errors calls getQzjx and qzjx()",
        "custno: Field required",
        "connect ECONNREFUSED, then ETIMEDOUT from the OIDC endpoint",
        "WRONGTYPE Operation against a key holding the wrong kind of value",
        "failed with status QUOTAX [ZOLA] in the XMPP call",
        "Der Benutzer wurde nicht gefunden",
        "La requête est invalide : le champ est obligatoire",
        "El recurso solicitado no existe",
        '{"code": 40003, "message": "请求过于频繁。请稍后再试"}',
        "指定されたファイルが見つかりません",
        "요청 한도를 초과했습니다",
    ],
)
def test_a_reason_stays(text):
    assert redact(text, doubt=True) == text


@pytest.mark.parametrize(
    "text",
    [
        "Invalid value: please call the customer on 79460958",
        "Expected 'open', got 'okonkwo'",
        "must be one of 'ingrid', 'okonkwo'",
        "Invalid token: okonkwo",
        "{'age': 79, 'since': 1984}",
        "no seat (asked for by the client okonkwo)",
        "cannot read text/okonkwo.txt",
    ],
)
def test_data_beside_a_reason_goes(text):
    masked = redact(text, doubt=True)
    assert [word for word in ("ingrid", "okonkwo", "79", "1984") if word in masked] == []


def test_a_reason_that_ends_as_a_c_string_does():
    text = "(49/52e): comment: AcceptSecurityContext error, data 52e, v4563"
    assert redact(f"{text}\0", doubt=True) == text


def test_the_word_list_is_in_the_order_that_its_search_needs():
    lines = files("bustriage.redaction").joinpath("words.txt").read_bytes().splitlines()
    words = [line.rstrip(b"*") for line in lines if not line.startswith(b"#")]
    assert words == sorted(set(words))
    assert lines[-len(words)].rstrip(b"*") == words[0]
