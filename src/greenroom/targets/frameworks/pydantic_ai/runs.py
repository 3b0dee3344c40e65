"""Recording and mocking each run of an agent. Every way to run one goes through `Agent.iter`."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pydantic_ai
from pydantic_ai import Agent, AgentRunResult, DeferredToolRequests, UserError
from pydantic_ai._utils import _thread_executor
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation

from greenroom.isolation.threads import Lanes
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.base import note_refusal
from greenroom.targets.frameworks.pydantic_ai import tools as tools
from greenroom.targets.frameworks.pydantic_ai.deferred import record_requests, record_resumption
from greenroom.targets.frameworks.pydantic_ai.discovery import (
    DEFAULT_AGENT_NAME,
    build_agent_part,
    install_mcp_hooks,
    iter_output_functions,
    list_static_tools,
)
from greenroom.targets.frameworks.pydantic_ai.guardrails import record_blocking_error
from greenroom.targets.frameworks.pydantic_ai.responses import (
    record_response,
    validate_provider_tools,
)
from greenroom.targets.frameworks.pydantic_ai.values import convert_result, decode_arguments
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play

_LANES = Lanes()
_is_nested: ContextVar[bool] = ContextVar("is_nested", default=False)


pydantic_ai.BANNER_ENABLED = False


@hook(Agent, "iter")
@asynccontextmanager
async def _record_run(
    session: Session, original: Any, agent: Any, /, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    play = session.play
    install_mcp_hooks()
    _declare_agent(play, agent, options)
    recorder = _RunRecorder(session, agent, options.get("deferred_tool_results"))
    options["capabilities"] = [*_omit_instrumentation(options.get("capabilities")), recorder]
    own_capabilities = agent.effective_root_capability.capabilities
    uninstrumented = _omit_instrumentation(own_capabilities)
    guardrail_count = len(play.trace.guardrails)
    with ExitStack() as overrides:
        if len(uninstrumented) < len(own_capabilities):
            overrides.enter_context(agent.override(capabilities=uninstrumented))
        if _thread_executor.get() is None:
            overrides.enter_context(Agent.using_thread_executor(_LANES))
        try:
            async with original(agent, *args, **options) as run:
                yield run
        except Exception as error:
            record_blocking_error(play, error, guardrail_count)
            # Without DeferredToolRequests among the output types, a pause ends in this error.
            if type(error) is UserError and play.approvals:
                play.fault = play.fault or play.approvals.get_unanswered_error()
            raise


@hook(Agent, "_resolve_instrumentation_settings")
def _disable_instrumentation(*_: Any) -> None:
    """Keep cases out of Logfire, or wherever else the agent's traces go."""


def _omit_instrumentation(capabilities: Any) -> list[Any]:
    return [item for item in capabilities or () if not isinstance(item, Instrumentation)]


def _declare_agent(play: Play, agent: Any, options: dict[str, Any]) -> None:
    """Declare the parts that no step lists: hidden tools, output functions and the agent."""
    toolsets = [*agent.toolsets, *(options.get("toolsets") or ())]
    output_functions = iter_output_functions(options.get("output_type") or agent.output_type)
    names = [name for toolset in toolsets for name, _ in list_static_tools(toolset)]
    names += [function.__name__ for function in output_functions]
    play.declare_parts("tool", names)
    play.declare_parts("node", [agent.name or DEFAULT_AGENT_NAME])


@dataclass(init=False)
class _RunRecorder(AbstractCapability[Any]):
    def __init__(self, session: Session, agent: Any, deferred_results: Any) -> None:
        self._session, self._play = session, session.play
        self._agent, self._deferred_results = agent, deferred_results

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # the agent's own still see each mock

    async def wrap_run(self, ctx: Any, *, handler: Any) -> Any:
        play, part = self._play, build_agent_part(self._agent)

        async def run_agent() -> Any:
            record_resumption(play, ctx.messages, self._deferred_results)
            return await handler()

        if _is_nested.get():
            play.note("handoff", agent=part.name)
        token = _is_nested.set(True)
        try:
            arguments = {"message": snapshot(ctx.prompt)}
            result = await play.perform_async(part, arguments, run_agent, convert_result)
        finally:
            _is_nested.reset(token)
        if not isinstance(result, AgentRunResult):
            result = AgentRunResult(result)
        if isinstance(result.output, DeferredToolRequests):
            record_requests(play, result.output)
        return result

    async def on_tool_validate_error(self, ctx: Any, *, call: Any, error: Any, **_: Any) -> Any:
        note_refusal(self._play, call.tool_name, decode_arguments(call))
        raise error

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        validate_provider_tools(self._session, request_context)
        return request_context

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        record_response(self._play, response)
        return response
