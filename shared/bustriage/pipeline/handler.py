"""A user's function, with everything needed to call it."""

import asyncio
import inspect
import os
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property
from typing import Any, get_type_hints

from pydantic import PydanticUserError

from bustriage.classification.categories import Category
from bustriage.classification.classifier import classify
from bustriage.classification.errors import MessageProcessingError
from bustriage.pipeline.body import decoder_for
from bustriage.pipeline.context import Context
from bustriage.pipeline.message import Source
from bustriage.pipeline.polling import PollAgain
from bustriage.pipeline.ports import Clock
from bustriage.policy.policy import ConfigurationError, Policy

# How an attempt ended: it failed, it is not finished, or it is done.
Ending = BaseException | PollAgain | None

_CLEAN_UP_TIME = timedelta(seconds=3)
# Saves turns of the event loop, which are most of what a quick handler costs.
_START_AT_ONCE: dict[str, Any] = {"eager_start": True} if sys.version_info >= (3, 12) else {}

# Runs first in a sync handler's thread. The host uses it to tie that thread's logs to the invocation.
prepare_thread: ContextVar[Callable[[], None]] = ContextVar("prepare_thread", default=lambda: None)


@dataclass(frozen=True)
class HostLimits:
    function_timeout: timedelta = timedelta(minutes=30)
    lock_renewal: timedelta = timedelta(minutes=5)

    @cached_property
    def handler_time(self) -> timedelta:
        """How long a handler may run and still leave time to settle its message."""
        return self.function_timeout - min(timedelta(minutes=1), self.function_timeout / 5)

    @cached_property
    def hold_time(self) -> timedelta:
        """How long a message may wait under its lock and still have time for one more attempt."""
        return min(self.function_timeout, self.lock_renewal) * 0.8


class Handler:
    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str,
        source: Source,
        retry_queue: str | None,
        connection: str,
        policy: Policy,
        limits: HostLimits,
    ) -> None:
        self.name = name
        self.source = source
        # None for sessions, where a copy would break the order.
        self.retry_queue = retry_queue
        self.connection = connection
        self.policy = policy
        self.limits = limits
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._decode, self._context_parameter = _read_signature(function, name)

    async def attempt(self, body: bytes, context: Context, clock: Clock, time: timedelta) -> Ending:
        """Decode and handle a body within `time`."""
        try:
            arguments, keywords = self._arguments(self._decode(body), context)
            work = self._function(*arguments, **keywords) if self._is_async else None
        except Exception as error:
            return error
        if work is None:
            # A thread cannot be interrupted, so only the host can end a sync handler that hangs.
            work = await _in_thread(lambda: self._function(*arguments, **keywords))
            # A sync decorator around an async function returns its coroutine.
            if not inspect.isawaitable(work):
                return _ending(work)
        return await _within(time, clock, work)

    def accepts(self, body: bytes) -> bool:
        try:
            self._decode(body)
        except Exception as error:
            # A validator may itself depend on whatever is down.
            return classify(error).retryable
        return True

    def _arguments(self, value: Any, context: Context) -> tuple[tuple[Any, ...], dict[str, Any]]:
        parameter = self._context_parameter
        if parameter is None:
            return (value,), {}
        if parameter.kind is parameter.KEYWORD_ONLY:
            return (value,), {parameter.name: context}
        return (value, context), {}


async def _within(time: timedelta, clock: Clock, work: Awaitable[object]) -> Ending:
    # In a task of its own, a handler can neither swallow a shutdown nor be mistaken for one.
    began = clock.now()
    task = asyncio.Task(_ending_of(work), loop=asyncio.get_running_loop(), **_START_AT_ONCE)
    if task.done() and not task.cancelled():
        return task.result()
    try:
        async with clock.timeout(time - (clock.now() - began)):
            return await asyncio.shield(task)
    except TimeoutError:
        task.cancel()
        await asyncio.wait([task], timeout=min(time / 20, _CLEAN_UP_TIME).total_seconds())
    finally:
        task.cancel()
    text = f"The handler was cut off after {time.total_seconds():.3g} s"
    failure = MessageProcessingError(Category.TRANSIENT_TIMEOUT, text)
    # The cancellation's stack shows where the handler was stuck.
    if task.done() and not task.cancelled() and isinstance(stuck := task.result(), BaseException):
        failure.__context__ = stuck
    return failure


async def _ending_of(work: Awaitable[object]) -> Ending:
    try:
        return _ending(await work)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        return error


def _ending(result: object) -> Ending:
    """An exception that a handler returns instead of raising counts as raised, so the message is not lost."""
    return result if isinstance(result, BaseException | PollAgain) else None


async def _in_thread(call: Callable[[], Any]) -> Any:
    def run() -> Any:
        prepare_thread.get()()
        try:
            return call()
        except BaseException as error:
            # Returned, because a future cannot carry StopIteration.
            return error

    return await asyncio.get_running_loop().run_in_executor(_threads(), copy_context().run, run)


@cache
def _threads() -> ThreadPoolExecutor:
    # Not the loop's default pool: that one is small, and DNS look-ups would queue behind busy handlers.
    return ThreadPoolExecutor(int(os.environ.get("PYTHON_THREADPOOL_THREAD_COUNT") or 64), "bustriage")


def _read_signature(
    function: Callable[..., Any], name: str
) -> tuple[Callable[[bytes], Any], inspect.Parameter | None]:
    plain = inspect.unwrap(function)
    if inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain):
        raise ConfigurationError(f"Handler {name} is a generator, so calling it would do no work")
    parameters = list(inspect.signature(function).parameters.values())
    extra = [p for p in parameters[2:] if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if not parameters or parameters[0].kind is inspect.Parameter.KEYWORD_ONLY or extra:
        raise ConfigurationError(f"Handler {name} must take the message body and, optionally, a Context")
    body, context = parameters[0], parameters[1] if len(parameters) > 1 else None
    if context and (context.kind is context.VAR_KEYWORD or not _wants_context(context)):
        context = None

    def body_only() -> None:
        """Lets the body's annotation be resolved alone; the others may exist only for type checkers."""

    body_only.__annotations__ = {"body": Any if body.annotation is body.empty else body.annotation}
    try:
        hints = get_type_hints(body_only, getattr(plain, "__globals__", {}), include_extras=True)
        return decoder_for(hints["body"]), context
    except (NameError, PydanticUserError) as error:
        raise ConfigurationError(
            f"Handler {name}: annotate '{body.name}' with str, bytes or a type that pydantic validates "
            f"({str(error).partition('. ')[0]})"
        ) from None


def _wants_context(parameter: inspect.Parameter) -> bool:
    return parameter.default in (parameter.empty, None) or "Context" in str(parameter.annotation)
