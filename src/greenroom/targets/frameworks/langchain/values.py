"""Converting LangChain's messages, and LangGraph's states and commands, to JSON."""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.messages.tool import ToolOutputMixin

from greenroom.spec.values import as_text, snapshot

_ROLES = {"human": "user", "ai": "assistant"}


def has_type(value: Any, cls: type) -> bool:
    return cls in type(value).__mro__  # isinstance would initialize a lazy proxy


def is_command(value: Any) -> bool:
    """Return whether `value` is LangGraph's Command, without importing LangGraph."""
    return has_type(value, ToolOutputMixin) and hasattr(type(value), "PARENT")


def list_commands(output: Any) -> list[Any]:
    if type(output) in (dict, str):
        return []
    return list(filter(is_command, output if isinstance(output, list) else [output]))


def list_destinations(goto: Any) -> list[Any]:
    """Return the node names in `goto`: a name, a Send, or a sequence of those."""
    destinations = goto if isinstance(goto, list | tuple) else [goto]
    return [getattr(destination, "node", destination) for destination in destinations]


def to_json(value: Any) -> Any:
    """Return a state, an update or a result as JSON, with messages in short."""
    value_type = type(value)
    if value_type is str and value.isascii():
        return value
    if value_type is dict:
        return {as_text(key): to_json(item) for key, item in value.items()}
    if value_type is list or value_type is tuple:
        return list(map(to_json, value))
    if BaseMessage in value_type.__mro__:
        return _convert_message(vars(value))
    if is_command(value):
        names = list_destinations(value.goto)
        update = to_json(value.update or {})
        route = {"goto": names[0] if len(names) == 1 else names} if names else {}
        return (update if isinstance(update, dict) else {"update": update}) | route
    return snapshot(value)


def _convert_message(fields: dict[str, Any]) -> dict[str, Any]:
    role = _ROLES.get(fields["type"], fields["type"])
    message = {"role": role, "content": to_json(fields["content"])}
    if calls := fields.get("tool_calls"):
        message["tool_calls"] = [
            {"id": call["id"], "name": call["name"], "args": to_json(call["args"])}
            for call in calls
        ]
    elif role == "tool":
        message["name"], message["tool_call_id"] = fields["name"], fields["tool_call_id"]
    return message
