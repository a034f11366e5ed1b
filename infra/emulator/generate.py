"""Prints the Service Bus emulator's config for the entities in ../entities.json."""

import json
from pathlib import Path
from typing import Any

# The emulator allows a time to live of an hour and a duplicate window of five minutes, at most.
LIFE = {"DefaultMessageTimeToLive": "PT1H"}
READING = {**LIFE, "LockDuration": "PT5M", "MaxDeliveryCount": 10, "DeadLetteringOnMessageExpiration": True}


def queue(name: str, *, sessions: bool, detects_duplicates: bool) -> dict[str, Any]:
    duplicates = {
        "RequiresDuplicateDetection": detects_duplicates,
        "DuplicateDetectionHistoryTimeWindow": "PT5M",
    }
    return {"Name": name, "Properties": {**READING, "RequiresSession": sessions, **duplicates}}


def config(handlers: list[dict[str, Any]]) -> dict[str, Any]:
    queues, topics = [], dict[str, Any]()
    for handler in handlers:
        topic, name, sessions = handler["topic"], handler["name"], handler["sessions"]
        if topic:
            subscription = {"Name": name, "Properties": {**READING, "RequiresSession": sessions}}
            topics.setdefault(topic, {"Name": topic, "Properties": LIFE, "Subscriptions": []})
            topics[topic]["Subscriptions"].append(subscription)
        else:
            queues.append(queue(name, sessions=sessions, detects_duplicates=handler["appSends"]))
        if not sessions:
            queues.append(queue(f"{topic}.{name}.retry".lstrip("."), sessions=False, detects_duplicates=True))
    namespace = {"Name": "sbemulatorns", "Queues": queues, "Topics": list(topics.values())}
    return {"UserConfig": {"Namespaces": [namespace], "Logging": {"Type": "Console"}}}


if __name__ == "__main__":
    entities = json.loads((Path(__file__).parents[1] / "entities.json").read_bytes())
    print(json.dumps(config(entities["handlers"]), indent=2))
