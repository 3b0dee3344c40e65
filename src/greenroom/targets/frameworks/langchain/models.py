"""Recording chat model calls, and the tool calls that no LangChain tool executes.

The callback managers are hooked because a callback handler would slow every step of a graph.
"""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.callbacks import (
    AsyncCallbackManager,
    AsyncCallbackManagerForLLMRun,
    CallbackManager,
    CallbackManagerForLLMRun,
)

from greenroom.spec.errors import MockError
from greenroom.spec.messages import read_messages
from greenroom.spec.trace import ToolCall, Unobserved
from greenroom.targets.frameworks.base import note_usage
from greenroom.targets.frameworks.langchain.tools import get_tool_registry
from greenroom.targets.frameworks.langchain.values import to_json
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play

# The calls to unknown tools that a model requested and no message has answered, by id, each with
# the trace's length at the time of the request.
_requested_calls: WeakKeyDictionary[Play, dict[str, tuple[Any, int]]] = WeakKeyDictionary()


def record_dispatched_calls(session: Session, messages: Iterable[Any]) -> None:
    """Record the calls that the user's code dispatched to plain functions, from their results."""
    play = session.play
    if not (requested_calls := _requested_calls.get(play)):
        return
    recorded_steps = list(play.trace.steps)
    for message in messages:
        if message.type != "tool" or message.tool_call_id not in requested_calls:
            continue
        call, start_index = requested_calls.pop(message.tool_call_id)
        name, arguments = call["name"], to_json(call["args"])
        if name in get_tool_registry(session).known_names or any(
            isinstance(step, ToolCall) and (step.name == name or step.args == arguments != {})
            for step in recorded_steps[start_index:]
        ):
            continue
        if message.status != "error":
            play.begin("tool", name, arguments).output = to_json(message.content)
        elif name in (play.trace.sight.names or {}).get("tool", ()):
            play.begin("tool", name, arguments).error = str(message.text)
        else:  # the model invented the name
            continue
        _require_unmocked(play, name, "your own code", "Mark its function with @greenroom.tool.")


def _require_unmocked(play: Play, tool_name: str, executor: str, fix: str) -> None:
    if play.is_mocked(tool_name):
        message = f"the mocked tool {tool_name} was run by {executor}, where no mock applies. {fix}"
        raise play.broken(MockError(message))


def has_requested_calls(play: Play) -> bool:
    return bool(_requested_calls.get(play))


def discard_requested_calls(play: Play, messages: Iterable[Any]) -> None:
    """Forget the calls that `messages` answer, because nothing was executed for them."""
    if requested_calls := _requested_calls.get(play):
        for message in messages:
            requested_calls.pop(getattr(message, "tool_call_id", ""), None)


def _record_request(
    session: Session, original: Any, manager: Any, serialized: Any, messages: Any, *a: Any, **k: Any
) -> Any:
    for prompt in messages:
        record_dispatched_calls(session, prompt)
    return original(manager, serialized, messages, *a, **k)


def _record_response(session: Session, original: Any, run: Any, response: Any, **k: Any) -> Any:
    play = session.play
    generation = next((choices[0] for choices in response.generations if choices), None)
    message = getattr(generation, "message", None)
    _record_usage(play, run, message)
    if message is not None and not play.over:
        _record_provider_calls(play, message)
    for call in getattr(message, "tool_calls", ()):
        if call["id"] and call["name"] not in get_tool_registry(session).known_names:
            _requested_calls.setdefault(play, {})[call["id"]] = call, len(play.trace.steps)
    return original(run, response, **k)


def _record_provider_calls(play: Play, message: Any) -> None:
    """Record the tools that the provider ran, which are in the content and not in `tool_calls`."""
    tool_outputs = message.additional_kwargs.get("tool_outputs")
    if isinstance(message.content, str) and not tool_outputs:
        return
    fields = {"content": message.content, "additional_kwargs": {"tool_outputs": tool_outputs}}
    client_calls = (
        *getattr(message, "tool_calls", ()),
        *getattr(message, "invalid_tool_calls", ()),
    )
    client_names = {call["name"] for call in client_calls}
    for step in read_messages({"type": "ai", **fields}):
        if isinstance(step, Unobserved):
            play.record_unobserved(step.reason, *step.kinds)
        elif isinstance(step, ToolCall) and step.name not in client_names:
            call = play.begin("tool", step.name, step.args)
            call.output, call.error = step.output, step.error
            _require_unmocked(play, step.name, "the model's provider", "Remove the mock.")


def _record_usage(play: Play, run: Any, message: Any) -> None:
    usage = getattr(message, "usage_metadata", None) or {}
    input_details = usage.get("input_token_details") or {}
    model_names = (
        getattr(message, "response_metadata", {}).get("model_name"),
        *map(run.metadata.get, ("ls_model_name", "ls_provider")),
    )
    note_usage(
        play,
        next(filter(None, model_names), None),
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        cached_input_tokens=input_details.get("cache_read"),
        cache_write_tokens=input_details.get("cache_creation"),
    )


hook(CallbackManager, "on_chat_model_start")(_record_request)
hook(AsyncCallbackManager, "on_chat_model_start")(_record_request)
hook(CallbackManagerForLLMRun, "on_llm_end")(_record_response)
hook(AsyncCallbackManagerForLLMRun, "on_llm_end")(_record_response)
