"""Greenroom beside its fastest peer on each workload: `python benchmarks/run.py [W0 W1 …]`.

Every figure is for a whole process with a new history. The sides take turns, and the median of
the rounds is shown. The exit status is 1 when a target is missed.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import median

from measure import HERE, Measure, measure, peer_python, standin

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
GREENROOM = Path(sys.executable).with_name("greenroom")
FROM_FILE = [{"file": "../cases.jsonl", "inputs": {"text": "input"}}]
THREE_CHECKS = [
    "exact_match",
    {"contains": {"text": "CASE", "case_sensitive": True}},
    "json_similarity",
]
RUBRIC = "The answer is polite and addresses the question."
CRITERIA = [
    "The agent is polite",
    "The agent asks for the order number",
    "The agent does not promise a refund date",
]
DEEPEVAL_REPLY = ["--reply", '{"score": 10, "reason": "ok"}']
HOSTED = ["--model", "openai:gpt-4o-mini", "--concurrency", "100"]


def write_cases(path, count):
    with path.open("w") as lines:
        for n in range(count):
            text = f"case {n}: where is my order?"
            expected = json.dumps({"answer": text.upper() if n % 10 else "WRONG"})
            print(json.dumps({"id": f"c{n}", "input": text, "expected": expected}), file=lines)


def ours(target, checks, *arguments, cases=FROM_FILE, api=False):
    def side(folder, env):
        (folder / "evals").mkdir()
        eval = {"target": f"subjects:{target}", "checks": checks, "cases": cases}
        (folder / "evals" / "bench.json").write_text(json.dumps(eval))
        for name in ("subjects.py", "common.py"):
            shutil.copy(HERE / "peers" / name, folder)
        code = "from greenroom import run; s = run()[0].summary; "
        code += "print(f'{s.passed}/{s.total} passed')"
        command = [sys.executable, "-c", code] if api else [GREENROOM, "run", *arguments]
        took, out = measure(command, folder, env)
        counts = re.findall(r"([\d,]+)/([\d,]+) passed", out.read().decode())[-1]
        return took, tuple(int(count.replace(",", "")) for count in counts)

    return side


def script(name, peer=None):
    def side(folder, env):
        python = peer_python(peer) if peer else sys.executable
        took, out = measure([python, HERE / "peers" / f"{name}.py"], folder, env)
        result = json.loads(out.read().decode().rpartition("RESULT ")[2].splitlines()[0])
        return took, (result["passed"], result["cases"])

    return side


def race(workload, count, passes, sides, server=None, calls=None, latency=200, rounds=ROUNDS):
    """Time each side, checking that all did the same work. Return their medians."""
    taken = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            serving = (
                standin(f"--latency-ms={latency}", *server(name))
                if server
                else nullcontext(({}, None))
            )
            with tempfile.TemporaryDirectory() as place, serving as (env, stats):
                write_cases(Path(place, "cases.jsonl"), count)
                env |= {
                    "BENCH_N": str(count),
                    "BENCH_CASES": f"{place}/cases.jsonl",
                    "BENCH_OUT": place,
                }
                env |= {"BENCH_WORKLOAD": workload, "BENCH_VARIANT": "tuned"}
                took, (passed, total) = side(Path(place), env)
                assert total == count and passes in (None, passed), (name, passed, total)
                assert not stats or stats()["requests"] == calls, (name, stats())
                sent = stats()["prompt_chars"] / count if stats else 0
                taken[name].append(took._replace(prompt_characters=sent))
    medians = {name: Measure(*map(median, zip(*runs, strict=True))) for name, runs in taken.items()}
    print(f"\n{workload}, {count:,} cases")
    for name, took in medians.items():
        print(f"  {name:28} {took.wall:6.2f} s wall {took.cpu:6.2f} s CPU {took.megabytes:5.0f} MB")
    return list(medians.values())


def w0():
    sides = {
        "Greenroom": ours("task", ["exact_match"]),
        "pydantic-evals": script("pydantic_evals_w0", "pydantic-evals"),
        "Greenroom, from Python": ours("task", ["exact_match"], api=True),
        "no framework": script("floor_w1"),
    }
    us, peer, *_ = race("W0", 10, 9, sides)
    yield "wall time over the peer's", us.wall / peer.wall, 1 / 2


def w1():
    sides = {
        "Greenroom": ours("task", THREE_CHECKS),
        "pydantic-evals": script("pydantic_evals_w1", "pydantic-evals"),
        "Greenroom, from Python": ours("task", THREE_CHECKS, api=True),
        "Greenroom, sync target": ours("blocking_task", THREE_CHECKS),
        "no framework": script("floor_w1"),
    }
    us, peer, *_ = race("W1", 10_000, 9_000, sides)
    yield "wall time over the peer's", us.wall / peer.wall, 1 / 3
    yield "memory over the peer's", us.megabytes / peer.megabytes, 1
    [large] = race("W1", 100_000, 90_000, {"Greenroom": sides["Greenroom"]})
    yield "wall time over that of 10,000", large.wall / us.wall, 10
    yield "megabytes", large.megabytes, 500


def w2():
    sides = {
        "Greenroom": ours("answer", [{"criterion": RUBRIC}], *HOSTED),
        "DeepEval": script("deepeval_w2", "deepeval"),
        "no framework": script("floor_w2"),
    }
    us, peer, _ = race("W2", 1_000, 1_000, sides, server=lambda _: DEEPEVAL_REPLY, calls=2_000)
    yield "CPU over the peer's", us.cpu / peer.cpu, 1 / 2
    yield "time above the ideal 4.0 s over the peer's", (us.wall - 4) / (peer.wall - 4), 1 / 2


def w3():
    def simulations(count):
        goal = "Customer {} wants a refund for a kettle that arrived broken."
        cases = [{"customer": {"goal": goal.format(n)}, "max_turns": 4} for n in range(count)]
        # The stand-in makes every conversation the same, so the cache would spare the judge.
        checks = [{"criterion": text} for text in CRITERIA]
        return ours("agent", checks, *HOSTED, "--no-cache", cases=cases)

    def server(name):
        # False keeps the customer talking, and fails each criterion.
        return ["--say-false"] if name == "Greenroom" else DEEPEVAL_REPLY

    sides = {
        "Greenroom": simulations(200),
        "DeepEval": script("deepeval_w3", "deepeval"),
        "no framework": script("floor_w2"),
    }
    us, peer, _ = race("W3", 200, None, sides, server, calls=9 * 200)
    yield "CPU over the peer's", us.cpu / peer.cpu, 1 / 2
    yield "time above the ideal 3.6 s over the peer's", (us.wall - 3.6) / (peer.wall - 3.6), 1 / 2
    yield "prompt characters over the peer's", us.prompt_characters / peer.prompt_characters, 1 / 2
    many = {"Greenroom": simulations(5_000)}
    [large] = race("W3", 5_000, None, many, server, calls=9 * 5_000, latency=0, rounds=1)
    yield "megabytes", large.megabytes, 300


def main():
    workloads = {"W0": w0, "W1": w1, "W2": w2, "W3": w3}
    missed = False
    for name in sys.argv[1:] or workloads:
        for what, value, target in workloads[name]():
            missed |= value > target
            print(f"  {what}: {value:.2f} ({'MISSES' if value > target else 'meets'} {target:.3g})")
    sys.exit(missed)


if __name__ == "__main__":
    main()
