"""Writing a case and its trace out for the judge. Nothing is cut.

Whatever comes from a case or a target is written as JSON on one line, so that it cannot end its
own section, forge a step or pass for an instruction.
"""

from collections.abc import Iterable
from string import punctuation, whitespace
from typing import Any

from msgspec import UNSET

from greenroom.checks.base import Lacking
from greenroom.checks.texts import quote_for_judge
from greenroom.spec.eval import Case
from greenroom.spec.messages import read_transcript
from greenroom.spec.trace import (
    Approval,
    Attribute,
    Call,
    Guardrail,
    Handoff,
    Message,
    RaisedException,
    Step,
    Trace,
)
from greenroom.spec.values import is_blank, map_text, quoted


def inputs_of(case: Case, trace: Trace) -> dict[str, str]:
    """Return what the target was asked, as a section, if that is known."""
    if not is_blank(inputs := case.inputs) and not case.customer:
        is_one_text = isinstance(inputs, dict) and [type(v) for v in inputs.values()] == [str]
        return {
            "Input": quote_for_judge(*inputs.values()) if is_one_text else quote_for_judge(inputs)
        }
    asked = trace.said_by("user")
    return {"Input": " ".join(map(quote_for_judge, asked))} if asked else {}


def is_wordless(value: Any) -> bool:
    """Whether a value is empty but for punctuation, which judges are known to pass."""
    return is_blank(map_text(lambda text: text.strip(punctuation + whitespace + "…"), value))


def whole_story(case: Case, trace: Trace) -> dict[str, str]:
    """Return the sections that tell everything that the target was given, did and said."""
    replies = trace.said_by("assistant")
    has_outcome = trace.external_handoffs or trace.guardrails or trace.exception
    acted = has_outcome or ((trace.calls() or trace.handoffs) and not trace.conversation)
    if is_wordless([trace.output, replies]) and not acted:
        # A judge that is shown nothing can talk itself into a pass.
        raise Lacking("the target said nothing" + " and called no tool" * (not trace.calls()))
    setting = {
        "Known to the agent": case.data and quote_for_judge(case.data),
        "Time": case.now and f"{case.now:%A %Y-%m-%d %H:%M %Z}",
        "Earlier, not to be judged": _lines(read_transcript(case.history), None),
    }
    story = {} if is_blank(case.inputs) or case.customer else inputs_of(case, trace)
    story |= {title: text for title, text in setting.items() if text}
    if (lines := _lines(trace, trace.output)) or "tool" in trace.sight.kinds:
        story["Conversation" if replies else "Steps"] = lines or "none"
    if not replies or not (trace.conversation or trace.output == replies[-1]):
        story["Agent's output"] = quote_for_judge(trace.output)
    return story


def _lines(steps: Iterable[Step], output: Any) -> str:
    return "".join(f"\n{line}" for step in steps if (line := _line(step, output)))


def _line(step: Step, output: Any) -> str | None:
    if isinstance(step, Message):
        speaker = {"user": "User", "assistant": "Agent"}.get(step.role, "System")
        return f"{speaker}: {quote_for_judge(step.content)}"
    if isinstance(step, Handoff) and step.agent:
        return f"[Agent passed control internally to its sub-agent {quoted(step.agent)}]"
    if isinstance(step, Handoff):
        return f"[Agent handed the conversation to {quoted(str(step))[1:-1]}]"
    if isinstance(step, Attribute):
        return f"[Agent set the attribute {quoted(step.name)} to {quote_for_judge(step.value)}]"
    if isinstance(step, Guardrail):
        return f"[Agent refused: its guardrail {quoted(str(step))[1:-1]}]"
    if isinstance(step, Approval):
        arguments = "" if step.args is UNSET else f" with {quote_for_judge(step.args)}"
        return f"[Agent asked for approval{arguments}: {quoted(str(step))[1:-1]}]"
    if isinstance(step, RaisedException):
        return f"[Agent raised {quoted(str(step))}]"
    if not isinstance(step, Call):
        return None
    if step.error:
        result = f", which failed: {quote_for_judge(step.error)}"
    elif step.output is UNSET or (step.kind != "tool" and _is_part_of(step.output, output)):
        result = ""
    else:
        result = f", which returned {quote_for_judge(step.output)}"
    name = quoted(step.name)[1:-1]
    if step.kind == "tool":
        given = (
            "arguments that were not recorded" if step.args is UNSET else quote_for_judge(step.args)
        )
        return f"[Agent called the tool {name} with {given}{result}]"
    return f"[Agent ran the {step.kind} {name}{result}]"


def _is_part_of(part: Any, output: Any) -> bool:
    are_texts = isinstance(part, str) and isinstance(output, str)
    return bool(part == output or (are_texts and f"\n\n{part}\n\n" in f"\n\n{output}\n\n"))
