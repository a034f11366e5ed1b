"""What `bustriage run` shows: the timeline, the summary and the report."""

import json
import logging
from collections import Counter
from datetime import datetime, timedelta
from typing import TextIO

from rich.text import Text

from bustriage.classification.classifier import classify
from bustriage.cli.terminal import elapsed, escaped, out
from bustriage.pipeline.records.logs import logger
from bustriage.pipeline.records.record import Record, Step
from bustriage.sandbox.host import Host
from bustriage.sandbox.results import Result

_STYLES = {Step.COMPLETE: "green", Step.POLL: "cyan", Step.DEAD_LETTER: "red"}


class Timeline(logging.Handler):
    """Prints each delivery and, from the log, what concerns a whole handler, such as an incident opening."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self._start = host.clock.now()
        self._latest_events: dict[object, str] = {}
        self._failures: set[tuple[Result, type]] = set()

    @property
    def duration(self) -> timedelta:
        return self._host.clock.now() - self._start

    def begin(self) -> None:
        for line in self._host.skipped:
            out.print(line, style="yellow")
        self._host.on_record = self._print_record
        self._host.on_failed_invocation = self._print_failed_invocation
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        subject = tuple(getattr(record, name, None) for name in ("event", "entity", "cause"))
        # Every instance reports an incident for itself.
        if hasattr(record, "event") and self._latest_events.get(subject) != (text := record.getMessage()):
            self._latest_events[subject] = text
            out.print(f"{elapsed(self.duration):>8}  {text}", style="bold")

    def _print_record(self, result: Result, record: Record) -> None:
        # In an outage there are thousands of these, and the incident's own line has said it.
        if record.step is Step.POSTPONE and record.failure is None:
            return
        self._print(record.started_at, result, record.summary, _STYLES.get(record.step, "yellow"))

    def _print_failed_invocation(self, result: Result, error: BaseException) -> None:
        # The broker redelivers at once, so the same failure comes up to ten times in a row.
        if (result, type(error)) not in self._failures:
            self._failures.add((result, type(error)))
            text = f"The invocation failed (repeats are not shown): {escaped(classify(error).message)}"
            self._print(self._host.clock.now(), result, text, "red")

    def _print(self, time: datetime, result: Result, text: str, style: str) -> None:
        place = f"{elapsed(time - self._start):>8}  {result.entity} #{result.line}  "
        out.print(Text.assemble((place, "dim"), (text, style)))


def print_summary(results: list[Result], duration: timedelta) -> None:
    out.print(f"\nSummary after {elapsed(duration)} on the sandbox's clock", style="bold")
    for entity in dict.fromkeys(result.entity for result in results):
        own = [result for result in results if result.entity == entity]
        completed = [result for result in own if result.completed]
        letters = [result.dead_letter for result in own if result.outcome == "dead-lettered"]
        reasons = Counter(letter.reason if letter else "(since removed)" for letter in letters)
        recovered = sum(result.attempts > 1 for result in completed)
        done = f"{len(completed)} completed ({recovered} after a retry)"
        outcomes = Counter(result.outcome for result in own)
        waiting = f", {outcomes['pending']} still waiting" if outcomes["pending"] else ""
        removed = f", {outcomes['removed']} removed" if outcomes["removed"] else ""
        out.print(f"{entity}: {done}, {outcomes['dead-lettered']} dead-lettered{waiting}{removed}")
        for reason, count in reasons.most_common():
            out.print(f"{count:>6}  {reason}")


def write_report(results: list[Result], file: TextIO) -> None:
    json.dump([_report_row(result) for result in results], file, indent=2, default=str)


def _report_row(result: Result) -> dict[str, object]:
    row: dict[str, object] = {"line": result.line, "entity": result.entity, "outcome": result.outcome}
    if letter := result.dead_letter:
        row |= {"reason": letter.reason, "description": letter.description, "properties": letter.properties}
    return row
