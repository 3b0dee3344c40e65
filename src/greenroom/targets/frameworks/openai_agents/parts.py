"""Finding the agents and tools in the SDK's objects, before a run and when one starts."""

import inspect
from collections.abc import Iterable
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    InputGuardrail,
    OutputGuardrail,
    ToolInputGuardrail,
    ToolOutputGuardrail,
)

from greenroom.recording import Part
from greenroom.targets.frameworks.base import described

_GUARDRAIL_CLASSES = (InputGuardrail, OutputGuardrail, ToolInputGuardrail, ToolOutputGuardrail)


def list_children(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, Agent):
        guardrails = [value.input_guardrails, value.output_guardrails]
        callables = [value.instructions, value.hooks, value.model]
        return [value.tools, value.handoffs, value.mcp_servers, *callables, *guardrails]
    if issubclass(kind, Handoff):
        return [_get_destination(value), value.on_invoke_handoff]
    if issubclass(kind, FunctionTool):
        guardrails = [value.tool_input_guardrails, value.tool_output_guardrails]
        return [value._agent_instance, get_function(value) or value.on_invoke_tool, *guardrails]
    return [value.guardrail_function] if issubclass(kind, _GUARDRAIL_CLASSES) else ()


def list_parts(value: Any) -> Iterable[tuple[Part, Any]]:
    if issubclass(type(value), Agent):
        return [(build_agent_part(value), value)]
    return [(build_tool_part(value), value)] if issubclass(type(value), FunctionTool) else []


def list_unmockable_tool_names(value: Any) -> list[str]:
    tools = value.tools if issubclass(type(value), Agent) else ()
    return [
        n for tool in tools if not isinstance(tool, FunctionTool) for n in list_tool_names(tool)
    ]


def get_function(tool: Any) -> Any:
    """Return the user's function behind the FunctionTool `tool`, or None."""
    return None if tool._is_agent_tool else getattr(tool, "__wrapped__", None)


def build_tool_part(tool: Any) -> Part:
    if inspect.isroutine(function := get_function(tool)):
        return Part("tool", tool.name, function)
    return described("tool", tool.name, tool.description)


def build_agent_part(agent: Any) -> Part:
    instructions = agent.instructions if isinstance(agent.instructions, str) else None
    return described("node", agent.name, instructions, gives=Any if agent.output_type else str)


def list_reachable_agents(starting_agent: Any, follow_handoffs: bool = True) -> list[Any]:
    """Return `starting_agent` and the agents that it reaches through handoffs and tools."""
    agents_by_id: dict[int, Any] = {}
    queue = [starting_agent]
    for agent in queue:
        if agent is not None and id(agent) not in agents_by_id:
            agents_by_id[id(agent)] = agent
            queue += map(_get_destination, agent.handoffs if follow_handoffs else ())
            queue += (getattr(tool, "_agent_instance", None) for tool in agent.tools)
    return list(agents_by_id.values())


def list_tool_names(tool: Any) -> list[str]:
    """Return the names under which calls to `tool` are recorded, as far as they are known."""
    if isinstance(tool, HostedMCPTool):
        allowed_tools: Any = tool.tool_config.get("allowed_tools") or []
        is_filter = isinstance(allowed_tools, dict)
        return list(allowed_tools.get("tool_names") or () if is_filter else allowed_tools)
    return [getattr(tool, "trace_name", tool.name)]


def _get_destination(handoff: Any) -> Any:
    """Return the agent of an entry in `Agent.handoffs`, or None if it is chosen at run time."""
    if isinstance(handoff, Handoff):
        return handoff._agent_ref and handoff._agent_ref()
    return handoff
