"""Reading the steps that an agent reports."""

from typing import Any, get_args

import msgspec
from msgspec import UNSET

from greenroom.spec.cells import from_json
from greenroom.spec.config import Kind
from greenroom.spec.messages import read_messages
from greenroom.spec.trace import Call, Handoff, Step, ToolCall
from greenroom.spec.values import as_text
from greenroom.targets.play import Play
from greenroom.targets.remote.streams import Unreadable

CALLS = ("tool", "node", "procedure")
_SPELLINGS = {
    "name": ("name", "tool", "tool_name", "toolName"),
    "args": ("args", "arguments", "input", "inputs", "parameters", "params"),
    "output": ("output", "result"),
}


def read_step(entry: Any) -> Step:
    """Read one of the protocol's steps."""
    if not isinstance(entry, dict) or entry.get("kind") not in get_args(Kind):
        raise Unreadable(f"sent a step whose 'kind' is none of {', '.join(get_args(Kind))}", entry)
    # Many languages write null for what is not set.
    fields = {k: v for k, v in entry.items() if v is not None or k in ("output", "value")}
    if fields["kind"] in CALLS:
        for key, spellings in _SPELLINGS.items():
            fields[key] = next((fields[s] for s in spellings if s in fields), UNSET)
        if fields["args"] is not UNSET or not entry.keys().isdisjoint(_SPELLINGS["args"]):
            fields["args"] = from_json(fields["args"] or {})
        if error := fields.pop("error", None):
            fields |= {"error": as_text(error), "output": UNSET}
    if isinstance(fields.get("cost"), float):  # msgspec refuses one that keeps its digits
        fields["cost"] = float(fields["cost"])
    try:
        step: Step = msgspec.convert({k: v for k, v in fields.items() if v is not UNSET}, Step)
    except msgspec.ValidationError as error:
        raise Unreadable(f"sent a step that cannot be read ({error})", entry) from None
    return step


def read_tool_call(entry: Any) -> Step:
    """Read a call as any API lists it: a name, an object, or a vendor's part."""
    if isinstance(entry, dict) and entry.keys().isdisjoint(("function", *_SPELLINGS["name"])):
        calls = [step for step in read_messages([entry]) if isinstance(step, ToolCall)]
        if len(calls) == 1:
            return calls[0]
    fields = entry if isinstance(entry, dict) else {"name": entry}
    if isinstance(function := fields.get("function"), dict):
        fields = fields | function
    return read_step(fields | {"kind": "tool"})


def read_handoff(value: Any) -> list[Step]:
    """Read true, false, a team's name, or an object with a `team` or a `workflow`."""
    word = str(value).strip().lower()
    if not value or word in ("false", "none", "null"):
        return []
    if word == "true":
        return [Handoff()]
    if isinstance(value, dict) and value.keys() & {"team", "workflow"}:
        return [read_step(value | {"kind": "handoff"})]
    if isinstance(value, str):
        return [Handoff(team=value)]
    raise Unreadable("sent a handoff that is not true, false, a team or a workflow", value)


def record(step: Step, play: Play) -> None:
    if not isinstance(step, Call):
        play.trace.steps.append(step)
        return
    with play.within(step.kind, step.name, step.args) as call:  # it may be inside a workflow
        call.output, call.error, call.mocked = step.output, step.error, step.mocked
        call.within += step.within
