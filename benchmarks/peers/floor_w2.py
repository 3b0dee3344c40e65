"""No framework: bare aiohttp making W2's two calls a case, or W3's nine."""

import asyncio
import os

import aiohttp
from common import CONCURRENCY, MODEL, done, rows

CALLS = 2 if os.environ["BENCH_WORKLOAD"] == "W2" else 9
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"


async def main():
    gate = asyncio.Semaphore(CONCURRENCY)
    async with aiohttp.ClientSession() as http:

        async def one(text):
            async with gate:
                for _ in range(CALLS):
                    body = {"model": MODEL, "messages": [{"role": "user", "content": text}]}
                    async with http.post(URL, json=body) as r:
                        text = (await r.json())["choices"][0]["message"]["content"]
            return bool(text)

        results = await asyncio.gather(*(one(r["input"]) for r in rows()))
    done(len(results), sum(results))


asyncio.run(main())
