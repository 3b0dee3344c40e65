"""The headers that authenticate requests to a model's server."""

import asyncio
import os
import re
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from yarl import URL

from greenroom.isolation.timeouts import pause_timeout
from greenroom.spec.errors import AuthenticationError, Invalid
from greenroom.utils.environment import add_observed_variables

_TOKEN_LIFETIME_SECONDS = 300
_COMMAND_TIMEOUT_SECONDS = 60
_AUTHENTICATION_HEADERS = ("authorization", "api-key", "x-api-key")


def validate_headers(headers: Mapping[str, str], url: URL) -> None:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise Invalid("a header's name has a space or a colon. Write `Name: value`.")
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value.strip()):
            raise Invalid(f"the header {name} would hold a line break or a control character.")
        if name.lower() == "authorization" and (url.user or url.password):
            raise Invalid("the URL has a login, and there is an Authorization header. Remove one.")


def has_authentication_header(headers: Mapping[str, str]) -> bool:
    return any(name.lower() in _AUTHENTICATION_HEADERS for name in headers)


def merge_headers(*layers: Mapping[str, str]) -> dict[str, str]:
    """Merge `layers`. A later header replaces an earlier one of the same name in any case."""
    merged = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    return {name: value.strip() for name, value in merged.values()}


def get_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


@dataclass
class TokenCommand:
    """Runs `api_key_command`, and caches the token that it prints. Shared between event loops."""

    arguments: tuple[str, ...]
    working_directory: Path | None
    _token: str = field(default="", repr=False)
    _expiry_time: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    async def get_token(self, rejected_token: str | None = None) -> str:
        """Return the cached token, unless it is old or is `rejected_token`."""
        if self._is_usable(rejected_token):
            return self._token
        with pause_timeout():
            return await asyncio.to_thread(self._refresh_token, rejected_token)

    def _is_usable(self, rejected_token: str | None) -> bool:
        return monotonic() < self._expiry_time and self._token != rejected_token

    def _refresh_token(self, rejected_token: str | None) -> str:
        with self._lock:
            if not self._is_usable(rejected_token):
                self._token = self._run_command()
                self._expiry_time = monotonic() + _TOKEN_LIFETIME_SECONDS
            return self._token

    def _run_command(self) -> str:
        description = f"`api_key_command` ({self.arguments[0]})"
        try:
            process = subprocess.run(
                self.arguments,
                cwd=self.working_directory,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_COMMAND_TIMEOUT_SECONDS,
            )
        except OSError as error:
            raise AuthenticationError(f"{description} cannot start: {error.strerror}.") from None
        except subprocess.TimeoutExpired:
            message = f"{description} timed out after {_COMMAND_TIMEOUT_SECONDS} s."
            raise AuthenticationError(message) from None
        # Neither stream is quoted, because either may contain a credential that is not known here.
        if process.returncode:
            raise AuthenticationError(
                f"{description} exited with status {process.returncode}. Run it to see its error."
            )
        token = process.stdout.decode(errors="replace").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise AuthenticationError(f"{description} must print one token and nothing else.")
        add_observed_variables([("API_KEY_COMMAND_TOKEN", token)])
        return token


_token_commands: dict[tuple[tuple[str, ...], Path | None], TokenCommand] = {}


def get_token_command(arguments: list[str], working_directory: Path | None) -> TokenCommand:
    """Return this process's one instance for `arguments`, so that all roles share its token."""
    key = tuple(arguments), working_directory
    return _token_commands.setdefault(key, TokenCommand(*key))
