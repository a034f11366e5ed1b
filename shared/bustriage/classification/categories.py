"""The taxonomy of failures."""

from enum import StrEnum


class FailureType(StrEnum):
    TRANSIENT = "Transient"
    PERMANENT = "Permanent"
    UNKNOWN = "Unknown"


class Action(StrEnum):
    RETRY = "Retry"
    FAIL = "Fail"


class Category(StrEnum):
    """Why a message failed. The name is also its dead-letter reason."""

    TRANSIENT_SERVICE = "TRANSIENT_SERVICE"
    TRANSIENT_NETWORK = "TRANSIENT_NETWORK"
    TRANSIENT_THROTTLING = "TRANSIENT_THROTTLING"
    TRANSIENT_RESOURCE = "TRANSIENT_RESOURCE"
    TRANSIENT_TIMEOUT = "TRANSIENT_TIMEOUT"
    PERMANENT_VALIDATION = "PERMANENT_VALIDATION"
    PERMANENT_CONFIGURATION = "PERMANENT_CONFIGURATION"
    PERMANENT_NOT_FOUND = "PERMANENT_NOT_FOUND"
    PERMANENT_AUTHORIZATION = "PERMANENT_AUTHORIZATION"
    PERMANENT_BUSINESS_RULE = "PERMANENT_BUSINESS_RULE"
    PERMANENT_MALFORMED = "PERMANENT_MALFORMED"
    UNCLASSIFIED = "UNCLASSIFIED"

    @property
    def type(self) -> FailureType:
        if self is Category.UNCLASSIFIED:
            return FailureType.UNKNOWN
        return FailureType.TRANSIENT if self.startswith("TRANSIENT") else FailureType.PERMANENT

    @property
    def caution(self) -> int:
        """Orders the categories of errors that come together. The lowest decides, so retrying wins."""
        return (FailureType.TRANSIENT, FailureType.UNKNOWN, FailureType.PERMANENT).index(self.type)

    @property
    def resolution(self) -> str:
        """What to do about a dead letter of this category."""
        return _RESOLUTIONS[self]


_RESOLUTIONS = {
    Category.TRANSIENT_SERVICE: "Wait for the service to recover, then resubmit.",
    Category.TRANSIENT_NETWORK: "Check DNS, routing and firewalls; resubmit once the host is reachable.",
    Category.TRANSIENT_THROTTLING: "Wait for the quota to reset or raise it, then resubmit slowly.",
    Category.TRANSIENT_RESOURCE: "Relieve the contention or the exhausted resource, then resubmit.",
    Category.TRANSIENT_TIMEOUT: "Find what was slow; resubmit once it answers in time.",
    Category.PERMANENT_VALIDATION: "Fix the data at its source, correct the message, then resubmit.",
    Category.PERMANENT_CONFIGURATION: "Add or correct the configuration, then resubmit.",
    Category.PERMANENT_NOT_FOUND: "Create the resource and resubmit, or discard the message if obsolete.",
    Category.PERMANENT_AUTHORIZATION: "Renew the credentials or grant the permission, then resubmit.",
    Category.PERMANENT_BUSINESS_RULE: "Look into the conflicting state, fix it, then resubmit or discard.",
    Category.PERMANENT_MALFORMED: "Fix the producer's serialization, then discard the corrupt messages.",
    Category.UNCLASSIFIED: "Read the error, fix the bug or add a rule for it, then resubmit.",
}
