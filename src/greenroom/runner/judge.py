"""The judge: a model, a way of asking it, and a cache of what it has said."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import msgspec

from greenroom.checks.base import Question, Verdict
from greenroom.models import Model, Request
from greenroom.models.base import ask
from greenroom.runner import prompts, weighing
from greenroom.spec.errors import ProviderStatusError
from greenroom.spec.fingerprints import compute_hosted_verdict_key, compute_local_verdict_key
from greenroom.spec.trace import Usage

_decode = msgspec.json.Decoder(list[Verdict]).decode


class Cache(NamedTuple):
    recall: Callable[[list[str]], Awaitable[dict[str, bytes]]]
    remember: Callable[[str, object], None]


class Judge:
    def __init__(self, model: Model, cache: Cache | None) -> None:
        self._model = model
        self._cache = cache
        # The embedded model keeps its last prompt, so one trace's questions must not be split up.
        self._turn = asyncio.Lock()

    async def answer(
        self, questions: list[Question], repeat: int, usage: list[Usage]
    ) -> list[Verdict]:
        """Return a verdict for each question, or raise ModelError. Calls are added to `usage`."""
        verdicts: list[Verdict] = []
        identity = self._model.identity
        if self._model.gives_odds:
            async with self._turn:
                for question in questions:
                    weigh = partial(self._weigh, question, usage)
                    key = compute_local_verdict_key(identity, weighing.METHOD_VERSION, question)
                    verdicts += await self._cached(key, weigh)
            return verdicts
        batch_size = prompts.get_max_question_count(self._model.name)
        for start in range(0, len(questions), batch_size):
            batch = questions[start : start + batch_size]
            request = prompts.write_questions(batch)
            # A hosted judge varies, and repeats are there to show it, so each has its own entry.
            key = compute_hosted_verdict_key(identity, request, repeat)
            verdicts += await self._cached(key, partial(self._ask, request, batch, usage))
        return verdicts

    async def _weigh(self, question: Question, usage: list[Usage]) -> list[Verdict]:
        return [await weighing.Weighing(self._model, question, usage).verdict()]

    async def _ask(
        self, request: Request, batch: list[Question], usage: list[Usage]
    ) -> list[Verdict]:
        try:
            reply = await ask(self._model, request, "judge", usage)
        except ProviderStatusError as error:
            if error.status != 400 or len(batch) == 1:
                raise
        else:
            return prompts.read_verdicts(reply, batch)
        # The schema may be too large for this provider, so each half is asked on its own.
        verdicts = []
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            verdicts += await self._ask(prompts.write_questions(half), half, usage)
        return verdicts

    async def _cached(
        self, key: str, afresh: Callable[[], Awaitable[list[Verdict]]]
    ) -> list[Verdict]:
        if self._cache and (known := await self._cache.recall([key])):
            return [msgspec.structs.replace(v, cached=True) for v in _decode(known[key])]
        verdicts = await afresh()
        if self._cache:
            self._cache.remember(key, verdicts)
        return verdicts
