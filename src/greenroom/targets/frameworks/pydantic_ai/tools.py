"""Recording and mocking tool calls and output functions.

A call is recorded at the innermost toolset, which executes it. So the agent's own hooks, wrapper
toolsets and approvals act on a mocked call as they do on a real one.
"""

import inspect
from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry
from pydantic_ai._output import ObjectOutputProcessor
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset, WrapperToolset
from pydantic_ai.toolsets.function import FunctionToolsetTool

from greenroom.recording import Part
from greenroom.spec.errors import MockError
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.pydantic_ai.discovery import build_tool_part
from greenroom.targets.frameworks.pydantic_ai.values import convert_result, decode_arguments
from greenroom.targets.frameworks.session import Session, hook, report_sessionless_run
from greenroom.targets.play import Play

_SUSPENSIONS = (ApprovalRequired, CallDeferred)


@dataclass
class ToolExecution:
    """A model's call on its way to the toolset that executes it."""

    play: Play
    validated: Any  # the framework's ValidatedToolCall, before any hook has changed its arguments
    step_tool_names: Collection[str] = ()  # all that the agent has at this step
    toolset: Any = None  # the one that executes it, once the call has reached it
    toolset_tool_name: str = ""  # without the prefixes and renaming of wrappers
    is_recorded: bool = False
    is_running: bool = False
    is_recorded_at_wrapper: bool = False  # the toolset that executes it is unknown

    async def perform(
        self,
        arguments: Any,
        execute: Callable[[], Awaitable[Any]],
        function: Any = None,
        name: str | None = None,
    ) -> Any:
        """Record the call with its final `arguments`, and either mock or `execute` it."""
        self.is_recorded = True
        call, definition = self.validated.call, self.validated.tool.tool_def
        is_unchanged = arguments == self.validated.validated_args
        recorded_arguments = decode_arguments(call) if is_unchanged else snapshot(arguments)
        part = build_tool_part(name or call.tool_name, function, definition.description)
        if self.play.is_mocked(part.name):
            _require_rejection_testable(self.play, part)
        self.is_running = True
        try:
            return await self.play.perform_async(
                part, recorded_arguments, execute, convert_result, _SUSPENSIONS
            )
        finally:
            self.is_running = False


_current_execution: ContextVar[ToolExecution | None] = ContextVar("execution", default=None)


def get_current_execution() -> ToolExecution | None:
    return _current_execution.get()


@hook(ToolManager, "for_run_step")
async def _declare_tools(session: Session, original: Any, manager: Any, /, ctx: Any) -> Any:
    """Declare the tools of each step, which include those of MCP servers and dynamic toolsets."""
    manager = await original(manager, ctx)
    if names := [name for name, tool in manager.tools.items() if tool.tool_def.kind != "output"]:
        session.play.declare_parts("tool", names)
    return manager


@hook(ToolManager, "_run_execute_hooks")
async def _start_execution(
    session: Session, original: Any, manager: Any, /, validated: Any, **options: Any
) -> Any:
    token = _current_execution.set(ToolExecution(session.play, validated))
    try:
        return await original(manager, validated, **options)
    finally:
        _current_execution.reset(token)


def _report_call(manager: Any, /, validated: Any, **options: Any) -> None:
    name = validated.call.tool_name
    report_sessionless_run(f"the tool {name}", [name])


@hook(ToolManager, "_raw_execute", _report_call)
async def _execute_tool(
    session: Session, original: Any, manager: Any, /, validated: Any, **options: Any
) -> Any:
    play, name = session.play, validated.call.tool_name
    outer = _current_execution.get()
    # A hook may execute one call several times, and each time is a call.
    execution = ToolExecution(play, outer.validated if outer else validated, manager.tools)
    execute = partial(original, manager, validated, **options)
    token = _current_execution.set(execution)
    try:
        toolset_class = _find_executing_class(validated.tool)
        if toolset_class is None:
            execution.is_recorded_at_wrapper = True
            return await execution.perform(validated.validated_args, execute)
        _hook_toolset_class(toolset_class)
        result = await execute()
    finally:
        _current_execution.reset(token)
    if not execution.is_recorded:
        step = play.begin("tool", name, decode_arguments(validated.call))
        step.output = convert_result(result)
        if play.is_mocked(name):
            error = MockError(
                f"a wrapper toolset or `process_tool_call` answered the call to {name} itself, "
                "so its mock was not used. Remove the mock for this case."
            )
            raise play.broken(error)
    return result


def _find_executing_class(tool: Any) -> type | None:
    """Return the class of the toolset that executes `tool`, or None if a wrapper may do so."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    if isinstance(tool, FunctionToolsetTool):
        return FunctionToolset
    toolset = tool.toolset
    while isinstance(toolset, WrapperToolset) and _is_forwarding_wrapper(type(toolset)):
        toolset = toolset.wrapped
    return None if isinstance(toolset, WrapperToolset | CombinedToolset) else type(toolset)


def _is_forwarding_wrapper(cls: type) -> bool:
    """Return whether `cls` is one of the framework's public wrappers, which add no tools."""
    package, _, module = cls.__module__.rpartition(".")
    return package == "pydantic_ai.toolsets" and not module.startswith("_")


@cache
def _hook_toolset_class(cls: type[AbstractToolset[Any]]) -> None:
    hook(cls, "call_tool")(_call_tool)


async def _call_tool(
    _: Session, original: Any, toolset: Any, /, name: str, tool_args: Any, ctx: Any, tool: Any
) -> Any:
    execute = partial(original, toolset, name, tool_args, ctx, tool)
    execution = _current_execution.get()
    if execution is None or execution.is_running:  # a subclass calls its base class
        return await execute()
    execution.toolset, execution.toolset_tool_name = toolset, name
    if name not in execution.step_tool_names and not isinstance(toolset, FunctionToolset):
        refuse_aliased_call(execution.play, execution.validated.call.tool_name, name)
    if _is_recorded_later(toolset, tool):
        return await execute()
    function = None
    if isinstance(toolset, FunctionToolset):
        source = toolset.tools.get(getattr(tool, "original_name", None) or name)
        function = source and source.function
    return await execution.perform(tool_args, execute, function)


def _is_recorded_later(toolset: Any, tool: Any) -> bool:
    """Return whether an MCP toolset's `process_tool_call` runs first, and may stop the call."""
    if getattr(toolset, "process_tool_call", None) is None:
        return False
    from greenroom.targets.frameworks.pydantic_ai.mcp import uses_direct_call

    return uses_direct_call(toolset, tool)


def refuse_aliased_call(play: Play, call_name: str, alias: str) -> None:
    """Refuse a real call to a tool that is mocked only under `alias`, another of its names."""
    if play.is_mocked(alias) and not play.is_mocked(call_name):
        error = MockError(
            f"the mock of '{alias}' does not apply to a call to {call_name}, so the call was not "
            f"run for real. Mock '{call_name}'."
        )
        raise play.broken(error)


def _require_rejection_testable(play: Play, part: Part) -> None:
    """Refuse a mock that replaces the code which would ask for the approval to be rejected."""
    code = getattr(inspect.unwrap(part.function), "__code__", None)
    if code is None or ApprovalRequired.__name__ not in code.co_names:
        return
    if play.get_approvals().get_decision([part.name]) != "reject":
        return
    if not any(ApprovalRequired.__name__ in (m.raises or "") for m in play.mocks.left(part.name)):
        error = MockError(
            f"{part.name} raises ApprovalRequired in its own code, which its mock replaces, so "
            "`approvals` cannot reject the call. Give the mock `raises: ApprovalRequired`."
        )
        raise play.broken(error)


@hook(ObjectOutputProcessor, "call")
async def _call_output_function(
    session: Session, original: Any, processor: Any, /, output: Any, **options: Any
) -> Any:
    execute = partial(original, processor, output, **options)
    if processor._function_schema is None:
        return await execute()
    play, function = session.play, processor._function_schema.function
    part = Part("tool", function.__name__, function)
    if not options["run_context"].partial_output:
        return await play.perform_async(part, snapshot(output), execute)
    if play.is_mocked(part.name) or play.is_tool_forbidden(part.name):
        raise ModelRetry("The output is incomplete.")  # the stream skips this partial output
    return await execute()
