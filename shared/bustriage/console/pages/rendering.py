"""Templates, in which every value is text."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from bustriage.console.state import console_of
from bustriage.console.view import View
from bustriage.messages.json_text import as_text
from bustriage.operations.checks.status import total
from bustriage.operations.letters.groups import RARE_CAUSES
from bustriage.operations.letters.table import summary
from bustriage.operations.problems import OperationError, Remedy
from bustriage.operations.wording import counted, cut, escaped, span

_TIME_TO_RELOAD = timedelta(seconds=10)
_LABELS = {"set": "Repairs", "canary": "Canaries", "contains": "Search", "by": "Group by"}
_ADVICE = {
    Remedy.DO_THE_REST: "Press Do the rest to go on",
    Remedy.NAME_AN_ENTITY: "Enter a queue or topic/subscription under Open a handler, on the overview",
    Remedy.NAME_THE_RETRY_QUEUE: "If the handler names its own, start the console in the app's folder",
    Remedy.CHANGE_NAMESPACE: "Start another console for that one",
    Remedy.CHOOSE_ONE_MESSAGE: "Open the message again, and press Refresh",
    Remedy.CHOOSE_ONE_SESSION: "Press Resume beside one of them, on the handler's Sessions page",
    Remedy.RESUME_THE_SESSION: "Resume them on the handler's Sessions page",
    Remedy.RESUBMIT_INSTEAD: "Resubmit the letters, from a console that was started in the app's folder",
    Remedy.BRING_IT_BACK: "Send it back, or press Resume beside that session and skip the message",
    Remedy.SEND_UNCHECKED: "Correct it in the editor",
    Remedy.GO_WITHOUT_CANARIES: "Press Change options, set Canaries to 0, and try a few with Limit",
}


def _worded(problem: OperationError) -> str:
    label = problem.option and _LABELS.get(problem.option, problem.option.capitalize())
    text = f"{label}: {problem}" if label else str(problem)
    return f"{text}. {_ADVICE[problem.remedy]}." if problem.remedy else f"{text.rstrip('.')}."


def _visible(value: object) -> object:
    """Escaping for HTML leaves control and direction characters, which could disguise a message."""
    return value if isinstance(value, Markup) else escaped(str(value))


def _utc(time: datetime | str, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
        return moment.astimezone(UTC).strftime(pattern)
    except (ValueError, OverflowError):  # a message's history may hold any text
        return str(time)


_TEMPLATES = Environment(
    loader=PackageLoader("bustriage.console"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "as_text": as_text,
    "counted": counted,
    "cut": cut,
    "number": "{:,}".format,
    "summary": summary,
    "worded": _worded,
    "span": span,
    "utc": _utc,
}
_TEMPLATES.globals |= {"View": View, "total": total, "RARE_CAUSES": RARE_CAUSES}


def render(
    request: Request, template: str, *, status: int = 200, refresh: int = 0, **values: Any
) -> Response:
    """The page asks for itself again after `refresh` seconds, unless that is 0."""
    console = console_of(request)
    _note_whether_unfinished(request, is_unfinished=bool(refresh))
    page = _TEMPLATES.get_template(template).render(
        console=console,
        now=console.operations.clock.now(),
        csrf=request.app.state.csrf,
        refresh=refresh,
        **values,
    )
    return HTMLResponse(page, status)


def is_new_visit(request: Request) -> bool:
    """As opposed to a page that keeps itself fresh. Without its script, that sends no header."""
    console = console_of(request)
    until = console.unfinished_pages.get(str(request.url))
    return "x-refresh" not in request.headers and not (until and console.operations.clock.now() < until)


def _note_whether_unfinished(request: Request, *, is_unfinished: bool) -> None:
    console, address = console_of(request), str(request.url)
    now, pages = console.operations.clock.now(), console.unfinished_pages
    console.unfinished_pages = {
        each: until for each, until in pages.items() if each != address and now < until
    }
    if is_unfinished:
        console.unfinished_pages[address] = now + _TIME_TO_RELOAD


def whole_number(request: Request, name: str) -> int:
    """0 if the address has none."""
    text = request.query_params.get(name, "")
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else 0
