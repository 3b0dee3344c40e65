"""Chat Completions at OpenAI, and the servers that follow it: Azure, Gemini, Ollama, vLLM."""

from yarl import URL

from greenroom.models.base import Json, Reply, Request
from greenroom.models.chat import build_chat_body, read_chat
from greenroom.models.hosted import HostedModel
from greenroom.models.providers import append_path, is_azure_url
from greenroom.models.schemas import AdaptedSchema, adapt_for_openai
from greenroom.models.usage import read_openai_usage
from greenroom.spec.errors import ModelError
from greenroom.spec.trace import Usage


class OpenAIModel(HostedModel):
    provider = "openai"

    def build_url(self) -> URL:
        return append_path(self.base_url, "/chat/completions")

    def adapt_schema(self, schema: Json) -> AdaptedSchema:
        return adapt_for_openai(schema, supports_bounds=not is_azure_url(self.base_url))

    def build_body(self, messages: list[dict[str, str]], schema: AdaptedSchema) -> Json:
        return self.fields | build_chat_body(messages, schema.schema, schema.is_strict)

    def read_usage(self, body: Json, model_name: str) -> Usage:
        return read_openai_usage(body, model_name)

    def read_reply(self, body: Json, usage: Usage, request: Request) -> Reply:
        self.reject_truncated_prompt(usage, request)
        return read_chat(body, usage)

    def reject_truncated_prompt(self, usage: Usage, request: Request) -> None:
        """Ollama silently truncates a prompt to its context window, which the token count shows."""
        tokens = usage.input_tokens or 0
        fills_a_window = tokens > 2000 and (tokens + 16) % 2048 <= 32
        if fills_a_window and sum(len(m["content"]) for m in request.messages) > 5 * tokens:
            raise ModelError(
                f"{self.name} read only {tokens} tokens of a longer prompt. "
                "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
