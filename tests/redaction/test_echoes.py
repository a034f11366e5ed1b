"""Errors that repeat private data with no label, classified without the message's body."""

import ast
import configparser
import ipaddress
import re
import smtplib
from datetime import datetime
from pathlib import Path

import graphql
import openpyxl
import pytest
import requests
import simple_salesforce
import yaml
from azure.core.credentials import AzureNamedKeyCredential
from azure.data.tables import TableClient

from bustriage import Category, MessageProcessingError, classify
from bustriage.classification.description import safe_stack
from tests.classification.test_chains import caused
from tests.support.expect import failure

PRIVATE = ("ingrid", "okonkwo", "1984", "larkspur", "qzjx", "7946")
TOKEN = "7312345678:AAHqzjxCH1vGWJxfSeofSAs0K5PALDsaw"


def check(error, *keeps):
    result = classify(error if isinstance(error, BaseException) else failure(error))
    shown = (repr((result.message, result.metadata, result.dependency))).lower()
    stack = safe_stack(error if isinstance(error, BaseException) else failure(error)).lower()
    # A port is chosen at random, and may have a year's digits.
    written = re.sub(r"(?:port=|127\.0\.0\.1(?::|\W+))\d+", "", shown + stack)
    assert [word for word in PRIVATE if word in written] == [], result.message
    assert [text for text in keeps if text not in result.message] == [], result.message


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Resource 'ingrid.okonkwo_example.org#EXT#@t.onmicrosoft.com' does not exist", "does not exist"),
        ("GET https://g.test/v1.0/users/ingrid_example.org%23EXT%23%40t.test/manager", "/v1.0/users/"),
        ("GET https://h.test/v2/patients/okonkwo/visits/17 failed", "/v2/patients/[redacted]/visits/17"),
        ("GET https://h.test/search/Ingrid%20Okonkwo", "h.test/search/"),
        ("no blob scans/ingrid-okonkwo/passport_okonkwo.pdf", ".pdf"),
        (r"cannot open C:\Users\okonkwo\report.txt", "report.txt"),
        ("Customer Ingrid Okonkwo (born 12 March 1984) was not found", "was not found"),
        ("Could not match OKONKWO, INGRID to an account", "to an account"),
        ("Unable to deliver to 12 Larkspur Lane, call +44 20 7946 0958", "Unable to deliver"),
        ("The value [ingrid okonkwo] is not allowed in field [nick]", "field [nick]"),
        ("noSuchObject - cn=ingrid okonkwo,ou=people", "ou=people"),
        ("The 'To' number 02079460958 is not a valid phone number.", "'To' number"),
        ("bad address 12b larkspur street; dob 19840312", "bad address"),
        ("Unknown user okonkwo", "Unknown user"),
        ("Rejected qzjx8f3k2m9d7h4s1a6b at the gateway", "at the gateway"),
        ("{'code': 'DUPLICATE_VALUE', 'row': {'who': 'okonkwo', 'since': 1984}}", "DUPLICATE_VALUE"),
        ("bad Person(who=okonkwo, since=1984)", "since="),
        ("<Fault><code>Client</code><who>okonkwo</who></Fault>", "Client"),
        ("CSV parse error: Expected 2 columns, got 3: 7,okonkwo,larkspur", "Expected 2 columns"),
        ("bad rows\n   who      town\n0  okonkwo  larkspur", "bad rows"),
        ("failed: SELECT id FROM people WHERE since = 1984", "SELECT id FROM people"),
        ("Value 'O'Okonkwo' is too long for column 'nick'", "column 'nick'"),
        ("['\u201cokonkwo\u201d is not a valid UUID.']", "is not a valid UUID"),
        ("(1366, \"Incorrect integer value: 'okonkwo' for column 'qty' at row 1\")", "column 'qty'"),
        ('invalid input syntax for type integer: "okonkwo"', "type integer"),
        ("Conversion failed when converting the nvarchar value 'okonkwo' to data type int.", "type int"),
        ("Element 'born': '1984-03-12x' is not a valid value of the atomic type 'xs:date'.", "xs:date"),
    ],
)
def test_data_goes_and_the_fault_stays(text, kept):
    check(RuntimeError(text), kept)


@pytest.mark.parametrize(
    "text",
    [
        "'NoneType' object has no attribute 'shoe_size'",
        "No module named 'lxml'",
        "('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))",
        "HTTPSConnectionPool(host='api.example.com', port=443): Read timed out. (read timeout=5)",
        "POST https://h.test/documentintelligence/documentModels/prebuilt-layout:analyze: Bad Gateway",
        "GET https://h.test/v1/payment_intents/pi_3MtwBwLkdIwHu7ix28a3tqPa/confirm",
        "[{'message': 'Required fields are missing: [LastName]', 'errorCode': 'REQUIRED_FIELD_MISSING'}]",
        "Order 'ORD-2026-0042' of 0af76519-16cd-43dd-8448-eb211c80319c is locked since 2026-01-01T10:00:00Z",
        "Expecting ',' delimiter in application/json for api-version 2024-11-30",
        "b'[AUTHENTICATIONFAILED] Invalid credentials (Failure)'",
    ],
)
def test_what_an_engineer_needs_stays(text):
    assert text in classify(RuntimeError(text)).message


@pytest.mark.parametrize(
    ("call", "kept"),
    [
        (lambda: yaml.safe_load("who: ingrid okonkwo: 1984"), "mapping values are not allowed"),
        (lambda: openpyxl.Workbook().active.append(["Ingrid Okonkwo\x0b12 larkspur"]), "cannot be used"),
        (lambda: datetime.fromisoformat("12/03/1984"), "isoformat"),
        (lambda: float("okonkwo"), "to float"),
        (lambda: {}["Ingrid Okonkwo"], "KeyError"),
        (lambda: ipaddress.ip_address("okonkwo"), "IPv4"),
        (lambda: Path("/nowhere/Ingrid Okonkwo.pdf").read_text(), "No such file"),
        (lambda: configparser.ConfigParser().read_string("ingrid okonkwo"), "no section headers"),
        (lambda: ast.literal_eval("ingrid okonkwo"), "syntax"),
        (lambda: graphql.parse("{ person(who: okonkwo 1984) }"), "Syntax Error"),
    ],
)
def test_parsers(call, kept):
    check(call, kept)


def test_a_token_in_a_path(servers):
    check(
        requests.get(f"{servers.reply(400)}/bot{TOKEN}/sendMessage").raise_for_status, "400", "/sendMessage"
    )
    check(lambda: requests.get(f"{servers.refused()}/bot{TOKEN}/sendMessage"), "127.0.0.1")


def test_a_table_key(servers):
    url = servers.reply(404, {"odata.error": {"code": "ResourceNotFound", "message": {"value": "Not there"}}})
    table = TableClient(f"{url}/account", "people", credential=AzureNamedKeyCredential("account", "a2V5"))
    check(lambda: table.get_entity("okonkwo", "Ingrid O'Okonkwo"), "404", "people(PartitionKey=", "RowKey=")


def test_an_echoed_query(servers):
    echo = "\nFROM Contact WHERE LastName = 'O'Okonkwo'\n       ^\nERROR at Row:1:Column:44\nunexpected token"
    url = servers.reply(400, [{"message": echo, "errorCode": "MALFORMED_QUERY"}])
    client = simple_salesforce.Salesforce(instance="127.0.0.1", session_id="x")
    client.base_url = f"{url}/services/data/v59.0/"
    check(lambda: client.query("SELECT Id FROM Contact WHERE LastName = 'O'Okonkwo'"), "MALFORMED_QUERY")


def test_graphql_variables(servers):
    from gql import Client, gql
    from gql.transport.requests import RequestsHTTPTransport

    schema = graphql.build_schema("input P { name: String born: String id: ID! } type Query { f(p: P): ID }")
    query, person = "query($p: P) { f(p: $p) }", {"name": "Ingrid Okonkwo", "born": "1984-03-12"}
    reply = graphql.graphql_sync(schema, query, variable_values={"p": person}).formatted
    client = Client(transport=RequestsHTTPTransport(servers.reply(200, reply)))
    check(lambda: client.execute(gql(query)), "invalid value", "born")


def test_a_reason_in_bytes(servers):
    refusal = "550 5.1.1 <ingrid@example.org>: Recipient address rejected: User unknown"
    port = servers.dialogue("220 Ready", "250 Hello", "250 Ok", refusal, "250 Ok", "221 Bye")
    with smtplib.SMTP("127.0.0.1", port, local_hostname="test", timeout=5) as client:
        error = failure(lambda: client.sendmail("app@example.org", "ingrid@example.org", "x"))
    check(error, "550", "Recipient address rejected: User unknown")


def test_a_handlers_own_words_stay_but_not_the_error_that_it_quotes():
    cause = RuntimeError("no match for 'okonkwo'")
    error = MessageProcessingError(
        Category.PERMANENT_NOT_FOUND, f"Ask Contoso Freight about 'tariffs': {cause}"
    )
    check(caused(error, cause), "Ask Contoso Freight about 'tariffs': no match")
