"""`bustriage console`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from bustriage.cli.connecting import Connecting, connecting_command
from bustriage.cli.progress import Progress
from bustriage.cli.terminal import USAGE_ERROR, err, escaped
from bustriage.operations.service import Operations

_EXTRA = ("jinja2", "starlette", "uvicorn")


@connecting_command
def console(
    connecting: Connecting,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")
    ] = 0,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Leave out resubmit, release and discard.")
    ] = False,
) -> None:
    """Browse and repair dead letters and waiting retries in a web page, served on this computer alone."""
    if not all(map(find_spec, _EXTRA)):
        err.print("bustriage: The console is an extra. Install it: pip install '.[console]' in a clone")
        raise typer.Exit(USAGE_ERROR)
    from bustriage.console.server import serve

    def announce(url: str) -> None:
        typer.echo(url)
        err.print("Open that address in a browser. It carries your access, so keep it private. Ctrl-C stops.")

    async def work(operations: Operations) -> None:
        progress = Progress()
        progress.stop_gently()
        await serve(
            operations,
            connection_words=connecting.words,
            port=port,
            read_only=read_only,
            stop=progress.stop,
            on_listening=announce,
            say=lambda line: err.print(escaped(line)),
        )

    connecting.run(work)
