"""A LangGraph graph as the target."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args
from uuid import uuid4

from langchain_core.messages import convert_to_messages
from langgraph.channels import LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from langsmith import tracing_context

from greenroom.spec.cells import name_among
from greenroom.spec.config import TargetConfig
from greenroom.spec.convert import converter, untyped
from greenroom.spec.errors import ApprovalError, Invalid, describe, suggest
from greenroom.spec.eval import Case, Eval
from greenroom.spec.values import as_text
from greenroom.targets.base import Target
from greenroom.targets.frameworks.base import AgentSession, FrameworkTarget, Messages
from greenroom.targets.frameworks.langchain.values import to_json
from greenroom.targets.frameworks.langgraph.pauses import Pause, get_tracker
from greenroom.targets.frameworks.langgraph.single_node import isolate_node
from greenroom.targets.frameworks.langgraph.values import read_reply
from greenroom.targets.play import Play


@dataclass
class _Thread:
    """What lasts through the turns of one trial."""

    id: str
    graph: Any
    state: Any = None  # after the last turn that ended
    sent_inputs: dict[str, Any] = field(default_factory=dict)
    unsent_messages: Messages = field(default_factory=list)  # that a rollback removed
    rollback_checkpoint_id: str | None = None


class GraphTarget(FrameworkTarget):
    def __init__(self, graph: Any, config: TargetConfig, root: Path) -> None:
        try:
            graph = graph.compile() if isinstance(graph, StateGraph) else graph
        except ValueError as error:
            raise Invalid(f"the graph does not compile: {error}", "target") from None
        super().__init__(graph, config, root)

    def context_class(self) -> Any:
        return self.agent.context_schema

    def narrowed(self, eval: Eval) -> Target:
        if (target := super().narrowed(eval)) is not self:
            return target
        graph = self.agent
        if self.pinned and not self.is_tool:
            graph = isolate_node(self.pinned[1], self.pinned[0].name)
        # Whatever it was compiled with, a test must not write to the real conversations.
        self._graph = graph.copy({"checkpointer": None})
        builder = getattr(graph, "builder", None)
        channels = builder.schemas[builder.input_schema] if builder else {}
        self._channels = {} if "__root__" in channels else channels
        self._stores_dicts = "messages" in channels and get_args(
            channels["messages"].ValueType
        ) in (
            (dict,),
            (dict[str, Any],),
            (dict[str, str],),
        )
        self._converters = {
            name: converter(getattr(channel, "typ", Any)) for name, channel in channels.items()
        }
        return self

    def vet_options(self) -> None:
        """Any name will do, since nodes can read it from `configurable`."""

    def vet(self, case: Case) -> None:
        if case.customer and "messages" not in self._channels:
            fix = "Give its state a `messages` key, or name a function that calls it."
            raise Invalid(f"the graph would never hear the customer. {fix}", "customer")
        super().vet(case)
        if not self.is_tool:
            self._build_state(*self.split(case.inputs, bool(case.customer)))

    def own_inputs(self) -> list[str]:
        return [name for name in (*self._channels, *self.context.fields) if name != "messages"]

    def split(self, inputs: Any, is_chat: bool) -> tuple[Messages, dict[str, Any]]:
        if not self._channels:  # as with @entrypoint, whose input has no declared keys
            return [], {START: inputs}
        own = self.own_inputs()
        if isinstance(inputs, dict):
            inputs = {name_among(key, [*own, "messages"]): v for key, v in inputs.items()}
            is_state = "messages" not in self._channels or inputs.keys() <= set(own)
            return super().split(inputs, is_chat or is_state)
        if "messages" in self._channels:
            return super().split(inputs, is_chat)
        return [], {next(iter(self._channels)): inputs}

    def vet_inputs(self, inputs: dict[str, Any]) -> None:
        for key in inputs:
            if key not in (own := self.own_inputs()):
                raise Invalid(f"the graph takes no '{key}'. {suggest(key, own)}", "inputs", key)

    def _build_state(self, messages: Messages, inputs: dict[str, Any]) -> Any:
        if not self._channels:
            return untyped(inputs[START])
        state = {k: self._converters[k](v) for k, v in inputs.items() if k in self._channels}
        if messages:
            try:
                state["messages"] = (
                    messages if self._stores_dicts else convert_to_messages(messages)
                )
            except (ValueError, KeyError, TypeError, NotImplementedError) as error:
                raise Invalid(f"these are not chat messages: {describe(error)}", "inputs") from None
        return state

    async def chat(self, session: AgentSession, messages: Messages) -> Any:
        play = session.play
        thread = session.memory.kept = session.memory.kept or self._create_thread(play)
        messages = [*thread.unsent_messages, *messages]
        graph_input = self._build_input(session, thread, messages)
        try:
            state = await self._invoke_graph(session, thread, graph_input)
        except Exception as error:
            if play.is_guardrail_error(error) and play.trace.conversation:
                _roll_back_turn(play, thread, messages)
            raise
        thread.state, thread.sent_inputs, thread.unsent_messages = state, session.inputs, []
        if pauses := _list_pending_pauses(play, thread):
            return _build_question(play, pauses)
        if self.pinned:
            calls = play.trace.calls("node", self.pinned[0].name)
            update = next(call.output for call in reversed(calls) if call.name not in call.within)
            is_reply = messages and isinstance(update, dict) and update.keys() == {"messages"}
            return (is_reply and read_reply(update, ())) or update
        if not messages:
            return to_json(state)
        tools = (tool for part, tool in self.parts if part.kind == "tool")
        return read_reply(state, {tool.name for tool in tools if tool.return_direct})

    async def use(self, session: AgentSession, tool: Any, arguments: dict[str, Any]) -> Any:
        config = self._build_config(session, str(uuid4()))
        with tracing_context(enabled=False):
            return to_json(await tool.ainvoke(untyped(arguments), config))

    def _create_thread(self, play: Play) -> _Thread:
        if conversation := play.trace.conversation:
            return _Thread(conversation.id, self._graph.copy({"checkpointer": InMemorySaver()}))
        return _Thread(str(uuid4()), self._graph)

    def _build_input(self, session: AgentSession, thread: _Thread, messages: Messages) -> Any:
        # Each value goes into the state once, or a reducer would add it again on every turn.
        inputs = {k: v for k, v in session.inputs.items() if thread.sent_inputs.get(k, ...) != v}
        if pauses := _list_pending_pauses(session.play, thread):
            pause = pauses[0]
            assert pause.protocol
            try:
                return Command(
                    resume={pause.id: pause.protocol.encode_message(messages[-1]["content"])}
                )
            except ApprovalError as error:
                raise session.play.broken(pause.build_error(error)) from None
        state = self._build_state(messages, inputs)
        if thread.state and isinstance(self._channels["messages"], LastValue):
            state["messages"] = [*thread.state.get("messages", ()), *state["messages"]]
        return state

    async def _invoke_graph(self, session: AgentSession, thread: _Thread, graph_input: Any) -> Any:
        context = session.memory.context
        config = self._build_config(session, thread.id)
        if thread.rollback_checkpoint_id:
            config["configurable"]["checkpoint_id"] = thread.rollback_checkpoint_id
            thread.rollback_checkpoint_id = None
        with tracing_context(enabled=False):
            return await thread.graph.ainvoke(
                graph_input, config, context=None if context == {} else context
            )

    def _build_config(self, session: AgentSession, thread_id: str) -> Any:
        config = untyped(self.config)
        config["configurable"] = {
            **untyped(session.memory.data | self.context.options),
            **config.get("configurable", {}),
            "thread_id": thread_id,
        }
        return config


def _list_pending_pauses(play: Play, thread: _Thread) -> list[Pause]:
    return list(get_tracker(play).pending.get(thread.id, {}).values())


def _build_question(play: Play, pauses: list[Pause]) -> Any:
    """Return the reply of a paused graph: its first interrupt, which the customer answers next."""
    protocols = [pause.protocol for pause in pauses if pause.protocol]
    if len(protocols) < len(pauses) or not play.trace.conversation:
        error = play.get_approvals().get_unanswered_error()
        assert error
        raise play.broken(error)
    prompts = [request.prompt for request in protocols[0].list_requests()]
    return prompts[0] if len(prompts) == 1 else "\n\n".join(map(as_text, prompts))


def _roll_back_turn(play: Play, thread: _Thread, messages: Messages) -> None:
    """Remove a blocked message from the thread, where it would block every later turn too."""
    if play.trace.guardrails[-1].stage == "output":  # the reply never reached the state
        return
    checkpointer = thread.graph.checkpointer
    config = {"configurable": {"thread_id": thread.id, "checkpoint_ns": ""}}
    [turn_start] = checkpointer.list(config, filter={"source": "input"}, limit=1)
    if turn_start.parent_config:
        thread.rollback_checkpoint_id = turn_start.parent_config["configurable"]["checkpoint_id"]
    else:
        checkpointer.delete_thread(thread.id)
    thread.unsent_messages = messages[:-1]
