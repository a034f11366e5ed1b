"""`resubmit`, `release` and `discard`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from bustriage.cli.connecting import connecting_command
from bustriage.cli.dlq.confirming import Change, originals_stay
from bustriage.cli.dlq.request import EntityArgument
from bustriage.operations.changes.discard import Discard
from bustriage.operations.changes.plan import Plan, Sending, login_name
from bustriage.operations.changes.release import Release
from bustriage.operations.changes.repairs.repair import Repair
from bustriage.operations.changes.repairs.replacement import Replacement
from bustriage.operations.changes.resubmit import Resubmit
from bustriage.operations.changes.resubmit_export import ResubmitExport
from bustriage.operations.namespace.location import Location, State
from bustriage.policy.policy import ConfigurationError

P = TypeVar("P", bound=Plan)

OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Append the originals to this file, not to a new one."
    ),
]
ReasonOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It goes on each message.")]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who to record, in place of your login.")]


@dataclass
class SendingOptions:
    rate: Annotated[
        float | None, typer.Option(metavar="N", min=0.001, help="At most N messages a second.")
    ] = None
    canary: Annotated[
        int, typer.Option(metavar="N", min=0, help="Send N first, and go on only if they pass.")
    ] = 0
    canary_timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="How long to watch those.")
    ] = 120
    wait: Annotated[
        bool, typer.Option("--wait", help="Watch every message. Exit with 0 only if all are cleared.")
    ] = False
    wait_timeout: Annotated[int, typer.Option(metavar="SECONDS", min=1, help="How long to wait.")] = 600
    reason: ReasonOption = None
    by: ByOption = None

    def sending(self) -> Sending:
        return Sending(
            by=self.by or login_name(),
            reason=self.reason or "",
            rate=self.rate,
            canaries=self.canary,
            canary_timeout=timedelta(seconds=self.canary_timeout),
            wait=timedelta(seconds=self.wait_timeout) if self.wait else None,
        )


@connecting_command
def resubmit(
    entity: EntityArgument,
    request: Change,
    options: SendingOptions,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help="Repair a field. FIELD:=JSON sets any type. Repeatable."
        ),
    ] = None,
    body: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A corrected body, for one message.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Send the --body file even if it is invalid.")
    ] = False,
    export: Annotated[Path | None, typer.Option("--from", metavar="FILE", help="Resubmit an export.")] = None,
    remove_originals: Annotated[
        bool,
        typer.Option(
            "--remove-originals", help="With --from: then discard those that are still dead letters."
        ),
    ] = False,
    output: OutputOption = None,
) -> None:
    """Send dead letters back to the handler that failed, with their attempts reset."""
    if remove_originals and not export:
        raise ConfigurationError("--remove-originals goes with --from. Without it, they are always removed")
    if assignments and body:
        raise ConfigurationError("--set and --body cannot be combined. Use one of them")
    repair = Repair.parse(assignments) if assignments else None
    change, sending = Replacement(body.read_bytes(), force=force) if body else repair, options.sending()

    def new_plan(location: Location) -> Resubmit:
        if export:
            return ResubmitExport(
                location=location, sending=sending, change=change, file=output, export_file=export
            )
        return Resubmit(location=location, sending=sending, change=change, file=output)

    plan, lines = _planned(entity, request, new_plan), []
    if change:
        lines.append(
            f"Messages that change: {plan.changed:,}. That cannot be repaired, and stay: {plan.refused:,}."
        )
    for message_id, diff in plan.diffs:
        lines += f"Message {message_id}:", *(f"  {line}" for line in diff)
    staying = len(plan.originals) if isinstance(plan, ResubmitExport) and not remove_originals else 0
    if staying:
        lines.append(f"{originals_stay(staying)} --remove-originals discards them as well.")
    elif plan.file:
        lines.append(f"The originals will be saved to {plan.file}, and removed.")
    request.confirm(
        plan, f"Resubmit to '{', '.join(plan.destinations)}'" if plan.targets else "Resubmit", lines
    )
    if staying and not request.yes and sys.stdin.isatty():
        remove_originals = typer.confirm(f"Save the originals to {plan.file} and remove them?", err=True)
    if isinstance(plan, ResubmitExport):
        plan.remove_originals = remove_originals
    request.carry_out(plan)


@connecting_command
def release(entity: EntityArgument, request: Change, options: SendingOptions) -> None:
    """Call the handler now for messages that are waiting. They keep their attempts, window and expiry."""
    plan = _planned(entity, request, lambda location: Release(location=location, sending=options.sending()))
    request.confirm(plan, "Release now", [])
    request.carry_out(plan)


@connecting_command
def discard(entity: EntityArgument, request: Change, output: OutputOption = None) -> None:
    """Save dead letters to a file, then delete them. `resubmit --from FILE` brings them back."""
    _discard(entity, "dead", request, output)


@connecting_command
def discard_waiting(entity: EntityArgument, request: Change, output: OutputOption = None) -> None:
    """Save waiting messages to a file, then delete them. `dlq resubmit --from FILE` brings them back."""
    _discard(entity, "waiting", request, output)


def _discard(entity: str, state: State, request: Change, output: Path | None) -> None:
    plan = _planned(entity, request, lambda location: Discard(location=location, state=state, file=output))
    request.confirm(plan, f"Save to {plan.file}, then delete", [])
    request.carry_out(plan)


def _planned(entity: str, request: Change, new_plan: Callable[[Location], P]) -> P:
    selection, report = request.selection, request.progress.report
    return request.on(
        entity, lambda operations, location: operations.plan(new_plan(location), selection, report)
    )
