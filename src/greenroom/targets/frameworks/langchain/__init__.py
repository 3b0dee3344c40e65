"""LangChain's tools and chat models, wherever a target calls them. LangGraph is not required."""

from collections.abc import Iterable
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from greenroom.recording import Part
from greenroom.targets.frameworks.langchain import models  # noqa: F401  (installs hooks)
from greenroom.targets.frameworks.langchain.tools import build_tool_part
from greenroom.targets.frameworks.langchain.values import has_type


def list_children(value: Any) -> Iterable[Any]:
    # A runnable may hold tools, functions or more runnables, but a model holds only clients.
    if has_type(value, Runnable) and not hasattr(type(value), "bind_tools"):
        return [*vars(value).values(), type(value)]
    return ()


def list_parts(value: Any) -> Iterable[tuple[Part, Any]]:
    return [(build_tool_part(value), value)] if has_type(value, BaseTool) else ()
