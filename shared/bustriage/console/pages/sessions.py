"""A handler's held and failing sessions."""

from starlette.requests import Request
from starlette.responses import Response

from bustriage.console.pages.rendering import is_new_visit, render
from bustriage.console.state import console_of
from bustriage.console.tasks import wait_briefly
from bustriage.console.view import View
from bustriage.operations.checks.sessions import SessionList

_MOST_SHOWN = 200


async def sessions(request: Request) -> Response:
    console, view = console_of(request), View(View.parse(request.query_params).handler)
    known, operations = console.sessions.get(view.handler), console.operations
    if not known or (is_new_visit(request) and known[1].done()):
        listed = SessionList(await operations.locate(view.handler))
        known = listed, console.tasks.start(listed.read(operations.namespace)), operations.clock.now()
    listed, task, read_at = console.sessions[view.handler] = known
    await wait_briefly(task)
    if task.done() and (error := task.exception()):
        console.sessions.pop(view.handler, None)
        raise error
    values = {"view": view, "listed": listed, "read_at": read_at, "most": _MOST_SHOWN}
    return render(request, "sessions.html", status=200, refresh=int(not task.done()), **values)
