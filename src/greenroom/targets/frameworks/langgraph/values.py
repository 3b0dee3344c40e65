"""Reading a graph's states and updates, and the structure of its nodes."""

from collections.abc import Collection, Iterator
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel
from langgraph.types import Command

from greenroom.spec.messages import get_reply_text, read_messages
from greenroom.spec.trace import Message
from greenroom.targets.frameworks.langchain.values import has_type, to_json

# A node's input holds the whole conversation, so a trace that kept it all would grow as its square.
_MAX_INPUT_MESSAGES = 20


def convert_node_input(state: Any) -> Any:
    if hasattr(state, "__dict__") and not isinstance(state, dict):
        state = vars(state)
    if not isinstance(state, dict):
        return {"input": to_json(state)}
    if isinstance(messages := state.get("messages"), list):
        state = state | {"messages": messages[-_MAX_INPUT_MESSAGES:]}
    return to_json(state)


def list_messages(value: Any) -> list[Any]:
    """Return the message objects in a state, an update, a Command, or a list of those."""
    if has_type(value, BaseMessage):
        return [value]
    if isinstance(value, list):
        return [message for item in value for message in list_messages(item)]
    if isinstance(value, Command):
        return list_messages(value.update)
    if isinstance(value, dict) and "role" in value:
        try:
            return convert_to_messages([value])
        except (ValueError, KeyError, TypeError, NotImplementedError):
            return []
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return list_messages(fields["messages"]) if "messages" in fields else []


def list_pending_calls(state: Any) -> list[Any]:
    """Return the tool calls that the latest model message in `state` has no results for."""
    if isinstance(state, dict) and "tool_call" in state:  # a Send to a ToolNode
        return [state["tool_call"]]
    if isinstance(state, list) and all(isinstance(item, dict) and "args" in item for item in state):
        return state
    answered_ids = set()
    for message in reversed(list_messages(state)):
        if message.type != "tool":
            calls = getattr(message, "tool_calls", ())
            return [call for call in calls if call["id"] not in answered_ids]
        answered_ids.add(message.tool_call_id)
    return []


def iter_runnables(bound: Any) -> Iterator[Any]:
    """Yield a node's runnable and those that it wraps, but not the inside of a subgraph."""
    yield bound
    if not has_type(bound, Pregel):
        fields = vars(bound)
        for child in (fields.get("bound"), fields.get("runnable"), *_get_steps(bound)):
            if has_type(child, Runnable):
                yield from iter_runnables(child)


def _get_steps(runnable: Any) -> list[Any]:
    steps: list[Any] = runnable.steps if hasattr(type(runnable), "steps") else []
    return steps


def get_node_tools(bound: Any) -> dict[str, Any]:
    """Return the tools, by name, of the ToolNode that a node's runnable is or wraps."""
    for runnable in iter_runnables(bound):
        if hasattr(type(runnable), "tools_by_name"):
            return dict(runnable.tools_by_name)
    return {}


def read_reply(state: Any, direct_tool_names: Collection[str]) -> Any:
    """Return a chat graph's last words to the user, which may be a `return_direct` tool's."""
    if state.get("structured_response") is not None:
        return state["structured_response"]
    messages = state.get("messages", [])
    for entry in reversed(messages if isinstance(messages, list) else [messages]):
        for message in list_messages(entry) if direct_tool_names else ():
            if message.type == "tool" and message.name in direct_tool_names and message.text:
                return str(message.text)
        steps = read_messages(entry, raise_on_failure=True)
        if any(isinstance(step, Message) and step.role == "user" for step in steps):
            break
        if text := get_reply_text(steps):
            return text
    return ""
