"""Asks the app how sessions stand, and waits for the receipts by which it answers."""

from datetime import datetime, timedelta

from bustriage.messages.message import Message
from bustriage.operations.changes.sending import CopySender
from bustriage.operations.letters.letter import Letter
from bustriage.operations.namespace.reading import Reading
from bustriage.operations.namespace.session_letters import SessionLetters
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.wording import counted

_GLANCE_SECONDS = 0.5
# Of the messages that wait for the app, to see whether it has taken one that asks for a receipt.
_MOST_READ = 500


class Asking:
    def __init__(self, sender: CopySender, queues: list[SessionLetters]) -> None:
        self._sender, self._queues, self._job = sender, queues, sender.job
        self._destination = sender.plan.location.destination.entity
        # By session: the id of the message whose receipt is awaited.
        self.awaited: dict[str, str] = {}

    async def ask(self, message: Message) -> None:
        await self._sender.link.send(str(self._destination), message)
        self.awaited[message.session_id or ""] = message.message_id or ""

    async def all_answers(self, timeout: timedelta) -> list[Letter]:
        deadline, receipts = self._sender.namespace.clock.now() + timeout, list[Letter]()
        while self.awaited:
            for name in await self.answered(deadline):
                receipts += filter(None, [self._receipt(name)])
                del self.awaited[name]
        return receipts

    async def answered(self, deadline: datetime) -> list[str]:
        """The sessions whose receipts have come."""
        while self._sender.namespace.clock.now() < deadline:
            if ready := await self._glance():
                return ready
        # Another resume of a session takes this one's receipt too. A rerun could then skip a second message.
        is_answered = await self._has_the_app_taken_all()
        if ready := await self._glance():
            return ready
        names = ", ".join(sorted(self.awaited)[:5])
        if is_answered:
            raise OperationError(f"Someone else took the answer for {names}. See how the sessions stand now")
        why = "The app is stopped, is still at work, is retrying a message or waits for its table"
        raise OperationError(f"No answer came for {names}. {why}", Remedy.DO_THE_REST)

    async def _glance(self) -> list[str]:
        await self._queues[0].locks.keep()
        self._job.checkpoint(f"Waiting for the app, in {counted(len(self.awaited), 'session')}")
        for queue in self._queues:
            if queue.queue.entity == self._destination:
                await queue.receive(_GLANCE_SECONDS)
        return list(filter(self._receipt, self.awaited))

    async def _has_the_app_taken_all(self) -> bool:
        """Of the messages that ask for a receipt. False if that cannot be seen."""
        reading = Reading(self._sender.namespace, [self._sender.plan.location.destination], sample=_MOST_READ)
        there = {letter.message.message_id async for letter in reading.letters()}
        return reading.is_whole and there.isdisjoint(self.awaited.values())

    def _receipt(self, session: str) -> Letter | None:
        letters = (each for queue in self._queues for each in queue.held[session].values())
        return next((each for each in letters if each.message.message_id == self.awaited[session]), None)
