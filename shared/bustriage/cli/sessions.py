"""`bustriage sessions`."""

from datetime import timedelta
from typing import Annotated

import typer

from bustriage.cli.connecting import connecting_command
from bustriage.cli.dlq.changing import ByOption, OutputOption, ReasonOption
from bustriage.cli.dlq.confirming import Confirming
from bustriage.cli.dlq.request import EntityArgument, Locating
from bustriage.cli.terminal import err, escaped, out, print_json, wrapped
from bustriage.messages.state import timestamp
from bustriage.operations.changes.plan import Sending, login_name
from bustriage.operations.changes.repairs.repair import Repair
from bustriage.operations.changes.resume import Resume
from bustriage.operations.checks.sessions import SessionList
from bustriage.operations.letters.sessions import Session
from bustriage.operations.namespace.location import Location
from bustriage.operations.progress import Job
from bustriage.operations.service import Operations

SessionOption = Annotated[str | None, typer.Option(metavar="ID", help="Only this session.")]


@connecting_command
def list_sessions(entity: EntityArgument, request: Locating, session: SessionOption = None) -> None:
    """List the sessions that are held or failing, with the cause and how many messages wait behind."""

    async def read(operations: Operations, location: Location) -> SessionList:
        await (listed := SessionList(location)).read(operations.namespace, Job(request.progress.report))
        return listed

    listed = request.on(entity, read)
    found = [each for each in listed.sessions if session in (None, each.id)]
    if request.as_json:
        print_json([session_json(each) for each in found])
    else:
        for each in found:
            typer.echo(wrapped(session_line(each, is_exact=not listed.gaps), max_lines=3))
        held = sum(each.is_held for each in found)
        out.print(f"Held: {held:,}. Failing: {len(found) - held:,}.")
    for gap in listed.gaps:
        err.print(escaped(gap))


@connecting_command
def resume(
    entity: EntityArgument,
    request: Confirming,
    session: SessionOption = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Repair the message that failed. Repeatable."),
    ] = None,
    skip: Annotated[bool, typer.Option("--skip", help="Save the message that failed, and drop it.")] = False,
    wait_timeout: Annotated[int, typer.Option(metavar="SECONDS", min=1, help="How long to wait.")] = 600,
    reason: ReasonOption = None,
    by: ByOption = None,
    output: OutputOption = None,
) -> None:
    """Replay each held session's dead letters in their order, and lift its hold."""
    change, sending = (
        Repair.parse(assignments) if assignments else None,
        Sending(by=by or login_name(), reason=reason or ""),
    )

    async def make_plan(operations: Operations, location: Location) -> Resume:
        timeout = timedelta(seconds=wait_timeout)
        plan = Resume(
            location=location,
            sending=sending,
            session=session,
            change=change,
            skip=skip,
            timeout=timeout,
            file=output,
        )
        return await operations.plan(plan, report=request.progress.report)

    plan = request.on(entity, make_plan)
    lines = [f"  {line}" for _, diff in plan.diffs for line in diff]
    if plan.file and (skip or change):
        lines.append(f"The message that failed will be saved to {plan.file}{', and dropped' * skip}.")
    request.confirm(plan, f"Sessions to resume: {len(plan.sessions):,}. Messages", lines)
    request.carry_out(plan)


def session_line(session: Session, *, is_exact: bool = True) -> str:
    behind = f"{'' if is_exact else 'at least '}{session.behind:,}"
    return f"Session {session.id} is {session.state}, with {behind} behind. {session.cause}"


def session_json(session: Session) -> dict[str, object]:
    return {
        "session": session.id,
        "state": session.state,
        "behind": session.behind,
        "messageId": session.first and session.first.message_id,
        "since": session.since and timestamp(session.since),
        "cause": session.cause,
    }
