"""Classifying a provider's error response: whether to retry, after what delay, or to stop."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import msgspec

from greenroom.models.base import Json

_QUOTA_CODES = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    # Anthropic gives these two no code of their own.
    "credit balance is too low",
    "specified API usage limits",
)
# For an error inside HTTP 200 that has a name in place of a numeric code.
_STATUS_BY_ERROR_CODE = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}


class Failure(NamedTuple):
    status: int  # the HTTP status, or the status that an error inside HTTP 200 stands for
    is_in_body: bool
    is_from_upstream: bool  # a gateway passes on its provider's HTTP status in the body
    is_transient: bool
    is_quota_spent: bool
    is_unauthorized: bool
    retry_delay_seconds: float | None
    parameter: str | None  # the request parameter that the error names
    error_json: bytes  # the error object alone

    @property
    def is_overload(self) -> bool:
        """Whether the server refused the request for its load, without processing it."""
        return self.is_transient and self.status in (402, 429, 503, 529)


def classify_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure | None:
    """Return the failure that a response reports in its status or its body, or None."""
    error = _find_error(body)
    is_in_body = 200 <= status < 300
    if is_in_body:
        if error is None:
            return None
        status = _get_error_status(error)
    error = error or {}
    details = _list_mappings(error.get("details"))
    retry_delay_seconds = _read_header_delay(headers)
    if retry_delay_seconds is None:
        retry_delay_seconds = _read_body_delay(details)
    # OpenRouter's 402 has Retry-After when only the requests in flight exceed the credit.
    is_credit_reserved = status == 402 and retry_delay_seconds is not None
    error_json = msgspec.json.encode(error)
    error_text = error_json if is_in_body else body
    is_quota_spent = not is_credit_reserved and (
        status == 402
        or any(code.encode() in error_text for code in _QUOTA_CODES)
        or _exceeds_daily_quota(details)
    )
    is_transient = is_credit_reserved or status in (408, 409, 429) or status >= 500
    parameter = error.get("param")
    return Failure(
        status,
        is_in_body,
        is_in_body and str(error.get("code")) == str(status),
        {"true": True, "false": False}.get(headers.get("x-should-retry", ""), is_transient),
        is_quota_spent,
        # Gemini answers a wrong key with 400.
        status == 401 or any(detail.get("reason") == "API_KEY_INVALID" for detail in details),
        retry_delay_seconds,
        parameter if isinstance(parameter, str) else None,
        error_json,
    )


def _find_error(body: bytes) -> Json | None:
    """Return the error object of a JSON body, or of the first failed event of a stream."""
    if b'"error"' not in body:
        return None
    documents = [line[5:] for line in body.splitlines() if line.startswith(b"data:")] or [body]
    for document in documents:
        if b'"error"' not in document:
            continue
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            # Gemini wraps its error in a list.
            for event in _list_mappings(msgspec.json.decode(document)):
                nested = _list_mappings(event.get("choices") or event.get("response"))
                for parent in (event, *nested):
                    if error := parent.get("error"):
                        return error if isinstance(error, dict) else {"message": error}
                if event.get("type") == "error":
                    return event
    return None


def _get_error_status(error: Json) -> int:
    code = str(error.get("code"))
    if len(code) == 3 and code.isdecimal():
        return int(code)
    return _STATUS_BY_ERROR_CODE.get(code) or _STATUS_BY_ERROR_CODE.get(str(error.get("type")), 200)


def _list_mappings(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _exceeds_daily_quota(details: list[Json]) -> bool:
    """Return whether a `google.rpc.QuotaFailure` names a quota that takes hours to reset."""
    return any(
        "PerDay" in str(violation.get("quotaId"))
        for detail in details
        for violation in _list_mappings(detail.get("violations"))
    )


def _read_header_delay(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _read_body_delay(details: list[Json]) -> float | None:
    """Read the `retryDelay` of a `google.rpc.RetryInfo`, such as "45.8s"."""
    for detail in details:
        with suppress(KeyError, ValueError):
            seconds = str(detail["retryDelay"]).removesuffix("s")
            # Whole seconds have been rounded down.
            return max(0, float(seconds)) + (1 if seconds.isdecimal() else 0)
    return None
