"""One message, and its editor. An edit is kept in the console until it is sent or undone."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bustriage.console.guards import form_of
from bustriage.console.pages.rendering import render, whole_number
from bustriage.console.state import Console, console_of
from bustriage.console.tasks import wait_briefly
from bustriage.console.view import View
from bustriage.messages.message import DESCRIPTION, REASON
from bustriage.messages.properties import PREFIX
from bustriage.operations.changes.repairs.editing import editable, edited
from bustriage.operations.letters.display import diff, formatted
from bustriage.operations.letters.export import to_row
from bustriage.operations.letters.letter import Letter
from bustriage.operations.letters.timeline import frame_of, timeline
from bustriage.operations.problems import OperationError

_GONE = "That message was not in the queue when it was last read. It may have been handled or removed."
_DRAFTS_KEPT = 20


async def message(request: Request) -> Response:
    console, view, place = console_of(request), View.parse(request.query_params), _place(request)
    snapshot = await console.snapshot(view)
    if not (snapshot.letters.find(*place) or snapshot.is_reading):
        snapshot = await console.snapshot(view, is_new_visit=True)
    await wait_briefly(snapshot.task)
    if not (letter := snapshot.letters.find(*place)):
        if snapshot.is_reading:
            return render(request, "message.html", refresh=1, view=view, snapshot=snapshot, letter=None)
        raise snapshot.problem or HTTPException(404, _GONE)
    draft, changes, mistake = console.drafts.get(place), [], None
    try:
        if draft is not None:
            changes = diff(letter.message, edited(letter.message, draft).apply_to(letter.message))
    except OperationError as error:
        mistake = OperationError(str(error))
    row, is_whole = to_row(letter), "whole" in request.query_params
    recorded = {
        name: v for name, v in row["properties"].items() if name.startswith((PREFIX, REASON, DESCRIPTION))
    }
    return render(
        request,
        "message.html",
        view=view,
        snapshot=snapshot,
        letter=letter,
        alone=view.of_letter(letter, shares_its_key=snapshot.letters.shares_its_key(letter)),
        row=row,
        recorded=recorded,
        is_whole=is_whole,
        body=formatted(letter.body, whole=is_whole),
        events=timeline(letter, waiting=view.is_waiting),
        frame=frame_of(letter),
        text=editable(letter.body) if draft is None else draft,
        is_edited=draft is not None,
        changes=changes,
        mistake=mistake,
    )


async def save_edit(request: Request) -> Response:
    console, view, form = console_of(request), View.parse(request.query_params), await form_of(request)
    letter, place = await look_up(console, view, _place(request)), _place(request)
    text, more = form.get("body", "").replace("\r\n", "\n"), {}
    console.drafts.pop(place, None)
    if form.get("then") != "undo" and text != (editable(letter.body) or text).replace("\r\n", "\n"):
        console.drafts = dict([*console.drafts.items(), (place, text)][-_DRAFTS_KEPT:])
        more = {"entity": place[0], "sequence": place[1]}
    if form.get("then") != "resubmit":
        return RedirectResponse(f"{view.message_url(letter)}#editor", 303)
    alone = view.of_letter(
        letter, shares_its_key=(await console.snapshot(view)).letters.shares_its_key(letter)
    )
    return RedirectResponse(alone.url("/action", kind="resubmit", **more), 303)


async def look_up(console: Console, view: View, place: tuple[str, int]) -> Letter:
    snapshot = await console.snapshot(view)
    while not (letter := snapshot.letters.find(*place)) and snapshot.is_reading:
        await wait_briefly(snapshot.task)
    if not letter:
        raise snapshot.problem or HTTPException(404, _GONE)
    return letter


def _place(request: Request) -> tuple[str, int]:
    return request.query_params.get("entity", ""), whole_number(request, "sequence")
