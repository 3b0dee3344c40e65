"""Where each provider's server is, and which of the environment's credentials it may receive."""

from typing import Literal, NamedTuple

from yarl import URL

from greenroom.models.connection import read_url
from greenroom.models.credentials import (
    get_variable,
    has_authentication_header,
    merge_headers,
)
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import UsageError

Provider = Literal["openai", "anthropic"]

_DEFAULT_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_OPENAI_ACCOUNT_HEADERS = {
    "OpenAI-Organization": "OPENAI_ORG_ID",
    "OpenAI-Project": "OPENAI_PROJECT_ID",
}


class Server(NamedTuple):
    base_url: URL
    headers: dict[str, str]  # the credential and the account, without the configured `headers`
    credential_source: str  # the setting to correct if the server rejects the credential


def resolve_server(provider: Provider, config: ModelConfig, shares_default_key: bool) -> Server:
    """Return the server of `config`. Raises UsageError if it needs a key and has none.

    A token or account id in the environment goes only to the environment's own server. With
    `shares_default_key`, the provider's API_KEY variable goes to any `base_url` too.
    """
    prefix = provider.upper()
    environment_url = get_variable(f"{prefix}_BASE_URL")
    url = read_url(config.base_url or environment_url or _DEFAULT_URLS[provider], config.model)
    is_environment_server = not config.base_url or _has_same_origin(
        url, environment_url or _DEFAULT_URLS[provider]
    )
    headers = {}
    if provider == "anthropic":
        headers["anthropic-version"] = "2023-06-01"
    elif is_environment_server:
        account = {name: get_variable(var) for name, var in _OPENAI_ACCOUNT_HEADERS.items()}
        headers = {name: value for name, value in account.items() if value}
    if config.api_key_command:
        return Server(url, headers, "`api_key_command`")
    if has_authentication_header(config.headers) and not config.api_key_env:
        return Server(url, headers, "`headers`")

    variable = config.api_key_env or f"{prefix}_API_KEY"
    may_send_key = config.api_key_env or shares_default_key or not config.base_url
    key = get_variable(variable) if may_send_key else ""
    credential = _build_key_header(provider, url, key) if key else {}
    source = variable if may_send_key else "`api_key_env`"
    may_send_token = provider == "anthropic" and is_environment_server and not config.api_key_env
    if may_send_token and (token := get_variable("ANTHROPIC_AUTH_TOKEN")) and not url.user:
        credential["Authorization"] = f"Bearer {token}"
        source = f"{variable} and ANTHROPIC_AUTH_TOKEN" if key else "ANTHROPIC_AUTH_TOKEN"
    elif not key and (config.api_key_env or not (config.base_url or environment_url)):
        raise UsageError(f"{config.model} needs a key. Set {variable}.")
    return Server(url, merge_headers(headers, credential), source)


def append_path(base_url: URL, path: str) -> URL:
    return base_url.with_path(base_url.path.rstrip("/") + path, keep_query=True)


def is_azure_url(url: URL) -> bool:
    return (url.host or "").endswith(".azure.com") or "/openai/deployments/" in url.path


def _build_key_header(provider: Provider, url: URL, key: str) -> dict[str, str]:
    if provider == "anthropic":
        return {"x-api-key": key}
    if url.user:  # the URL's login is the Authorization header
        return {}
    if "/openai/deployments/" in url.path:  # Azure's older API
        return {"api-key": key}
    return {"Authorization": f"Bearer {key}"}


def _has_same_origin(url: URL, other_url: str) -> bool:
    try:
        other = URL(other_url)
        return (url.scheme, url.host, url.port) == (other.scheme, other.host, other.port)
    except ValueError:
        return False
