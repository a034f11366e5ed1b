"""Test a function app: run it on a sandbox, or call one handler with a made-up context."""

from bustriage.messages.message import Message, Source
from bustriage.messages.state import Intervention, PastAttempt
from bustriage.pipeline.records.record import Record, Step
from bustriage.policy.decision import Stop
from bustriage.policy.incidents import Status
from bustriage.sandbox.indexing import load_app, load_settings
from bustriage.sandbox.results import DeadLetteredMessage, Result
from bustriage.testing.context import FakeContext, make_context
from bustriage.testing.outcomes import HandlerAssertionWarning
from bustriage.testing.sandboxes import AsyncSandbox, Sandbox

__all__ = [
    "AsyncSandbox",
    "DeadLetteredMessage",
    "FakeContext",
    "HandlerAssertionWarning",
    "Intervention",
    "Message",
    "PastAttempt",
    "Record",
    "Result",
    "Sandbox",
    "Source",
    "Status",
    "Step",
    "Stop",
    "load_app",
    "load_settings",
    "make_context",
]
