"""Hooks on MCP toolsets. Imported only after the user's code has imported `pydantic_ai.mcp`."""

import asyncio
from functools import partial
from typing import Any

from pydantic_ai import Agent
from pydantic_ai._mcp_apps import app_resource_uri
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets.function import _exposed_tool_name

from greenroom.isolation.loops import run_aside
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.pydantic_ai.discovery import build_tool_part
from greenroom.targets.frameworks.pydantic_ai.tools import (
    get_current_execution,
    refuse_aliased_call,
)
from greenroom.targets.frameworks.pydantic_ai.values import convert_result
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play

_CONNECTION_METHODS = (
    *("__aenter__", "__aexit__", "_call_tool_checked", "list_tools", "list_prompts", "get_prompt"),
    *("list_resources", "list_resource_templates", "read_resource"),
)
_SHARED_LOOP_FLAG = "__greenroom_uses_shared_loop__"
_SEEN_FLAG = "__greenroom_has_toolset__"
# The stdio toolsets that one case created and no other has used, by the id of their transport.
_case_toolsets: dict[int, tuple[Any, Play]] = {}


def uses_direct_call(toolset: Any, tool: Any) -> bool:
    """Return whether `process_tool_call` gets `tool` first, and then `direct_call_tool` does."""
    has_callback = isinstance(toolset, MCPToolset) and toolset.process_tool_call is not None
    return has_callback and app_resource_uri(tool.tool_def) is None


@hook(MCPToolset, "__init__")
def _create_toolset(
    session: Session, original: Any, toolset: Any, /, *args: Any, **options: Any
) -> None:
    """Stop the servers that a factory started for finished cases, so that they do not pile up."""
    original(toolset, *args, **options)
    if not getattr(transport := toolset.client.transport, "keep_alive", False):
        return
    if _SEEN_FLAG in vars(transport):  # several toolsets share it, so its server stays
        _case_toolsets.pop(id(transport), None)
        return
    vars(transport)[_SEEN_FLAG] = True
    for key, (earlier, play) in list(_case_toolsets.items()):
        if play.over and _case_toolsets.pop(key, None) is not None:
            task = getattr(earlier.client.transport, "_connect_task", None)
            if task and task.get_loop().is_running():
                asyncio.run_coroutine_threadsafe(_stop_idle_server(earlier), task.get_loop())
    _case_toolsets[id(transport)] = (toolset, session.play)


async def _stop_idle_server(toolset: Any) -> None:
    async with toolset._enter_lock:
        if not toolset._running_count:
            await toolset.client.transport.disconnect()


@hook(MCPToolset, "get_tools")
async def _declare_server_tools(session: Session, original: Any, toolset: Any, /, ctx: Any) -> Any:
    """Declare all of a server's tools, including those that a filter hides from this agent."""
    tools = await original(toolset, ctx)
    names = [_exposed_tool_name(name, ctx._tool_name_path) for name in tools]
    session.play.declare_parts("tool", names)
    return tools


@hook(MCPToolset, "direct_call_tool")
async def _call_server_tool(
    session: Session, original: Any, toolset: Any, /, name: str, args: Any, **options: Any
) -> Any:
    """Record a call by `process_tool_call`, or by user code that bypasses the agent."""
    execute = partial(original, toolset, name, args, **options)
    execution = get_current_execution()
    if (
        execution
        and execution.is_recorded_at_wrapper
        and execution.validated.call.tool_name.endswith(name)
    ):
        return await execute()
    if execution is None or execution.toolset is not toolset:
        play, part = session.play, build_tool_part(name, None, None)
        server_names = [tool.name for tool in await toolset.list_tools()]
        play.declare_parts("tool", server_names)
        for mock_name in play.mocks.table.keys() - server_names:
            if mock_name.endswith(f"_{name}"):  # as an agent has it, with a prefix
                refuse_aliased_call(play, name, mock_name)
        return await play.perform_async(part, snapshot(args), execute, convert_result)
    if not uses_direct_call(toolset, execution.validated.tool):
        return await execute()  # recorded already
    # The callback may call another of the server's tools, whose name has the same prefix.
    prefix = execution.validated.call.tool_name.removesuffix(execution.toolset_tool_name)
    is_same_tool = name == execution.toolset_tool_name
    return await execution.perform(args, execute, name=None if is_same_tool else prefix + name)


async def _run_on_shared_loop(
    session: Session, original: Any, owner: Any, /, *args: Any, **options: Any
) -> Any:
    """Keep a connection on one event loop, though each case's `run_sync` has a loop of its own."""
    if _case_toolsets and isinstance(owner, MCPToolset):
        entry = _case_toolsets.get(key := id(owner.client.transport))
        if entry and entry[1] is not session.play:  # the user's code keeps it between cases
            _case_toolsets.pop(key, None)
    coroutine = original(owner, *args, **options)
    if asyncio.get_running_loop() is session.loop and _SHARED_LOOP_FLAG not in vars(owner):
        return await coroutine
    is_open = getattr(owner, "_running_count", 0) or getattr(owner, "_entered_count", 0)
    if is_open and _SHARED_LOOP_FLAG not in vars(owner):  # by a fixture, or at import
        return await coroutine
    vars(owner)[_SHARED_LOOP_FLAG] = True
    return await asyncio.wrap_future(run_aside(coroutine))


for _name in _CONNECTION_METHODS:
    hook(MCPToolset, _name)(_run_on_shared_loop)
for _name in ("__aenter__", "__aexit__"):
    hook(Agent, _name)(_run_on_shared_loop)
