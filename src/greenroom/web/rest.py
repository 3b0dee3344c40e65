"""The REST API: a route for each operation, and the OpenAPI document that describes them."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from greenroom.web.gate import Gate, body_of, json_response
from greenroom.workspace.operations import Operation, operations

_REFUSALS = {
    "400": "A wrong argument or file",
    "401": "No valid token",
    "403": "The role does not allow it",
    "413": "The request is too large",
    "429": "Too many requests, or the monthly quota of simulations is used up",
    "503": "The history or a model cannot be used",
}


def routes(gate: Gate) -> list[Route]:
    def route(operation: Operation) -> Route:
        async def call(request: Request) -> Response:
            workspace = await gate.enter(request, request.query_params.get("release"))
            workspace.caller.require(operation.role, operation.name.replace("_", " "))
            body = await body_of(request)

            def answer() -> bytes:
                result = operation.function(workspace, **operation.read(body))
                return workspace.home.secrets.dump(result)

            return json_response(await run_in_threadpool(answer))

        return Route(f"/api/{operation.name}", call, methods=["POST"])

    async def document(request: Request) -> Response:
        await gate.enter(request)
        return json_response(openapi())

    return [*map(route, operations().values()), Route("/openapi.json", document)]


@cache
def openapi() -> dict[str, Any]:
    every = list(operations().values())
    types = [kind for operation in every for kind in (operation.arguments, operation.returns)]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )

    def content(schema: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    error = content({"type": "object", "properties": {"error": {"type": "string"}}})
    refusals = {status: {"description": text} | error for status, text in _REFUSALS.items()}
    release = {"name": "release", "in": "query", "schema": {"type": "string"}}
    paths = {
        f"/api/{operation.name}": {
            "post": {
                "operationId": operation.name,
                "summary": operation.summary.partition("\n")[0],
                "description": f"{operation.summary}\n\nNeeds the {operation.role} role.",
                "parameters": [release | {"description": "Act in this release, not on main."}],
                "requestBody": {"required": True} | content(given),
                "responses": {"200": {"description": "Done"} | content(returned)} | refusals,
            }
        }
        for operation, given, returned in zip(every, schemas[::2], schemas[1::2], strict=True)
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Greenroom", "version": version("greenroom")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
