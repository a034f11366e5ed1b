"""The console's addresses."""

from azure.core.exceptions import AzureError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from bustriage.console.guards import Guard
from bustriage.console.pages import action, handler, message, overview, sessions
from bustriage.console.pages.rendering import render
from bustriage.console.snapshot import RETRY_AFTER
from bustriage.console.state import Console
from bustriage.operations.problems import OperationError, Remedy, explained
from bustriage.policy.policy import ConfigurationError

_READING = [
    Route("/", overview.overview),
    Route("/refresh", overview.refresh, methods=["POST"]),
    Route("/find", overview.find),
    Route("/handler", handler.handler),
    Route("/handler/refresh", handler.refresh, methods=["POST"]),
    Route("/handler.csv", handler.csv),
    Route("/message", message.message),
    Route("/sessions", sessions.sessions),
]
_CHANGING = [
    Route("/message", message.save_edit, methods=["POST"]),
    Route("/action", action.options),
    Route("/action", action.plan, methods=["POST"]),
    Route("/action/{id}", action.action),
    Route("/action/{id}/body", action.edited_body),
    Route("/action/{id}/confirm", action.confirm, methods=["POST"]),
    Route("/action/{id}/cancel", action.cancel, methods=["POST"]),
    Route("/action/{id}/stop", action.stop, methods=["POST"]),
]


def create_app(console: Console, guard: Guard) -> Starlette:
    refusing = [Route(route.path, _refuse, methods=list(route.methods or ())) for route in _CHANGING]
    routes: list[BaseRoute] = [
        *_READING,
        *(refusing if console.read_only else _CHANGING),
        Mount("/static", StaticFiles(packages=[("bustriage.console", "static")])),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard.dispatch)],
        exception_handlers=dict.fromkeys((HTTPException, ConfigurationError, AzureError, OSError), _problem),
    )
    app.state.console, app.state.csrf = console, guard.csrf
    return app


async def _refuse(request: Request) -> Response:
    raise HTTPException(403, "This console is read-only. To change messages, start one that is not.")


async def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return render(request, "problem.html", status=error.status_code, problem=OperationError(error.detail))
    # The broker's trouble may pass, so that page tries again.
    problem = explained(error)
    is_a_mistake = isinstance(error, ConfigurationError) and problem.remedy is not Remedy.NAME_AN_ENTITY
    status = 400 if is_a_mistake else 502
    refresh = RETRY_AFTER.seconds if status == 502 and request.method == "GET" else 0
    return render(request, "problem.html", status=status, refresh=refresh, problem=problem)
