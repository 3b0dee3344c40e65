"""Approvals and external calls, which Pydantic AI calls deferred tools."""

from collections.abc import Iterable
from typing import Any

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    ToolDenied,
    ToolFailed,
    models,
)
from pydantic_ai import result as streamed_results
from pydantic_ai.messages import RetryPromptPart, ToolCallPart, ToolReturnPart
from pydantic_ai.tool_manager import ToolManager

from greenroom.spec.errors import ApprovalError, GreenroomError
from greenroom.spec.eval import Resume
from greenroom.targets.frameworks.pydantic_ai.discovery import build_tool_part
from greenroom.targets.frameworks.pydantic_ai.values import convert_result, decode_arguments
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play


def record_requests(play: Play, requests: DeferredToolRequests) -> None:
    for call in (*requests.approvals, *requests.calls):
        play.get_approvals().add_pending(_get_key(call), call.tool_name, decode_arguments(call))


def record_resumption(play: Play, history: list[Any], results: DeferredToolResults | None) -> None:
    """Record the answers that user code gives to a new run, in `results` or in `history`."""
    if results is None and play.approvals is None:
        return
    parts = [part for message in history for part in message.parts]
    # Only the latest call with an id can be pending.
    calls = {part.tool_call_id: part for part in parts if isinstance(part, ToolCallPart)}
    returns: dict[str, ToolReturnPart] = {}
    for part in parts:
        if isinstance(part, ToolCallPart):
            returns.pop(part.tool_call_id, None)
        elif isinstance(part, ToolReturnPart):
            returns[part.tool_call_id] = part
    if results is not None:
        _record_results(play, calls.values(), results)
    approvals = play.get_approvals()
    for call_id, part in returns.items():
        if call_id not in calls or not approvals.is_pending(_get_key(calls[call_id])):
            continue
        if part.outcome == "denied":
            approvals.resolve(_get_key(calls[call_id]), "reject")
        elif part.outcome == "success":
            _record_external_result(play, calls[call_id], part.content)


@hook(ToolManager, "resolve_deferred_tool_calls")
async def _resolve_requests(
    session: Session, original: Any, manager: Any, /, requests: Any, **options: Any
) -> DeferredToolResults | None:
    """Answer from the eval's `approvals` and mocks, and leave the rest to the agent's handlers."""
    play, results = session.play, DeferredToolResults()
    record_requests(play, requests)
    approvals = {
        call.tool_call_id: is_approved
        for call in requests.approvals
        if (is_approved := _get_approval(play, call.tool_name)) is not None
    }
    results.update(requests.build_results(approvals=approvals))
    _record_results(play, requests.approvals, results)
    for call in requests.calls:
        if _has_external_result(play, call.tool_name):
            definition = manager.get_tool_def(call.tool_name)
            results.calls[call.tool_call_id] = await _answer_external_call(play, call, definition)
    remaining = requests.remaining(results)
    if remaining and (handler_results := await original(manager, remaining, **options)):
        _record_results(play, (*remaining.approvals, *remaining.calls), handler_results)
        results.update(handler_results)
    return results if results.approvals or results.calls else None


@hook(models, "_get_final_result_event")
def _continue_stream(session: Session, original: Any, event: Any, parameters: Any) -> Any:
    """Keep `run_stream` from ending at a deferred call that the eval answers."""
    part = getattr(event, "part", None)
    if isinstance(part, ToolCallPart) and (definition := parameters.tool_defs.get(part.tool_name)):
        if definition.kind == "external" and _has_external_result(session.play, part.tool_name):
            return None
        if definition.kind == "unapproved" and _get_decision(session.play, part.tool_name):
            return None
    return original(event, parameters)


@hook(streamed_results, "_get_deferred_tool_requests")
def _record_streamed_requests(session: Session, original: Any, /, *args: Any) -> Any:
    """Record the requests at which a stream ends, even if they are not a valid output."""
    if requests := original(*args):
        record_requests(session.play, requests)
    return requests


def _get_key(call: ToolCallPart) -> tuple[str, str]:
    return call.tool_name, call.tool_call_id


def _get_decision(play: Play, tool_name: str) -> Any:
    return play.get_approvals().get_decision([tool_name])


def _get_approval(play: Play, tool_name: str) -> bool | None:
    decision = _get_decision(play, tool_name)
    if not isinstance(decision, Resume):
        return None if decision is None else bool(decision == "approve")
    if isinstance(decision.resume, bool):
        return decision.resume
    error = ApprovalError(
        f"{tool_name} waits for approval, not for a value. "
        "Under `approvals`, give it `approve` or `reject` in place of `resume`."
    )
    raise play.broken(error)


def _has_external_result(play: Play, tool_name: str) -> bool:
    """Return whether the eval answers an external call. `approve` alone gives it no result."""
    return play.is_mocked(tool_name) or _get_decision(play, tool_name) not in (None, "approve")


async def _answer_external_call(play: Play, call: ToolCallPart, definition: Any) -> Any:
    decision = _get_decision(play, call.tool_name)
    if decision == "reject":
        play.get_approvals().resolve(_get_key(call), "reject")
        return ToolFailed(ToolDenied().message)
    if isinstance(decision, Resume):
        _record_external_result(play, call, decision.resume)
        return decision.resume
    play.get_approvals().resolve(_get_key(call), "resume")
    part = build_tool_part(call.tool_name, None, definition and definition.description)
    try:
        return await play.perform_async(part, decode_arguments(call), _fail_unmocked)
    except (ModelRetry, ToolFailed) as error:
        return error
    except GreenroomError:
        raise
    except Exception as error:  # from the mock's `raises`; an external call fails in its result
        return ToolFailed(str(error))


def _fail_unmocked() -> None:
    raise AssertionError("an external call has no implementation")


def _record_results(
    play: Play, calls: Iterable[ToolCallPart], results: DeferredToolResults
) -> None:
    for call in calls:
        if call.tool_call_id in results.calls:
            _record_external_result(play, call, results.calls[call.tool_call_id])
        elif call.tool_call_id in results.approvals:
            answer = results.approvals[call.tool_call_id]
            is_denied = answer is False or isinstance(answer, ToolDenied)
            play.get_approvals().resolve(_get_key(call), "reject" if is_denied else "approve")


def _record_external_result(play: Play, call: ToolCallPart, result: Any) -> None:
    """Record the call that was suspended until `result` arrived."""
    if isinstance(result, ToolDenied):
        play.get_approvals().resolve(_get_key(call), "reject")
        return
    play.get_approvals().resolve(_get_key(call), "resume")
    step = play.begin("tool", call.tool_name, decode_arguments(call))
    if isinstance(result, ModelRetry | ToolFailed):
        step.error = result.message
    elif isinstance(result, RetryPromptPart):
        step.error = str(result.content)
    else:
        step.output = convert_result(result)
