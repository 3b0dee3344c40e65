"""OpenAI's Responses API."""

from yarl import URL

from greenroom.models.base import Json, Reply, Request
from greenroom.models.openai import OpenAIModel
from greenroom.models.providers import append_path
from greenroom.models.replies import read_reply
from greenroom.models.schemas import AdaptedSchema
from greenroom.spec.trace import Usage


class OpenAIResponsesModel(OpenAIModel):
    def build_url(self) -> URL:
        return build_responses_url(self.base_url)

    def build_body(self, messages: list[dict[str, str]], schema: AdaptedSchema) -> Json:
        body = convert_chat_params(self.fields)
        body["input"] = [item for message in messages for item in convert_chat_message(message)]
        if schema.schema:
            output_format = {"name": "reply", "strict": schema.is_strict, "schema": schema.schema}
            body["text"] = body.get("text", {}) | {
                "format": {"type": "json_schema"} | output_format
            }
        return body

    def read_reply(self, body: Json, usage: Usage, request: Request) -> Reply:
        self.reject_truncated_prompt(usage, request)
        return _read_response(body, usage)


def build_responses_url(base_url: URL) -> URL:
    # Azure's older API has one Responses endpoint for all of its deployments.
    prefix, separator, _ = base_url.path.partition("/openai/deployments/")
    path = f"{prefix}/openai" if separator else base_url.path.rstrip("/").removesuffix("/responses")
    return append_path(base_url.with_path(path, keep_query=True), "/responses")


def _read_response(body: Json, usage: Usage) -> Reply:
    # Commentary precedes the answer, and would make a JSON reply invalid.
    items = [item for item in body["output"] if item.get("phase") != "commentary"]
    parts = (part for item in items if item["type"] == "message" for part in item["content"])
    refusal = next((part["refusal"] for part in parts if part["type"] == "refusal"), None)
    stop_reason = (body.get("incomplete_details") or {}).get("reason") or body.get("status")
    return read_reply(
        {"object": "response", "output": items},
        usage,
        abnormal_stop_reason=None if stop_reason == "completed" else stop_reason,
        refusal=refusal,
    )


def convert_chat_params(params: Json) -> Json:
    """Return `params` as the Responses API spells them. Its own spellings are kept."""
    body: Json = {"store": False} | params  # as in Chat Completions, the provider keeps no copy
    for name in ("max_tokens", "max_completion_tokens"):
        if name in body:
            body.setdefault("max_output_tokens", body.pop(name))
    if "reasoning_effort" in body:
        body["reasoning"] = {"effort": body.pop("reasoning_effort")} | body.get("reasoning", {})
    if "verbosity" in body:
        body["text"] = {"verbosity": body.pop("verbosity")} | body.get("text", {})
    if output_format := body.pop("response_format", None):
        body["text"] = {"format": _flatten(output_format, "json_schema")} | body.get("text", {})
    if isinstance(body.get("stream_options"), dict):  # a stream always ends with its usage
        options = {k: v for k, v in body.pop("stream_options").items() if k != "include_usage"}
        body |= {"stream_options": options} if options else {}
    if isinstance(body.get("tool_choice"), dict):
        body["tool_choice"] = _flatten(body["tool_choice"], "function")
    return body


def convert_chat_message(message: Json) -> list[Json]:
    """Return the input items for one Chat Completions message."""
    role, content = message.get("role"), message.get("content")
    if role is None:  # already an item
        return [message]
    if isinstance(content, list):
        content = _convert_content_parts(content, role)
    if role == "tool":
        output = {"call_id": message.get("tool_call_id"), "output": content or ""}
        return [{"type": "function_call_output"} | output]
    calls = [
        {"type": "function_call", "call_id": call.get("id")} | call["function"]
        for call in message.get("tool_calls") or ()
    ]
    return calls if calls and not content else [{"role": role, "content": content or ""}, *calls]


def _convert_content_parts(parts: list[Json], role: str) -> list[Json] | str:
    if role == "assistant":  # its parts would need the id of a stored response
        return "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    converted = []
    for part in parts:
        match part:
            case {"type": "text", "text": text}:
                part = {"type": "input_text", "text": text}
            case {"type": "image_url", "image_url": {"url": url} as image}:
                detail = image.get("detail", "auto")
                part = {"type": "input_image", "image_url": url, "detail": detail}
            case {"type": "file", "file": dict() as file}:
                part = {"type": "input_file"} | file
        converted.append(part)
    return converted


def _flatten(value: Json, key: str) -> Json:
    """Move the fields of `value[key]` up into `value`."""
    return {name: item for name, item in value.items() if name != key} | dict(value.get(key, {}))
