"""Hooks on a graph's run: it is instrumented, and resumed where `approvals` answers a pause."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing, closing
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_TASK_ID
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import END
from langgraph.pregel import Pregel
from langgraph.pregel._io import read_channels
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Command

from greenroom.spec.errors import ApprovalError
from greenroom.spec.eval import Decision, Resume
from greenroom.targets.frameworks.langchain.values import to_json
from greenroom.targets.frameworks.langgraph.nodes import declare_graph, instrument_graph
from greenroom.targets.frameworks.langgraph.pauses import ApprovalRequest, Pause, get_tracker
from greenroom.targets.frameworks.langgraph.values import get_node_tools, list_pending_calls
from greenroom.targets.frameworks.session import Session, hook

MAX_RESUME_COUNT = 100
REJECTION_MESSAGE = "The user rejected this tool call, so it was not executed."
_RUN_KEY = "__pregel_greenroom_run"  # LangGraph leaves keys with this prefix out of its streams


class GraphRun:
    """One call to a root graph, with the further calls that resume it."""

    def __init__(self, session: Session, graph: Any, graph_input: Any, config: Any) -> None:
        self._play = play = session.play
        self._tracker = get_tracker(play)
        self.graph, self.input = graph, graph_input
        self.answers_pauses = play.has_approvals
        self.rejected_call_ids: set[str] = set()
        self.tool_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by task namespace
        self._answers: dict[str, tuple[Pause, list[Decision] | None]] = {}  # by pause id
        self.must_clear_tasks = False
        self._resume_count = 0
        self._deferred_chunks: list[Any] = []
        configurable = dict(config["configurable"])
        if self.answers_pauses and not (
            graph.checkpointer or CONFIG_KEY_CHECKPOINTER in configurable
        ):
            graph.checkpointer = InMemorySaver()
            configurable.setdefault("thread_id", str(uuid4()))
        self._thread_id = configurable.get("thread_id")
        self.config = {**config, "configurable": configurable | {_RUN_KEY: self}}
        self._tracker.resolve_pending(play, self._thread_id, graph_input)

    def add_pause(self, pause: Pause) -> None:
        decisions = self._tracker.request_decisions(self._play, self._thread_id, pause)
        self._answers[pause.id] = pause, decisions

    def add_interrupts(self, interrupts: Iterable[Any]) -> None:
        for interrupt in interrupts:
            if interrupt.id not in self._answers:
                self.add_pause(self._tracker.build_pause(interrupt))

    def list_answers(self) -> list[tuple[Pause, list[Decision]]]:
        """Return the answers with which the graph will be resumed."""
        answers = self._answers.values()
        # Any input passes every breakpoint, so one without an answer holds the whole graph.
        if any(decisions is None and not pause.protocol for pause, decisions in answers):
            return []
        return [(pause, decisions) for pause, decisions in answers if decisions]

    def filter_chunk(self, chunk: Any) -> list[Any]:
        """Return what the caller receives for `chunk`: nothing of a pause that is answered.

        A pause is recorded before the caller sees it, because the caller may stop reading there.
        """
        namespace, interrupts = _parse_chunk(chunk)
        if interrupts is None:
            return [chunk]
        self._deferred_chunks.append(chunk)
        if namespace and self.answers_pauses:  # the names of the enclosing calls are not known yet
            return []
        self.add_interrupts(interrupts)
        chunks, self._deferred_chunks = self._deferred_chunks, []
        return [] if self.list_answers() else chunks

    def prepare_resume(self) -> bool:
        """Return whether the graph is to be called again, with `input` as its answers."""
        answered, self._answers = self.list_answers(), {}
        if not answered:
            return False
        self._resume_count += 1
        if self._resume_count > MAX_RESUME_COUNT:
            problem = f"it is still paused after {MAX_RESUME_COUNT} answers from `approvals`"
            raise self._play.broken(answered[0][0].build_error(problem))
        self.input = self._build_input(answered)
        self.config["configurable"].pop("checkpoint_id", None)  # it would replay from there
        return not self.must_clear_tasks

    def _build_input(self, answers: list[tuple[Pause, list[Decision]]]) -> Any:
        resume_values: dict[str, Any] = {}
        update: dict[str, Any] = {}
        rejections: list[ToolMessage] = []
        for pause, decisions in answers:
            try:
                if pause.protocol:
                    resume_values[pause.id] = pause.protocol.encode_decisions(decisions)
                else:
                    update |= _get_state_update(decisions)
                    rejections += self._apply_rejections(pause, decisions)
            except ApprovalError as error:
                raise self._play.broken(pause.build_error(error)) from None
        if rejections:
            return {"messages": rejections}
        if resume_values or update:
            return Command(resume=resume_values or None, update=update or None)
        return None

    def _apply_rejections(self, pause: Pause, decisions: list[Decision]) -> list[ToolMessage]:
        """Keep what a breakpoint's `decisions` reject from running. Return any new input."""
        call_ids = [
            request.call_id
            for request, decision in zip(pause.requests, decisions, strict=True)
            if decision == "reject"
        ]
        if not call_ids:
            return []
        if pause.precedes_tool_node and all(call_ids):
            self.rejected_call_ids.update(filter(None, call_ids))
            return []
        if len(call_ids) < len(decisions):
            raise ApprovalError("only a ToolNode can run some calls of a message and not others")
        if all(call_ids) and not pause.is_nested:
            return [build_rejection(call_id) for call_id in call_ids]
        self.must_clear_tasks = True
        return []


def get_graph_run(config: Any) -> GraphRun | None:
    run: GraphRun | None = (config or {}).get("configurable", {}).get(_RUN_KEY)
    return run


def build_rejection(call_id: Any, tool_name: str | None = None) -> ToolMessage:
    return ToolMessage(REJECTION_MESSAGE, tool_call_id=call_id, name=tool_name, status="error")


def _get_state_update(decisions: list[Decision]) -> dict[str, Any]:
    update: dict[str, Any] = {}
    for decision in decisions:
        if isinstance(decision, Resume) and decision.resume is not None:
            if not isinstance(decision.resume, dict):
                raise ApprovalError(
                    "a breakpoint's `resume` must be a mapping, to update the state"
                )
            update |= decision.resume
    return update


def _parse_chunk(chunk: Any) -> tuple[Any, Any]:
    """Return a stream chunk's namespace, and its interrupts or None. A breakpoint's are empty."""
    namespace, payload = (), chunk
    if type(chunk) is tuple and chunk:
        namespace, payload = chunk[0] if type(chunk[0]) is tuple else (), chunk[-1]
    elif type(chunk) is dict and "ns" in chunk and "data" in chunk:  # version="v2"
        if chunk.get("interrupts"):
            return chunk["ns"], chunk["interrupts"]
        namespace, payload = chunk["ns"], chunk["data"]
    return namespace, payload.get("__interrupt__") if type(payload) is dict else None


def _start_run(session: Session, graph: Any, graph_input: Any, config: Any) -> tuple[Any, Any]:
    """Return the instrumented graph, and its GraphRun unless it runs inside another graph."""
    declare_graph(session, graph)
    graph = instrument_graph(graph)
    configurable = (config or {}).get("configurable")
    if graph.config or not configurable or var_child_runnable_config.get():
        configurable = ensure_config(graph.config, config)["configurable"]
    if CONFIG_KEY_TASK_ID in configurable:
        return graph, None
    config = {**(config or {}), "configurable": configurable}
    return graph, GraphRun(session, graph, graph_input, config)


@hook(Pregel, "stream")
def _stream(
    session: Session, original: Any, graph: Any, /, input: Any, config: Any = None, **options: Any
) -> Iterator[Any]:
    graph, run = _start_run(session, graph, input, config)
    if run is None:
        yield from original(graph, input, config, **options)
        return
    is_resumed = True
    while is_resumed:
        with closing(original(graph, run.input, run.config, **options)) as chunks:
            for chunk in chunks:
                yield from run.filter_chunk(chunk)
        is_resumed = run.prepare_resume()
        if run.must_clear_tasks:
            graph.update_state(run.config, None, as_node=END)


@hook(Pregel, "astream")
async def _stream_async(
    session: Session, original: Any, graph: Any, /, input: Any, config: Any = None, **options: Any
) -> AsyncIterator[Any]:
    graph, run = _start_run(session, graph, input, config)
    if run is None:
        async with aclosing(original(graph, input, config, **options)) as chunks:
            async for chunk in chunks:
                yield chunk
        return
    is_resumed = True
    while is_resumed:
        async with aclosing(original(graph, run.input, run.config, **options)) as chunks:
            async for chunk in chunks:
                for visible_chunk in run.filter_chunk(chunk):
                    yield visible_chunk
        is_resumed = run.prepare_resume()
        if run.must_clear_tasks:
            await graph.aupdate_state(run.config, None, as_node=END)


@hook(PregelLoop, "after_tick")
def _finish_step(session: Session, original: Any, loop: Any) -> None:
    finished_tasks = loop.tasks
    try:
        original(loop)
    except GraphInterrupt:
        # A graph that pauses after its last node has nothing left to approve.
        if loop.tasks and (run := get_graph_run(loop.config)):
            run.add_pause(_build_breakpoint_after(loop, list(finished_tasks.values())))
        raise


@hook(PregelLoop, "_suppress_interrupt")
def _exit_loop(session: Session, original: Any, loop: Any, *exception_info: Any) -> Any:
    signal = exception_info[1]
    if isinstance(signal, GraphInterrupt) and (run := get_graph_run(loop.config)):
        if loop.status == "interrupt_before":
            for task in _select_tasks(loop.tasks.values(), loop.interrupt_before):
                run.add_pause(_build_breakpoint(loop, [task], [task.name]))
        if not loop.is_nested:
            run.add_interrupts(signal.args[0] if signal.args else ())
            if "run_id" in run.config and run.list_answers():
                _skip_end_event(loop)
    return original(loop, *exception_info)


def _skip_end_event(loop: Any) -> None:
    """Keep callbacks, as of `astream_events`, from seeing the end of a run that will resume."""

    async def skip_async(outputs: Any) -> None: ...

    is_async = inspect.iscoroutinefunction(loop.manager.on_chain_end)
    loop.manager.on_chain_end = skip_async if is_async else lambda outputs: None


def _select_tasks(tasks: Any, node_names: Any) -> list[Any]:
    return [task for task in tasks if node_names == "*" or task.name in node_names]


def _build_breakpoint_after(loop: Any, finished_tasks: list[Any]) -> Pause:
    names = [task.name for task in _select_tasks(finished_tasks, loop.interrupt_after)]
    next_tasks = list(loop.tasks.values())
    # Resuming also passes a breakpoint before the next nodes, so their names answer it too.
    names += [task.name for task in _select_tasks(next_tasks, loop.interrupt_before or ())]
    pause = _build_breakpoint(loop, next_tasks, names)
    executed_calls = [call for task in finished_tasks for call in list_pending_calls(task.input)]
    if not pause.requests[0].call_id:
        pause.requests[0].names.extend(call["name"] for call in executed_calls)
    return pause


def _build_breakpoint(loop: Any, next_tasks: list[Any], node_names: list[str]) -> Pause:
    """Return the pause before `next_tasks`, with a request for each tool call that waits."""
    calls = [call for task in next_tasks for call in list_pending_calls(task.input)]
    calls = calls or list_pending_calls(read_channels(loop.channels, loop.stream_keys))
    namespace = [part.partition(":")[0] for part in reversed(loop.checkpoint_ns)]
    names = [*node_names, *namespace]
    requests = [
        ApprovalRequest([call["name"], *names], to_json(call["args"]), call["id"])
        for call in {call["id"]: call for call in calls}.values()
    ]
    nodes = [loop.nodes.get(task.name) for task in next_tasks]
    return Pause(
        next_tasks[0].id,
        requests or [ApprovalRequest(names)],
        precedes_tool_node=all(node and get_node_tools(node.bound) for node in nodes),
        is_nested=loop.is_nested,
    )
