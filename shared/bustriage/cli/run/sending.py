"""Turns the bodies of a `--send` file into messages, and sends them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from bustriage.cli.run.input import read_bodies
from bustriage.cli.terminal import escaped, out
from bustriage.messages.json_text import DECODER
from bustriage.messages.message import Message
from bustriage.policy.policy import ConfigurationError
from bustriage.sandbox.entity import BrokerError
from bustriage.sandbox.host import Host

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_FIELDS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Envelope:
    """What to set on each message. In a value, `{field}` stands for that field of the body."""

    subject: str | None
    session: str | None
    properties: Mapping[str, str]

    def around(self, body: bytes, message_id: str, default_session: str | None) -> Message:
        document = cache(lambda: DECODER.decode(body.decode("utf-8-sig")))

        def replacement(found: re.Match[str]) -> str:
            if found[1] is None:
                return found[0][0]
            try:
                return _field(document(), found[1])
            except ConfigurationError:
                raise
            except (ValueError, RecursionError):
                raise ConfigurationError(f"{found[0]} needs a body that is JSON in UTF-8") from None

        def fill(template: str) -> str:
            # Half of a surrogate pair is valid JSON, but no text that a broker can carry.
            return _PLACEHOLDER.sub(replacement, template).encode(errors="backslashreplace").decode()

        return Message(
            body=body,
            message_id=message_id,
            subject=fill(self.subject) if self.subject else None,
            session_id=fill(self.session) if self.session else default_session,
            properties={name: fill(value) for name, value in self.properties.items()},
        )


def parse_properties(options: Iterable[str]) -> dict[str, str]:
    properties: dict[str, str] = {}
    for option in options:
        name, equals, value = option.partition("=")
        if not (name and equals):
            raise ConfigurationError(f"--property takes NAME=VALUE, not '{option}'")
        if name in properties:
            raise ConfigurationError(f"--property {name} is given twice")
        properties[name] = value
    return properties


def send_file(host: Host, option: str, envelope: Envelope, every: timedelta) -> None:
    entity, _, file = option.partition("=")
    if not (entity and file):
        raise ConfigurationError(f"--send takes ENTITY=FILE, not '{option}'")
    # One session for the whole file, so that its order is kept.
    session = "sandbox" if any(trigger.sessions for trigger in host.readers_of(entity)) else None
    if not (bodies := read_bodies(Path(file))):
        out.print(f"{file} holds no messages", style="yellow")
    for position, body in enumerate(bodies):
        try:
            message = envelope.around(body.content, f"{entity[:100]}-{body.number}", session)
            host.send(entity, message, line=body.number, after=every * position)
        except (BrokerError, ConfigurationError) as error:
            raise ConfigurationError(f"{file}, {body.unit} {body.number}: {error}") from None


def _field(document: object, path: str) -> str:
    """`path` is a field's name, or names and list positions joined by dots."""
    value = document
    for name in [path] if path in _children(document) else path.split("."):
        children = _children(value)
        if name not in children:
            names = escaped(", ".join(list(children)[:_FIELDS_SHOWN])) or "none"
            raise ConfigurationError(f"the body has no field {{{path}}}. The fields there are: {names}")
        value = children[name]
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ConfigurationError(f"the body's {{{path}}} must be text, a number or a boolean")
    return value


def _children(value: object) -> Mapping[str, object]:
    if isinstance(value, list):
        return {str(position): item for position, item in enumerate(value)}
    return value if isinstance(value, dict) else {}
