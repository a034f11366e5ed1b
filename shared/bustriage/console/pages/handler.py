"""A handler's page, and its CSV."""

import math
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse

from bustriage.console.pages.rendering import is_new_visit, render, whole_number
from bustriage.console.snapshot import RETRY_AFTER
from bustriage.console.state import console_of
from bustriage.console.tasks import wait_briefly
from bustriage.console.view import View
from bustriage.messages.json_text import BodyError
from bustriage.operations.letters.fields import Field
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.table import Csv
from bustriage.operations.problems import OperationError
from bustriage.operations.service import EVERYTHING

PAGE_SIZE = 50
_MOST_SUGGESTIONS = 40


async def handler(request: Request) -> Response:
    view = View.parse(request.query_params)
    snapshot = await console_of(request).snapshot(view, is_new_visit=is_new_visit(request))
    results = grouped = snapshot.search(EVERYTHING)
    fields, mistake = [], None
    try:
        grouped = snapshot.search(EVERYTHING, Field.parse(view.by, "by") if view.by else None)
        # Ages count back from the read, so that each page of a search shows the same search.
        fields, results = view.fields(), snapshot.search(view.selection(snapshot.reading.began_at))
        await wait_briefly(results.task)
    except OperationError as error:
        mistake = error
    pages = max(math.ceil(len(results.numbers) / PAGE_SIZE), 1)
    page = min(max(whole_number(request, "page"), 1), pages)
    letters = results.page((page - 1) * PAGE_SIZE, PAGE_SIZE)
    is_busy = not (results.task.done() and grouped.task.done())
    return render(
        request,
        "handler.html",
        status=400 if mistake else 200,
        refresh=RETRY_AFTER.seconds if snapshot.problem else int(is_busy),
        view=view,
        snapshot=snapshot,
        groups=view.linked(grouped.grouping.groups()),
        is_busy=is_busy,
        mistake=mistake,
        matched=len(results.numbers),
        page=page,
        pages=pages,
        fields=fields,
        letters=letters,
        suggestions=_body_fields(letters),
    )


async def refresh(request: Request) -> Response:
    view = View.parse(request.query_params)
    console_of(request).forget((view.handler, view.state))
    return RedirectResponse(view.url(), 303)


async def csv(request: Request) -> Response:
    view = View.parse(request.query_params)
    snapshot = await console_of(request).snapshot(view, is_new_visit=True)
    selection, table = view.selection(snapshot.reading.began_at), Csv(view.fields(), waiting=view.is_waiting)
    await wait_briefly(snapshot.task, RETRY_AFTER * 2)
    if not snapshot.reading.is_whole:
        why = (
            snapshot.problem
            or " ".join(snapshot.reading.gaps)
            or "Try again when its page has finished reading."
        )
        raise HTTPException(409, f"The queue has not been read to its end, so rows would be missing. {why}")

    async def content() -> AsyncIterator[bytes]:
        yield table.header()
        async for _, letter in snapshot.matching(selection):
            yield table.row(letter)

    name = re.sub(r"[^\w.-]", "-", f"{snapshot.location}-{view.state}.csv", flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(content(), media_type="text/csv", headers=headers)


def _body_fields(letters: list[Letter]) -> list[str]:
    """To suggest as columns."""
    with suppress(BodyError):
        if letters and isinstance(body := letters[0].body.value, dict):
            return [f"body.{key}" for key in body if key.isidentifier()][:_MOST_SUGGESTIONS]
    return []
