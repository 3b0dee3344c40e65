"""One response of an OpenAI-compatible endpoint, and the message that repeats it to the model."""

from typing import Any, NamedTuple

from msgspec import UNSET

from greenroom.models.base import Json
from greenroom.models.usage import read_openai_usage
from greenroom.spec.messages import FailedReplyError, get_reply_text, read_messages, read_stream
from greenroom.spec.trace import Message, Step, ToolCall
from greenroom.spec.values import as_text
from greenroom.targets.remote.completions import read_completion
from greenroom.targets.remote.streams import Events, Unreadable

# Holds a response's output items, reasoning included, in the message that stands for them.
RESPONSE_ITEMS_KEY = "greenroom_response_items"
# DeepSeek and OpenRouter refuse a tool loop whose earlier messages lack these.
_REASONING_TEXT_KEYS = ("reasoning_content", "reasoning")
_REASONING_DETAILS_KEY = "reasoning_details"


class ModelTurn(NamedTuple):
    text: str
    calls: list[Json]  # for the client to answer, in the form of Chat Completions
    steps: list[Step]  # the usage, calls that the provider ran, and whatever was unreadable
    hidden_fields: Json  # of the assistant's message, which the model needs to be sent again

    def build_message(self, includes_calls: bool) -> Json:
        """Return the assistant's message for later requests. Omit calls that get no answer."""
        message: Json = {"role": "assistant", "content": self.text}
        if includes_calls:
            message |= {"content": self.text or None, "tool_calls": self.calls}
        return message | self.hidden_fields if includes_calls or not self.calls else message


def read_chat_turn(events: Events, model_name: str, has_tools: bool) -> ModelTurn:
    text, calls, steps = read_completion(events, model_name)
    # Without tools, some servers refuse a message that carries its reasoning.
    return ModelTurn(text, calls, steps, _collect_reasoning(events) if has_tools or calls else {})


def read_responses_turn(events: Events, model_name: str) -> ModelTurn:
    response = _get_final_response(events)
    try:
        if events.streamed:
            steps = read_stream(events.items)
        else:
            steps = read_messages(response | {"object": "response"}, raise_on_failure=True)
    except FailedReplyError as failure:
        raise Unreadable(failure.reason) from None
    items = response["output"]
    # An agent behind this API lists the calls that it ran itself, each with its output.
    answered_ids = [i.get("call_id") for i in items if i.get("type") == "function_call_output"]
    calls = [
        _convert_function_call(item)
        for item in items
        if item.get("type") == "function_call" and item.get("call_id") not in answered_ids
    ]
    client_names = {call["function"]["name"] for call in calls}
    text = get_reply_text(steps)
    if not text.strip() and not calls:
        raise Unreadable("gave no answer", items)
    other_steps = [
        step
        for step in steps
        if not isinstance(step, Message) and not _is_unanswered_call(step, client_names)
    ]
    usage = read_openai_usage(response, str(response.get("model") or model_name))
    return ModelTurn(text, calls, [usage, *other_steps], {RESPONSE_ITEMS_KEY: items})


def _get_final_response(events: Events) -> Json:
    """Return the response object, with its complete output items."""
    bodies = [event for event in events.items if isinstance(event, dict)]
    if events.streamed and any(str(body.get("type")).startswith("response.") for body in bodies):
        responses = (body.get("response") for body in reversed(bodies))
        response = next((response for response in responses if isinstance(response, dict)), {})
        # Some servers leave the items out of the last event.
        items = [b.get("item") for b in bodies if b.get("type") == "response.output_item.done"]
        response = response | {"output": response.get("output") or items}
    else:
        response = bodies[0] if bodies else {}
    output = response.get("output")
    if not isinstance(output, list) or not all(isinstance(item, dict) for item in output):
        raise Unreadable("sent something that is not a Responses API response", events.items)
    return response


def _convert_function_call(item: Json) -> Json:
    function = {
        "name": as_text(item.get("name") or ""),
        "arguments": as_text(item.get("arguments") or {}),
    }
    return {"id": item.get("call_id"), "type": "function", "function": function}


def _is_unanswered_call(step: Step, names: set[str]) -> bool:
    """Return whether `step` is a call for the client to answer, not one that the provider ran."""
    return (
        isinstance(step, ToolCall)
        and step.name in names
        and step.output is UNSET
        and not step.error
    )


def _collect_reasoning(events: Events) -> Json:
    """Return the reasoning fields of a chat completion, joined if it was streamed."""
    fields: Json = {}
    for event in events.items:
        choices = event.get("choices") if isinstance(event, dict) else None
        for choice in (choices or [])[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            for key in _REASONING_TEXT_KEYS:
                if isinstance(text := message.get(key), str):
                    fields[key] = fields.get(key, "") + text
            for detail in message.get(_REASONING_DETAILS_KEY) or ():
                details = fields.setdefault(_REASONING_DETAILS_KEY, [])
                if not (events.streamed and details and _extend_detail(details[-1], detail)):
                    details.append(detail)
    return fields


def _extend_detail(previous: Any, fragment: Any) -> bool:
    """Append `fragment` to `previous` if it continues that block of reasoning."""
    if not isinstance(previous, dict) or not isinstance(fragment, dict):
        return False
    text_key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
        fragment.get("type", "")
    )
    is_same_block = all(previous.get(key) == fragment.get(key) for key in ("type", "index"))
    if not text_key or not is_same_block or previous.get("signature"):
        return False
    text = (previous.get(text_key) or "") + (fragment.get(text_key) or "")
    previous |= {key: value for key, value in fragment.items() if value} | {text_key: text}
    return True
