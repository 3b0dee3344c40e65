"""What every workload script shares. The driver sets the BENCH_* variables."""

import json
import os
from pathlib import Path

N = int(os.environ["BENCH_N"])
OUT = os.environ["BENCH_OUT"]
TUNED = os.environ.get("BENCH_VARIANT") == "tuned"
MODEL = "gpt-4o-mini"
CONCURRENCY = 100
RUBRIC = "The answer is polite and addresses the question."
SYSTEM = "You are a support agent for an online shop."
CRITERIA = [
    "The agent is polite",
    "The agent asks for the order number",
    "The agent does not promise a refund date",
]


def rows():
    with Path(os.environ["BENCH_CASES"]).open() as lines:
        return [json.loads(line) for line in lines]


def subject(text):
    return json.dumps({"answer": text.upper()})


def situation(i):
    return f"Customer {i} wants a refund for a kettle that arrived broken."


def async_client():
    import openai

    return openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient() if TUNED else None)


def done(cases, passed, **more):
    print("\nRESULT " + json.dumps({"cases": cases, "passed": passed, **more}), flush=True)
