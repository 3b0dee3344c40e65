"""Running one node of a graph, and showing where it routes without running the next."""

from collections.abc import Collection
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from greenroom.spec.errors import describe
from greenroom.targets.frameworks.langchain.values import list_commands, list_destinations
from greenroom.targets.frameworks.langgraph.nodes import InstrumentedNode, record_handoffs
from greenroom.targets.frameworks.langgraph.values import get_node_tools, list_pending_calls
from greenroom.targets.frameworks.session import current_session
from greenroom.targets.play import Play


def isolate_node(graph: Any, name: str) -> Any:
    """Return a graph of one of `graph`'s nodes, which needs one around it for its runtime."""
    if not hasattr(graph, "builder"):
        return graph
    builder = graph.builder
    node = builder.nodes[name]
    tool_node_names = {key for key in builder.nodes if get_node_tools(builder.nodes[key].runnable)}
    single = StateGraph(
        builder.state_schema, builder.context_schema, input_schema=node.input_schema
    )
    single.add_node(name, node.runnable, input_schema=node.input_schema)
    for key, branch in builder.branches.get(name, {}).items():
        if branch.input_schema:
            single._add_schema(branch.input_schema)
        router = _RecordedRouter(branch, tool_node_names)
        single.branches[name][key] = branch._replace(path=router, ends={END: END})
    compiled = single.add_edge(START, name).compile(store=graph.store)
    bound = _IsolatedNode(name, compiled.nodes[name].bound, set(compiled.channels))
    bound.tool_node_names = tool_node_names
    bound.is_mockable = not any(name in get_node_tools(n.runnable) for n in builder.nodes.values())
    compiled.nodes[name] = compiled.nodes[name].copy({"bound": bound})
    return compiled


class _IsolatedNode(InstrumentedNode):
    tool_node_names: Collection[str] = ()

    def route_output(self, play: Play, output: Any) -> Any:
        if calls := list_pending_calls(output):
            names = ", ".join(dict.fromkeys(call["name"] for call in calls))
            reason = (
                f"the node {self.name} requested {names}, which a run of one node does not "
                "execute. Check the `tool_calls` in its output, or remove `node:`"
            )
            play.record_unobserved(reason, "tool", "handoff")
        if not (commands := list_commands(output)):
            return output
        # A jump to the parent graph, or a tool's, is recorded as a handoff already.
        recorded_names = [handoff.agent for handoff in play.trace.handoffs]
        routes = (command.goto for command in commands)
        record_handoffs(play, routes, [*recorded_names, *self.tool_node_names])
        items = output if isinstance(output, list) else [output]
        return [
            Command(update=item.update) if isinstance(item, Command) else item for item in items
        ]


class _RecordedRouter(Runnable[Any, Any]):
    """Calls a conditional edge's function, records its choice, and ends the graph."""

    def __init__(self, branch: Any, tool_node_names: Collection[str]) -> None:
        self._branch, self._tool_node_names = branch, tool_node_names

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        raise NotImplementedError("a graph that is the target is run with ainvoke")

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        session = current_session.get()
        assert session
        try:
            choice = await self._branch.path.ainvoke(input, config)
            ends = self._branch.ends or {}
            names = [ends.get(key, key) for key in list_destinations(choice)]
        except Exception as error:  # the user's router may need state that the case lacks
            reason = f"the node's conditional edge raised {describe(error)}"
            session.play.record_unobserved(reason, "handoff")
        else:
            record_handoffs(session.play, [list(dict.fromkeys(names))], self._tool_node_names)
        return END
