"""Adds the steps in a target's returned messages to the trace, and finds its reply in them."""

from typing import Any

from greenroom.spec.messages import get_last_turn, get_reply_text, is_message, read_messages
from greenroom.spec.messages.deduplication import list_new_steps
from greenroom.spec.trace import Approval, Message, Sight, Step, ToolCall
from greenroom.spec.values import leaves
from greenroom.targets.play import Play


def record_reported_steps(steps: list[Step], play: Play, shows_all_tools: bool) -> None:
    """Record this turn's `steps`, except messages and what the trace has already.

    `shows_all_tools` says that the absence of calls from `steps` is an observation too.
    """
    steps = _drop_earlier_turns(steps, play)
    new_steps = list_new_steps(steps, _list_recorded_steps(play))
    new_steps = [step for step in new_steps if not _was_stopped_by_framework(step, play)]
    play.trace.steps += new_steps
    new_names = [step.name for step in new_steps if isinstance(step, ToolCall)]
    if shows_all_tools or new_names:
        _add_tools_to_sight(new_names, play)
    for name in new_names:
        play.require_tool_allowed(name)


def read_turn_reply(value: Any, play: Play) -> str:
    """Return what the customer sees of a target's answer to one message."""
    if isinstance(value, str):
        return value
    steps = read_messages(value, raise_on_failure=True)
    if is_message(value) or any(not isinstance(step, Message) for step in steps):
        record_reported_steps(steps, play, shows_all_tools=False)
    if value is not None:
        play.trace.raw_output = value
    return get_reply_text(steps)


def _list_recorded_steps(play: Play) -> list[Step]:
    """Return this turn's steps, and earlier hooked ones, which a resumed run lists again."""
    steps = play.trace.steps
    last_turn = get_last_turn(steps)
    earlier_steps = steps[: len(steps) - len(last_turn)]
    hooked = (s for s in earlier_steps if isinstance(s, ToolCall | Approval))
    return [*last_turn, *(step for step in hooked if step.name in play.declared_names)]


def _was_stopped_by_framework(step: Step, play: Play) -> bool:
    """Return whether `step` is an error for a tool that a hook would have seen run, but did not."""
    return isinstance(step, ToolCall) and bool(step.error) and step.name in play.declared_names


def _drop_earlier_turns(steps: list[Step], play: Play) -> list[Step]:
    """Return the steps after the message that the target was given, if it returned that too.

    Other user messages do not end a turn, because an agent's own loop may write them.
    """
    indexes = [i for i, s in enumerate(steps) if isinstance(s, Message) and s.role == "user"]
    if not indexes:
        return steps
    given_texts = play.trace.said_by("user")[-1:] or [
        leaf for _, leaf in leaves(play.inputs) if isinstance(leaf, str)
    ]
    for index in reversed(indexes):
        if getattr(steps[index], "content", None) in given_texts:
            return steps[index + 1 :]
    # The target has wrapped the message in a prompt of its own.
    return steps[indexes[-1] + 1 :] if play.trace.conversation else steps


def _add_tools_to_sight(new_names: list[str], play: Play) -> None:
    sight = play.trace.sight
    names = sight.names
    if names and not set(names.get("tool", new_names)).issuperset(new_names):
        # The target has tools that were not discovered, so no name can be ruled out.
        names = {kind: known for kind, known in names.items() if kind != "tool"}
    if "tool" not in sight.kinds or names is not sight.names:
        play.trace.sight = Sight(frozenset(sight.kinds | {"tool"}), names, sight.incomplete)
