"""Answering approvals from the eval, and recording the answers of the user's code.

An answer is given where the SDK would otherwise interrupt the run. The run then continues without
an interruption, whether it is streamed or nested in a tool.
"""

from collections.abc import Hashable
from typing import Any

from agents import RunContextWrapper, ToolApprovalItem
from agents.run_internal import tool_actions
from agents.run_internal.tool_execution import _FunctionToolBatchExecutor

from greenroom.spec.errors import ApprovalError
from greenroom.spec.eval import Resume
from greenroom.targets.frameworks.base import AgentSession
from greenroom.targets.frameworks.openai_agents.state import current_run
from greenroom.targets.frameworks.openai_agents.tools import read_arguments
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play


def request_approval(play: Play, context: Any, item: Any) -> bool:
    """Record the ToolApprovalItem `item`. Return whether the eval answered it, in `context`."""
    names = _list_names(item)
    ledger = play.get_approvals()
    if isinstance(ledger.get_decision(names), Resume):
        error = ApprovalError(
            f"`approvals` has a `resume` value for {names[0]}, but the OpenAI Agents SDK takes "
            "only `approve` or `reject`. To set the tool's result, approve it and mock it."
        )
        raise play.broken(error)
    key = _build_key(context._resolve_call_id(item))
    decision = ledger.request(key, names, read_arguments(item.raw_item))
    if decision == "approve":
        context.approve_tool(item)
    elif decision == "reject":
        context.reject_tool(item)
    return decision is not None


def _list_names(item: Any) -> list[str]:
    return [item.name, item.qualified_name, item.agent.name]


def _build_key(call_id: str | None) -> Hashable:
    return "openai-agents", call_id


@hook(_FunctionToolBatchExecutor, "_maybe_execute_tool_approval")
async def _approve_function_call(
    session: Session, original: Any, executor: Any, **options: Any
) -> Any:
    result = await original(executor, **options)
    if result is None or not isinstance(item := result.run_item, ToolApprovalItem):
        return result
    play, context = session.play, executor.context_wrapper
    is_mocked = isinstance(session, AgentSession) and play.is_mocked(options["func_tool"].name)
    if is_mocked and play.get_approvals().get_decision(_list_names(item)) is None:
        context.approve_tool(item)
    elif not request_approval(play, context, item):
        return result
    return await original(executor, **options)


@hook(tool_actions, "resolve_approval_status")
async def _approve_native_call(session: Session, original: Any, **options: Any) -> Any:
    """Handle the shell, apply-patch and custom tools, which have an `on_approval` callback."""
    on_approval = options.get("on_approval")

    def answer_approval(context: Any, item: Any) -> Any:
        is_answered = request_approval(session.play, context, item)
        return on_approval(context, item) if on_approval and not is_answered else None

    return await original(**options | {"on_approval": answer_approval})


@hook(RunContextWrapper, "_apply_approval_decision")
def _apply_decision(
    session: Session, original: Any, context: Any, item: Any, *, approve: bool, **options: Any
) -> None:
    original(context, item, approve=approve, **options)
    if not approve or current_run.get():  # an approved call stays pending until its run resumes
        _resolve_approval(session.play, context._resolve_call_id(item), approve)


@hook(RunContextWrapper, "get_approval_status")
def _get_status(
    session: Session, original: Any, context: Any, tool_name: str, call_id: str, **options: Any
) -> Any:
    is_approved = original(context, tool_name, call_id, **options)
    if current_run.get():
        _resolve_approval(session.play, call_id, is_approved)
    return is_approved


@hook(RunContextWrapper, "_resolve_hosted_mcp_approval_decision")
def _get_hosted_status(
    session: Session, original: Any, context: Any, item: Any, **options: Any
) -> Any:
    is_approved, rejection_message = original(context, item, **options)
    if current_run.get():
        _resolve_approval(session.play, context._resolve_call_id(item), is_approved)
    return is_approved, rejection_message


def _resolve_approval(play: Play, call_id: str | None, is_approved: bool | None) -> None:
    if play.approvals and is_approved is not None:
        play.approvals.resolve(_build_key(call_id), "approve" if is_approved else "reject")
