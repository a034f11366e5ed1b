"""The config of Microsoft's Service Bus emulator for the content of entities.json."""

from bustriage.infra.entities import Json

# The emulator's own maximums.
_LIFE = {"DefaultMessageTimeToLive": "PT1H"}
_DUPLICATE_WINDOW = "PT5M"
_MOST_DELIVERIES = 10


def emulator_config(entities: Json) -> Json:
    queues = {queue["name"].lower(): _entity(queue) for queue in entities["queues"]}
    for name in entities["sendsTo"]["queues"]:
        queues.setdefault(name.lower(), {"Name": name, "Properties": _LIFE})
    topics: dict[str, Json] = {}
    for name in (*(topic["name"] for topic in entities["topics"]), *entities["sendsTo"]["topics"]):
        topics.setdefault(name.lower(), {"Name": name, "Properties": _LIFE, "Subscriptions": []})
    for subscription in entities["subscriptions"]:
        topics[subscription["topic"].lower()]["Subscriptions"].append(_entity(subscription))
    # The emulator refuses a topic without one.
    for topic in topics.values():
        topic["Subscriptions"] = topic["Subscriptions"] or [{"Name": "sent", "Properties": _LIFE}]
    namespace = {"Name": "sbemulatorns", "Queues": list(queues.values()), "Topics": list(topics.values())}
    return {"UserConfig": {"Namespaces": [namespace], "Logging": {"Type": "Console"}}}


def _entity(entity: Json) -> Json:
    azure = entity["properties"]
    properties = {
        **_LIFE,
        "LockDuration": azure["lockDuration"],
        "MaxDeliveryCount": min(azure["maxDeliveryCount"], _MOST_DELIVERIES),
        "DeadLetteringOnMessageExpiration": azure["deadLetteringOnMessageExpiration"],
        "RequiresSession": azure["requiresSession"],
    }
    if "requiresDuplicateDetection" in azure:
        properties["RequiresDuplicateDetection"] = azure["requiresDuplicateDetection"]
        properties["DuplicateDetectionHistoryTimeWindow"] = _DUPLICATE_WINDOW
    return {"Name": entity["name"], "Properties": properties}
