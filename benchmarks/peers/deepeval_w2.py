"""evaluate() takes finished outputs, so the subject runs first, then the judge."""

import asyncio

from common import CONCURRENCY, MODEL, RUBRIC, async_client, done, rows
from deepeval.metrics import GEval
from deepeval.test_case import LLMTestCase, SingleTurnParams
from deepeval_common import model, run


async def answers():
    gate = asyncio.Semaphore(CONCURRENCY)
    async with async_client() as client:

        async def one(text):
            async with gate:
                r = await client.chat.completions.create(
                    model=MODEL, messages=[{"role": "user", "content": text}]
                )
            return LLMTestCase(input=text, actual_output=r.choices[0].message.content)

        return await asyncio.gather(*(one(r["input"]) for r in rows()))


cases = asyncio.run(answers())
# evaluation_steps rather than criteria: criteria costs a second call a case.
judge = GEval(
    name="Quality",
    evaluation_steps=[RUBRIC],
    model=model(),
    evaluation_params=[SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT],
)
done(*run(cases, [judge]))
