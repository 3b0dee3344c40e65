"""The CPU that an adapter adds to a case: `python benchmarks/adapters.py [FRAMEWORK…] [--cases N]`.

The agents are those of examples/frameworks. A case is a refund: three model calls, a real tool and
a mocked one. The framework alone and the adapter take turns in small batches in one process, so
that both meet the same noise. The runner's checks and history are in neither figure.
"""

import argparse
import asyncio
import importlib
import os
import sys
import time
from pathlib import Path
from statistics import median

from greenroom.isolation.inherit import inherited_context
from greenroom.isolation.loops import run_sync
from greenroom.recording import recorder
from greenroom.spec.config import TargetConfig
from greenroom.spec.eval import Case, Eval, Mock
from greenroom.targets.frameworks import open_agent
from greenroom.targets.play import Play

EXAMPLE = Path(__file__).parents[1] / "examples" / "frameworks"
MESSAGE, REPLY = "Please refund A1.", "I have refunded $25 for order A1."
CASE = Case(inputs={"message": MESSAGE}, mocks={"issue_refund": Mock(returns={"amount": 25})})
BATCH = 10
LIMIT = 2


def langgraph():
    graph = importlib.import_module("with_langgraph").graph

    async def alone():
        return (await graph.ainvoke({"messages": [("user", MESSAGE)]}))["messages"][-1].text

    return graph, alone


def openai_agents():
    from agents import Runner

    agent = importlib.import_module("with_openai_agents").support

    async def alone():
        return (await Runner.run(agent, [{"role": "user", "content": MESSAGE}])).final_output

    return agent, alone


def pydantic_ai():
    from greenroom.isolation.threads import Lanes

    agent, lanes = importlib.import_module("with_pydantic_ai").support, Lanes()

    async def alone():
        with agent.using_thread_executor(lanes):  # the same threads as under the adapter
            return (await agent.run(MESSAGE)).output

    return agent, alone


async def milliseconds(play):
    started = time.process_time()
    replies = await asyncio.gather(*(play() for _ in range(BATCH)))
    spent = time.process_time() - started
    assert replies == [REPLY] * BATCH, replies
    return spent * 1000 / BATCH


async def compare(agent, alone, cases):
    eval = Eval()
    target = open_agent(agent, TargetConfig(python=agent), eval, EXAMPLE)

    async def adapted():
        recorder.set(play := Play(CASE, eval, target.sight, None))
        reply = await target.answer(CASE, play)
        assert [call.mocked for call in play.trace.calls()] == [False, True]
        return reply

    pairs = [
        (await milliseconds(alone), await milliseconds(adapted))
        for _ in range(3 + max(1, cases // BATCH))
    ][3:]
    return *map(median, zip(*pairs, strict=True)), median(b - a for a, b in pairs)


FRAMEWORKS = {"langgraph": langgraph, "openai-agents": openai_agents, "pydantic-ai": pydantic_ai}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", help=f"of {', '.join(FRAMEWORKS)}; default: all")
    parser.add_argument("--cases", type=int, default=1000)
    arguments = parser.parse_args()
    if unknown_names := set(arguments.frameworks) - FRAMEWORKS.keys():
        parser.error(f"unknown framework {min(unknown_names)}. Use {', '.join(FRAMEWORKS)}.")
    cases = arguments.cases
    os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1")
    sys.path.insert(0, str(EXAMPLE))
    print(f"CPU for each case, in ms: medians over {cases} cases, {BATCH} in flight.\n")
    print("| Framework | Alone | With the adapter | Added |\n|---|---|---|---|")
    worst = 0
    for name in arguments.frameworks or FRAMEWORKS:
        with inherited_context():
            alone, adapted, added = run_sync(compare(*FRAMEWORKS[name](), cases))
        print(f"| {name} | {alone:.2f} | {adapted:.2f} | {added:.2f} |", flush=True)
        worst = max(worst, added)
    print(f"\nThe limit of {LIMIT} ms is {'met' if worst < LIMIT else 'missed'}.")
    return worst >= LIMIT


if __name__ == "__main__":
    sys.exit(main())
