"""The inbox's two tables, and how a message is kept in one. Format version 1."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from bustriage.adapters.servicebus.amqp_values import from_json, to_json
from bustriage.handlers.inbox import StoredSend
from bustriage.messages.message import SYSTEM_PROPERTIES, Message

VERSION = 1

_HASH = sa.CHAR(32)
# MySQL's plain TEXT holds only 64 KB, and SQL Server's is deprecated.
_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb").with_variant(sa.String(), "mssql")
# MySQL's other engines have no transactions.
_TRANSACTIONAL: dict[str, Any] = {"mysql_engine": "InnoDB"}


class Tables:
    def __init__(self, schema: str | None) -> None:
        self.metadata = sa.MetaData(schema=schema)
        self.inbox = sa.Table(
            "bustriage_inbox",
            self.metadata,
            sa.Column("key_hash", _HASH, primary_key=True),
            sa.Column("version", sa.SmallInteger, nullable=False),
            sa.Column("body_hash", _HASH, nullable=False),
            sa.Column("commits", sa.Integer, nullable=False),
            sa.Column("is_done", sa.Boolean, nullable=False),
            sa.Column("polls", sa.Integer, nullable=False),
            sa.Column("poll_state", sa.String(4096)),
            sa.Column("keep_until", sa.DateTime, nullable=False),
            sa.Index("ix_bustriage_inbox_keep_until", "keep_until"),
            **_TRANSACTIONAL,
        )
        self.outbox = sa.Table(
            "bustriage_outbox",
            self.metadata,
            sa.Column("key_hash", _HASH, primary_key=True),
            sa.Column("commit_number", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("send_number", sa.Integer, primary_key=True, autoincrement=False),
            # JSON in ASCII, which every driver and character set keeps as it is.
            sa.Column("message", _TEXT, nullable=False),
            **_TRANSACTIONAL,
        )


def to_row(key: str, send: StoredSend) -> dict[str, Any]:
    message = send.message
    envelope = {
        "entity": send.entity,
        "body": b64encode(message.body).decode(),
        "system": {
            name: value for name in SYSTEM_PROPERTIES if (value := getattr(message, name)) is not None
        },
        "properties": {name: to_json(value) for name, value in message.properties.items()},
        "secondsToLive": message.time_to_live.total_seconds() if message.time_to_live else None,
        "scheduledAt": message.scheduled_at and message.scheduled_at.isoformat(),
    }
    return {
        "key_hash": key,
        "commit_number": send.commit,
        "send_number": send.position,
        "message": json.dumps(envelope, default=str),
    }


def from_row(row: Mapping[Any, Any]) -> StoredSend:
    envelope = json.loads(row["message"])
    life, at = envelope["secondsToLive"], envelope["scheduledAt"]
    message = Message(
        body=b64decode(envelope["body"]),
        properties={name: from_json(value) for name, value in envelope["properties"].items()},
        time_to_live=timedelta(seconds=life) if life else None,
        scheduled_at=datetime.fromisoformat(at) if at else None,
        **envelope["system"],
    )
    return StoredSend(row["commit_number"], row["send_number"], envelope["entity"], message)
