"""What a graph adds to a tool call: interrupts, handoffs and rejections at a breakpoint."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolNode, tool_node

from greenroom.spec.errors import MockError
from greenroom.targets.frameworks.langchain.tools import ToolInvocation, build_tool_part
from greenroom.targets.frameworks.langchain.values import list_commands
from greenroom.targets.frameworks.langgraph.nodes import convert_signal, record_handoffs
from greenroom.targets.frameworks.langgraph.pauses import find_call, get_tracker
from greenroom.targets.frameworks.langgraph.runs import build_rejection, get_graph_run
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play


def _require_rejectable(play: Play, tool: Any) -> None:
    """Raise MockError if a mock replaces the `interrupt()` that `approvals` would reject."""
    if not (play.has_approvals and play.is_mocked(tool.name)):
        return
    code = getattr(inspect.unwrap(build_tool_part(tool).function), "__code__", None)
    is_rejected = play.get_approvals().get_decision([tool.name]) == "reject"
    if is_rejected and code and "interrupt" in code.co_names:
        error = MockError(
            f"the mock of {tool.name} replaces its interrupt(), so `approvals` cannot reject the "
            "call. Mock what the tool calls after the interrupt, and not the tool."
        )
        raise play.broken(error)


@contextmanager
def _handle_signals(play: Play, invocation: ToolInvocation) -> Iterator[None]:
    """An interrupt, or a jump to the parent graph, is raised but is not the tool's error."""
    _require_rejectable(play, invocation.tool)
    try:
        yield
    except GraphBubbleUp as signal:
        if step := find_call(play, invocation.arguments):
            step.error, step.output = None, convert_signal(signal)
            if isinstance(signal, GraphInterrupt):
                get_tracker(play).record_origin(signal, step)
                play.discard_step(step)
        raise


@hook(ToolInvocation, "execute")
def _execute(session: Session, original: Any, invocation: Any, play: Play, real: Any) -> Any:
    with _handle_signals(play, invocation):
        output = original(invocation, play, real)
    record_handoffs(play, (command.goto for command in list_commands(output)))
    return output


@hook(ToolInvocation, "execute_async")
async def _execute_async(
    session: Session, original: Any, invocation: Any, play: Play, real: Any
) -> Any:
    with _handle_signals(play, invocation):
        output = await original(invocation, play, real)
    record_handoffs(play, (command.goto for command in list_commands(output)))
    return output


@hook(ToolNode, "_run_one")
def _run_call(
    session: Session, original: Any, node: Any, call: Any, input_type: Any, runtime: Any
) -> Any:
    run = get_graph_run(runtime.config)
    if run and call["id"] in run.rejected_call_ids:
        return build_rejection(call["id"], call["name"])
    return original(node, call, input_type, runtime)


# LangGraph matches the resume values of one task to its interrupts by their order. A ToolNode's
# calls therefore run in sequence, or a race could give one call's approval to a rejected call.
@hook(ToolNode, "_arun_one")
async def _run_call_async(
    session: Session, original: Any, node: Any, call: Any, input_type: Any, runtime: Any
) -> Any:
    run = get_graph_run(runtime.config)
    if not (run and run.answers_pauses):
        return await original(node, call, input_type, runtime)
    if call["id"] in run.rejected_call_ids:
        return build_rejection(call["id"], call["name"])
    async with run.tool_locks[runtime.config["configurable"].get("checkpoint_ns", "")]:
        return await original(node, call, input_type, runtime)


@hook(tool_node, "get_executor_for_config")
def _get_executor(session: Session, original: Any, config: Any) -> Any:
    return original({**config, "max_concurrency": 1} if session.play.has_approvals else config)
