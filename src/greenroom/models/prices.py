"""Putting a price on model calls."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from greenroom.models.listed import Tiers, list_price
from greenroom.spec.config import Price
from greenroom.spec.trace import Step, Usage

_REPORTED_FIELDS = (
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "cost",
)


class Tariff(NamedTuple):
    tiers: Tiers
    is_listed: bool = False

    @property
    def is_free(self) -> bool:
        return not any(price.input or price.output for _, price in self.tiers)

    def cost(
        self,
        input_tokens: float | None,
        output_tokens: float | None,
        cached_input_tokens: float = 0,
        cache_write_tokens: float = 0,
    ) -> float | None:
        """Return dollars, or None if a count is missing. `input_tokens` includes the last two."""
        price = [price for above, price in self.tiers if not above or (input_tokens or 0) > above][
            -1
        ]
        if (input_tokens is None and price.input) or (output_tokens is None and price.output):
            return None
        uncached_tokens = (input_tokens or 0) - cached_input_tokens - cache_write_tokens
        if uncached_tokens < 0:  # this source counts the cache's tokens separately
            uncached_tokens = input_tokens or 0
        parts = (
            (uncached_tokens, price.input),
            (cached_input_tokens, price.cached_input),
            (cache_write_tokens, price.cache_write),
            (output_tokens or 0, price.output),
        )
        total = sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts)
        return round(total / 1e6, 12)

    def charge(self, call: Usage) -> None:
        call.cost = self.cost(
            call.input_tokens,
            call.output_tokens,
            call.cached_input_tokens or 0,
            call.cache_write_tokens or 0,
        )
        call.list_price = self.is_listed and call.cost is not None


def flat(price: Price) -> Tariff:
    return Tariff([(0, price)])


class Prices:
    """The project's own prices, and then the public list. Each model is looked up once."""

    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own
        self._listed: dict[tuple[str, str], Tariff | None] = {}

    def own(self, *names: str) -> Tariff | None:
        return next((flat(self._own[name]) for name in names if name in self._own), None)

    def listed(self, name: str, url: str = "") -> Tariff | None:
        if (name, url) not in self._listed:
            tiers = list_price(name, url)
            self._listed[name, url] = Tariff(tiers, is_listed=True) if tiers else None
        return self._listed[name, url]

    async def find(self, name: str, url: str = "") -> Tariff | None:
        if own := self.own(name):
            return own
        if (name, url) not in self._listed:
            # On the loop, a slow look-up would add to the latency of every case in flight.
            await asyncio.to_thread(self.listed, name, url)
        return self._listed[name, url]

    async def fill(self, steps: Iterable[Step]) -> None:
        """Price the target's calls, where it did not say what they cost."""
        for call in steps:
            if not isinstance(call, Usage):
                continue
            for name in _REPORTED_FIELDS:
                if (getattr(call, name) or 0) < 0:  # some servers write -1 for unknown
                    setattr(call, name, None)
            if call.cost is None or call.list_price:
                # A call that Greenroom timed was looked up then, for the server that it went to.
                is_new = call.seconds is None
                if tariff := await self.find(call.model) if is_new else self.own(call.model):
                    tariff.charge(call)
