"""The Service Bus entities and roles that an app's handlers need: the content of entities.json."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bustriage.handlers.endpoint import Endpoint
from bustriage.messages.message import Source
from bustriage.policy.policy import ConfigurationError
from bustriage.policy.waits import retry_window

VERSION = 1
RECEIVER = "Azure Service Bus Data Receiver"
SENDER = "Azure Service Bus Data Sender"

Json = dict[str, Any]

_SHORTEST_LIFE_DAYS = 7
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


def describe(endpoints: Sequence[Endpoint], settings: Mapping[str, str], choices: Choices) -> Json:
    """`settings` are the app settings that entity names come from."""
    _check_names(endpoints, choices)
    return {
        "version": VERSION,
        "service": choices.name,
        "connections": _distinct(endpoint.connection for endpoint in endpoints),
        "appSettings": dict(settings),
        "handlers": [
            {"name": endpoint.name, "entity": str(endpoint.source), "retryQueue": endpoint.retry_queue or ""}
            for endpoint in endpoints
        ],
        "queues": _queues(endpoints, choices),
        "topics": _topics(endpoints, choices),
        "subscriptions": [
            {
                "topic": endpoint.source.name,
                "name": endpoint.source.subscription,
                "create": not choices.add_only,
                "properties": _reading(endpoint, sessions=endpoint.retry_queue is None),
            }
            for endpoint in endpoints
            if endpoint.source.subscription
        ],
        "sendsTo": {"queues": list(choices.sends_to_queue), "topics": list(choices.sends_to_topic)},
        "roles": _roles(endpoints, choices),
    }


def _queues(endpoints: Sequence[Endpoint], choices: Choices) -> list[Json]:
    sent_to = {name.lower() for name in choices.sends_to_queue}
    queues = []
    for endpoint in endpoints:
        if not endpoint.source.subscription:
            name = endpoint.source.name
            reading = _reading(endpoint, sessions=endpoint.retry_queue is None)
            queues.append(_queue(name, reading, create=not choices.add_only, unique=name.lower() in sent_to))
        if endpoint.second_queue:
            reading = _reading(endpoint, sessions=endpoint.retry_queue is None)
            queues.append(_queue(endpoint.second_queue, reading, create=True, unique=True))
    return queues


def _queue(name: str, reading: Json, *, create: bool, unique: bool) -> Json:
    own = {
        "maxSizeInMegabytes": 1024,
        "requiresDuplicateDetection": unique,
        # Drops a send that is repeated after a crash, even if the app then stays down for hours.
        "duplicateDetectionHistoryTimeWindow": "P1D",
    }
    return {"name": name, "create": create, "properties": reading | own}


def _topics(endpoints: Sequence[Endpoint], choices: Choices) -> list[Json]:
    subscribers = [endpoint for endpoint in endpoints if endpoint.source.subscription]
    topics = []
    for name in _distinct(endpoint.source.name for endpoint in subscribers):
        # A message expires by the shorter of its topic's and its subscription's time to live.
        days = max(_life_in_days(e) for e in subscribers if e.source.name.lower() == name.lower())
        properties = {
            "defaultMessageTimeToLive": f"P{days}D",
            "enableBatchedOperations": True,
            "maxSizeInMegabytes": 1024,
        }
        topics.append({"name": name, "create": not choices.add_only, "properties": properties})
    return topics


def _reading(endpoint: Endpoint, *, sessions: bool) -> Json:
    return {
        "maxDeliveryCount": endpoint.policy.max_delivery_count,
        "lockDuration": "PT5M",
        "defaultMessageTimeToLive": f"P{_life_in_days(endpoint)}D",
        "deadLetteringOnMessageExpiration": True,
        "enableBatchedOperations": True,
        "requiresSession": sessions,
    }


def _life_in_days(endpoint: Endpoint) -> int:
    longest_stay = max(retry_window(policy) + policy.poll_deadline for policy in endpoint.policies)
    return max(_SHORTEST_LIFE_DAYS, longest_stay.days + 1)


def _roles(endpoints: Sequence[Endpoint], choices: Choices) -> Json:
    retry_queues = [endpoint.second_queue for endpoint in endpoints if endpoint.second_queue]
    retrying = [_grant(role, queue=name) for name in retry_queues for role in (RECEIVER, SENDER)]
    sources = [endpoint.source for endpoint in endpoints]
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


def _check_names(endpoints: Sequence[Endpoint], choices: Choices) -> None:
    read = [endpoint.source for endpoint in endpoints]
    read += [Source(endpoint.second_queue) for endpoint in endpoints if endpoint.second_queue]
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
