"""Greenroom's targets: the same functions and client that the peers' scripts use."""

import os

from common import MODEL, SYSTEM, async_client, subject

if os.environ["BENCH_WORKLOAD"] in ("W2", "W3"):
    client = async_client()


async def task(text):
    return subject(text)


def blocking_task(text):
    return subject(text)


async def answer(text):
    messages = [{"role": "user", "content": text}]
    reply = await client.chat.completions.create(model=MODEL, messages=messages)
    return reply.choices[0].message.content


async def agent(messages):
    messages = [{"role": "system", "content": SYSTEM}, *messages]
    reply = await client.chat.completions.create(model=MODEL, messages=messages)
    return reply.choices[0].message.content
