"""An action's screen: its options, then its plan, then its progress."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from bustriage.console.action_request import BODY_FILE, ActionOptions, ActionRequest
from bustriage.console.actions import PlannedAction
from bustriage.console.guards import form_of
from bustriage.console.pages.message import look_up
from bustriage.console.pages.rendering import render
from bustriage.console.state import console_of
from bustriage.console.tasks import wait_briefly
from bustriage.console.view import View
from bustriage.operations.changes.repairs.editing import edited
from bustriage.operations.changes.watcher import why_unwatchable
from bustriage.operations.problems import OperationError

_SUGGESTED_CANARIES = "3"


async def options(request: Request) -> Response:
    view = View.parse(request.query_params)
    ActionOptions.parse(request.query_params, view)
    location = await console_of(request).operations.locate(view.handler)
    is_worth_canaries = not why_unwatchable(location) and not view.values("message-id")
    suggested = {"canary": _SUGGESTED_CANARIES} if is_worth_canaries else {}
    return _options_page(request, view, {**suggested, **request.query_params})


async def plan(request: Request) -> Response:
    console, view, form = console_of(request), View.parse(request.query_params), await form_of(request)
    try:
        options, body = ActionOptions.parse(form, view), None
        if options.entity and options.sequence:
            place = options.entity, options.sequence
            if place not in console.drafts:
                raise OperationError("The edit was undone. Open the message, and begin again from there")
            body = edited((await look_up(console, view, place)).message, console.drafts[place])
        wanted = ActionRequest.of(view, options, console.operations.clock.now(), body)
    except OperationError as error:
        return _options_page(request, view, form, mistake=error)
    return _show(console.actions.plan(wanted, await console.operations.locate(view.handler)))


async def action(request: Request) -> Response:
    found = _action(request)
    if found.stage == "planning":
        await wait_briefly(found.task)
    is_blocked = found.stage == "planned" and console_of(request).actions.in_the_way_of(found)
    is_live = found.stage in ("planning", "running", "watching") or bool(is_blocked)
    return render(request, "action.html", refresh=int(is_live), action=found, body_file=BODY_FILE)


async def edited_body(request: Request) -> Response:
    if (body := _action(request).request.body) is None:
        raise HTTPException(404, "This action has no edited body.")
    headers = {"Content-Disposition": f'attachment; filename="{BODY_FILE}"'}
    return Response(body, media_type="application/octet-stream", headers=headers)


async def confirm(request: Request) -> Response:
    console_of(request).actions.confirm(found := _action(request))
    return _show(found)


async def stop(request: Request) -> Response:
    if (found := _action(request)).stage == "running":
        found.stop.set()
    return _show(found)


async def cancel(request: Request) -> Response:
    (found := _action(request)).cancel()
    return _show(found)


def _options_page(
    request: Request, view: View, values: Mapping[str, str], mistake: OperationError | None = None
) -> Response:
    status = 400 if mistake else 200
    return render(request, "options.html", status=status, view=view, form=values, mistake=mistake)


def _action(request: Request) -> PlannedAction:
    if found := console_of(request).actions.by_id.get(request.path_params["id"]):
        return found
    raise HTTPException(404, "This console has no such action. Plan it again from the handler's page.")


def _show(action: PlannedAction) -> Response:
    return RedirectResponse(f"/action/{action.id}", 303)
