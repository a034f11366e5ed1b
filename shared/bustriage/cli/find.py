"""`bustriage find`."""

from typing import Annotated

import typer

from bustriage.cli.connecting import Connecting, JsonOption, connecting_command
from bustriage.cli.progress import Progress
from bustriage.cli.sessions import session_json, session_line
from bustriage.cli.terminal import escaped, out, print_json, short_time, wrapped
from bustriage.operations.checks.find import HOW_TO_READ_THE_QUERY, MOST_READ, Find
from bustriage.operations.letters.table import summary
from bustriage.operations.progress import Job
from bustriage.operations.wording import counted


@connecting_command
def find(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="An id, or text in a body, property or error.")],
    connecting: Connecting,
    most: Annotated[
        int, typer.Option(metavar="N", min=1, help="Read about this many messages at most.")
    ] = MOST_READ,
    as_json: JsonOption = False,
) -> None:
    """Search every handler's dead, waiting and active messages."""
    progress = Progress()
    search = Find(text, most, Job(progress.report))
    with progress.shown():
        connecting.run(lambda operations: search.run(operations.namespace))
    rows = [{"state": state, "handler": letter.source} | summary(letter) for state, letter in search.matches]
    read, query = search.job.tally.read, None if rows else search.query
    if as_json:
        sessions = [{"handler": name} | session_json(each) for name, each in search.sessions]
        found = {"matched": search.matched, "read": read, "matches": rows, "sessions": sessions}
        print_json(found | {"notes": search.gaps, "query": query})
    else:
        for row in rows:
            parts = row["state"], row["handler"], short_time(row["time"]), row["messageId"], row["error"]
            typer.echo(wrapped("  ".join(parts), max_lines=3))
        for name, each in search.sessions:
            typer.echo(wrapped(f"{name}: {session_line(each, is_exact=not search.gaps)}", max_lines=3))
        shown = f" The first {len(rows)} are shown." if len(rows) < search.matched else ""
        for line in (f"Found {search.matched:,} in {counted(read, 'message')}.{shown}", *search.gaps):
            out.print(escaped(line))
        if query:
            out.print(f"{HOW_TO_READ_THE_QUERY}\n\n{query}")
    raise typer.Exit(0 if rows else 1)
