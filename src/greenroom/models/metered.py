"""A model whose every call is timed and priced."""

from functools import cached_property
from time import perf_counter

from greenroom.models.base import Model, Reply, Request
from greenroom.models.prices import Prices, Tariff, flat
from greenroom.spec.config import Price
from greenroom.spec.errors import ModelError
from greenroom.spec.trace import Usage


class Metered:
    def __init__(self, model: Model, price: Price | None, prices: Prices) -> None:
        self.name, self.identity, self.gives_odds = model.name, model.identity, model.gives_odds
        self.address = model.address
        self._model, self._prices = model, prices
        self._bare_name = model.name.partition(":")[2]
        price = price if model.address else Price(input=0, output=0)
        self._own = flat(price) if price else prices.own(self.name, self._bare_name)

    @cached_property
    def tariff(self) -> Tariff | None:
        """The price of the model that is asked for."""
        return self._own or self._prices.listed(self._bare_name, self.address)

    async def complete(self, request: Request) -> Reply:
        started = perf_counter()
        try:
            reply = await self._model.complete(request)
        except ModelError as error:
            if error.usage:
                await self._meter(error.usage, started)
            raise
        await self._meter(reply.usage, started)
        return reply

    async def close(self) -> None:
        await self._model.close()

    async def _meter(self, call: Usage, started: float) -> None:
        call.seconds = round(perf_counter() - started, 6)
        if call.cost is not None:  # the provider reported it
            return
        # The model that answered comes first: an alias or a deployment can stand for any.
        if tariff := self._own or await self._prices.find(call.model, self.address) or self.tariff:
            tariff.charge(call)
