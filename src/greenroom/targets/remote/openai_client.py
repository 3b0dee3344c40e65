"""One request to an OpenAI-compatible endpoint, in Chat Completions or the Responses API."""

from pathlib import Path

from yarl import URL

from greenroom.models.base import Json
from greenroom.models.client import ModelClient, RetryPolicy
from greenroom.models.credentials import validate_headers
from greenroom.models.providers import append_path, resolve_server
from greenroom.models.responses import (
    build_responses_url,
    convert_chat_message,
    convert_chat_params,
)
from greenroom.spec.config import ModelConfig, OpenAIConfig, TargetConfig
from greenroom.spec.errors import ModelError, ProviderStatusError, TargetError
from greenroom.spec.values import dump
from greenroom.targets.remote.chat import Messages
from greenroom.targets.remote.openai_turns import (
    RESPONSE_ITEMS_KEY,
    ModelTurn,
    read_chat_turn,
    read_responses_turn,
)
from greenroom.targets.remote.streams import Events, read_body
from greenroom.targets.remote.templates import Values, fill, fill_text, names_in

# Unlike Chat Completions, the Responses API makes a function strict unless told otherwise.
_FUNCTION_DEFAULTS = {
    "type": "function",
    "parameters": {"type": "object", "properties": {}},
    "strict": False,
}


class OpenAIClient:
    def __init__(self, openai: OpenAIConfig, config: TargetConfig, project_root: Path) -> None:
        kind, _, name = openai.model.partition(":")
        self._openai = openai
        self._model_name = name if kind == "openai-responses" else openai.model
        url_path = (openai.base_url or "").partition("?")[0].rstrip("/")
        implies_responses = kind == "openai-responses" or url_path.endswith("/responses")
        self.uses_responses_api = openai.api == "responses" if openai.api else implies_responses
        base_url = openai.base_url and openai.base_url.replace("/chat/completions", "")
        settings = ModelConfig(
            model=f"openai:{self._model_name}" if self._model_name else "the target",
            base_url=base_url,
            api_key_env=openai.api_key_env,
            api_key_command=openai.api_key_command,
            headers=openai.headers,
        )
        # OPENAI_API_KEY is for the environment's server, and goes to another only when named.
        server = resolve_server("openai", settings, shares_default_key=False)
        self._base_url = server.base_url
        self._has_case_headers = bool(names_in(openai.headers))
        self._refused_fields: set[str] = set()
        self.display_name = f"the endpoint at {server.base_url.host_port_subcomponent}"
        self._client = ModelClient(
            server,
            settings,
            display_name=self.display_name,
            timeout_seconds=config.timeout,
            max_bytes=config.max_bytes,
            working_directory=project_root,
            retry_policy=_get_retry_policy(openai),
        )

    async def request_turn(
        self, messages: Messages, tools: list[Json], params: Json, values: Values
    ) -> ModelTurn:
        """Send `messages`, with `values` in the placeholders. Raises TargetError or Unreadable.

        Each of `tools` is a function, or has the `type` of a tool that the provider runs.
        """
        headers = None
        if self._has_case_headers:
            headers = {name: fill_text(text, values) for name, text in self._openai.headers.items()}
            validate_headers(headers, self._base_url)
        fields = ({"model": self._model_name} if self._model_name else {}) | fill(params, values)
        try:
            if not self.uses_responses_api:
                try:
                    return await self._request_chat_turn(messages, tools, fields, headers)
                except ProviderStatusError as error:
                    if self._openai.api or not _requires_responses_api(error, bool(tools)):
                        raise
                    self.uses_responses_api = True
            return await self._request_responses_turn(messages, tools, fields, headers)
        except ModelError as error:  # here it is the target that failed, not the judge
            raise TargetError(str(error)) from error

    async def close(self) -> None:
        await self._client.close()

    async def _request_chat_turn(
        self, messages: Messages, tools: list[Json], fields: Json, headers: dict[str, str] | None
    ) -> ModelTurn:
        body = fields | {"messages": messages}
        if tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        defaults = {"stream_options": {"include_usage": True}} if body.get("stream") else {}
        url = append_path(self._base_url, "/chat/completions")
        events = await self._post(url, body, defaults, headers)
        return read_chat_turn(events, self._model_name, bool(tools))

    async def _request_responses_turn(
        self, messages: Messages, tools: list[Json], fields: Json, headers: dict[str, str] | None
    ) -> ModelTurn:
        body = convert_chat_params(fields)
        body["input"] = [
            item
            for message in messages
            for item in message.get(RESPONSE_ITEMS_KEY) or convert_chat_message(message)
        ]
        if tools:
            body["tools"] = [
                tool if "type" in tool else _FUNCTION_DEFAULTS | tool for tool in tools
            ]
        # The provider stores nothing, so reasoning can be sent again only in encrypted form.
        defaults = {} if body["store"] else {"include": ["reasoning.encrypted_content"]}
        events = await self._post(build_responses_url(self._base_url), body, defaults, headers)
        return read_responses_turn(events, self._model_name)

    async def _post(
        self, url: URL, body: Json, defaults: Json, headers: dict[str, str] | None
    ) -> Events:
        """Post `body` with `defaults`, or without those that this server refuses by name."""
        defaults = {k: v for k, v in defaults.items() if k not in {*self._refused_fields, *body}}
        try:
            return read_body(*await self._client.post(url, dump(body | defaults), headers))
        except ProviderStatusError as error:
            refused_fields = {name for name in defaults if name.encode() in error.body}
            if error.status not in (400, 422) or not refused_fields:
                raise
        self._refused_fields |= refused_fields
        return await self._post(url, body, defaults, headers)


def _requires_responses_api(error: ProviderStatusError, has_tools: bool) -> bool:
    """Return whether Chat Completions refused tools because the model reasons, or the model."""
    is_reasoning_error = has_tools and error.parameter == "reasoning_effort"
    return error.status in (400, 404) and (is_reasoning_error or b"v1/responses" in error.body)


def _get_retry_policy(openai: OpenAIConfig) -> RetryPolicy:
    if openai.retry is not None:
        return RetryPolicy.TRANSIENT if openai.retry else RetryPolicy.NEVER
    if not openai.model:
        return RetryPolicy.NEVER
    # A model's name at a server of the user's may stand for an agent, whose calls have effects.
    return RetryPolicy.REFUSED if openai.base_url else RetryPolicy.TRANSIENT
