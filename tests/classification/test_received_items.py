"""An item of a joined list that a server has sent is read as the server's text."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bustriage import classify
from tests.classification.written_handlers import (
    Server,
    fingerprint,
    of_two_explanations,
)

# The code allows the sentence into the list, so only the reply shows whose an item is.
SHARED_LIST = """
import httpx, types
from xml.etree import ElementTree
ANSWERS = []
def stand_in(texts):
    ANSWERS[:] = [*texts]
    return ANSWERS
def as_xml(texts): return ElementTree.fromstring("<a><b>%s</b></a>" % texts)
def response_of(server):
    return httpx.Response(422, json=dict(errors=server.errors), request=httpx.Request("GET", "https://a.example"))
@dataclass
class Problem:
    text: str
def handle(server, number):
    found = [f"the account {{server.tier}}"] if number is None else []
    reply = {}
    found += {}
    reject(found)
"""
REPLIES = {
    "an object": ("types.SimpleNamespace(errors=server.errors)", "reply.errors"),
    "a dictionary": ("dict(errors=list(server.errors))", "reply['errors']"),
    "one that may lack them": ("dict(errors=list(server.errors))", "reply.get('errors', [])"),
    "dictionaries": ("[dict(text=each) for each in server.errors]", "[each['text'] for each in reply]"),
    "records": ("server.post('/check').parsed(Problem)", "[each.text for each in reply]"),
    "a library's objects": ("as_xml(server.errors)", "[each.text for each in reply]"),
    "a stand-in with constants": ("stand_in(server.errors)", "reply"),
    "in capitals": ("[each.upper() for each in server.errors]", "[each.lower() for each in reply]"),
    "with full stops": ("[each + '.' for each in server.errors]", "[each[:-1] for each in reply]"),
    "a response that is read elsewhere": ("response_of(server)", "server.errors"),
    "a response": ("response_of(server)", "reply.json()['errors']"),
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_an_item_from_a_reply_is_not_taken_for_a_sentence_of_the_list(handler_from, reply):
    handle = handler_from(SHARED_LIST.format(*reply))
    without_the_sentence = handler_from(SHARED_LIST.replace("the account", "tier").format(*reply))
    assert of_two_explanations(handle) == of_two_explanations(without_the_sentence)


def test_nor_is_one_from_the_response_of_a_caught_error(handler_from):
    source = SHARED_LIST.format(None, []).replace(
        "    reject(found)",
        """
    try: response_of(server).raise_for_status()
    except httpx.HTTPStatusError as error: reject(found + error.response.json()["errors"])""",
    )
    closed, without_credit = of_two_explanations(handler_from(source))
    assert closed != without_credit


@pytest.mark.parametrize(
    "text",
    ['f"refused: {describe(server)}"', '"refused: " + describe(server)', 'f"refused as {describe(server)}"'],
)
def test_explanations_that_a_helper_joins_count_in_any_order(handler_from, text):
    handle = handler_from(f"""
def describe(server): return " | ".join(server.post("/check").errors)
def handle(server): raise MessageProcessingError(Category.PERMANENT_VALIDATION, {text})
""")
    lists = [["closed"], ["no credit"], ["closed", "no credit"], ["no credit", "closed"]]
    closed, without_credit, both, turned = (
        fingerprint(handle, Server(*each), text="refused") for each in lists
    )
    assert closed != without_credit != both == turned != closed


def test_the_sentence_beside_such_an_item_still_loses_its_value(handler_from):
    handle = handler_from(SHARED_LIST.format(*REPLIES["an object"]))

    def of(tier, explanation):
        server = Server(explanation)
        server.tier = tier
        return fingerprint(handle, server, None, text="the account")

    closed = of("gold", "the account is closed")
    assert closed == of("silver", "the account is closed") != of("gold", "the account has no credit")


def test_what_a_callback_is_given_does_not_get_into_the_handlers_arguments(handler_from):
    handle = handler_from("""
def handle(reply, number):
    found = []
    add = found.append
    if number is None: add(f"the account {number}")
    reject(found + reply["errors"])
""")
    # As in the host, no code of the app calls the handler.
    with ThreadPoolExecutor() as pool:
        texts = ["the account is closed", "the account has no credit"]
        errors = [pool.submit(handle, {"errors": [each]}, 7).exception() for each in texts]
    assert len({classify(each).fingerprint for each in errors}) == 2
