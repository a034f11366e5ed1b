"""The overview, and the search over every handler."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bustriage.console.pages.chart import Chart
from bustriage.console.pages.rendering import is_new_visit, render
from bustriage.console.state import SURVEY_EVERY, console_of
from bustriage.console.tasks import wait_briefly
from bustriage.operations.checks.find import HOW_TO_READ_THE_QUERY, Find


async def overview(request: Request) -> Response:
    console = console_of(request)
    await wait_briefly(task := console.overview.update())
    handlers = console.overview.handlers
    dead = [group for handler in handlers for group in handler.dead.causes]
    waiting = [group for handler in handlers for group in handler.waiting.causes]
    return render(
        request,
        "overview.html",
        refresh=SURVEY_EVERY.seconds if task.done() else 1,
        chart=Chart.of(dead, waiting, console.operations.clock.now()),
    )


async def refresh(request: Request) -> Response:
    console_of(request).overview.expire()
    return RedirectResponse("/", 303)


async def find(request: Request) -> Response:
    console, text = console_of(request), request.query_params.get("text", "")
    if not console.find or console.find[0].text != text or (is_new_visit(request) and console.find[1].done()):
        if console.find:
            console.find[1].cancel()
        console.find = (search := Find(text)), console.tasks.start(search.run(console.operations.namespace))
    search, task = console.find
    await wait_briefly(task)
    if task.done() and not task.cancelled() and (error := task.exception()):
        console.find = None
        raise error
    return render(
        request, "find.html", refresh=int(not task.done()), search=search, how=HOW_TO_READ_THE_QUERY
    )
