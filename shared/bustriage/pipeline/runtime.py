"""The ports that one delivery runs against."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from random import Random

from bustriage.handlers.resources.shared import SharedResources
from bustriage.health.tracker import Trackers
from bustriage.messages.message import Source
from bustriage.pipeline.records.record import Record
from bustriage.ports import Background, Clock, Peeker, Sender, Settler

# Wraps one attempt, given the W3C trace parent. It yields where to report the attempt's record.
Observer = Callable[[Source, str | None], AbstractContextManager[Callable[[Record], None]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime:
    clock: Clock
    random: Random
    background: Background
    settler: Settler
    sender: Sender
    peeker: Peeker
    trackers: Trackers
    observe: Observer
    shared_resources: SharedResources
