"""Anthropic's Messages API."""

from yarl import URL

from greenroom.models.base import Json, Reply, Request
from greenroom.models.hosted import HostedModel
from greenroom.models.replies import read_reply
from greenroom.models.schemas import AdaptedSchema, adapt_for_anthropic
from greenroom.models.usage import read_anthropic_usage
from greenroom.spec.trace import Usage


class AnthropicModel(HostedModel):
    provider = "anthropic"

    def build_url(self) -> URL:
        prefix = self.base_url.path.rstrip("/").removesuffix("/v1")
        return self.base_url.with_path(f"{prefix}/v1/messages", keep_query=True)

    def adapt_schema(self, schema: Json) -> AdaptedSchema:
        return adapt_for_anthropic(schema)

    def build_body(self, messages: list[dict[str, str]], schema: AdaptedSchema) -> Json:
        turns = [message for message in messages if message["role"] != "system"]
        system = [message["content"] for message in messages if message["role"] == "system"]
        body: Json = {"max_tokens": 8192, **self.fields, "messages": turns}  # a cap is required
        if system:
            body["system"] = "\n\n".join(system)
        if schema.schema:
            output_format = {"type": "json_schema", "schema": schema.schema}
            body["output_config"] = {**body.get("output_config", {}), "format": output_format}
        return body

    def read_usage(self, body: Json, model_name: str) -> Usage:
        return read_anthropic_usage(body, model_name)

    def read_reply(self, body: Json, usage: Usage, request: Request) -> Reply:
        stop_reason = body.get("stop_reason") or "no stop_reason"
        is_complete = stop_reason in ("end_turn", "stop_sequence")
        message = {"role": "assistant", "content": body["content"]}
        return read_reply(message, usage, abnormal_stop_reason=None if is_complete else stop_reason)
