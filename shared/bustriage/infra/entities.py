"""The Service Bus entities and roles that an app's handlers need: the content of entities.json."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bustriage.handlers.endpoint import Endpoint
from bustriage.messages.message import Source
from bustriage.policy.policy import ConfigurationError
from bustriage.policy.waits import retry_window

VERSION = 1
RECEIVER = "Azure Service Bus Data Receiver"
SENDER = "Azure Service Bus Data Sender"

Json = dict[str, Any]

_SHORTEST_LIFE_DAYS = 7
_AZURES_DELIVERIES = 10
# The Logic App that counts them may have 500 actions, and needs up to two for each.
_MOST_ENTITIES = 250
_NAME = re.compile(r"[a-z0-9]([a-z0-9._/-]*[a-z0-9])?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the handlers cannot tell."""

    name: str
    # The app, its monitoring and the entities that it reads exist already.
    add_only: bool = False
    bicep: bool = True
    connection: str | None = None
    sends_to_queue: Sequence[str] = ()
    sends_to_topic: Sequence[str] = ()


class PlainTrigger(NamedTuple):
    """What a Service Bus trigger that is not bustriage's reads."""

    source: Source
    sessions: bool
    connection: str


class _Read(NamedTuple):
    """A queue or subscription that some trigger reads."""

    source: Source
    sessions: bool
    deliveries: int = _AZURES_DELIVERIES
    life_in_days: int = _SHORTEST_LIFE_DAYS
    is_retry_queue: bool = False


def describe(
    endpoints: Sequence[Endpoint],
    plain: Sequence[PlainTrigger],
    settings: Mapping[str, str],
    choices: Choices,
) -> Json:
    """`settings` are the app settings that entity names come from."""
    handled = [read for endpoint in endpoints for read in _read_by(endpoint)]
    others = {str(each.source).lower(): _Read(each.source, each.sessions) for each in reversed(plain)}
    for read in handled:
        others.pop(str(read.source).lower(), None)
    reads = [*handled, *reversed(others.values())]
    _check_names(reads, choices)
    if choices.bicep and len(reads) > _MOST_ENTITIES:
        raise ConfigurationError(
            f"The alerts can watch {_MOST_ENTITIES} queues and subscriptions, and the app reads {len(reads)} "
            "with its retry queues. Split the app, or pass --no-bicep"
        )
    sent_to = {name.lower() for name in choices.sends_to_queue}
    return {
        "version": VERSION,
        "service": choices.name,
        "connections": _distinct([*(e.connection for e in endpoints), *(e.connection for e in plain)]),
        "appSettings": dict(settings),
        "handlers": [
            {"name": endpoint.name, "entity": str(endpoint.source), "retryQueue": endpoint.retry_queue or ""}
            for endpoint in endpoints
        ],
        "queues": [
            _queue(
                read.source.name,
                _reading(read),
                create=read.is_retry_queue or not choices.add_only,
                unique=read.is_retry_queue or read.source.name.lower() in sent_to,
            )
            for read in reads
            if not read.source.subscription
        ],
        "topics": _topics([read for read in reads if read.source.subscription], choices),
        "subscriptions": [
            {
                "topic": read.source.name,
                "name": read.source.subscription,
                "create": not choices.add_only,
                "properties": _reading(read),
            }
            for read in reads
            if read.source.subscription
        ],
        "sendsTo": {"queues": list(choices.sends_to_queue), "topics": list(choices.sends_to_topic)},
        # A deployed app's plain triggers have roles, and without --connection may read another namespace.
        "roles": _roles(handled if choices.add_only and not choices.connection else reads, choices),
    }


def _read_by(endpoint: Endpoint) -> Iterator[_Read]:
    longest_stay = max(retry_window(policy) + policy.poll_deadline for policy in endpoint.policies)
    life = max(_SHORTEST_LIFE_DAYS, longest_stay.days + 1)
    yield (
        own := _Read(endpoint.source, endpoint.retry_queue is None, endpoint.policy.max_delivery_count, life)
    )
    if endpoint.second_queue:
        yield own._replace(source=Source(endpoint.second_queue), is_retry_queue=True)


def _queue(name: str, reading: Json, *, create: bool, unique: bool) -> Json:
    own = {
        "maxSizeInMegabytes": 1024,
        "requiresDuplicateDetection": unique,
        # Drops a send that is repeated after a crash, even if the app then stays down for hours.
        "duplicateDetectionHistoryTimeWindow": "P1D",
    }
    return {"name": name, "create": create, "properties": reading | own}


def _topics(subscriptions: Sequence[_Read], choices: Choices) -> list[Json]:
    topics = []
    for name in _distinct(read.source.name for read in subscriptions):
        # A message expires by the shorter of its topic's and its subscription's time to live.
        days = max(read.life_in_days for read in subscriptions if read.source.name.lower() == name.lower())
        properties = {
            "defaultMessageTimeToLive": f"P{days}D",
            "enableBatchedOperations": True,
            "maxSizeInMegabytes": 1024,
        }
        topics.append({"name": name, "create": not choices.add_only, "properties": properties})
    return topics


def _reading(read: _Read) -> Json:
    return {
        "maxDeliveryCount": read.deliveries,
        "lockDuration": "PT5M",
        "defaultMessageTimeToLive": f"P{read.life_in_days}D",
        "deadLetteringOnMessageExpiration": True,
        "enableBatchedOperations": True,
        "requiresSession": read.sessions,
    }


def _roles(reads: Sequence[_Read], choices: Choices) -> Json:
    retry_queues = [read.source.name for read in reads if read.is_retry_queue]
    retrying = [_grant(role, queue=name) for name in retry_queues for role in (RECEIVER, SENDER)]
    sources = [read.source for read in reads if not read.is_retry_queue]
    reading = [
        _grant(RECEIVER, topic=source.name, subscription=source.subscription)
        if source.subscription
        else _grant(RECEIVER, queue=source.name)
        for source in sources
    ]

    def sending(queues: Iterable[str], topics: Iterable[str]) -> list[Json]:
        return [
            *(_grant(SENDER, queue=name) for name in _distinct(queues) if name not in retry_queues),
            *(_grant(SENDER, topic=name) for name in _distinct(topics)),
        ]

    own_queues = [source.name for source in sources if not source.subscription]
    own_topics = [source.name for source in sources if source.subscription]
    return {
        "app": [*reading, *retrying, *sending(choices.sends_to_queue, choices.sends_to_topic)],
        "operator": [*reading, *retrying, *sending(own_queues, own_topics)],
        "smokeTest": retrying,
    }


def _grant(role: str, *, queue: str = "", topic: str = "", subscription: str = "") -> Json:
    return {"role": role, "queue": queue, "topic": topic, "subscription": subscription}


def _distinct(names: Iterable[str]) -> list[str]:
    """The first spelling of each name, because Azure ignores letter case."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.lower(), name)
    return list(first.values())


def _check_names(reads: Sequence[_Read], choices: Choices) -> None:
    read = [each.source for each in reads]
    queues = [*(source.name for source in read if not source.subscription), *choices.sends_to_queue]
    topics = [*(source.name for source in read if source.subscription), *choices.sends_to_topic]
    for name in (*queues, *topics):
        if not _NAME.fullmatch(name) or len(name) > 260 or "//" in name:
            raise _bad_name(name, "queue or topic", "260 letters, digits and . - _ /")
    for name in filter(None, (source.subscription for source in read)):
        if not _NAME.fullmatch(name) or len(name) > 50 or "/" in name:
            raise _bad_name(name, "subscription", "50 letters, digits and . - _")
    if both := {name.lower() for name in queues} & {name.lower() for name in topics}:
        raise ConfigurationError(f"'{min(both)}' cannot be both a queue and a topic in one namespace")
    seen = set()
    for source in read:
        key = (source.name.lower(), (source.subscription or "").lower())
        if key in seen:
            raise ConfigurationError(
                f"Two triggers read '{source}'. If their namespaces differ, choose one with --connection"
            )
        seen.add(key)


def _bad_name(name: str, kind: str, allowed: str) -> ConfigurationError:
    return ConfigurationError(
        f"Service Bus refuses {name!r} as a {kind}: use up to {allowed}, with a letter or digit at each end"
    )
