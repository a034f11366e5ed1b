"""Classifies the errors of one call, with the values of all its messages masked."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from types import NoneType
from typing import NamedTuple

from bustriage.classification.classifier import Classification, classify
from bustriage.classification.description import safe_stack
from bustriage.handlers.functions.body import UnknownTypeError
from bustriage.messages.message import Message
from bustriage.messages.properties import producer_properties
from bustriage.policy.policy import Policy
from bustriage.redaction.message_values import MessageValues, hiding


class Seen(NamedTuple):
    """A message, with its body as the handler saw it and what `decode=` made of that."""

    body: bytes
    message: Message
    decoded: object


class CallErrors:
    def __init__(self, messages: Sequence[Seen]) -> None:
        bodies = [each.body for each in messages]
        fields: list[Mapping[str, object]] = [
            {"subject": each.message.subject, **producer_properties(each.message.properties)}
            for each in messages
        ]
        # As JSON, an object may leave out some of its values, or not be written at all.
        objects = [each.decoded for each in messages if type(each.decoded) not in (bytes, str, NoneType)]
        if len(messages) == 1:
            self._values = MessageValues(bodies[0], fields[0], objects)
        else:
            self._values = MessageValues(b"[" + b",\n".join(bodies) + b"]", {"messages": fields}, objects)
        self._known: dict[tuple[int, bytes | None], tuple[BaseException, Classification, str]] = {}

    def classified(
        self, error: BaseException, body: bytes | None, policy: Policy, now: datetime
    ) -> tuple[Classification, str]:
        """With its stack. `body` is what it may be blamed on, if it is one message's."""
        if isinstance(error, UnknownTypeError):
            return classify(error, policy=policy, now=now), ""
        if (key := (id(error), body)) not in self._known:
            with hiding(self._values):
                self._known[key] = (
                    error,
                    classify(error, policy=policy, now=now, body=body),
                    safe_stack(error),
                )
        return self._known[key][1:]
