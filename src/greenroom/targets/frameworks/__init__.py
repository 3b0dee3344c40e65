"""Agents built with a framework, tested as they are.

An adapter is imported only after the user's code has imported its framework. Its module has:

- `Adapter`, the target for an agent that an eval names directly;
- `list_children(value)`: the functions, tools and agents in one of the framework's objects;
- `list_parts(value)`: the tools and nodes that `value` is or has, each with what runs it alone;
- optionally `list_unmockable_tool_names(value)`: its tools that are only recorded;
- hooks, which record and mock the framework wherever the target calls it.
"""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from greenroom.spec.config import TargetConfig
from greenroom.spec.errors import Invalid
from greenroom.spec.eval import Eval
from greenroom.spec.values import plain
from greenroom.targets.base import Target


class Framework(NamedTuple):
    extra: str  # of Greenroom's, which names the versions that work
    packages: tuple[str, ...]  # top-level, with the one that defines `agent_classes` first
    agent_classes: tuple[str, ...]
    marker_module: str  # is imported once the framework is, and is not a likely name of a user's


FRAMEWORKS = (
    Framework("langgraph", ("langgraph",), ("Pregel", "StateGraph"), "langgraph.pregel"),
    Framework("langchain", ("langchain", "langchain_core"), (), "langchain_core.runnables.base"),
    Framework("openai-agents", ("agents",), ("Agent",), "agents.function_schema"),
    Framework("pydantic-ai", ("pydantic_ai",), ("AbstractAgent",), "pydantic_ai.agent"),
    Framework("mcp", ("mcp", "fastmcp"), (), "mcp.client.session"),
)


def is_agent(value: Any) -> bool:
    return _find_framework(value) is not None


def title_of(target: Any) -> Any:
    """Return what a run says of its target. An agent's own fields would include its keys."""
    if framework := _find_framework(target):
        return f"{framework.extra}:{getattr(target, 'name', None) or 'agent'}"
    return plain(target)


def list_imported_frameworks() -> list[Framework]:
    return [framework for framework in FRAMEWORKS if framework.marker_module in sys.modules]


def import_adapter(framework: Framework) -> ModuleType:
    """Import the adapter of `framework`, which installs its hooks."""
    try:
        return import_module(f"{__name__}.{framework.extra.replace('-', '_')}")
    except (ImportError, AttributeError) as error:
        raise Invalid(
            f"this version of {framework.extra} cannot be recorded: {error}. "
            f"Install Greenroom's extra [{framework.extra}], which names the versions that work.",
            "target",
        ) from None


def open_agent(agent: Any, config: TargetConfig, eval: Eval, root: Path) -> Target:
    framework = _find_framework(agent)
    assert framework
    target: Target = import_adapter(framework).Adapter(agent, config, root).narrowed(eval)
    return target


def _find_framework(value: Any) -> Framework | None:
    for cls in type(value).__mro__:
        package = str(cls.__module__).partition(".")[0]
        for framework in FRAMEWORKS:
            if package == framework.packages[0] and cls.__name__ in framework.agent_classes:
                return framework
    return None
