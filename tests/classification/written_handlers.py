"""For tests that write a handler to a file, since its source is read."""

import json

import pytest

from bustriage import Category, classify

HEADER = """
import asyncio, contextlib, functools, itertools, logging, string, threading, typing
from dataclasses import dataclass, field
from bustriage import Category, MessageProcessingError

log = logging.getLogger(__name__)

class Rejected(MessageProcessingError):
    def __init__(self, problems):
        super().__init__(Category.PERMANENT_VALIDATION, "; ".join(problems))

def reject(problems):
    raise Rejected(problems)
"""
COLLECTOR = """
class Notes:
    def __init__(self, number=0, lines=()): self.number, self.lines = number, list(lines)
    def note(self, texts):
        for each in texts: self._add(each)
    def _add(self, text): self.lines.append(text)
    def all(self): return self.lines
    def finish(self): reject(self.lines)
    def __iter__(self): return iter(self.lines)
    def __enter__(self): return self
    def __exit__(self, *_): self.finish()
"""
PASSING_ON = """
def adder(into):
    def add(text): into.append(text)
    return add
def collector():
    kept = []
    return kept, lambda text: kept.append(text)
def for_each(texts, use):
    for text in texts: use(text)
def record(into, text): into.append(text)
def attempt(function, *arguments): return function(*arguments)
def option(**options): return options["lines"]
class Report:
    def __init__(self, lines=None): self.lines = lines if lines is not None else []
    @property
    def all(self): return self.lines
    @functools.cached_property
    def in_order(self): return sorted(self.lines)
class Outcome(typing.NamedTuple):
    lines: list
"""


class Server:
    """It does not store `errors`, so that only the code shows where they go."""

    def __init__(self, *errors):
        self._sent = json.dumps(errors)

    @property
    def errors(self):
        return tuple(json.loads(self._sent))

    def post(self, path, **options):
        return self

    def parsed(self, kind):
        return [*map(kind, self.errors)]


def fingerprint(handle, *arguments, text):
    with pytest.raises(Exception, match=text) as caught:
        handle(*arguments)
    result = classify(caught.value)
    assert result.category is Category.PERMANENT_VALIDATION
    assert result.message.startswith(text)
    return result.fingerprint


def of_two_explanations(handle):
    texts = ["the account is closed", "the account has no credit"]
    closed, without_credit = (fingerprint(handle, Server(text), 7, text=text) for text in texts)
    assert closed != without_credit
    return closed, without_credit
