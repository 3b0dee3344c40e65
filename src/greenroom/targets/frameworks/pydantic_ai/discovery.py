"""Finding the agents and tools that are known before a run."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from types import FunctionType
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, Tool
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.toolsets import AbstractToolset, ExternalToolset, FunctionToolset

from greenroom.recording import Part
from greenroom.targets.frameworks.base import described

DEFAULT_AGENT_NAME = "agent"
_CONTAINER_CLASSES = (
    WrapperAgent,
    AbstractToolset,
    Tool,
    pydantic_ai.ToolOutput,
    pydantic_ai.TextOutput,
)


def install_mcp_hooks() -> None:
    """Hook MCP toolsets, if they are in use. Importing them takes about a second."""
    if "pydantic_ai.mcp" in sys.modules:
        import_module(f"{__package__}.mcp")


def list_children(value: Any) -> Iterable[Any]:
    classes = type(value).__mro__
    if Agent in classes:
        return [*value.toolsets, value.output_type, *vars(value).values()]
    return list(vars(value).values()) if any(cls in classes for cls in _CONTAINER_CLASSES) else ()


def list_parts(value: Any) -> Iterable[tuple[Part, Any]]:
    """Return an agent and its tools. A toolset alone has none, since a wrapper may rename them."""
    install_mcp_hooks()
    if Agent not in type(value).__mro__:
        return ()
    if value.name is None:  # name it after its variable, as its first run would
        scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        names = (name for scope in scopes for name, item in list(scope.items()) if item is value)
        value.name = next(names, DEFAULT_AGENT_NAME)
    tools = [pair for toolset in value.toolsets for pair in list_static_tools(toolset)]
    tools += [(f.__name__, Tool(f)) for f in iter_output_functions(value.output_type)]
    tool_parts = [
        (build_tool_part(name, getattr(tool, "function", None), tool.description), tool)
        for name, tool in tools
    ]
    return [(build_agent_part(value), value), *tool_parts]


def list_static_tools(toolset: Any) -> list[tuple[str, Any]]:
    """Return each `Tool`, or definition of an external one, with the name that the model sees."""
    if isinstance(toolset, FunctionToolset):
        return list(toolset.tools.items())
    if isinstance(toolset, ExternalToolset):
        return [(definition.name, definition) for definition in toolset.tool_defs]
    children = getattr(toolset, "toolsets", None) or [getattr(toolset, "wrapped", None)]
    tools = [pair for child in children if child is not None for pair in list_static_tools(child)]
    if prefix := getattr(toolset, "prefix", None):
        return [(f"{prefix}_{name}", tool) for name, tool in tools]
    new_names = {old: new for new, old in getattr(toolset, "name_map", {}).items()}
    return [(new_names.get(name, name), tool) for name, tool in tools]


def iter_output_functions(output_type: Any) -> Iterator[Any]:
    """Yield the functions in `output_type` that the model calls, unlike that of a `TextOutput`."""
    if inspect.isfunction(output_type) or inspect.ismethod(output_type):
        yield output_type
    elif isinstance(output_type, list | tuple):
        for option in output_type:
            yield from iter_output_functions(option)
    elif isinstance(output_type, pydantic_ai.ToolOutput):
        yield from iter_output_functions(output_type.output)
    elif isinstance(output_type, pydantic_ai.NativeOutput | pydantic_ai.PromptedOutput):
        yield from iter_output_functions(output_type.outputs)


def build_tool_part(name: str, function: Any, description: str | None) -> Part:
    if inspect.isroutine(function):
        return Part("tool", name, function)
    return described("tool", name, description, _EXCEPTION_SCOPE)


def build_agent_part(agent: Any) -> Part:
    output_class = agent.output_type if isinstance(agent.output_type, type) else Any
    name = agent.name or DEFAULT_AGENT_NAME
    return described("node", name, agent.description, gives=output_class)


# A mock's `raises` is looked up in the globals of its tool's function. This stands in for a tool
# that has none, such as an MCP server's, so that the mock can raise `ModelRetry` or `ToolFailed`.
_EXCEPTION_SCOPE = FunctionType((lambda: None).__code__, vars(pydantic_ai.exceptions))
