"""Recording blocks: by a provider's content filter, a hook, or a guardrail of the harness."""

import sys
from types import FrameType
from typing import Any, Literal

from pydantic_ai._telemetry import RunInstrumentation
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ContentFilterError, SkipModelRequest, SkipToolExecution

from greenroom.spec.trace import Guardrail
from greenroom.targets.frameworks import session as session_module
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play

Stage = Literal["input", "output", "tool"]

CONTENT_FILTER = "content_filter"
_HARNESS_PACKAGE = "pydantic_ai_harness"
_ATTRIBUTE_PREFIX = "pydantic_ai.guardrail."
_STAGES_BY_DIRECTION: dict[str, Stage] = {
    "input": "input",
    "output": "output",
    "stream": "output",
    "tool args": "tool",
    "tool result": "tool",
}
_STAGES_BY_ERROR: dict[str, Stage] = {
    "InputBlocked": "input",
    "OutputBlocked": "output",
    "ToolBlocked": "tool",
}


def record_blocking_error(play: Play, error: BaseException, earlier_count: int) -> None:
    """Record `error` if it signals a block. The run began after `earlier_count` blocks."""
    if play.is_guardrail_error(error):
        return
    blocks = play.trace.guardrails[earlier_count:]
    exceptions = sys.modules.get(f"{_HARNESS_PACKAGE}.guardrails")
    if isinstance(error, ContentFilterError):
        step = Guardrail(CONTENT_FILTER)
        is_recorded = step in blocks
    elif exceptions and isinstance(error, exceptions.GuardrailError):
        class_names = (cls.__name__ for cls in type(error).__mro__)
        stage = next(filter(None, map(_STAGES_BY_ERROR.get, class_names)), None)
        step = Guardrail(type(error).__name__, stage)
        is_recorded = any(block.stage == stage == "output" for block in blocks)
    else:
        return
    if is_recorded:
        play.register_guardrail_error(error)
    else:
        play.record_guardrail(step, error)


@hook(RunInstrumentation, "record_decision")
def _record_decision(session: Session, original: Any, /, *args: Any, **options: Any) -> None:
    attributes = options.get("attributes") or {}
    if attributes.get(f"{_ATTRIBUTE_PREFIX}action") == "block":
        name = str(attributes.get(f"{_ATTRIBUTE_PREFIX}guard", "guardrail")).rpartition(".")[2]
        stage = _STAGES_BY_DIRECTION.get(attributes.get(f"{_ATTRIBUTE_PREFIX}direction", ""))
        session.play.record_guardrail(Guardrail(name, stage))
    original(*args, **options)


def _record_skip(
    session: Session, original: Any, error: Any, /, *args: Any, **options: Any
) -> None:
    original(error, *args, **options)
    frame: FrameType | None = sys._getframe(1)
    while frame and (
        frame.f_globals is vars(session_module) or frame.f_locals.get("self") is error
    ):
        frame = frame.f_back
    assert frame
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    if package in ("pydantic_ai", _HARNESS_PACKAGE):  # their blocks are recorded as decisions
        return
    owner = frame.f_locals.get("self")
    name = type(owner).__name__ if isinstance(owner, AbstractCapability) else frame.f_code.co_name
    stage: Stage = "input" if isinstance(error, SkipModelRequest) else "tool"
    session.play.record_guardrail(Guardrail(name, stage, is_inferred=True))


# The framework catches these two in many places, so they are recorded where they are created.
for _exception_class in (SkipModelRequest, SkipToolExecution):
    hook(_exception_class, "__init__")(_record_skip)
