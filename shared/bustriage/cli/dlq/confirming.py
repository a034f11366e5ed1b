"""What the commands that change something share: show the plan, ask, then count exactly what moved."""

import shlex
from dataclasses import dataclass
from typing import Annotated, NoReturn

import typer

from bustriage.cli.dlq.request import Locating, Request
from bustriage.cli.terminal import err, escaped, out, print_json, worded
from bustriage.operations.changes.plan import Plan
from bustriage.operations.changes.resubmit import Resubmit
from bustriage.operations.changes.resubmit_export import ResubmitExport
from bustriage.operations.changes.resume import Resume
from bustriage.operations.changes.sending import SendingPlan
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.progress import Outcome, Tally
from bustriage.operations.wording import counted

INTERRUPTED = 130
_MOST_LINES = 20
_OUTCOME = "{:,} cleared, {:,} failed again, {:,} still waiting, {:,} not seen"
_WHAT_WAS_SEEN = "Cleared means gone from the queue, and not a dead letter. The app's log says what it did."


@dataclass
class Confirming(Locating):
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and stop.")] = False

    def confirm(self, plan: Plan, action: str, lines: list[str]) -> None:
        """Returns only if the work should go ahead."""
        console = err if self.as_json else out
        console.print(escaped(f"{action}: {len(plan.targets):,} from '{plan.location}'"), style="bold")
        categories = [
            f"{count:>7,}  {category}" for category, count in plan.categories.most_common(_MOST_LINES)
        ]
        if isinstance(plan, SendingPlan) and plan.canaries:
            lines = [*lines, f"Canaries: {plan.canaries:,}, from every group."]
        for line in (*categories, *plan.notes, *lines):
            console.print(escaped(line))
        if self.dry_run or not plan.has_work:
            self._end(plan, Tally(matched=plan.matched, problems=plan.problems), [])
        if not self.yes:
            _print_problems([worded(problem) for problem in plan.problems])
            typer.confirm("Go ahead?", abort=True, err=True)

    def carry_out(self, plan: Plan) -> NoReturn:
        progress = self.progress
        progress.latest = Tally(matched=plan.matched)
        progress.stop_gently()
        try:
            with progress.shown():
                tally = self.run(
                    lambda operations: operations.carry_out(plan, progress.report, progress.stop)
                )
        except KeyboardInterrupt:
            tally = progress.latest
            tally.is_stopped = True
            tally.problems.append(OperationError("It was stopped", Remedy.DO_THE_REST))
        verb = "Sent" if isinstance(plan, SendingPlan) else "Discarded"
        lines = [f"{verb} {tally.moved:,} of {tally.matched:,}.", *tally.notes]
        lines += [tally.note_on_gone] if tally.gone else []
        if isinstance(plan, Resume):
            lines.append(f"Resumed {tally.sessions_resumed:,} of {counted(len(plan.sessions), 'session')}.")
        for label, outcome in (("Canaries", tally.canaries), ("Outcome", tally.outcome)):
            lines += [f"{label}: {_OUTCOME.format(*outcome)}."] if outcome and any(outcome) else []
        lines += _what_cleared_means(tally)
        if tally.outcome:
            lines += (f"{g.count:>7,}  {g.category}  {g.sample_error}" for g in tally.failures.groups()[:3])
            lines += [f"{tally.why_not_seen}."] if tally.outcome.not_seen and tally.why_not_seen else []
        if (file := _saved_in(plan, tally)) and isinstance(plan, Resume):
            # Sent again, it would take effect out of its order.
            lines.append(f"The message that failed is saved in {file}.")
        elif file:
            location, words = plan.location, ["--from", file, *self.words]
            # No letter may be left to name it.
            if location.retry_queue and location.retry_queue != location.source.retry_queue:
                words += "--retry-queue", location.retry_queue
            undo = shlex.join(["bustriage", "dlq", "resubmit", str(location), *words])
            lines.append(f"The originals are saved in {file}. To send them back: {undo}")
        if left := _originals_left(plan, tally):
            advice = "" if tally.left else " With the same filters, `bustriage dlq discard` removes them."
            lines.append(originals_stay(left) + advice)
        self._end(plan, tally, lines)

    def _end(self, plan: Plan, tally: Tally, lines: list[str]) -> NoReturn:
        problems = [worded(problem) for problem in tally.problems]
        if isinstance(self, Request) and self.limit and tally.moved and tally.can_go_on:
            # The same limit would move as many again.
            rest = (
                f"Run it again with --limit {tally.left} to finish"
                if tally.left
                else "Nothing is left to move"
            )
            problems[-1] = f"{tally.problems[-1]}. {rest}"
        if self.as_json:
            print_json(_to_json(plan, tally) | {"dryRun": self.dry_run, "problems": problems})
        for line in () if self.as_json else lines:
            out.print(escaped(line))
        _print_problems(problems)
        has_failed = bool(problems or (tally.outcome and tally.outcome.cleared < tally.moved))
        # After a resume that reached its end, a rerun would skip the next message that failed.
        is_cut_short = self.progress.stop.is_set() and (tally.is_stopped or not isinstance(plan, Resume))
        raise typer.Exit(INTERRUPTED if has_failed and is_cut_short else int(has_failed))


@dataclass
class Change(Confirming, Request):
    pass


def originals_stay(count: int) -> str:
    if count == 1:
        return "1 original stays as a dead letter, so a later resubmit would handle it again."
    return f"{count:,} originals stay as dead letters, so a later resubmit would handle them again."


def _what_cleared_means(tally: Tally) -> list[str]:
    has_any = any(outcome and outcome.cleared for outcome in (tally.canaries, tally.outcome))
    return [_WHAT_WAS_SEEN] if has_any else []


def _saved_in(plan: Plan, tally: Tally) -> str | None:
    removed = tally.originals_removed if isinstance(plan, ResubmitExport | Resume) else tally.moved
    return str(plan.file) if plan.file and (removed or tally.may_be_gone) else None


def _originals_left(plan: Plan, tally: Tally) -> int:
    return len(plan.replaced) - tally.originals_removed if isinstance(plan, ResubmitExport) else 0


def _to_json(plan: Plan, tally: Tally) -> dict[str, object]:
    def counts(outcome: Outcome | None) -> dict[str, int] | None:
        return outcome and dict(zip(("cleared", "failedAgain", "waiting", "notSeen"), outcome, strict=True))

    diffs = plan.diffs if isinstance(plan, Resubmit | Resume) else []
    return {
        "matched": tally.matched,
        "moved": tally.moved,
        "noLongerWaiting": tally.gone,
        "categories": plan.categories,
        "destination": ", ".join(plan.destinations) if isinstance(plan, SendingPlan) else None,
        "changed": plan.changed if isinstance(plan, Resubmit | Resume) else 0,
        "diffs": [{"messageId": message_id, "diff": lines} for message_id, lines in diffs],
        "file": _saved_in(plan, tally),
        "originalsLeft": _originals_left(plan, tally),
        "sessionsResumed": tally.sessions_resumed,
        "canaries": counts(tally.canaries),
        "outcome": counts(tally.outcome),
        "notes": [
            *plan.notes,
            *tally.notes,
            *([tally.note_on_gone] if tally.sent_though_gone else []),
            *_what_cleared_means(tally),
        ],
    }


def _print_problems(problems: list[str]) -> None:
    # The last one says why the work ended.
    hidden = len(problems) - _MOST_LINES
    shown = [*problems[: _MOST_LINES - 1], f"({hidden:,} more)", problems[-1]] if hidden > 0 else problems
    for problem in shown:
        err.print(problem, style="red")
