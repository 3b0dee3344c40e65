"""OpenAI's chat format, which hosted servers and the embedded model both speak."""

from greenroom.models.base import Json, Reply
from greenroom.models.replies import read_reply
from greenroom.spec.trace import Usage


def build_chat_body(messages: list[dict[str, str]], schema: Json | None, is_strict: bool) -> Json:
    body: Json = {"messages": messages}
    if schema:
        output_format = {"name": "reply", "strict": is_strict, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": output_format}
    return body


def read_chat(body: Json, usage: Usage, may_be_cut: bool = False) -> Reply:
    choice = body["choices"][0]
    message, stop_reason = choice["message"], choice.get("finish_reason")
    is_complete = stop_reason == "stop" or (may_be_cut and stop_reason == "length")
    return read_reply(
        {"role": "assistant", "content": message.get("content")},
        usage,
        abnormal_stop_reason=None if is_complete else stop_reason,
        refusal=message.get("refusal"),
    )
