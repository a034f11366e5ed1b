"""The ports that one delivery runs against."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from random import Random

from bustriage.pipeline.outcome import Outcome
from bustriage.pipeline.ports import Clock, Sender, Settler


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime:
    clock: Clock
    random: Random
    settler: Settler
    sender: Sender
    observe: Callable[[Outcome], None] = lambda outcome: None


# The sandbox sets this around an invocation. Unset, a trigger talks to Azure.
local_runtime: ContextVar[Runtime | None] = ContextVar("local_runtime", default=None)
