"""Recording and mocking a graph's nodes."""

import copy
import inspect
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.graph import END, START
from langgraph.pregel import Pregel
from langgraph.types import Command

from greenroom.recording import Part
from greenroom.spec.errors import describe
from greenroom.spec.trace import Handoff, ToolCall
from greenroom.targets.frameworks.base import described
from greenroom.targets.frameworks.langchain.models import (
    discard_requested_calls,
    has_requested_calls,
    record_dispatched_calls,
)
from greenroom.targets.frameworks.langchain.tools import get_tool_registry
from greenroom.targets.frameworks.langchain.values import (
    has_type,
    list_commands,
    list_destinations,
    to_json,
)
from greenroom.targets.frameworks.langgraph import guardrails
from greenroom.targets.frameworks.langgraph.pauses import find_call, get_tracker
from greenroom.targets.frameworks.langgraph.values import (
    convert_node_input,
    get_node_tools,
    iter_runnables,
    list_messages,
)
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play


class InstrumentedNode(Runnable[Any, Any]):
    """Wraps a node's runnable. Its methods are hooked below, which gives them the session."""

    def __init__(self, name: str, bound: Any, state_keys: Collection[str]) -> None:
        self.name, self.bound, self.state_keys = name, bound, state_keys
        self.part = build_node_part(name, bound)
        self.is_mockable = True
        self.is_remote = False

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return self.bound.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return await self.bound.ainvoke(input, config, **kwargs)

    def route_output(self, play: Play, output: Any) -> Any:
        """Return what the graph receives for `output`."""
        return output


class _Instrumentation(NamedTuple):
    nodes: dict[str, Any]
    node_names: set[str]  # with those of subgraphs, as are the tools
    tool_names: set[str]


_instrumentations: WeakKeyDictionary[Any, _Instrumentation] = WeakKeyDictionary()


def instrument_graph(graph: Any) -> Any:
    """Return a shallow copy of `graph` whose nodes are recorded and can be mocked."""
    instrumented_graph = copy.copy(graph)
    instrumented_graph.nodes = _get_instrumentation(graph).nodes
    instrumented_graph.cache = None  # it would carry mocks across cases
    return instrumented_graph


def declare_graph(session: Session, graph: Any) -> None:
    instrumentation = _get_instrumentation(graph)
    session.play.declare_parts("node", instrumentation.node_names)
    session.play.declare_parts("tool", instrumentation.tool_names)
    get_tool_registry(session).known_names.update(instrumentation.tool_names)


def _get_instrumentation(graph: Any) -> _Instrumentation:
    if instrumentation := _instrumentations.get(graph):
        return instrumentation
    guardrails.hook_auto_mode()
    instrumentation = _Instrumentation(dict(graph.nodes), set(graph.nodes) - {START}, set())
    state_keys = set(graph.channels)
    for name in list(instrumentation.node_names):
        node = graph.nodes[name]
        if not has_type(node.bound, InstrumentedNode):
            bound = InstrumentedNode(name, node.bound, state_keys)
            bound.is_remote = not all(has_type(subgraph, Pregel) for subgraph in node.subgraphs)
            instrumentation.nodes[name] = node.copy({"bound": bound})
        instrumentation.tool_names.update(get_node_tools(node.bound))
        for subgraph in (*node.subgraphs, *iter_runnables(node.bound)):
            if has_type(subgraph, Pregel):
                inner = _get_instrumentation(subgraph)
                instrumentation.node_names.update(inner.node_names)
                instrumentation.tool_names.update(inner.tool_names)
    # A specialist's node is often named after its main tool, for which the mock is meant.
    for name in instrumentation.tool_names & graph.nodes.keys():
        instrumentation.nodes[name].bound.is_mockable = False
    _instrumentations[graph] = instrumentation
    return instrumentation


def build_node_part(name: str, bound: Any) -> Part:
    # vars(), because a wrapper such as RunnableWithFallbacks evaluates what getattr() asks for.
    function = vars(bound).get("func") or vars(bound).get("afunc")
    summary = inspect.getdoc(function) if inspect.isfunction(function) else None
    summary = summary or "Returns an update to a graph's state."
    return described("node", name, summary, function, dict)


def convert_signal(signal: GraphBubbleUp) -> Any:
    payload = signal.args[0] if signal.args else None
    return to_json(payload if isinstance(payload, Command) else {"__interrupt__": payload})


def record_handoffs(
    play: Play, routes: Iterable[Any], excluded_names: Collection[Any] = ()
) -> None:
    for goto in routes:
        for name in list_destinations(goto):
            if name != END and name not in excluded_names:
                play.note("handoff", agent=name)


class _NodeExecution:
    """One execution of a node. A task that resumes is executed again, and remains one step."""

    def __init__(self, session: Session, node: InstrumentedNode, state: Any, config: Any) -> None:
        self._session, self._play, self._node, self._state = session, session.play, node, state
        self._tracker = get_tracker(session.play)
        self._namespace = (config or {}).get("configurable", {}).get("checkpoint_ns", "")
        self._is_resumed = self._namespace in self._tracker.suspended_nodes
        self.arguments = convert_node_input(state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, GraphBubbleUp):
            self._handle_signal(error)
        elif error is not None:
            guardrails.record_blocking_error(self._play, self._node.part.name, self._state, error)
        if self._is_resumed:
            self._remove_rejected_calls()
            self._merge_steps()

    def finish(self, output: Any) -> Any:
        play, node = self._play, self._node
        if node.is_mockable and play.is_mocked(node.part.name):
            output = self._convert_mock(output)
        elif node.is_remote:
            reason = (
                f"the node {node.name} calls a RemoteGraph, which is not recorded. Mock the node"
            )
            play.record_unobserved(reason, "tool", "node")
        if has_requested_calls(play):
            messages = list_messages(output)
            # The model node of create_agent() answers the call that carries a structured output.
            if node.name == "model" and "structured_response" in node.state_keys:
                discard_requested_calls(play, messages)
            record_dispatched_calls(self._session, messages)
        if not self._is_resumed:  # a reviewer's rejection is an approval's outcome
            guardrails.record_blocking_update(play, node.part.name, output)
        commands = list_commands(output)
        if routes := [command.goto for command in commands if command.graph == Command.PARENT]:
            record_handoffs(play, routes, self._list_handoff_names())
        return node.route_output(play, output)

    def _list_inner_steps(self) -> list[Any]:
        """Return the steps that were recorded since this execution began."""
        steps, own_step = list(self._play.trace.steps), find_call(self._play, self.arguments)
        index = next((i for i, step in enumerate(steps) if step is own_step), len(steps))
        return steps[index + 1 :]

    def _list_handoff_names(self) -> list[Any]:
        return [step.agent for step in self._list_inner_steps() if isinstance(step, Handoff)]

    def _handle_signal(self, signal: GraphBubbleUp) -> None:
        """An interrupt, or a jump to the parent graph, is raised but is not the node's error."""
        if (step := find_call(self._play, self.arguments)) is None:
            return
        if isinstance(signal, GraphInterrupt):
            for inner_step in reversed(self._list_inner_steps()):
                # A @greenroom.tool function that was suspended has the signal as its error.
                if isinstance(inner_step, ToolCall) and inner_step.error == describe(signal):
                    self._tracker.record_origin(signal, inner_step)
                    self._play.discard_step(inner_step)
            self._tracker.record_origin(signal, step, self._namespace)
            self._tracker.suspended_nodes.setdefault(self._namespace, step)
        step.error, step.output = None, convert_signal(signal)

    def _remove_rejected_calls(self) -> None:
        calls = [step for step in self._list_inner_steps() if isinstance(step, ToolCall)]
        for rejected in self._tracker.rejected_calls.get(self._namespace, ()):
            for index, call in enumerate(calls):
                if (call.name, call.args) == (rejected.name, rejected.args):
                    self._play.discard_step(calls.pop(index))
                    break

    def _merge_steps(self) -> None:
        """Move this execution's outcome to the step of the task's first execution."""
        first_step = self._tracker.suspended_nodes[self._namespace]
        if step := find_call(self._play, self.arguments):
            first_step.output, first_step.error = step.output, step.error
            self._play.discard_step(step)

    def _convert_mock(self, output: Any) -> Any:
        state_keys = self._node.state_keys
        if isinstance(output, str) and "messages" in state_keys:
            return {"messages": [AIMessage(output)]}
        if isinstance(output, dict) and "goto" in output and "goto" not in state_keys:
            return Command(goto=output.pop("goto"), update=output)
        return output


@hook(InstrumentedNode, "invoke")
def _invoke(
    session: Session, original: Any, node: Any, state: Any, config: Any = None, **kwargs: Any
) -> Any:
    real = partial(original, node, state, config, **kwargs)
    with _NodeExecution(session, node, state, config) as execution:
        if node.is_mockable:
            output = session.play.perform(node.part, execution.arguments, real, to_json)
        else:
            with session.play.within("node", node.name, execution.arguments) as step:
                step.output = to_json(output := real())
        return execution.finish(output)


@hook(InstrumentedNode, "ainvoke")
async def _invoke_async(
    session: Session, original: Any, node: Any, state: Any, config: Any = None, **kwargs: Any
) -> Any:
    real = partial(original, node, state, config, **kwargs)
    with _NodeExecution(session, node, state, config) as execution:
        if node.is_mockable:
            output = await session.play.perform_async(node.part, execution.arguments, real, to_json)
        else:
            with session.play.within("node", node.name, execution.arguments) as step:
                step.output = to_json(output := await real())
        return execution.finish(output)
