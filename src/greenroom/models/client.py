"""Sending requests to a model's server, with credentials, limits and retries."""

import asyncio
import random
from collections.abc import Mapping
from contextlib import nullcontext
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from yarl import URL

from greenroom.isolation.timeouts import pause_timeout
from greenroom.models.connection import Broken, Connection
from greenroom.models.credentials import get_token_command, merge_headers, validate_headers
from greenroom.models.failures import Failure, classify_response
from greenroom.models.limits import limit_of
from greenroom.models.providers import Server
from greenroom.models.server_queue import get_server_queue
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import (
    AuthenticationError,
    FatalModelError,
    ModelError,
    ProviderStatusError,
    QuotaSpent,
    TooLarge,
)
from greenroom.spec.fingerprints import compute_rate_limit_key
from greenroom.spec.trace import Usage
from greenroom.utils.redaction import Secrets

_MAX_ATTEMPTS = 4
_MAX_TOTAL_ATTEMPTS = 30  # with those that were refused while the server completed others
_MAX_RETRY_DELAY_SECONDS = 120
_MIN_HIDDEN_VALUE_LENGTH = 6


class RetryPolicy(Enum):
    TRANSIENT = auto()  # every transient failure: the request has no side effects
    REFUSED = auto()  # only a request that the server says it did not process
    NEVER = auto()

    def allows(self, failure: Failure) -> bool:
        if self is RetryPolicy.NEVER or not failure.is_transient:
            return False
        is_refused = failure.status in (402, 429, 529) or failure.retry_delay_seconds is not None
        return self is RetryPolicy.TRANSIENT or is_refused or failure.is_from_upstream


class Response(NamedTuple):
    body: bytes
    content_type: str
    charset: str | None


class ModelClient:
    """Posts to one model at one server. `display_name` starts each error message."""

    def __init__(
        self,
        server: Server,
        config: ModelConfig,
        *,
        display_name: str,
        timeout_seconds: float | None,
        max_bytes: int,
        working_directory: Path | None,
        retry_policy: RetryPolicy = RetryPolicy.TRANSIENT,
    ) -> None:
        self._server, self._config, self._display_name = server, config, display_name
        self._timeout_seconds, self._retry_policy = timeout_seconds, retry_policy
        self._token_command = None
        if isinstance(config.api_key_command, list):
            self._token_command = get_token_command(config.api_key_command, working_directory)
        url = server.base_url
        token_header = {"Authorization": ""} if self._token_command else {}
        validate_headers(server.headers | token_header | config.headers, url)
        address = str(url.with_query(None)).rstrip("/")
        self._limit = limit_of(
            compute_rate_limit_key(address, config.model.partition(":")[2]), config
        )
        self._queue = get_server_queue(str(url.origin()))
        self._connection = Connection(url, None, max_bytes)
        self._fatal_error: FatalModelError | None = None

    async def post(
        self, url: URL, data: bytes, case_headers: Mapping[str, str] | None = None
    ) -> Response:
        """Return a successful response, or raise ModelError.

        `case_headers` replace the configured headers. They may hold one case's own credential, so
        their rejection is not fatal to the run.
        """
        try:
            return await self._post_with_retries(url, data, case_headers)
        except FatalModelError as error:
            self._fatal_error = self._fatal_error or error
            raise self._fatal_error from None

    async def close(self) -> None:
        await self._connection.close()

    def format_body(self, body: bytes) -> str:
        """Return the start of `body` without any credential or header value that was sent."""
        text = self._secrets.mask(body.decode(errors="replace"))
        url, headers = self._server.base_url, self._server.headers | self._config.headers
        values = [value.strip().removeprefix("Bearer ") for value in headers.values()]
        for value in (*url.query.values(), url.password or "", *values):
            if len(value) >= _MIN_HIDDEN_VALUE_LENGTH:
                text = text.replace(value, "…")
        return text.strip()[:1000]

    def build_error(self, message: str, usage: Usage | None = None) -> ModelError:
        error = ModelError(f"{self._display_name} {message}")
        error.usage = usage
        return error

    @cached_property
    def _secrets(self) -> Secrets:
        return Secrets(filter(None, [self._config.api_key_env]))

    async def _post_with_retries(
        self, url: URL, data: bytes, case_headers: Mapping[str, str] | None
    ) -> Response:
        headers = self._config.headers if case_headers is None else case_headers
        attempt_count = 0
        rejected_token = None
        success_count_at_overload = None
        for _ in range(_MAX_TOTAL_ATTEMPTS):
            try:
                attempt = await self._send(url, data, headers, rejected_token)
            except Broken as error:
                if self._retry_policy is not RetryPolicy.TRANSIENT:
                    message = f"gave no whole reply, and was not asked again: {error}"
                    raise self.build_error(message) from None
                last_error = self.build_error(
                    f"cannot be reached at {url.host_port_subcomponent}: {error}"
                )
                delay_seconds = success_count_at_overload = None
            else:
                failure = attempt.failure
                if failure is None:
                    return attempt.response
                if failure.is_unauthorized and attempt.token and rejected_token is None:
                    rejected_token = attempt.token
                    continue
                last_error = self._build_failure_error(
                    failure, attempt.response.body, is_credential_shared=case_headers is None
                )
                delay_seconds = failure.retry_delay_seconds
                if (
                    isinstance(last_error, FatalModelError)
                    or not self._retry_policy.allows(failure)
                    or (delay_seconds or 0) > _MAX_RETRY_DELAY_SECONDS
                ):
                    raise last_error
                if success_count_at_overload not in (None, self._queue.success_count):
                    attempt_count -= 1  # the server is working through other requests
                success_count_at_overload = attempt.success_count if failure.is_overload else None
            attempt_count += 1
            if attempt_count == _MAX_ATTEMPTS:
                break
            backoff_seconds = 0.25 * 2**attempt_count * random.uniform(0.75, 1)
            with pause_timeout():
                await asyncio.sleep(delay_seconds or backoff_seconds)
        raise last_error

    async def _send(
        self, url: URL, data: bytes, headers: Mapping[str, str], rejected_token: str | None
    ) -> "_Attempt":
        limit = self._limit.turn() if self._limit.is_set else nullcontext()
        async with limit:
            token = None
            if self._token_command and not self._fatal_error:
                token = await self._token_command.get_token(rejected_token)
            token_header = {"Authorization": f"Bearer {token}"} if token else {}
            headers = merge_headers(self._server.headers, token_header, headers)
            async with self._queue.admit_request() as request:
                if self._fatal_error:
                    raise self._fatal_error
                success_count = self._queue.success_count
                try:
                    reply, body = await request.wait_for(
                        self._connection.send("POST", url, headers, data), self._timeout_seconds
                    )
                except TimeoutError:
                    message = f"did not answer within {self._timeout_seconds:g} s."
                    raise self.build_error(message, self._build_unknown_usage()) from None
                except TooLarge as error:
                    raise self.build_error(str(error), self._build_unknown_usage()) from None
                failure = classify_response(reply.status, reply.headers, body)
                if failure is None:
                    self._queue.record_success(request)
                elif failure.is_overload and self._retry_policy.allows(failure):
                    self._queue.record_overload()
        response = Response(body, reply.content_type, reply.charset)
        return _Attempt(response, failure, token, success_count)

    def _build_unknown_usage(self) -> Usage:
        """Return the usage of a call whose reply was lost, for which the server may charge."""
        return Usage(self._config.model, unanswered=True)

    def _build_failure_error(
        self, failure: Failure, body: bytes, is_credential_shared: bool
    ) -> ModelError:
        summary = "reported an error" if failure.is_in_body else f"answered HTTP {failure.status}"
        if 300 <= failure.status < 400:
            summary += ", a redirect, which is never followed"
        quote = self.format_body(failure.error_json if failure.is_in_body else body)
        message = f"{self._display_name} {summary}: {quote}".removesuffix(": ")
        if failure.is_quota_spent:
            return QuotaSpent(f"the quota is spent: {message}")
        if failure.is_unauthorized and is_credential_shared:
            source = self._server.credential_source
            return AuthenticationError(f"the credential was rejected. Check {source}. {message}")
        error = ProviderStatusError(message)
        error.status, error.parameter, error.body = failure.status, failure.parameter, body
        return error


class _Attempt(NamedTuple):
    response: Response
    failure: Failure | None
    token: str | None  # from `api_key_command`
    success_count: int  # the server's, when the request was sent
