"""The messages that one attempt sends. None may be outstanding when its own message is completed."""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Generator, Sequence
from contextvars import copy_context
from dataclasses import replace
from typing import Any, TypeVar

from bustriage.classification.errors import MessageProcessingError
from bustriage.messages.message import Delivery, Message
from bustriage.messages.send_ids import send_id
from bustriage.messages.state import RetryState
from bustriage.ports import Sender, SendError, SendProblem

T = TypeVar("T")
# Its result is the failure, if there was one.
_Send = asyncio.Task[Exception | None]


class PendingSend(Coroutine[Any, Any, None]):
    """A send that has begun. Await it to handle its failure yourself; otherwise that fails the attempt."""

    def __init__(self, send: _Send, report: Callable[[_Send], None]) -> None:
        # A generator, because Python warns of a real coroutine that nobody awaits.
        self._steps = self._wait(send, report)

    def __await__(self) -> Generator[Any, None, None]:
        return self._steps

    def send(self, value: None) -> Any:
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    @staticmethod
    def _wait(send: _Send, report: Callable[[_Send], None]) -> Generator[Any, None, None]:
        if not send.done():
            yield from asyncio.shield(send).__await__()
        report(send)


class Outbox:
    def __init__(self, sender: Sender, delivery: Delivery, state: RetryState) -> None:
        self._sender = sender
        self._delivery = delivery
        self.state = state
        # For an inbox, which stores them and sends them after its commit.
        self.kept_back: list[tuple[str, Message]] = []
        self._is_keeping_back = self._is_handed_over = False
        self.loop = asyncio.get_running_loop()
        self.loop_thread = threading.get_ident()
        self._variables = copy_context()
        self._handler: object = None
        # A router's `by` function sends before it is known whether the handler will be called at all.
        self._opened = asyncio.Event()
        self._sends: list[_Send] = []
        self._raised_in_handler: set[_Send] = set()
        self._identical: Counter[bytes] = Counter()
        # Messages to one entity arrive in the order of the calls.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def is_used(self) -> bool:
        return bool(self._sends)

    def open(self) -> None:
        """Lets the sends begin."""
        self._opened.set()

    def keep_back(self, commits: int) -> None:
        """Ids then count the key's commits, which unlike polls no resubmit sets back."""
        self._is_keeping_back, self.state = True, self.state._replace(polls=commits, restarts=0)

    def hand_over(self) -> list[tuple[str, Message]]:
        self._is_handed_over = True
        return self.kept_back

    def discard(self) -> None:
        for send in self._sends:
            send.cancel()

    def enter_handler(self) -> None:
        """Marks the calling task or thread as the handler's. A failure in any other may never be seen."""
        self._handler = self._caller()

    def send(self, entity: str, message: Message) -> PendingSend:
        if threading.get_ident() == self.loop_thread:
            return PendingSend(self._start(entity, message), self._report)

        async def send_and_wait() -> _Send:
            await asyncio.wait([send := self._start(entity, message)])
            return send

        send = self.run_on_loop(send_and_wait())
        self._report(send)
        return PendingSend(send, self._report)

    def run_on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """From another thread. One that the handler started has none of the delivery's context variables."""
        variables = self._variables.copy()
        for variable, value in copy_context().items():
            variables.run(variable.set, value)
        return variables.run(asyncio.run_coroutine_threadsafe, work, self.loop).result()

    async def flush(self) -> None:
        """Wait for every send, and raise the first failure that the handler has not seen."""
        try:
            for send in self._sends:
                if (error := await send) and send not in self._raised_in_handler:
                    raise error
        finally:
            self.discard()

    def _caller(self) -> object:
        try:
            return asyncio.current_task()
        except RuntimeError:  # this thread has no event loop
            return threading.current_thread()

    def _report(self, send: _Send) -> None:
        if error := send.result():
            if self._caller() == self._handler:
                self._raised_in_handler.add(send)
            raise error

    def _start(self, entity: str, message: Message) -> _Send:
        if self._is_handed_over:
            raise RuntimeError("The handler has ended, so this message is too late for its transaction")
        message = replace(
            message,
            message_id=message.message_id or send_id(self.state, entity, message, self._identical),
            properties={**self._delivery.trace_properties(), **message.properties},
        )
        if self._is_keeping_back or not self._opened.is_set():
            self.kept_back.append((entity, message))
        self._sends.append(send := self.loop.create_task(self._deliver(entity, message)))
        return send

    async def _deliver(self, entity: str, message: Message) -> Exception | None:
        await self._opened.wait()
        if self._is_keeping_back:
            return None
        async with self._turns[entity.lower()]:
            return await deliver(self._sender, entity, message)


class Outboxes:
    """Those of a batch's messages. A send that fails unseen fails the whole call."""

    def __init__(self, outboxes: Sequence[Outbox]) -> None:
        self._outboxes = outboxes

    @property
    def is_used(self) -> bool:
        return any(outbox.is_used for outbox in self._outboxes)

    def open(self) -> None:
        for outbox in self._outboxes:
            outbox.open()

    def enter_handler(self) -> None:
        for outbox in self._outboxes:
            outbox.enter_handler()

    async def flush(self) -> None:
        for outbox in self._outboxes:
            await outbox.flush()


AnyOutbox = Outbox | Outboxes


async def deliver(sender: Sender, entity: str, message: Message) -> Exception | None:
    """Its failure is returned."""
    try:
        try:
            await sender.send(entity, message)
        except SendError as error:
            if error.problem is not SendProblem.UNAVAILABLE:
                raise
            # The service closes idle links, and only a send finds that out.
            await sender.send(entity, message)
    except SendError as error:
        failure = MessageProcessingError(error.problem.category, f"Could not send: {error}")
        failure.__cause__ = error
        return failure
    except Exception as error:
        return error
    return None
