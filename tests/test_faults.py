"""Kills, a full disk and a failing model. GREENROOM_KILLS sets how often each process is killed."""

import itertools
import json
import os
import random
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import IncompleteRead

import pytest
import yaml
from serving import Server, serving
from support import HOSTED, verdicts, wait_for

from greenroom.workspace.base import Workspace

KILLS = int(os.environ.get("GREENROOM_KILLS", 3))
FLOW = """
    async def answer(n: int, pause: float = 0, size: int = 0):
        await asyncio.sleep(pause)
        return {"even": n % 2 == 0, "padding": "x" * size}
"""


def write(project, count, checks=(), **inputs):
    project.code(FLOW)
    cases = ({"id": f"c{n}", "inputs": {"n": n, **inputs}} for n in range(count))
    project.write("evals/cases.jsonl", "\n".join(map(json.dumps, cases)))
    checks = [{"exact_match": {"field": "even", "expected": True}}, *checks]
    project.eval(target="flow:answer", checks=checks, cases=[{"file": "cases.jsonl"}])


def assert_undisturbed(run, count):
    assert run["state"] == "complete"
    wanted = [(f"c{n}", "failed" if n % 2 else "passed") for n in range(count)]
    assert [(result["case"], result["status"]) for result in run["results"]] == wanted
    assert (run["summary"]["passed"], run["summary"]["failed"]) == (count // 2, count // 2)


def stored(project):
    with Workspace(project.root) as workspace:
        runs = workspace.history.runs()
        return {row.position: row.body for run in runs for row in workspace.history.results(run.id)}


@pytest.mark.parametrize("victim", ["runner", "worker"])
def test_kills_at_random_moments_lose_and_double_nothing(project, victim):
    count, chance = 200 * KILLS, random.Random(victim)
    write(project, count, pause=0.05)
    with project.start("run") as first:
        wait_for(lambda: (project.root / ".greenroom").exists() and stored(project))
        first.kill()
    if victim == "worker":
        project.cli("resume", "last", "--background")
        os.kill(project.json("workers")["workers"][0]["pid"], 9)
    kept = stored(project)
    for _ in range(KILLS):
        with project.start(*(["resume", "last"] if victim == "runner" else ["worker"])) as process:
            if chance.random() < 0.7:  # otherwise it dies as it starts
                wait_for(lambda before=kept: len(stored(project)) > len(before), 90)
            time.sleep(chance.uniform(0, 0.6))
            process.kill()
        before, kept = kept, stored(project)
        assert before.items() <= kept.items()
    assert len(kept) < count
    wait_for(lambda: project.report("runs")["state"] == "interrupted")
    assert_undisturbed(project.report("resume", "last", status=1), count)
    assert kept.items() <= stored(project).items()


def test_a_server_killed_amid_edits_leaves_a_whole_file_with_every_saved_case(project):
    chance, numbers, saved = random.Random(1), itertools.count(), set()
    cases = [{"id": f"old{n}", "output": "x" * 200} for n in range(50)]
    project.eval(yaml.safe_dump({"checks": [{"contains": "x"}], "cases": cases}))
    for _ in range(KILLS):
        with project.start("serve", "--port", 0, "--json", "--no-worker") as process:
            server = Server(json.loads(process.stdout.readline())["url"])
            killer = threading.Timer(chance.uniform(0, 0.3), process.kill)
            with suppress(OSError, IncompleteRead):
                for turn, n in enumerate(numbers):
                    server.ok(
                        "add_cases", {"eval": "main", "cases": [{"id": f"n{n}", "output": n}]}
                    )
                    saved.add(f"n{n}")
                    if turn == 0:
                        killer.start()
        assert saved | {"old49"} <= {result.case for result in project.run().results}
    assert [eval["id"] for eval in project.json("list")["evals"]] == ["main"]


def on_a_full_disk(project, room, *arguments):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with project.start(*arguments, preexec_fn=fill) as process:
        said = process.communicate(timeout=120)[1]
    assert process.returncode in (2, 3), said
    assert "Traceback" not in said
    return said


def test_a_full_disk_stops_the_run_and_resume_finishes_it(project):
    write(project, 400, pause=0.02, size=5000)
    assert "cannot be used" in on_a_full_disk(project, 2**20, "run")
    assert 0 < len(kept := stored(project)) < 400
    assert_undisturbed(project.report("resume", "last", status=1), 400)
    assert kept.items() <= stored(project).items()


def test_a_full_disk_leaves_an_eval_file_as_it_was(project):
    project.eval(
        before := "# Mine\ntarget: flow:reply\ncases:\n  - customer: Hi\nchecks: [rating]\n"
    )
    project.code("def reply(message): return 'Hello'")
    project.write("in.csv", "Question\n" + "\n".join(f"Where is order {n}?" for n in range(999)))
    assert "main.yaml" in on_a_full_disk(
        project, 4096, "import", "cases", "in.csv", "--into", "main"
    )
    assert [path.read_text() for path in (project.root / "evals").iterdir()] == [before]


def test_a_model_that_fails_one_call_in_five_changes_no_verdict(project, model):
    chance, error = random.Random(2), {"error": {"message": "Try later"}}
    faults = [(429, error, {"Retry-After": "0"}), (500, error, {"Retry-After": "0"})]
    faults += ["Sorry, {this is not JSON", (200, b'{"choices": [', {})]
    model.answer = lambda asked: chance.choice(faults) if chance.random() < 0.2 else verdicts(asked)
    write(project, 300, [{"criterion": "It is fine."}])
    run = project.report("run", "--model", HOSTED, "--no-cache", status=1)
    judged = [result["scores"][1] for result in run["results"]]
    assert {(s["passed"], s.get("error", {}).get("source")) for s in judged} == {
        (True, None),
        (None, "judge"),
    }
    for _ in range(5):
        run = project.report("resume", "last", status=1) if run["summary"]["errored"] else run
    assert_undisturbed(run, 300)


def test_eight_runs_and_the_web_app_share_one_file(project):
    write(project, 200, pause=0.01)
    with serving(project) as server:
        with ThreadPoolExecutor(8) as pool:
            runs = [pool.submit(project.report, "run", status=1) for _ in range(8)]
            while not all(run.done() for run in runs):
                for path in ("/", "/runs"):
                    assert server.send(path, Authorization=f"Bearer {server.token}").status == 200
        for run in runs:
            assert_undisturbed(run.result(), 200)
        assert [run["state"] for run in server.ok("list_runs")] == ["complete"] * 8
