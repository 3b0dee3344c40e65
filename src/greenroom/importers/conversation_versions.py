"""Tell another export of a stored conversation from a different conversation with the same id."""

from msgspec import UNSET
from msgspec.structs import replace

from greenroom.spec.cells import from_json
from greenroom.spec.recording import Recording
from greenroom.spec.trace import Handoff, Message, Step, ToolCall
from greenroom.utils.redaction import is_equal_when_redacted


def is_same_conversation(stored: Recording, imported: Recording) -> bool:
    """Return whether one of the two is the other, or a longer export of it."""
    if stored.started and imported.started:
        if stored.started != imported.started:
            return False
    elif not all(
        is_equal_when_redacted(stored.data[key], imported.data[key])
        for key in stored.data.keys() & imported.data.keys()
    ):
        return False
    return is_extended_by(stored, imported) or is_extended_by(imported, stored)


def is_extended_by(shorter: Recording, longer: Recording) -> bool:
    """Return whether `longer` starts with the messages of `shorter`, and has all of its steps."""
    remaining = iter(longer.trace)
    for step in shorter.trace:
        for candidate in remaining:
            if _is_step_extended_by(step, candidate):
                break
            if isinstance(step, Message) and isinstance(candidate, Message):
                return False
        else:
            return False
    return True


def merge_conversations(stored: Recording, imported: Recording) -> Recording:
    """Return the longer export of one conversation, with the metadata of both."""
    if not is_extended_by(stored, imported):
        return stored
    longer = imported
    if is_extended_by(imported, stored):
        longer = replace(stored, sight=imported.sight if imported.sight.kinds else stored.sight)
    return replace(
        longer,
        name=imported.name,
        id=stored.id,
        started=imported.started or stored.started,
        data=stored.data | imported.data,
        tags=imported.tags or stored.tags,
        redactions=stored.redactions,
    )


def _is_step_extended_by(step: Step, later: Step) -> bool:
    if isinstance(step, Handoff):  # its team is the current assignee, which can change
        return isinstance(later, Handoff)
    is_unfinished_call = isinstance(step, ToolCall) and step.output is UNSET and not step.error
    if is_unfinished_call and isinstance(later, ToolCall):
        later = replace(later, output=UNSET, error=None)
    return is_equal_when_redacted(_decode_output(step), _decode_output(later))


def _decode_output(step: Step) -> Step:
    """Version 0.1.0 stored a tool's JSON output as text."""
    return replace(step, output=from_json(step.output)) if isinstance(step, ToolCall) else step
