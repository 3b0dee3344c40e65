"""Tell the steps that only returned messages show from those that were recorded as they ran."""

from msgspec import UNSET

from greenroom.spec.trace import Approval, Guardrail, Handoff, Message, Step, ToolCall


def list_new_steps(steps: list[Step], recorded: list[Step]) -> list[Step]:
    """Return `steps` without messages, and without those that `recorded` has."""
    unmatched = list(recorded)
    return [s for s in steps if not (isinstance(s, Message) or _pop_duplicate(s, unmatched))]


def _pop_duplicate(step: Step, recorded: list[Step]) -> bool:
    """Return whether a decorator or hook recorded `step`, and remove that one from `recorded`."""
    matches = [other for other in recorded if _is_same_event(step, other)]
    if not matches:
        return False
    if isinstance(step, Approval):  # the recorded one must still match the call that it was for
        return True
    matches.sort(key=lambda match: match.kind != step.kind)
    arguments = getattr(step, "args", UNSET)
    recorded.remove(
        next((m for m in matches if getattr(m, "args", UNSET) == arguments), matches[0])
    )
    return True


def _is_same_event(step: Step, recorded: Step) -> bool:
    if isinstance(step, Approval):
        return isinstance(recorded, Approval) and recorded.name == step.name
    if not isinstance(step, ToolCall):
        return step == recorded
    # A framework's messages also list the calls that it did not execute as tools.
    if isinstance(recorded, Approval):
        return recorded.name == step.name and recorded.decision in (None, "reject")
    if isinstance(recorded, Handoff):
        return bool(recorded.agent) and step.name.startswith("transfer_")
    if isinstance(recorded, Guardrail):
        return recorded.stage == "tool"
    return isinstance(recorded, ToolCall) and recorded.name == step.name
