"""Public list prices, from the copy that genai-prices ships. Nothing is fetched.

That library takes a quarter of a second to import, so its answers are kept on disk for the day.
"""

import os
import re
import threading
from contextlib import suppress
from datetime import UTC, date, datetime, time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from greenroom.models.base import cache_folder
from greenroom.spec.config import Price
from greenroom.spec.values import digest, dump

# Each price holds for prompts of more tokens than its number, and the first for any prompt.
Tiers = list[tuple[int, Price]]

_one_at_a_time = threading.Lock()
_CACHE_FORMAT_VERSION = 2
# Such as us.anthropic.claude-sonnet-4-5-20250929-v1:0, perhaps after an ARN or another prefix.
_BEDROCK_ID_PATTERN = (
    r"(?:.*[:/])??((?:[a-z-]+\.)?[a-z][a-z0-9]*\.([a-z][\w.-]*?)(?:-v\d+)?(?::\w+)*)"
)


def list_price(name: str, url: str = "") -> Tiers:
    """Return the price at the provider that `url` belongs to, or else at the model's maker."""
    today, library = datetime.now(UTC).date(), find_spec("genai_prices")
    if not library or not library.origin:
        return []
    edition = digest(
        dump(
            [_CACHE_FORMAT_VERSION, today, library.origin, Path(library.origin).stat().st_mtime_ns]
        )
    )
    key, path = digest(dump([name, url])), cache_folder() / "prices.json"
    with _one_at_a_time:
        known: dict[str, Tiers] = {}
        with suppress(OSError, ValueError, msgspec.MsgspecError):
            editions = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, Tiers]])
            known = editions.get(edition, {})
        if key not in known:
            known[key] = _look_up(name, url, today)
            with suppress(OSError):  # without a cache it is only slower
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{os.getpid()}")
                draft.write_bytes(dump({edition: known}))
                draft.replace(path)
        return known[key]


def _look_up(name: str, url: str, day: date) -> Tiers:
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    provider = None
    with suppress(LookupError):
        provider = prices.find_provider(None, None, url)
    ways: list[tuple[str, str | None]] = [(name, None)]
    if not provider and (prefixed := re.fullmatch(r"([\w-]+)[:/](.+)", name)):
        ways.append((prefixed[2], prefixed[1]))  # as frameworks write it: openai/gpt-4o
    if not provider and (bedrock_id := re.fullmatch(_BEDROCK_ID_PATTERN, name)):
        ways = [(bedrock_id[1], "aws"), *ways, (bedrock_id[2], None)]
    for model_name, provider_id in ways:
        with suppress(LookupError):
            _, model = prices.find_provider_model(model_name, provider, provider_id, None)
            hours = (datetime.combine(day, time(hour), UTC) for hour in range(24))
            by_hour = [_tiers(model.get_prices(hour)) for hour in hours]
            return max(by_hour, key=lambda tiers: [price.input for _, price in tiers])
    return []


def _tiers(listed: Any) -> Tiers:
    if listed.input_mtok is None or listed.requests_kcount:
        return []  # tokens do not tell what it costs
    rates = {
        "input": listed.input_mtok,
        "output": listed.output_mtok or 0,
        "cached_input": listed.cache_read_mtok,
        "cache_write": listed.cache_write_mtok,
    }
    rates = {name: rate for name, rate in rates.items() if rate is not None}
    tier_starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return [
        (start, Price(**{name: _rate(rate, start) for name, rate in rates.items()}))
        for start in sorted({0, *tier_starts})
    ]


def _rate(rate: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
