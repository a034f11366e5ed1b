import ftplib
import json
import os
import re
import subprocess
import sys
from datetime import timedelta

import pytest
import requests
import sendgrid
import stripe

from bustriage import Category, MessageProcessingError, classify
from bustriage.classification import classifier
from bustriage.classification.fingerprints.fingerprint import fingerprint as hashed
from tests.classification.test_chains import Job
from tests.support import outage, raising, sandbox_for
from tests.support.expect import failure

APP = """
from bustriage import classify

def total(order):
    net = order["lines"]["net"]
    return net + order["tax"]["rate"]

def other(order):
    net = order["lines"]["net"]

no_lines, no_tax = {"lines": None}, {"lines": {"net": 1}, "tax": None}
for call, order in [(total, no_lines), (total, no_tax), (other, no_lines)]:
    try:
        call(order)
    except TypeError as error:
        print(classify(error).fingerprint)
"""


def test_stable_across_processes_paths_and_line_shifts_and_distinct_between_bugs(tmp_path):
    outputs = []
    for folder, shift in (("a", ""), ("b/c", "# a new comment\n\n\n")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "app.py").write_text(shift + APP)
        environment = {**os.environ, "PYTHONHASHSEED": str(len(folder))}
        outputs.append(
            subprocess.check_output(
                [sys.executable, tmp_path / folder / "app.py"], env=environment, text=True
            ).split()
        )
    assert outputs[0] == outputs[1]
    assert len(set(outputs[0])) == 3
    assert re.fullmatch(r"v3-[0-9a-f]{12}", outputs[0][0])


def of(error):
    return classify(error).fingerprint


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ("order 17 failed after 3 tries", "order 90210 failed after 12.5 tries"),
        ("no job 0af76519-16cd-43dd-8448-eb211c80319c", "no job b7ad6b71-6920-3331-aaaa-bbbbbbbbbbbb"),
        ("late at 2026-01-01T10:00:00Z", "late at 2027-11-30 23:59:59.123+02:00"),
        ("late since Thu, 01 Jan 2026 00:02:00 GMT", "late since Fri, 13 Mar 2026 10:00:00 GMT"),
        ("cannot read invoice.pdf for a@example.com", "cannot read scan-9.PDF for b@example.org"),
        ("<Job object at 0x7f3a> on 127.0.0.1:5001", "<Job object at 0x1b2c9> on 127.0.0.1:6002"),
        ("balance -5", "balance 1,200"),
        ("No such customer: 'cus_NffrFeUfNV2Hib'", "No such customer: 'cus_QwErTyUiOpAsDf'"),
        ("cannot open /in/acme/a.edi", "cannot open /in/globex/2026/Jane Doe.edi"),
        ("invalid value 'open' for status", "invalid value 'Jane Doe' for status"),
        ("no account for Maria Gonzalez", "no account for Li Wei"),
    ],
)
def test_data_does_not_matter(one, another):
    assert of(ValueError(one)) == of(ValueError(another))


def test_type_words_field_and_stated_category_matter():
    errors = [
        ValueError("a"),
        TypeError("a"),
        ValueError("b"),
        KeyError("name"),
        KeyError("title"),
        failure(Job),
        failure(lambda: Job(application_id=1)),
        MessageProcessingError(Category.PERMANENT_NOT_FOUND, "a"),
        MessageProcessingError(Category.PERMANENT_VALIDATION, "a"),
    ]
    assert len(set(map(of, errors))) == len(errors)


def test_the_requests_shape(servers):
    first, second = servers.reply(500), servers.reply(500)

    def call(url, method="GET"):
        return of(failure(requests.request(method, url).raise_for_status))

    same = call(f"{first}/v1/jobs/17/pages?try=1")
    assert call(f"{second}/v1/jobs/0af76519-16cd-43dd-8448-eb211c80319c/pages?try=2") == same
    different = [
        call(f"{first}/v1/jobs/17/text"),
        call(f"{first}/v2/jobs/17/pages"),
        call(f"{first}/v1/jobs/17/pages", "POST"),
        call(f"{first.replace('127.0.0.1', 'localhost')}/v1/jobs/17/pages"),
        call(f"{servers.reply(502)}/v1/jobs/17/pages"),
    ]
    assert len({same, *different}) == 6


def test_it_is_on_every_log_record_copy_and_dead_letter(caplog):
    sandbox = sandbox_for(raising(outage()))
    (result,) = sandbox.send("jobs", "x")
    sandbox.run(timedelta(0))
    (copy,) = sandbox.waiting("jobs.retry")
    sandbox.run()
    stored = {message.properties["bustriage.fingerprint"] for message in (copy, result.dead_letter)}
    assert {record.fingerprint for record in caplog.records} == stored
    assert len(stored) == 1


def test_values_from_the_body_do_not_matter_whether_or_not_they_are_masked():
    def reject(kind, note):
        raise MessageProcessingError(Category.PERMANENT_VALIDATION, f"Kind {kind} is embargoed")

    bodies = [
        {"kind": "invoice", "note": ""},
        {"kind": "biopsy", "note": ""},
        {"kind": "Biopsy Referral", "note": "embargoed"},
    ]
    results = [classify(failure(lambda b=b: reject(**b)), body=json.dumps(b).encode()) for b in bodies]
    assert len({result.message for result in results}) == 3
    assert len({result.fingerprint for result in results}) == 1


def test_a_telling_code_outranks_prose_and_a_vague_one_does_not():
    def reply(code, text, **more):
        return of(outage(text, metadata={"code": code, **more}))

    assert reply("card_declined", "Declined") == reply("card_declined", "The bank said no")
    assert reply("card_declined", "Declined") != reply("card_expired", "Declined")
    assert reply("too_long", "", field="to.0.name") == reply("too_long", "", field="to.7.name")
    assert reply("too_long", "", field="name") != reply("too_long", "", field="title")
    assert reply("BadRequest", "No pages") != reply("BadRequest", "No model")


def test_sendgrid_replies_about_different_fields_differ(servers):
    def send(field):
        url = servers.reply(
            400, {"errors": [{"message": "Does not contain a valid address.", "field": field}]}
        )
        return of(failure(lambda: sendgrid.SendGridAPIClient("key", host=url).send({"subject": "x"})))

    assert send("from.email") == send("from.email") != send("personalizations.0.to.0.email")


def test_stripe_ids_of_any_shape_match(servers):
    def retrieve(id):
        error = {"type": "invalid_request_error", "code": "resource_missing", "param": "id"}
        url = servers.reply(404, {"error": {**error, "message": f"No such customer: '{id}'"}})
        client = stripe.StripeClient("sk_test_x", base_addresses={"api": url})
        return classify(failure(lambda: client.v1.customers.retrieve(id)))

    one, another = retrieve("cus_NffrFeUfNV2Hib"), retrieve("cus_QwErTyUiOpAsDf")
    assert one.fingerprint == another.fingerprint
    assert "cus_QwErTyUiOpAsDf" in another.message


def test_ftp_paths_match_and_reasons_differ(servers):
    def delete(path, reason):
        with ftplib.FTP(timeout=5) as client:
            client.connect("127.0.0.1", servers.dialogue("220 Ready", f"550 {path}: {reason}", "221 Bye"))
            return of(failure(lambda: client.delete(path)))

    missing = delete("/outbound/acme/orders.edi", "No such file")
    assert delete("/outbound/globex/po-7.edi", "No such file") == missing
    assert delete("/outbound/acme/orders.edi", "Permission denied") != missing


def test_an_error_that_cannot_be_inspected_has_the_fingerprint_of_nothing():
    assert hashed((), "", {}, by_line=False) == classifier._EMPTY_FINGERPRINT
