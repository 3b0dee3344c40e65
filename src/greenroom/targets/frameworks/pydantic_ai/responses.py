"""Model requests and responses: usage, content filters and the tools that the provider runs."""

from typing import Any

from msgspec import UNSET
from pydantic_ai.messages import (
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.native_tools import MCPServerTool

from greenroom.spec.errors import MockError
from greenroom.spec.messages import read_messages
from greenroom.spec.trace import Call, Guardrail, ToolCall, Unobserved
from greenroom.targets.frameworks.base import note_usage
from greenroom.targets.frameworks.pydantic_ai.guardrails import CONTENT_FILTER
from greenroom.targets.frameworks.session import Session
from greenroom.targets.play import Play

# The run's output and the tool hooks cover these.
_PARTS_RECORDED_ELSEWHERE = (TextPart, ThinkingPart, ToolCallPart)


def validate_provider_tools(session: Session, request: Any) -> None:
    """Declare the tools that `request` lets the provider run, and refuse any mock of one."""
    play, parameters = session.play, request.model_request_parameters
    if not parameters.native_tools:
        return
    # This drops the provider's tools that the model lacks, for which a local fallback runs.
    _, prepared = request.model.prepare_request(request.model_settings, parameters)
    for tool in prepared.native_tools:
        if tool.kind == "tool_search":  # the framework adds it, and it only reveals other tools
            continue
        names = [tool.unique_id]
        if isinstance(tool, MCPServerTool):
            names += tool.allowed_tools or ()
        play.declare_parts("tool", names)
        names += [d.name for d in parameters.function_tools if d.unless_native == tool.unique_id]
        suspects = [name for name in (*names, tool.kind) if play.is_mocked(name)]
        if isinstance(tool, MCPServerTool) and not tool.allowed_tools:
            suspects += _list_unmatched_mocks(session, parameters)
        if suspects:
            error = MockError(
                f"cannot mock '{suspects[0]}': the model's provider runs {tool.unique_id}, where "
                "no mock can apply, so no request was sent. Remove the mock, or have the agent "
                "run the tool locally."
            )
            raise play.broken(error)


def _list_unmatched_mocks(session: Session, parameters: Any) -> list[str]:
    """Return the mocked names that nothing in this process is known to have."""
    catalog = session.catalog
    names = {part.name for part, _ in (*catalog.framework_parts, *catalog.decorated_parts)}
    names.update(definition.name for definition in parameters.function_tools)
    names.update((session.play.trace.sight.names or {}).get("node", ()))
    return [name for name in session.play.mocks.table if name not in names]


def record_response(play: Play, response: ModelResponse) -> None:
    usage = response.usage
    note_usage(
        play,
        response.model_name,
        usage.input_tokens,
        usage.output_tokens,
        cached_input_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    if response.finish_reason == CONTENT_FILTER:
        play.record_guardrail(Guardrail(CONTENT_FILTER))
    parts = [part for part in response.parts if not isinstance(part, _PARTS_RECORDED_ELSEWHERE)]
    if not parts:
        return
    for step in read_messages(ModelResponse(parts)):
        if isinstance(step, ToolCall):
            call = _find_awaited_call(play, step) or play.begin("tool", step.name, step.args)
            call.output, call.error = step.output, step.error
        elif isinstance(step, Unobserved):
            play.record_unobserved(step.reason, *step.kinds)


def _find_awaited_call(play: Play, step: ToolCall) -> Call | None:
    """Return the call in an earlier response that `step` answers, if it is only a result."""
    calls = play.trace.calls("tool", step.name) if step.args is UNSET else ()
    return next((call for call in calls if call.output is UNSET and not call.error), None)
