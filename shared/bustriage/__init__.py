"""Decides what happens when a Service Bus message fails: retry with a real delay, or dead-letter."""

from bustriage.adapters.functions.router import Router
from bustriage.adapters.functions.triage import Triage
from bustriage.adapters.telemetry.monitor import configure_telemetry
from bustriage.classification.categories import Action, Category, FailureType
from bustriage.classification.classifier import Classification, classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.http_error import HttpProcessingError
from bustriage.handlers.batch import Batch
from bustriage.handlers.context import Context
from bustriage.handlers.dependency import Dependency
from bustriage.handlers.outbox import PendingSend
from bustriage.handlers.polling import PollAgain
from bustriage.handlers.quick_retry import quick_retry
from bustriage.policy.policy import ConfigurationError, Policy
from bustriage.redaction.redact import redact, redact_also

__all__ = [
    "Action",
    "Batch",
    "Category",
    "Classification",
    "ConfigurationError",
    "Context",
    "Dependency",
    "FailureType",
    "HttpProcessingError",
    "MessageProcessingError",
    "PendingSend",
    "Policy",
    "PollAgain",
    "Router",
    "Triage",
    "classify",
    "configure_telemetry",
    "quick_retry",
    "redact",
    "redact_also",
]
