"""The command line's entry point."""

import io
import sys

import typer

from bustriage.cli.check import check
from bustriage.cli.console import console
from bustriage.cli.dlq import changing, grouping, listing, showing
from bustriage.cli.find import find
from bustriage.cli.infra import infra
from bustriage.cli.run.command import run
from bustriage.cli.sessions import list_sessions, resume
from bustriage.cli.smoke import smoke
from bustriage.cli.status import status

# Rich tracebacks would print local variables, which hold bodies and connection strings.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (status, find, console, run, check, smoke, infra):
    app.command()(command)

dlq = typer.Typer(no_args_is_help=True, help="See what was dead-lettered, then resubmit or discard it.")
app.add_typer(dlq, name="dlq")
dlq.command()(grouping.groups)
dlq.command("list")(listing.list_letters)
for command in (showing.show, listing.export, changing.resubmit, changing.discard):
    dlq.command()(command)

retries = typer.Typer(
    no_args_is_help=True, help="See what is waiting for a retry, then release or discard it."
)
app.add_typer(retries, name="retries")
retries.command("list")(listing.list_waiting)
retries.command("show")(showing.show_waiting)
retries.command()(changing.release)
retries.command("discard")(changing.discard_waiting)

sessions = typer.Typer(no_args_is_help=True, help="See which sessions are held or failing, then resume them.")
app.add_typer(sessions, name="sessions")
sessions.command("list")(list_sessions)
sessions.command()(resume)


@app.callback()
def main() -> None:
    """Retry or dead-letter failed Service Bus messages."""
    # A Windows pipe may have an encoding that cannot hold every character of a message.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
