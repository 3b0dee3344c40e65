"""Serving pages and their forms. What each page shows is in `views`."""

import inspect
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from greenroom.spec.errors import GreenroomError, UsageError
from greenroom.spec.run import Run
from greenroom.spec.values import dump
from greenroom.web import views
from greenroom.web.entry import follow_link
from greenroom.web.gate import Gate, Refusal, body_of, csrf_token, json_response, status_of
from greenroom.web.rendering import STATIC, templates
from greenroom.web.report import as_html
from greenroom.web.submissions import build_arguments
from greenroom.workspace import export, runs, team
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import operations

_EXPORTS = {"json": "json", "csv": "csv", "junit": "xml", "markdown": "md", "html": "html"}


class Frame:
    """What every template is given: who is looking, at which release, and links that keep it."""

    def __init__(self, workspace: Workspace, request: Request, token: str) -> None:
        self.workspace, self.caller = workspace, workspace.caller
        self.path, self.query = request.url.path, dict(request.query_params)
        self.release, self.csrf = workspace.release, csrf_token(token)
        self.releases = views.release_names(workspace)

    def link(self, *parts: object, **query: object) -> str:
        given = {
            k: v for k, v in ({"release": self.release} | query).items() if v not in (None, "")
        }
        path = "/" + "/".join(quote(str(part)) for part in parts)
        return f"{path}?{urlencode(given)}" if given else path

    def link_source(self, run: Run, *parts: object, **query: object) -> str:
        """Link to a definition in the release that `run` tested, if that release still exists."""
        release = run.release if run.release in (self.releases or ()) else self.release
        return self.link(*parts, **query, release=release)

    def here(self, **changes: object) -> str:
        return self.link(self.path[1:], **(self.query | changes))

    def why_not(self, operation: str, edits: bool = False) -> str:
        """Say why the caller cannot do something, if they cannot. `edits` means files."""
        role = operations()[operation].role
        if not self.caller.may(role):
            return f"Needs the {role} role."
        if edits and not self.release and not self.caller.may("publish"):
            return "Choose a release first. Changing main needs the publish role."
        return ""


def routes(gate: Gate) -> list[BaseRoute]:
    def render(name: str, status: int = 200, /, **context: Any) -> Response:
        return HTMLResponse(templates().get_template(name).render(context), status)

    def page(path: str, view: Callable[..., dict[str, Any]]) -> Route:
        wanted = inspect.signature(view).parameters

        async def show(request: Request) -> Response:
            frame = None
            try:
                if redirect := await follow_link(gate, request):
                    return redirect
                workspace = await gate.enter(request, request.query_params.get("release"))
                token = request.cookies.get(gate.cookie, "")
                frame = await run_in_threadpool(Frame, workspace, request, token)
                given = {
                    k: v for k, v in (frame.query | request.path_params).items() if k in wanted
                }
                if "\0" in "".join(map(str, given.values())):
                    raise UsageError("the address holds a NUL character.")
                context = await run_in_threadpool(view, workspace, **given)
                return await run_in_threadpool(
                    render, f"{view.__name__}.html", page=frame, **context
                )
            except GreenroomError as error:
                if (status := status_of(error)) == 401:
                    has_accounts = bool(await run_in_threadpool(team.list_users, gate.workspace))
                    return render("login.html", 401, has_accounts=has_accounts)
                return render("error.html", status, page=frame, message=gate.told(error))

        return Route(path, show)

    async def submit(request: Request) -> Response:
        workspace = await gate.enter(request, request.query_params.get("release"))
        if not (operation := operations().get(request.path_params["operation"])):
            raise Refusal(404, "there is no such operation.")
        workspace.caller.require(operation.role, operation.name.replace("_", " "))
        body = await body_of(request)

        def answer() -> bytes:
            try:
                fields = msgspec.json.decode(body, type=list[tuple[str, Any]])
                given = build_arguments(fields, is_saved=operation.name != "try_case")
            except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
                raise UsageError("this form is damaged. Load the page again.") from None
            # One form may have buttons for several operations.
            own = {k: v for k, v in given.items() if k in operation.arguments.__struct_fields__}
            arguments = operation.read(dump(own))
            # JSON validates the arguments, but drops the spelling of numbers in untyped data.
            arguments |= {name: own[name] for name in own if isinstance(arguments[name], dict)}
            result = operation.function(workspace, **arguments)
            fragments = {
                key: templates()
                .get_template(name)
                .render(operation=operation.name, result=result)
                .strip()
                for key, name in (("html", "answer.html"), ("notice", "notice.html"))
            }
            return workspace.home.secrets.dump({"result": result} | fragments)

        return json_response(await run_in_threadpool(answer))

    async def download(request: Request) -> Response:
        workspace, form = await gate.enter(request), request.path_params["form"]
        if form not in _EXPORTS:
            raise Refusal(404, "there is no such format.")
        run = await run_in_threadpool(runs.get_run, workspace, request.path_params["id"])
        pieces = (
            as_html(workspace, run) if form == "html" else export.render(workspace, [run], form)
        )
        name = quote(f"run-{run.id}.{_EXPORTS[form]}")
        headers = {"Content-Disposition": f"attachment; filename={name}"}
        return StreamingResponse(
            _chunks(pieces), media_type="application/octet-stream", headers=headers
        )

    return [
        *(page(path, view) for path, view in views.PAGES.items()),
        Route("/forms/{operation}", submit, methods=["POST"]),
        Route("/exports/{id}/{form}", download),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]


def _chunks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Each piece would cost a trip to a thread."""
    while chunk := list(islice(pieces, 500)):
        yield b"".join(chunk)
