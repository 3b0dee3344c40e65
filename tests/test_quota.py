"""The monthly quota of simulations."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from repository import Repository
from support import wait_for

import greenroom
from greenroom.isolation.loops import run_sync
from greenroom.services.runs.execution import prepare_and_execute
from greenroom.services.runs.preparation import prepare_resumed_runs
from greenroom.services.traces import ad_hoc_runs
from greenroom.spec.run import Options
from greenroom.spec.team import tier
from greenroom.store import quota as counting
from greenroom.workspace.base import Workspace
from greenroom.workspace.quota import get_quota

LIMIT = "You have reached your monthly simulation limit"
AGENT = """
def reply(message):
    with open(os.environ["CALLS"], "a") as calls:
        print(os.getpid(), file=calls)
    while os.path.exists(os.environ["CALLS"] + ".hold"):
        time.sleep(0.02)
    return "Hello"
"""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(file := tmp_path / "calls"))
    return lambda: file.read_text().split() if file.exists() else []


def write(project, limit, simulations, points=0):
    project.code(AGENT)
    talks = [{"id": f"s{n}", "customer": {"script": [f"Hi {n}"]}} for n in range(simulations)]
    data = [{"id": f"p{n}", "inputs": {"message": "Hi"}} for n in range(points)]
    project.eval(target="flow:reply", checks=[{"contains": "Hello"}], cases=talks + data)
    if limit is not None:
        project.write("greenroom.yaml", {"quota": {"simulations_per_month": limit}})


def use(project):
    with Workspace(project.root) as workspace:
        return get_quota(workspace)


def test_four_processes_racing_for_25_start_exactly_25(project, database, calls, tmp_path):
    write(project, 25, 20)
    (hold := tmp_path / "calls.hold").touch()
    racers = [project.start("run", "--json", "--concurrency", 3) for _ in range(4)]
    try:
        wait_for(lambda: len(set(calls())) == 4, 120)  # all four are in, with 13 or more to win
    finally:
        hold.unlink()
    runs = [json.loads(racer.communicate(timeout=120)[0])["runs"][0] for racer in racers]
    results = [(r["status"], r.get("note")) for run in runs for r in run["results"]]
    assert len(calls()) == results.count(("passed", None)) == use(project).used == 25
    assert results.count(("skipped", LIMIT)) == 55
    assert [r.returncode for r in racers] == [3 if run["summary"]["skipped"] else 0 for run in runs]


def test_those_that_fit_run_and_resume_plays_the_rest_next_month(project, calls, monkeypatch):
    write(project, 3, 5, points=2)
    assert LIMIT in project.cli("run", "--budget", 1, status=3).stdout
    [run] = project.json("show", "last")["runs"]
    assert [r["status"][0] for r in run["results"]] == list("pppsspp")
    shown = project.json("quota")
    assert (shown["limit"], shown["used"], shown["remaining"]) == (3, 3, 0)
    assert project.report("rescore", run["id"], status=3)["summary"]["passed"] == 5
    assert LIMIT in project.cli("try", "main", "--says", "Hi", status=3).stderr
    assert len(calls()) == 5

    reset = datetime.fromisoformat(shown["resets"]).replace(tzinfo=UTC)
    monkeypatch.setattr(counting, "_now", lambda: reset - timedelta(seconds=1))
    assert (reset.day, use(project).used) == (1, 3)
    monkeypatch.setattr(counting, "_now", lambda: reset)
    with Workspace(project.root) as workspace:
        [again] = run_sync(
            prepare_and_execute(prepare_resumed_runs(workspace, run["id"], Options()))
        )
        assert (again.summary.passed, again.note, use(project).used) == (7, None, 2)
        run_sync(ad_hoc_runs.try_once(workspace, "main", {"inputs": {"message": "Hi"}}, Options()))
        run_sync(
            ad_hoc_runs.try_once(workspace, "main", {"customer": {"script": ["Hi"]}}, Options())
        )
    assert use(project).used == 3


def test_a_background_run_keeps_to_it(project, calls):
    write(project, 4, 6, points=1)
    run = project.report("watch", project.report("run", "--background")["id"], status=3)
    assert (run["summary"]["passed"], run["summary"]["skipped"], len(calls())) == (5, 2, 5)
    assert LIMIT in run["note"]


def test_a_release_cannot_lift_it(tmp_path):
    project = Repository(tmp_path / "top")
    write(project, 2, 3)
    project.commit()
    project.git("checkout", "-qb", "draft")
    project.write("greenroom.yaml", "{}")
    project.commit()
    assert project.run().summary.skipped == 1


def test_nothing_is_counted_unless_it_is_set(project):
    write(project, None, 2)
    assert project.run().ok and use(project).limit is None
    write(project, 2, 2)
    assert project.run().ok
    write(project, -1, 2)
    with pytest.raises(greenroom.UsageError, match=r"greenroom\.yaml:\d.*simulations_per_month"):
        project.run()


def test_tiers_follow_the_last_30_days_and_hold_for_the_month(project, monkeypatch):
    edges = [0, 999, 1000, 15_000, 15_001, 100_000, 100_001, 10**6, 10**6 + 1]
    assert list(map(tier, edges)) == [250, 250, 1000, 1000, 1750, 1750, 5000, 5000, 12_500]
    now = datetime(2030, 3, 25, tzinfo=UTC)
    monkeypatch.setattr(counting, "_now", lambda: now)

    def bring(*ages):
        said = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
        rows = (
            {"id": f"c{age}-{n}", "created_at": str(now - timedelta(days=age)), "messages": said}
            for n, age in enumerate(ages)
        )
        project.write("log.jsonl", "\n".join(map(json.dumps, rows)))
        project.cli("import", "conversations", "log.jsonl")

    write(project, "tiers", 1)
    bring(*[2] * 999, 31)
    project.run()
    bring(1)
    assert (use(project).limit, use(project).conversations) == (250, 999)
    now += timedelta(days=10)
    assert (use(project).limit, use(project).used) == (1000, 0)
    project.write("greenroom.yaml", "quota: {simulations_per_month: tiers, conversations: 20000}")
    assert use(project).limit == 1750
