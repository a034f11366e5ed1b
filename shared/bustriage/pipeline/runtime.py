"""The ports that one delivery runs against."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from random import Random
from typing import Any

from bustriage.pipeline.outcome import Outcome
from bustriage.pipeline.ports import Clock, Sender, Settler, Store


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime:
    clock: Clock
    random: Random
    settler: Settler
    sender: Sender
    store: Store
    # Starts work that outlives the delivery.
    spawn: Callable[[Coroutine[Any, Any, None]], None]
    # What the process remembers of each handler between deliveries.
    watches: dict[Any, Any]
    observe: Callable[[Outcome], None] = lambda outcome: None


# Wraps one attempt, given its outcome, which is filled in by the end, and the W3C trace parent.
Tracing = Callable[[Outcome, str | None], AbstractContextManager[None]]


def untraced(outcome: Outcome, trace_parent: str | None) -> AbstractContextManager[None]:
    return nullcontext()


# The sandbox sets this around an invocation. Unset, a trigger talks to Azure.
local_runtime: ContextVar[Runtime | None] = ContextVar("local_runtime", default=None)
