"""Decides what happens when a Service Bus message fails: retry with a real delay, or dead-letter."""

from bustriage.adapters.triage import Triage
from bustriage.classification.categories import Category
from bustriage.classification.classifier import Classification, classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.classification.redaction import redact, redact_also
from bustriage.pipeline.context import Context
from bustriage.policy.policy import ConfigurationError, Policy

__all__ = [
    "Category",
    "Classification",
    "ConfigurationError",
    "Context",
    "MessageProcessingError",
    "Policy",
    "Triage",
    "classify",
    "redact",
    "redact_also",
]
