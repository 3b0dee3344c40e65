"""Recording and mocking the calls that the user's code makes through the MCP SDK's client."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.client.session import ClientSession

from greenroom.recording import Part
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks import list_imported_frameworks
from greenroom.targets.frameworks.base import described
from greenroom.targets.frameworks.mcp_results import build_mcp_result, read_mcp_output
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play, get_enclosing_names


def list_children(value: Any) -> Iterable[Any]:
    return ()


def list_parts(value: Any) -> Iterable[tuple[Part, Any]]:
    return ()


@hook(ClientSession, "list_tools")
async def _list_tools(session: Session, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = await original(*args, **kwargs)
    # An agent framework may rename the tools, and declares them under the model's names.
    if not any(framework.agent_classes for framework in list_imported_frameworks()):
        _declare_tools(session.play, result)
    return result


@hook(ClientSession, "call_tool")
async def _call_tool(
    session: Session, original: Any, client: Any, /, name: str, *args: Any, **kwargs: Any
) -> Any:
    play, call_server = session.play, partial(original, client, name, *args, **kwargs)
    if play.over or _is_part_of_recorded_call(play, name):
        return await call_server()
    if name not in play.declared_names:
        with suppress(Exception):  # the call itself reports a broken connection
            _declare_tools(play, await client.list_tools())
        play.declare_parts("tool", [name])
    part = described("tool", name, None)
    arguments = snapshot((args[0] if args else kwargs.get("arguments")) or {})
    if play.is_mocked(name):
        return build_mcp_result(snapshot(await play.perform_async(part, arguments, call_server)))
    return await play.perform_async(part, arguments, call_server, read_mcp_output)


def _declare_tools(play: Play, listing: Any) -> None:
    if names := [tool.name for tool in listing.tools]:
        play.declare_parts("tool", names)


def _is_part_of_recorded_call(play: Play, name: str) -> bool:
    """Return whether a framework's tool, or a decorated one, is making the call to `name`."""
    enclosing_names = get_enclosing_names()
    if name in enclosing_names:
        return True
    return not play.is_mocked(name) and any(play.trace.calls("tool", n) for n in enclosing_names)
