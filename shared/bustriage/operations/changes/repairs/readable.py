"""A body that the Functions host can read. Sent as it was, it would fail again."""

from dataclasses import replace

from bustriage.messages.body import Body
from bustriage.messages.message import Message
from bustriage.operations.changes.repairs.repair import RepairError
from bustriage.operations.letters.letter import Letter

SENT_AS_BYTES = (
    "{:,} have an AMQP value for a body, which the Functions host cannot read. It is sent as bytes."
)


def holds_text_or_bytes(letter: Letter) -> bool:
    body = letter.message.amqp_body
    return letter.was_unreadable and body is not None and isinstance(body[1], str | bytes)


def readable(letter: Letter, message: Message) -> Message:
    """`message` is that of the letter, after any repair."""
    if not (letter.was_unreadable and message.amqp_body):
        return message
    if not holds_text_or_bytes(letter):
        raise RepairError("Its body is an AMQP map, list or number, which the Functions host cannot read")
    return replace(message, body=Body.of(message).raw, amqp_body=None)
