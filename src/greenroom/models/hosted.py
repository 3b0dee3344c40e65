"""What hosted models share: settings, schemas, and turning a response into a reply."""

from pathlib import Path
from typing import ClassVar

import msgspec
from yarl import URL

from greenroom.models.base import Json, Reply, Request
from greenroom.models.client import ModelClient
from greenroom.models.providers import Provider, resolve_server
from greenroom.models.schemas import NO_SCHEMA, AdaptedSchema, describe_schema, validate_reply
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import ModelError
from greenroom.spec.fingerprints import compute_hosted_model_identity
from greenroom.spec.trace import Usage
from greenroom.spec.values import dump
from greenroom.utils.secret_detection import is_credential_name


class HostedModel:
    """A model behind HTTP. A subclass builds its API's requests and reads its responses."""

    provider: ClassVar[Provider]
    gives_odds = False

    def __init__(
        self,
        config: ModelConfig,
        timeout_seconds: float,
        max_bytes: int,
        working_directory: Path | None,
    ) -> None:
        self.name = config.model
        server = resolve_server(self.provider, config, shares_default_key=True)
        self.base_url = server.base_url
        self._client = ModelClient(
            server,
            config,
            display_name=self.name,
            timeout_seconds=timeout_seconds,
            max_bytes=max_bytes,
            working_directory=working_directory,
        )
        self._url = self.build_url()
        self.address = str(self._url.with_user(None).with_query(None))
        self.fields = {"model": self.name.partition(":")[2], **config.params}
        # A header can select a gateway's route or a beta feature, and so change a reply.
        headers = {k: v for k, v in sorted(config.headers.items()) if not is_credential_name(k)}
        self.identity = compute_hosted_model_identity(str(self._url), self.fields, headers)

    def build_url(self) -> URL:
        raise NotImplementedError

    def adapt_schema(self, schema: Json) -> AdaptedSchema:
        raise NotImplementedError

    def build_body(self, messages: list[dict[str, str]], schema: AdaptedSchema) -> Json:
        raise NotImplementedError

    def read_usage(self, body: Json, model_name: str) -> Usage:
        raise NotImplementedError

    def read_reply(self, body: Json, usage: Usage, request: Request) -> Reply:
        raise NotImplementedError

    async def complete(self, request: Request) -> Reply:
        schema = self.adapt_schema(request.schema) if request.schema else NO_SCHEMA
        data = dump(self.build_body(describe_schema(request, schema), schema))
        body = (await self._client.post(self._url, data)).body
        usage = Usage(self.name, unanswered=True)
        try:
            fields = msgspec.json.decode(body)
            usage = self.read_usage(fields, str(fields.get("model") or self.name))
            reply = self.read_reply(fields, usage, request)
        except ModelError as error:
            error.usage = usage
            raise
        except (LookupError, TypeError, AttributeError, ValueError):
            message = f"sent an unexpected reply: {self._client.format_body(body)}"
            raise self._client.build_error(message, usage) from None
        return validate_reply(reply, request.schema, schema) if request.schema else reply

    async def close(self) -> None:
        await self._client.close()
