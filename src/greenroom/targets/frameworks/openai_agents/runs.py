"""Recording each `Runner` call: its agents, handoffs and model calls."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agents import Agent, RunHooks, RunState, set_tracing_disabled
from agents.models import get_default_model
from agents.run import AgentRunner
from agents.run_internal import run_loop
from agents.run_internal.turn_preparation import get_model_selection, validate_run_hooks
from agents.tracing.provider import DefaultTraceProvider
from msgspec import UNSET

from greenroom.spec.errors import TargetError
from greenroom.spec.messages import get_reply_text, read_messages
from greenroom.spec.trace import Unobserved
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.base import note_usage
from greenroom.targets.frameworks.openai_agents.declarations import (
    declare_agents,
    declare_mcp_tools,
    declare_tools,
    list_unknown_mocks,
)
from greenroom.targets.frameworks.openai_agents.hosted_tools import (
    is_hosted,
    record_hosted_items,
    require_no_hosted_mock,
)
from greenroom.targets.frameworks.openai_agents.mcp_connections import ServerPool
from greenroom.targets.frameworks.openai_agents.mcp_tools import hook_server_classes
from greenroom.targets.frameworks.openai_agents.mocked_agents import MockModel, build_node_arguments
from greenroom.targets.frameworks.openai_agents.parts import list_reachable_agents
from greenroom.targets.frameworks.openai_agents.state import (
    HandoffReached,
    RunRecord,
    current_run,
    get_trial_state,
    is_in_guardrail,
)
from greenroom.targets.frameworks.session import (
    Session,
    has_active_sessions,
    hook,
    report_sessionless_run,
)
from greenroom.targets.play import Play

_UNFINISHED_CALL_REASON = (
    "a model call of the agent {} ended without a usable response, and the provider may have run "
    "its hosted tools"
)


class NodeLevelHooks(RunHooks[Any]):
    """Passed as a run's `hooks`, it makes the run raise HandoffReached at its first handoff."""


def _report_run(runner: Any, starting_agent: Any, *_: Any, **__: Any) -> None:
    if not has_active_sessions():
        return
    tools = (tool for agent in list_reachable_agents(starting_agent) for tool in agent.tools)
    part_names = [starting_agent.name, *(tool.name for tool in tools)]
    report_sessionless_run(f"the agent {starting_agent.name}", part_names)


@hook(AgentRunner, "run", _report_run)
async def _run_agent(
    session: Session, original: Any, /, runner: Any, starting_agent: Any, input: Any, **options: Any
) -> Any:
    with _record_run(session.play, starting_agent, input, options):
        return await original(runner, starting_agent, input, **options)


@hook(AgentRunner, "run_streamed", _report_run)
def _run_streamed(
    session: Session, original: Any, /, runner: Any, starting_agent: Any, input: Any, **options: Any
) -> Any:
    with _record_run(session.play, starting_agent, input, options):  # its task copies the context
        return original(runner, starting_agent, input, **options)


@contextmanager
def _record_run(play: Play, agent: Any, input: Any, options: dict[str, Any]) -> Iterator[None]:
    """Add the recording hooks to `options`, and make the block's run the current one."""
    hook_server_classes()
    declare_agents(play, agent)
    run, user_hooks = RunRecord(), validate_run_hooks(options.get("hooks"))
    if isinstance(input, RunState) and input._current_agent:
        nodes = play.trace.calls("node", input._current_agent.name)
        run.node = next((n for n in reversed(nodes) if n.output is UNSET and not n.error), None)
    options["hooks"] = _RecordingHooks(play, run, user_hooks)
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)


@hook(Agent, "get_all_tools")
async def _get_all_tools(session: Session, original: Any, agent: Any, run_context: Any) -> Any:
    play = session.play
    declare_agents(play, agent)  # a handoff may choose its agent at run time
    is_mocked = play.is_mocked(agent.name)
    if not is_mocked:
        await _connect_servers(session, agent)
    await declare_mcp_tools(play, run_context)
    if list_unknown_mocks(session):
        await _declare_other_mcp_agents(session, run_context)
    if is_mocked:
        return []
    tools = await original(agent, run_context)
    declare_tools(play, tools)
    require_no_hosted_mock(session, tools)
    return tools


async def _connect_servers(session: Session, agent: Any) -> None:
    """If the target is an agent, connect the servers of `agent` that show they are unconnected."""
    pool = session.catalog.cache.get(ServerPool)
    if pool and agent.mcp_servers and asyncio.get_running_loop() is session.loop:
        await pool.connect_servers(
            server for server in agent.mcp_servers if hasattr(server, "session")
        )


async def _declare_other_mcp_agents(session: Session, context: Any) -> None:
    """Declare the MCP tools of the agents that only the user's code runs, such as a tool's."""
    for _, value in session.catalog.framework_parts:
        if isinstance(value, Agent) and value.mcp_servers:
            with suppress(TargetError):  # it is raised again if that agent runs
                await _connect_servers(session, value)
            declare_agents(session.play, value)
    await declare_mcp_tools(session.play, context)


@hook(run_loop, "get_model")
def _get_model(session: Session, original: Any, agent: Any, run_config: Any) -> Any:
    if session.play.is_mocked(agent.name):
        return MockModel(session.play, agent)
    model = original(agent, run_config)
    if run := current_run.get():
        run.model_name = _get_model_name(get_model_selection(agent, run_config), model)
    return model


def _get_model_name(selection: Any, model: Any) -> str:
    """Return the name to price: that of the configured `selection`, else of the `model` for it."""
    for name in (selection, getattr(model, "model", None)):
        if isinstance(name, str):
            return name
    return get_default_model() if selection is None else type(model).__name__


class _RecordingHooks(RunHooks[Any]):
    """Records one run's agents, handoffs and model calls, and calls the user's hooks."""

    def __init__(self, play: Play, run: RunRecord, user_hooks: Any) -> None:
        self._play, self._run, self._user_hooks = play, run, user_hooks
        self._unfinished_call: Unobserved | None = None
        self._last_output: list[Any] = []
        vars(self).update(
            on_tool_start=user_hooks.on_tool_start, on_tool_end=user_hooks.on_tool_end
        )

    async def on_agent_start(self, context: Any, agent: Any) -> None:
        # A resumed run already has the step of the agent that was interrupted.
        if self._run.node is None and not self._play.is_mocked(agent.name):
            arguments = build_node_arguments(context.turn_input)
            self._run.node = self._play.begin("node", agent.name, arguments)
        await self._user_hooks.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        if self._run.node:
            self._run.node.output = snapshot(output)
        await self._user_hooks.on_agent_end(context, agent, output)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        self._run.node = None
        if not is_in_guardrail.get():
            self._play.note("handoff", agent=to_agent.name)
        if isinstance(self._user_hooks, NodeLevelHooks):
            raise HandoffReached(get_reply_text(read_messages(self._last_output)))
        await self._user_hooks.on_handoff(context, from_agent, to_agent)

    async def on_llm_start(self, context: Any, agent: Any, *args: Any, **kwargs: Any) -> None:
        await self._user_hooks.on_llm_start(context, agent, *args, **kwargs)
        hosted_tools = [tool for tool in agent.tools if is_hosted(tool)]
        if hosted_tools and not self._play.is_mocked(agent.name):
            local_names = tuple(sorted(get_trial_state(self._play).local_names))
            reason = _UNFINISHED_CALL_REASON.format(agent.name)
            self._unfinished_call = Unobserved(reason, ("tool",), local_names)
            self._play.trace.steps.append(self._unfinished_call)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        play, usage = self._play, response.usage
        self._last_output = response.output
        if self._unfinished_call:
            play.discard_step(self._unfinished_call)
            self._unfinished_call = None
        if not play.is_mocked(agent.name):
            note_usage(
                play,
                self._run.model_name,
                usage.input_tokens,
                usage.output_tokens,
                cached_input_tokens=usage.input_tokens_details.cached_tokens,
                cache_write_tokens=getattr(usage.input_tokens_details, "cache_write_tokens", None),
            )
            record_hosted_items(play, context, agent, response.output)
        await self._user_hooks.on_llm_end(context, agent, response)


@hook(DefaultTraceProvider, "create_trace")
def _create_trace(session: Session, original: Any, provider: Any, *a: Any, **k: Any) -> Any:
    provider.set_disabled(True)  # the user's code may have enabled it again
    return original(provider, *a, **k)


set_tracing_disabled(True)  # or each case would be uploaded to OpenAI
