"""`compare` on two runs of 100,000 results: `python benchmarks/compare.py`.

The runs are real. Each figure is the median for the whole command, and the exit status is 1 when
one misses the target.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import Measure, measure

RESULTS = 100_000
SECONDS = 2
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
AGENTS = """
import random

chance = random.Random(1)

async def old(text):
    return text.upper() if chance.random() < 0.80 else text

async def new(text):
    return text.upper() if chance.random() < 0.82 else text
"""


def greenroom(folder, *arguments):
    return measure([sys.executable, "-m", "greenroom", *arguments], folder, {})


def make_runs(folder, repeat):
    """Run both agents, export each run, and return the ids."""
    (folder / "evals").mkdir()
    (folder / "agents.py").write_text(AGENTS)
    with (folder / "evals" / "cases.jsonl").open("w") as lines:
        for n in range(RESULTS // repeat):
            text = f"case {n}: where is my order?"
            case = {"id": f"c{n}", "inputs": {"text": text}, "expected": text.upper()}
            print(json.dumps(case), file=lines)
    checks = ["exact_match", "json_similarity", {"contains": {"text": "order"}}]
    eval = {"target": "agents:old", "checks": checks, "cases": [{"file": "cases.jsonl"}]}
    (folder / "evals" / "bench.json").write_text(json.dumps(eval))
    for agent in ("old", "new"):
        greenroom(folder, "run", "--target", f"agents:{agent}", "--repeat", str(repeat))
        _, out = greenroom(folder, "export", "last", "-o", f"{agent}.json", "--json")
        yield json.load(out)["run"]


def main():
    missed = False
    for repeat in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            places = {"history": list(make_runs(folder, repeat)), "files": ["old.json", "new.json"]}
            for place, sides in places.items():
                rounds = [greenroom(folder, "compare", *sides, "--json") for _ in range(ROUNDS)]
                found = json.load(rounds[-1][1])
                assert (found["paired"], found["verdict"]) == (RESULTS // repeat, "better")
                took = Measure(*map(median, zip(*(took for took, _ in rounds), strict=True)))
                missed |= took.wall > SECONDS
                print(
                    f"{RESULTS // repeat:,} cases x {repeat}, from the {place}: {took.wall:.2f} s "
                    f"({'MISSES' if took.wall > SECONDS else 'meets'} {SECONDS} s), "
                    f"{took.cpu:.2f} s of CPU, {took.megabytes:.0f} MB"
                )
    sys.exit(missed)


if __name__ == "__main__":
    main()
