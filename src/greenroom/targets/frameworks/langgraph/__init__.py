"""LangGraph's graphs, as the target or wherever the target calls them."""

from collections.abc import Iterable
from typing import Any

from langgraph.graph import START
from langgraph.pregel import Pregel

from greenroom.recording import Part
from greenroom.targets.frameworks.langchain.values import has_type
from greenroom.targets.frameworks.langgraph import runs, tools  # noqa: F401  (install hooks)
from greenroom.targets.frameworks.langgraph.nodes import build_node_part
from greenroom.targets.frameworks.langgraph.target import GraphTarget

Adapter = GraphTarget


def list_children(value: Any) -> Iterable[Any]:
    if not has_type(value, Pregel):
        return ()
    branches = getattr(getattr(value, "builder", None), "branches", {}).values()
    routers = [branch.path for named in branches for branch in named.values()]
    return [*(node.bound for node in value.nodes.values()), *routers]


def list_parts(value: Any) -> Iterable[tuple[Part, Any]]:
    names = [name for name in value.nodes if name != START] if has_type(value, Pregel) else []
    return [(build_node_part(name, value.nodes[name].bound), value) for name in names]
