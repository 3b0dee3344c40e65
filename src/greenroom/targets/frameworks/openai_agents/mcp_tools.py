"""Recording and mocking calls to the tools of MCP servers, by a model or by the user's code."""

import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from greenroom.recording import Part
from greenroom.spec.values import as_text, snapshot
from greenroom.targets.frameworks.base import described
from greenroom.targets.frameworks.mcp_results import build_mcp_result, read_mcp_output
from greenroom.targets.frameworks.openai_agents.declarations import (
    declare_local_parts,
    list_server_tool_names,
)
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play, get_enclosing_names

# The CallToolResults that the server has returned for the call that is being recorded.
_server_results: ContextVar[list[Any] | None] = ContextVar("server_results", default=None)
_hooked_classes: set[type] = set()


async def invoke_mcp_tool(play: Play, part: Part, arguments: Any, call_tool: Any) -> Any:
    """Record a model's call. A mock's value reaches the model as a server's text would."""
    output = await _record_call(play, part, arguments, call_tool)
    return {"type": "text", "text": as_text(output)} if play.is_mocked(part.name) else output


async def _record_call(play: Play, part: Part, arguments: Any, call_tool: Any) -> Any:
    if play.is_mocked(part.name):
        return snapshot(await play.perform_async(part, arguments, call_tool))
    results: list[Any] = []

    async def call_server() -> Any:
        step = play.trace.calls("tool", part.name)[-1]
        token = _server_results.set(results)
        try:
            output = await call_tool()
        finally:
            _server_results.reset(token)
        if results and results[-1].model_dump(by_alias=True).get("isError"):
            step.error = str(as_text(read_mcp_output(output)))
        return output

    return await play.perform_async(part, arguments, call_server, read_mcp_output)


def hook_server_classes() -> None:
    """Hook `call_tool` in the MCPServer subclasses that are defined by now."""
    module: Any = sys.modules.get("agents.mcp.server")  # slow to import, and often unused
    classes = [module.MCPServer] if hasattr(module, "MCPServer") else []
    for cls in classes:
        classes += cls.__subclasses__()
        if cls not in _hooked_classes and "call_tool" in vars(cls):
            _hooked_classes.add(cls)
            hook(cls, "call_tool")(_call_server_tool)


async def _call_server_tool(
    session: Session, original: Any, server: Any, tool_name: str, *args: Any, **kwargs: Any
) -> Any:
    call_tool = partial(original, server, tool_name, *args, **kwargs)
    is_recorded = _server_results.get() is not None
    if not is_recorded and get_enclosing_names()[-1:] != (tool_name,):  # else a wrapper's step
        arguments = args[0] if args else kwargs.get("arguments")
        return await _record_direct_call(session.play, server, tool_name, arguments, call_tool)
    return await _collect_result(call_tool)


async def _collect_result(call_tool: Any) -> Any:
    result = await call_tool()
    if (results := _server_results.get()) is not None:
        results.append(result)
    return result


async def _record_direct_call(
    play: Play, server: Any, tool_name: str, arguments: Any, call_tool: Any
) -> Any:
    """Record a call that the user's code makes, and return a CallToolResult."""
    declare_local_parts(play, "tool", [tool_name])
    with suppress(Exception):  # a dynamic filter needs an agent, and the call reports other errors
        declare_local_parts(play, "tool", await list_server_tool_names(server))
    part, call_server = described("tool", tool_name, None), partial(_collect_result, call_tool)
    output = await _record_call(play, part, snapshot(arguments or {}), call_server)
    return build_mcp_result(output) if play.is_mocked(tool_name) else output
