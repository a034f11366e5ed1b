"""Follows each message through its retries, and reads its fate from the broker."""

from bustriage.messages.message import Message, first_key
from bustriage.messages.properties import PREFIX, is_written_for_body, read_replay, unpacked
from bustriage.pipeline.records.record import Step
from bustriage.sandbox.broker import Broker
from bustriage.sandbox.entity import Stored
from bustriage.sandbox.indexing import Trigger
from bustriage.sandbox.results import DeadLetteredMessage, Result, Sent


class Following:
    def __init__(self, broker: Broker, triggers: list[Trigger]) -> None:
        self._broker, self._triggers = broker, triggers
        broker.tag_for = self._sent_from_outside
        self._sent: list[Sent] = []
        self._sent_by_key: dict[str, Sent] = {}
        # The app completed a delivery of these, and scheduled no copy in its place.
        self.finished = set[Result]()
        # Dead letters that a trigger was given.
        self._taken: dict[Result, DeadLetteredMessage] = {}

    def begin(self, path: str, line: int | None = None) -> Sent:
        """The tag for a new message to that queue or topic."""
        sent = Sent(line or len(self._sent) + 1)
        for trigger in self._triggers:
            if trigger.source.name.lower() == path.lower() and not trigger.dead_letters_of:
                sent.result(trigger.home)
        self._sent.append(sent)
        return sent

    def sent_as(self, stored: Stored) -> Sent:
        assert isinstance(stored.tag, Sent)
        return stored.tag

    def result_of(self, trigger: Trigger, stored: Stored) -> Result:
        return self.sent_as(stored).result(trigger.home)

    def note_delivery(self, trigger: Trigger, stored: Stored) -> Result:
        sent = self.sent_as(stored)
        self._sent_by_key[first_key(str(trigger.source), stored.sequence_number, stored.enqueued_at)] = sent
        result = sent.result(trigger.home)
        result.was_delivered = True
        return result

    def note_letter_taken(self, entity: str, stored: Stored) -> None:
        homes = (each.home for each in self._triggers if str(each.source).lower() == entity.lower())
        self._taken[self.sent_as(stored).result(next(homes, entity))] = DeadLetteredMessage.of(stored.message)

    def results(self) -> list[Result]:
        results = [result for sent in self._sent for result in sent.results.values()]
        for result in results:
            self._take_as_gone(result)
        for trigger in self._triggers:
            for stored in self._broker.entity(str(trigger.source)).dead_letters or ():
                result = self.result_of(trigger, stored)
                result.outcome, result.dead_letter = "dead-lettered", DeadLetteredMessage.of(stored.message)
        for trigger in self._triggers:
            for stored in self._broker.entity(str(trigger.source)):
                self.result_of(trigger, stored).outcome = "pending"
        return results

    def _take_as_gone(self, result: Result) -> None:
        """Its outcome if the broker no longer holds it. An outside client may have taken it."""
        result.dead_letter = self._taken.get(result)
        if result in self.finished and not result.dead_letter:
            result.outcome = "completed"
        elif result.dead_letter or _has_ended_as_a_letter(result):
            result.outcome = "dead-lettered"
        else:
            result.outcome = "removed" if result.was_delivered else "pending"

    def _sent_from_outside(self, message: Message) -> Sent:
        """A command's copy counts as its original, and its request for a receipt does not count."""
        properties = unpacked(message.properties)
        if (replay := read_replay(properties)) and replay.is_closing:
            return Sent(0)
        original = self._sent_by_key.get(str(properties.get(PREFIX + "idempotencyKey")))
        if original and is_written_for_body(message.body, properties):
            return original
        self._sent.append(Sent(len(self._sent) + 1))
        return self._sent[-1]


def _has_ended_as_a_letter(result: Result) -> bool:
    if not result.records:
        return False
    last = result.records[-1]
    return last.step in (Step.DEAD_LETTER, Step.PARK) and not (last.lock_lost or last.settlement_error)
