"""Recognizing the blocks of LangChain's agent middleware, whose hooks are a graph's nodes."""

import sys
from typing import Any, Literal

from greenroom.spec.trace import Guardrail
from greenroom.targets.frameworks.langgraph.values import list_messages
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play

_STAGES_BY_HOOK: dict[str, Literal["input", "output"]] = {
    "before_agent": "input",
    "before_model": "input",
    "after_model": "output",
}


def record_blocking_error(play: Play, node_name: str, state: Any, error: BaseException) -> None:
    """Record `error` as a block if PIIMiddleware raised it."""
    module = sys.modules.get("langchain.agents.middleware.pii")
    if module is None or not isinstance(error, module.PIIDetectionError):
        return
    stage: Any = _STAGES_BY_HOOK.get(node_name.rpartition(".")[2], "output")
    last_types = [message.type for message in list_messages(state)[-1:]]
    if node_name == "tools" or (stage == "input" and last_types == ["tool"]):
        stage = "tool"
    play.record_guardrail(Guardrail(f"PIIMiddleware[{error.pii_type}]", stage), error)


def record_blocking_update(play: Play, node_name: str, update: Any) -> None:
    """Record a middleware's `update` as a block if it ends the run or refuses a tool call."""
    middleware_name, _, hook_name = node_name.rpartition(".")
    if not middleware_name or hook_name not in _STAGES_BY_HOOK or not isinstance(update, dict):
        return
    stage, messages = _STAGES_BY_HOOK[hook_name], list_messages(update)
    refuses_call = any(message.type == "tool" and message.status == "error" for message in messages)
    if stage == "output" and refuses_call:
        play.record_guardrail(Guardrail(middleware_name, "tool"))
    elif update.get("jump_to") == "end" and (stage == "input" or messages):
        play.record_guardrail(Guardrail(middleware_name, stage))


def hook_auto_mode() -> None:
    """Hook AutoModeMiddleware, which blocks inside the tool node, if the user has imported it."""
    module = sys.modules.get("langchain.agents.middleware.auto_mode")
    if module and hasattr(module.AutoModeMiddleware, "_blocked_tool_message"):
        hook(module.AutoModeMiddleware, "_blocked_tool_message")(_record_blocked_call)


def _record_blocked_call(session: Session, original: Any, middleware: Any, *args: Any) -> Any:
    session.play.record_guardrail(Guardrail(middleware.name, "tool"))
    return original(middleware, *args)
