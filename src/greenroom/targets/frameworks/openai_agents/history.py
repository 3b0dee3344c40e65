"""The input items that an agent gets in each turn of a conversation."""

from typing import Any

from agents import InputGuardrailTripwireTriggered, ToolCallItem, ToolCallOutputItem

from greenroom.spec.messages import read_transcript
from greenroom.spec.trace import Message, ToolCall
from greenroom.spec.values import as_text
from greenroom.targets.frameworks.base import Messages


def build_input_items(messages: Messages) -> list[Any]:
    items: list[Any] = []
    for index, step in enumerate(read_transcript(messages)):
        if isinstance(step, Message):
            items.append({"role": step.role, "content": step.content})
        elif isinstance(step, ToolCall):
            call = {"call_id": f"call_{index}"}
            items += [
                call
                | {"type": "function_call", "name": step.name, "arguments": as_text(step.args)},
                call | {"type": "function_call_output", "output": as_text(step.output or "")},
            ]
    return items


def get_history_after_block(agent: Any, items: list[Any], error: Any) -> tuple[Any, list[Any]]:
    """Return the next turn's agent and history, after a run on `items` raised a tripwire `error`.

    What was blocked is left out. Completed calls stay, so that the agent does not repeat them.
    """
    if isinstance(error, InputGuardrailTripwireTriggered):
        return agent, items[:-1]
    if (run_data := error.run_data) is None:
        return agent, items
    run_items = (i for i in run_data.new_items if isinstance(i, ToolCallItem | ToolCallOutputItem))
    new_items: list[Any] = [item.to_input_item() for item in run_items]
    completed_ids = {i["call_id"] for i in new_items if i["type"] == "function_call_output"}
    # With its `id`, a call would need the reasoning item that preceded it.
    completed_items = [
        {key: value for key, value in item.items() if key != "id"}
        for item in new_items
        if item.get("call_id") in completed_ids
    ]
    return run_data.last_agent, [*items, *completed_items]
