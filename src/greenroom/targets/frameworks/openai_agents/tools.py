"""Recording the tools that run in this process, and mocking the function tools among them."""

from contextlib import nullcontext
from copy import copy
from functools import lru_cache, partial, update_wrapper
from typing import Any

import agents.tool
from agents import ComputerTool, RunHooks
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.function_schema import function_schema
from agents.result import RunResultBase
from agents.run_internal import tool_actions, tool_execution
from msgspec import UNSET
from pydantic import ValidationError

from greenroom.spec.cells import from_json
from greenroom.spec.errors import describe
from greenroom.spec.messages import read_messages
from greenroom.spec.trace import Approval, Call
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.base import note_refusal
from greenroom.targets.frameworks.openai_agents.declarations import declare_local_parts
from greenroom.targets.frameworks.openai_agents.mcp_tools import invoke_mcp_tool
from greenroom.targets.frameworks.openai_agents.parts import (
    build_tool_part,
    get_function,
    list_tool_names,
)
from greenroom.targets.frameworks.openai_agents.state import get_trial_state
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play, get_enclosing_names, under


def read_arguments(raw_item: Any) -> Any:
    """Return the arguments of a call item from a model's response, as JSON values."""
    calls = (step for step in read_messages([raw_item]) if isinstance(step, Call | Approval))
    return next((call.args for call in calls), UNSET)


def _invoke_function_tool(
    session: Session, original: Any, *, function_tool: Any, **options: Any
) -> Any:
    tool = object.__new__(type(function_tool))  # copy() would validate the schema again
    vars(tool).update(vars(function_tool))
    agent = getattr(options["context"], "agent", None)
    invoke = partial(invoke_tool, session.play, function_tool, agent and agent.name)
    tool.on_invoke_tool = _wrap_invoker(tool.on_invoke_tool, invoke)
    return original(function_tool=tool, **options)


def _wrap_invoker(invoker: Any, invoke: Any) -> Any:
    """Put `invoke` inside the SDK's error handler, which then treats a mock's error as real."""
    for attribute in ("_invoke_tool_impl", "_invoke"):
        if type(invoker).__module__.startswith("agents.") and hasattr(invoker, attribute):
            wrapper = copy(invoker)
            wrapper.is_recorded = True
            setattr(wrapper, attribute, _wrap_invoker(getattr(invoker, attribute), invoke))
            return wrapper
    # The SDK reads the type of the context from the signature.
    return update_wrapper(partial(invoke, invoker), invoker)


@hook(agents.tool._FailureHandlingFunctionToolInvoker, "__call__")
async def _invoke_directly(
    session: Session, original: Any, invoker: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Record a call that the user's code makes through `FunctionTool.on_invoke_tool`."""
    tool = invoker._function_tool
    is_recorded = getattr(invoker, "is_recorded", False)
    if not (is_recorded or tool is None or get_enclosing_names()[-1:] == (tool.name,)):
        declare_local_parts(session.play, "tool", [tool.name])
        invoker = _wrap_invoker(invoker, partial(invoke_tool, session.play, tool, None))
    return await original(invoker, *args, **kwargs)


async def invoke_tool(
    play: Play, tool: Any, agent_name: str | None, invoker: Any, context: Any, arguments_json: str
) -> Any:
    """Record a call to the FunctionTool `tool`, and answer it with its mock or with `invoker`."""
    part, arguments = build_tool_part(tool), from_json(arguments_json or "{}")
    call_tool = partial(invoker, context, arguments_json)
    with under(agent_name) if agent_name else nullcontext():
        if play.is_mocked(tool.name):
            if problem := _find_argument_error(tool, arguments):
                note_refusal(play, tool.name, arguments)
                raise ValueError(f"Invalid input for tool {tool.name}: {problem}")
        elif tool._is_agent_tool and getattr(context, "tool_call", None):
            return await _invoke_agent_tool(play, tool, arguments, call_tool, context)
        if tool._mcp_tool_binding:
            return await invoke_mcp_tool(play, part, arguments, call_tool)
        return await play.perform_async(part, arguments, call_tool)


def _find_argument_error(tool: Any, arguments: Any) -> str | None:
    """Return why the real tool would refuse `arguments`, which its mock must then not answer."""
    if function := get_function(tool):
        try:
            _build_parameters_model(function).model_validate(arguments)
        except ValidationError as error:
            return str(error)
    elif tool._mcp_tool_binding:  # types are not compared, because a server may convert them
        if not isinstance(arguments, dict):
            return "expected a JSON object"
        for name in tool.params_json_schema.get("required") or ():
            if name not in arguments:
                return f"the argument '{name}' is missing"
    return None


@lru_cache(maxsize=1024)
def _build_parameters_model(function: Any) -> Any:
    schema = function_schema(function, use_docstring_info=False, strict_json_schema=False)
    return schema.params_pydantic_model


async def _invoke_agent_tool(
    play: Play, tool: Any, arguments: Any, call_tool: Any, context: Any
) -> Any:
    """Record one step for a call, which the SDK repeats after each approval in the nested run."""
    suspended_calls, key = get_trial_state(play).suspended_calls, (tool.name, context.tool_call_id)
    if step := suspended_calls.pop(key, None):
        try:
            with under(tool.name):
                output = await call_tool()
        except BaseException as error:
            step.error = describe(error)
            raise
    else:
        index = len(play.trace.calls("tool", tool.name))
        output = await play.perform_async(build_tool_part(tool), arguments, call_tool)
        step = play.trace.calls("tool", tool.name)[index]
    scope_id = get_agent_tool_state_scope(context)
    nested_result = peek_agent_tool_run_result(context.tool_call, scope_id=scope_id)
    if isinstance(nested_result, RunResultBase) and getattr(nested_result, "interruptions", None):
        suspended_calls[key], step.output = step, UNSET
    else:
        step.output = snapshot(output)
    return output


class _NativeCallHooks(RunHooks[Any]):
    """Records a call to a shell, computer, apply-patch or custom tool once it is approved."""

    def __init__(self, play: Play, run_hooks: Any, raw_item: Any) -> None:
        self._play, self._run_hooks, self._raw_item = play, run_hooks, raw_item
        self._step: Call | None = None

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        [name] = list_tool_names(tool)
        with under(agent.name):
            self._step = self._play.begin("tool", name, read_arguments(self._raw_item))
        await self._run_hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        if self._step and not isinstance(tool, ComputerTool):  # whose result is a screenshot
            self._step.output = snapshot(result)
        await self._run_hooks.on_tool_end(context, agent, tool, result)


def _execute_native_call(session: Session, original: Any, *, hooks: Any, **options: Any) -> Any:
    call = options.get("call") or options["action"]
    return original(hooks=_NativeCallHooks(session.play, hooks, call.tool_call), **options)


for _module in (agents.tool, tool_execution):
    hook(_module, "_invoke_function_tool_with_metadata")(_invoke_function_tool)
for _name in ("Computer", "LocalShell", "Shell", "CustomTool", "ApplyPatch"):
    hook(getattr(tool_actions, f"{_name}Action"), "execute")(_execute_native_call)
