"""Reading the token counts and the cost that a provider reports for one call."""

import math
from typing import Any

from greenroom.models.base import Json
from greenroom.spec.trace import Usage


def read_openai_usage(body: Json, model_name: str) -> Usage:
    """Read the `usage` of a chat completion or of a Responses API response."""
    counts = _get_mapping(body, "usage")
    input_tokens = _get_count(counts, "prompt_tokens", "input_tokens")
    output_tokens = _get_count(counts, "completion_tokens", "output_tokens")
    total_tokens = _get_count(counts, "total_tokens")
    if input_tokens is not None and (total_tokens or 0) - input_tokens > (output_tokens or 0):
        # Some servers count reasoning tokens only in the total.
        output_tokens = (total_tokens or 0) - input_tokens
    if not input_tokens and not output_tokens:
        input_tokens = output_tokens = None  # no call is empty, so the server does not count
    details = _get_mapping(counts, "prompt_tokens_details") or _get_mapping(
        counts, "input_tokens_details"
    )
    cached_tokens = _get_count(counts | details, "cached_tokens", "prompt_cache_hit_tokens")
    written_tokens = _get_count(
        counts | details, "cache_write_tokens", "cache_creation_input_tokens"
    )
    return Usage(
        model_name,
        input_tokens,
        output_tokens,
        _read_cost(counts),
        cached_input_tokens=cached_tokens or None,
        cache_write_tokens=written_tokens or None,
    )


def read_anthropic_usage(body: Json, model_name: str) -> Usage:
    """Read the `usage` of a message, whose `input_tokens` excludes the prompt cache's counts."""
    counts = _get_mapping(body, "usage")
    input_tokens = _get_count(counts, "input_tokens")
    cached_tokens = _get_count(counts, "cache_read_input_tokens") or 0
    written_tokens = _get_count(counts, "cache_creation_input_tokens") or 0
    return Usage(
        model_name,
        None if input_tokens is None else input_tokens + cached_tokens + written_tokens,
        _get_count(counts, "output_tokens"),
        _read_cost(counts),
        cached_input_tokens=cached_tokens or None,
        cache_write_tokens=written_tokens or None,
    )


def _read_cost(counts: Json) -> float | None:
    """Return the dollars that a gateway says it charged, or None."""
    cost = counts.get("cost")
    parts: list[Any] = [cost.get("total_cost") if isinstance(cost, dict) else cost]
    if counts.get("is_byok"):  # with the user's own upstream key, `cost` is only OpenRouter's fee
        parts.append(_get_mapping(counts, "cost_details").get("upstream_inference_cost"))
    amounts = [part for part in parts if type(part) in (int, float) and 0 <= part < math.inf]
    return float(sum(amounts)) if len(amounts) == len(parts) else None


def _get_mapping(parent: Json, key: str) -> Json:
    value: Any = parent.get(key)
    return value if isinstance(value, dict) else {}


def _get_count(counts: Json, *keys: str) -> int | None:
    values = (counts.get(key) for key in keys)
    return next((value for value in values if type(value) is int and value >= 0), None)
