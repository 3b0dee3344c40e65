"""A limit on what one command spends, kept by starting no case that would pass it."""

import asyncio
from collections.abc import Iterable

from greenroom.project.folder import CONFIG
from greenroom.runner.plan import Plan
from greenroom.spec.errors import UsageError
from greenroom.spec.result import Result
from greenroom.spec.spending import Estimate, dollars
from greenroom.stats.spending import paid_calls

_ROUNDING = 1e-12


def validate_prices(plan: Plan) -> None:
    """Raise UsageError if a model of `plan` has no price, which a budget needs."""
    for role, model in plan.models.items():
        if not model.tariff:
            raise UsageError(
                f"the budget cannot be kept, because the {role}, {model.name}, has no known "
                f"price. Add to {CONFIG}, in dollars for a million tokens: "
                f'prices: {{"{model.name}": {{input: 1, output: 4}}}}'
            )


class Budget:
    """Shared by a command's runs. Once it has refused a case, it refuses all."""

    def __init__(self, limit: float) -> None:
        self._limit, self._spent = limit, 0.0
        self._is_closed = False
        self._blind_to: str | None = None  # a model whose cost could not be counted
        self._queue, self._settled = asyncio.Lock(), asyncio.Event()
        self._in_flight = self._finished = 0
        self._expected = self._dearest = 0.0
        self._is_a_guess = True

    def begin(self, estimate: Estimate | None) -> None:
        """Get ready for a run. Its estimate stands for the cost of a case until one is paid for."""
        self._in_flight = self._finished = 0
        self._dearest = 0.0
        self._expected = estimate.known_cost / estimate.plays if estimate else 0.0
        parts = estimate.roles.values() if estimate else ()
        self._is_a_guess = any(part.cost and not part.earlier_run for part in parts)

    async def admit(self) -> bool:
        """Wait until one more case fits, and return False if none ever will."""
        async with self._queue:
            while not self._is_closed and not self._has_room():
                if not self._in_flight:
                    self._is_closed = True
                    break
                self._settled.clear()
                await self._settled.wait()
            self._in_flight += not self._is_closed
            return not self._is_closed

    def go_on_from(self, paid: Iterable[Result]) -> None:
        """Count what other processes have spent under this budget."""
        self._spent += sum(call.cost or 0 for result in paid for call in paid_calls(result))

    def settle(self, result: Result) -> None:
        """Count what an admitted case cost."""
        cost = 0.0
        for call in paid_calls(result):
            cost += call.cost or 0
            if call.cost is None:
                self._is_closed, self._blind_to = True, call.model
        self._spent += cost
        self._dearest = max(self._dearest, cost)
        self._finished += 1
        self.release()

    def release(self) -> None:
        self._in_flight -= 1
        self._settled.set()

    def note(self) -> str | None:
        """Say why cases were refused, or else that the limit was not kept."""
        budget, spent = f"budget of {dollars(self._limit)}", dollars(self._spent)
        if self._blind_to:
            return (
                f"The {budget} cannot be kept: a call to {self._blind_to} has no known price or "
                f"no token count. At least {spent} was spent. Prices go in {CONFIG}."
            )
        if self._spent > self._limit + _ROUNDING:
            return f"The {budget} was passed: {spent} was spent, as a case cost more than expected."
        if self._is_closed:
            return f"The {budget} has no room for another case: {spent} was spent."
        return None

    def _has_room(self) -> bool:
        # No more in flight than have finished: one cheap case says little about the next hundred.
        if self._in_flight >= max(1, self._finished):
            return False
        left = self._limit - self._spent
        if self._is_a_guess and not self._dearest and not self._in_flight:
            return left > 0  # a guess alone does not refuse a run
        return (self._in_flight + 1) * (self._dearest or self._expected) <= left + _ROUNDING
