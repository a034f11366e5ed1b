"""The command line's entry point."""

import typer

from bustriage.cli.check import check
from bustriage.cli.run import run
from bustriage.cli.smoke import smoke

# Rich tracebacks would print local variables, which hold bodies and connection strings.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (run, check, smoke):
    app.command()(command)


@app.callback()
def main() -> None:
    """Retry or dead-letter failed Service Bus messages."""
