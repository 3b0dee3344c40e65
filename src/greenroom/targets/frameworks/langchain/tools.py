"""Recording and mocking LangChain's tools, including those of an MCP server."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool

from greenroom.recording import Part
from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.base import described, note_refusal
from greenroom.targets.frameworks.langchain.values import to_json
from greenroom.targets.frameworks.session import Session, hook, report_sessionless_run
from greenroom.targets.play import Play, Real


@dataclass
class ToolInvocation:
    """A call to a tool, which reaches the tool's function only if its arguments are valid.

    The LangGraph adapter hooks `execute` and `execute_async`, for interrupts and handoffs.
    """

    tool: Any
    arguments: Any
    call_id: str | None
    has_started: bool = False

    def execute(self, play: Play, real: Real) -> Any:
        part = build_tool_part(self.tool)
        return play.perform(part, self.arguments, real, self._convert_output)

    async def execute_async(self, play: Play, real: Real) -> Any:
        part = build_tool_part(self.tool)
        return await play.perform_async(part, self.arguments, real, self._convert_output)

    def add_missing_artifact(self, output: Any) -> Any:
        """Return `output` in the tool's `response_format`, which a mock need not know."""
        is_missing = _has_artifact(self.tool) and not isinstance(output, tuple)
        return (output, None) if is_missing else output

    def _convert_output(self, output: Any) -> Any:
        if not (_has_artifact(self.tool) and isinstance(output, tuple)):
            return to_json(output)
        return _unwrap_mcp_content(output[0]) if _is_remote(self.tool) else to_json(output[0])


@dataclass
class ToolRegistry:
    """The tools of one target, over all of its cases."""

    known_names: set[str]  # of the tools whose calls are recorded as they are made
    created_tools: dict[str, Any]  # the latest of each name that was created while a case ran


_current_invocation: ContextVar[ToolInvocation | None] = ContextVar("invocation", default=None)


def build_tool_part(tool: Any) -> Part:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if not inspect.isroutine(function):
        return described("tool", tool.name, tool.description, type(tool)._run)
    # A mock's value is for the model to read, and must not be converted to these return types.
    return_type = str(getattr(function, "__annotations__", {}).get("return"))
    if "Command" in return_type or _is_remote(tool):
        return described("tool", tool.name, tool.description, function)
    return Part("tool", tool.name, function)


def get_tool_registry(session: Session) -> ToolRegistry:
    catalog = session.catalog
    if ToolRegistry not in catalog.cache:
        parts = (*catalog.framework_parts, *catalog.decorated_parts)
        names = {part.name for part, _ in parts if part.kind == "tool"}
        catalog.cache.setdefault(ToolRegistry, ToolRegistry(names, {}))
    registry: ToolRegistry = catalog.cache[ToolRegistry]
    return registry


def _has_artifact(tool: Any) -> bool:
    return bool(tool.response_format == "content_and_artifact")


def _is_remote(tool: Any) -> bool:
    """Return whether `tool` has the form that LangChain's MCP adapters give to a server's tool."""
    return _has_artifact(tool) and isinstance(tool.args_schema, dict)


def _unwrap_mcp_content(content: Any) -> Any:
    """Return what an MCP tool returned, without the content blocks that carried it."""
    call = CallDraft("", "")
    call.set_result(content)
    return call.output


@hook(BaseTool, "__init__")
def _register_tool(
    session: Session, original: Any, tool: Any, /, *args: Any, **kwargs: Any
) -> None:
    original(tool, *args, **kwargs)
    registry = get_tool_registry(session)
    registry.known_names.add(tool.name)
    registry.created_tools[tool.name] = tool


def _declare_tool(session: Session, tool: Any) -> None:
    """Declare `tool`, with the tools created like it: no graph lists them for a user's loop."""
    created_tools = list(get_tool_registry(session).created_tools.values())
    names = {created_tool.name for created_tool in created_tools}
    # A renamed copy says nothing of the others, whose mocks would miss their copies.
    session.play.declare_parts("tool", names if tool.name in names else [tool.name])


@contextmanager
def _track_invocation(session: Session, tool: Any, tool_input: Any, call_id: Any) -> Iterator[None]:
    # Each tool class has its own methods for the work itself.
    if "_is_hooked" not in vars(cls := type(tool)):
        hook(cls, "_run")(_execute)
        if cls._arun is not BaseTool._arun:
            hook(cls, "_arun")(_execute_async)
        type.__setattr__(cls, "_is_hooked", True)
    _declare_tool(session, tool)
    if isinstance(tool_input, dict):
        arguments = to_json(tool._filter_injected_args(tool_input))
    else:
        arguments = {next(iter(tool.args), "input"): snapshot(tool_input)}
    invocation = ToolInvocation(tool, arguments, call_id)
    token = _current_invocation.set(invocation)
    try:
        yield
    finally:
        _current_invocation.reset(token)
        if not invocation.has_started and not session.play.over:
            note_refusal(session.play, tool.name, arguments)


def _report_call(tool: Any, *args: Any, **kwargs: Any) -> None:
    report_sessionless_run(f"the tool {tool.name}", [tool.name])


@hook(BaseTool, "run", _report_call)
def _run(session: Session, original: Any, tool: Any, tool_input: Any, *a: Any, **k: Any) -> Any:
    with _track_invocation(session, tool, tool_input, k.get("tool_call_id")):
        return original(tool, tool_input, *a, **k)


@hook(BaseTool, "arun", _report_call)
async def _run_async(
    session: Session, original: Any, tool: Any, tool_input: Any, *a: Any, **k: Any
) -> Any:
    with _track_invocation(session, tool, tool_input, k.get("tool_call_id")):
        return await original(tool, tool_input, *a, **k)


def _execute(session: Session, original: Any, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    real = partial(original, tool, *args, **kwargs)
    if (invocation := _start_invocation(tool)) is None:
        return real()
    output = invocation.execute(session.play, real)
    return invocation.add_missing_artifact(output) if session.play.is_mocked(tool.name) else output


async def _execute_async(
    session: Session, original: Any, tool: Any, /, *args: Any, **kwargs: Any
) -> Any:
    real = partial(original, tool, *args, **kwargs)
    if (invocation := _start_invocation(tool)) is None:
        return await real()
    output = await invocation.execute_async(session.play, real)
    return invocation.add_missing_artifact(output) if session.play.is_mocked(tool.name) else output


def _start_invocation(tool: Any) -> ToolInvocation | None:
    """Return the current invocation of `tool`, but only once: `_arun` may delegate to `_run`."""
    invocation = _current_invocation.get()
    if invocation is None or invocation.tool is not tool or invocation.has_started:
        return None
    invocation.has_started = True
    return invocation
