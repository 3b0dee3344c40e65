"""Background runs and workers, as real processes."""

import json
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import psutil
import pytest
import sqlalchemy as sa
from support import HOSTED, Project, verdicts, wait_for

from greenroom.spec.errors import UsageError
from greenroom.spec.run import Options
from greenroom.store import tables
from greenroom.store.database import Database
from greenroom.worker import chores, embedded_worker
from greenroom.workspace import background, ending, runs
from greenroom.workspace.base import Workspace

# A case says who played it. From `held` on, cases wait for the file `go`.
FLOW = """
NOTES = os.environ["NOTES"]
import psutil
WORKER = psutil.Process().parent().ppid()  # now, since an orphan gets another parent

async def answer(n: int, held: int = 10**9):
    with open(f"{NOTES}/calls", "a") as calls:
        print(n, WORKER, file=calls)
    while n >= held and not os.path.exists(f"{NOTES}/go"):
        await asyncio.sleep(0.02)
    return "old"
"""


class Notes:
    def __init__(self, folder):
        self._folder = folder

    def calls(self):
        file = self._folder / "calls"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [tuple(map(int, line.split())) for line in lines]

    def workers(self):
        return {worker for _, worker in self.calls()}

    def go(self):
        (self._folder / "go").touch()


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES", str(tmp_path))
    yield (made := Notes(tmp_path))
    made.go()


def write(project, count, held=None, **fields):
    project.code(FLOW)
    extra = {} if held is None else {"held": held}
    cases = ({"id": f"c{n}", "inputs": {"n": n, **extra}, "expected": "old"} for n in range(count))
    project.write("evals/cases.jsonl", "\n".join(map(json.dumps, cases)))
    usual = {"target": "flow:answer", "checks": ["exact_match"], "cases": [{"file": "cases.jsonl"}]}
    project.eval(**usual | fields)


def git(folder, *arguments):
    who = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)


def commit(project):
    git(project.root, "init", "-b", "main")
    git(project.root, "add", "-A")
    git(project.root, "commit", "-m", "Work")


@contextmanager
def workers(project, count, *arguments):
    def end(process):
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]

    with ExitStack() as stack:
        started = [project.start("worker", *arguments) for _ in range(count)]
        for process in started:
            stack.callback(end, process)
        for process in started:
            assert "is ready" in process.stdout.readline()
        yield started


def start(project, *arguments):
    run = project.report("run", "--background", *arguments)
    assert run["state"] == "running"
    return run["id"]


def live(project):
    with Workspace(project.root) as workspace:
        return background.list_workers(workspace)


def state(project, id):
    with Workspace(project.root) as workspace:
        return runs.get_run(workspace, id).state


def assert_one_pass_each(run, count):
    assert run["state"] == "complete"
    assert [(r["case"], r["status"]) for r in run["results"]] == [
        (f"c{n}", "passed") for n in range(count)
    ]
    assert run["summary"]["passed"] == run["summary"]["total"] == count


def test_a_run_finishes_with_no_worker_up_and_leaves_no_process(project, database, notes):
    write(project, 30, held=0)
    id = start(project)
    [worker] = live(project)
    wait_for(notes.calls, 60)
    assert state(project, id) == "running"
    family = [process := psutil.Process(worker.pid), *process.children()]
    notes.go()
    assert_one_pass_each(project.report("watch", id), 30)
    assert sorted(n for n, _ in notes.calls()) == list(range(30))
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
    assert live(project) == []


def test_a_wrong_eval_is_refused_before_anything_is_enqueued(project):
    write(project, 2, target="flow:nothing")
    assert "has no 'nothing'" in project.cli("run", "--background", status=2).stderr
    assert project.json("runs")["runs"] == []
    wait_for(lambda: not live(project), 60)


def test_workers_share_a_run_and_a_stop_lets_those_in_flight_finish(project, database, notes):
    write(project, 40, held=0)
    with workers(project, 2, "--concurrency", 3) as (one, other):
        id = start(project)
        wait_for(lambda: len(notes.calls()) == 6, 60)
        assert Counter(worker for _, worker in notes.calls()) == {one.pid: 3, other.pid: 3}
        assert len(live(project)) == 2
        assert psutil.Process(one.pid).net_connections("inet") == []
        project.cli("stop", id)
        notes.go()
        run = project.report("watch", id, status=3)
        assert (run["state"], run["summary"]["passed"], len(notes.calls())) == ("stopped", 6, 6)
        assert project.report("resume", id, "--background")["id"] == id
        assert_one_pass_each(project.report("watch", id), 40)
        assert len(notes.calls()) == 40


def test_a_run_without_a_live_worker_says_so_and_the_next_takes_over(project, database, notes):
    write(project, 30, held=12)
    id = start(project)
    wait_for(lambda: len(notes.calls()) == 22, 60)
    [worker] = live(project)
    children = psutil.Process(worker.pid).children()
    os.kill(worker.pid, signal.SIGKILL)
    run = project.report("watch", id, status=130)
    assert (run["state"], run["summary"]["passed"]) == ("interrupted", 12)
    assert "No live worker" in run["note"]
    assert not any(child.is_running() and child.status() != "zombie" for child in children)
    notes.go()
    with workers(project, 1):
        run = project.report("watch", id)
    assert_one_pass_each(run, 30)
    assert run["note"] is None
    assert len(notes.calls()) == 40  # only the ten in flight were played again


@pytest.mark.parametrize(("verb", "ending"), [("stop", "stopped"), ("resume", "complete")])
def test_a_run_without_a_worker_can_be_stopped_or_resumed(project, notes, verb, ending):
    write(project, 3, held=0)
    id = start(project)
    wait_for(notes.calls, 60)
    os.kill(live(project)[0].pid, signal.SIGKILL)
    wait_for(lambda: state(project, id) == "interrupted")
    notes.go()
    assert project.report(verb, id)["state"] == ending == state(project, id)


def test_ten_thousand_cases_outlive_a_killed_worker_and_a_database_crash(
    project, postgres, monkeypatch, notes
):
    monkeypatch.setenv("GREENROOM_DATABASE_URL", postgres())
    write(project, 10_000, held=3_000)
    with workers(project, 3) as (victim, *survivors):
        id = start(project)
        wait_for(lambda: sum(n >= 3_000 for n, _ in notes.calls()) == 30, 120)
        victim.kill()
        notes.go()
        wait_for(lambda: len(notes.calls()) > 4_000)
        postgres.crash()
        try:
            assert len(notes.calls()) < 10_000
            for survivor in survivors:
                assert any("cannot be used" in line for line in survivor.stderr)
        finally:
            postgres.start()
        run = project.report("watch", id)
        assert [survivor.poll() for survivor in survivors] == [None, None]
    assert_one_pass_each(run, 10_000)
    twice = {n for n, count in Counter(n for n, _ in notes.calls()).items() if count > 1}
    assert twice and twice <= {n for n, worker in notes.calls() if worker == victim.pid}


def test_a_paused_worker_adds_nothing_once_it_is_taken_over(project, database, notes):
    write(project, 4, held=0)
    project.code(FLOW.replace('"old"', '"late" if os.getppid() == first() else "old"') + FIRST)
    with workers(project, 1) as [sleeper]:
        id = start(project)
        wait_for(lambda: len(notes.calls()) == 4, 60)
        sleeper.send_signal(signal.SIGSTOP)
        child = min(psutil.Process(sleeper.pid).children(), key=psutil.Process.create_time)
        engine = Database(project.root)
        with workers(project, 1):
            with engine.begin() as connection:  # as after a long silence
                its = tables.workers.c.pid == sleeper.pid
                connection.execute(tables.workers.update().where(its), {"heartbeat": 0})
            wait_for(lambda: len(notes.calls()) == 8, 60)
            notes.go()
            assert_one_pass_each(project.report("watch", id), 4)
        engine.close()
        wait_for(lambda: child.status() == "zombie")


FIRST = """
def first():
    return int(open(f"{NOTES}/calls").read().split()[1])
"""


def test_workers_play_the_commit_whatever_their_own_folders_hold(
    project, postgres, monkeypatch, tmp_path, notes
):
    monkeypatch.setenv("GREENROOM_DATABASE_URL", postgres())
    write(project, 5)
    project.code("def answer(n): return 'older'")
    commit(project)
    git(tmp_path, "clone", "--bare", project.root, "shared.git")
    clone = Project(tmp_path / "clone")
    (clone.root / "evals").rmdir()
    git(tmp_path, "clone", "shared.git", "clone")
    project.code(FLOW)
    commit(project)
    git(project.root, "remote", "add", "origin", tmp_path / "shared.git")
    git(project.root, "push", "origin", "main")
    with workers(clone, 1) as [remote]:
        assert_one_pass_each(project.report("watch", start(project)), 5)
        assert notes.workers() == {remote.pid}

        project.write("prompt.txt", "Uncommitted work stays where it is.")
        assert_one_pass_each(project.report("watch", start(project)), 5)
        assert [worker == remote.pid for _, worker in notes.calls()] == [True] * 5 + [False] * 5
    assert "older" in (clone.root / "flow.py").read_text()


def test_a_worker_with_other_files_refuses_and_the_run_says_why(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GREENROOM_DATABASE_URL", f"sqlite:///{tmp_path}/history.db")
    other = Project(tmp_path / "other")
    for each in (project, other):
        write(each, 12, held=0)
    other.code("def answer(n, held): return 'new'")
    with workers(other, 1):
        id = start(project)
        [temporary] = [worker for worker in live(project) if worker.errand]
        os.kill(temporary.pid, signal.SIGKILL)
        run = project.report("watch", id, status=130)
        assert {result["status"] for result in run["results"]} == {"skipped"}
        assert "flow.py changed" in run["note"]


def test_a_target_that_kills_its_process_errors_its_case_and_not_the_worker(project):
    write(project, 1)
    project.code("def answer(n): os._exit(7)")
    with workers(project, 1) as [worker]:
        [result] = project.report("watch", start(project), status=3)["results"]
        assert result["error"]["message"] == "its process exited with status 7."
        assert worker.poll() is None


def test_workers_keep_to_a_models_limits_together(project, database, model, notes):
    lock, now, peaks = threading.Lock(), [], []

    def slowly(request):
        with lock:
            now.append(request)
            peaks.append(len(now))
        time.sleep(0.05)
        with lock:
            now.remove(request)
        return verdicts(request)

    model.answer = slowly
    write(project, 60, held=0, checks=[{"criterion": "It is old."}])
    project.write("greenroom.yaml", {"models": {"judge": {"model": HOSTED, "max_concurrency": 3}}})
    with workers(project, 2):
        id = start(project)
        wait_for(lambda: len(notes.workers()) == 2, 60)
        notes.go()
        assert_one_pass_each(project.report("watch", id), 60)
    assert (len(peaks), max(peaks)) == (60, 3)


def test_requests_are_spaced_out_and_the_wait_is_no_time_out(project, model):
    starts = []
    model.answer = lambda request: starts.append(time.monotonic()) or verdicts(request)
    write(project, 6, checks=[{"criterion": "It is old."}])
    judge = {"model": HOSTED, "requests_per_minute": 300}
    project.write("greenroom.yaml", {"models": {"judge": judge}})
    began = time.monotonic()
    assert project.run(timeout=0.9).summary.passed == 6
    assert all(start - began >= 0.2 * n for n, start in enumerate(sorted(starts)))


def test_an_embedded_worker_runs_chores_and_tells_of_each_end_once(project, monkeypatch, model):
    ended, chored = [], threading.Event()
    monkeypatch.setattr(ending, "AFTER_A_RUN", [lambda _, run: ended.append(run.id)])
    monkeypatch.setattr(chores, "CHORES", [lambda _: 1 / 0, lambda _: chored.set()])
    write(project, 3)
    project.write("evals/second.yaml", (project.root / "evals/main.yaml").read_text())
    foreground = project.run()
    with Workspace(project.root) as workspace, embedded_worker(workspace):
        started = background.start_run(workspace)
        wait_for(lambda: len(ended) == 3, 60)

        write(project, 3, checks=[{"contains": {"text": "new"}}])
        again = background.rescore_run(workspace, foreground.id, Options(baseline=foreground.id))
        wait_for(lambda: len(ended) == 4, 60)
        again = runs.get_run(workspace, again.id)
        with pytest.raises(UsageError, match="one eval at a time"):
            background.start_run(workspace, options=Options(budget=1))
    assert ended == [foreground.id, *(run.id for run in started), again.id]
    assert (again.state, again.summary.failed, again.exit_status) == ("complete", 3, 1)
    assert again.baseline.compared == 3 == len(again.baseline.broken)
    assert chored.is_set()


def test_a_budget_holds_on_two_workers(project, model):
    reply = lambda request: {"message": {"content": json.dumps(verdicts(request))}}  # noqa: E731
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    model.answer = lambda request: (200, {"choices": [reply(request)], "usage": usage}, {})
    write(project, 30, checks=[{"criterion": "It is old."}])
    judge = {"model": HOSTED, "price": {"input": 1, "output": 1}}
    project.write("greenroom.yaml", {"models": {"judge": judge}})
    with workers(project, 2):
        run = project.report("watch", start(project, "--budget", 5), status=3)
    assert (run["state"], len(model.requests)) == ("stopped", 5)
    assert run["summary"]["usage"]["judge"]["cost"] == 5
    assert "budget" in run["note"]


def test_a_history_moves_to_postgresql_whole(project, postgres, model):
    write(project, 250, checks=[{"criterion": "It is old."}])
    project.cli("run", "--model", HOSTED)
    project.cli("try", "main", "--inputs", '{"n": 1}')
    before = project.json("show", "last")
    assert "where to?" in project.cli("move-history", status=2).stderr
    team = {"GREENROOM_DATABASE_URL": (url := postgres())}
    assert project.json("move-history", env=team)["rows"]["results"] >= 250

    def rows(url):
        with (engine := sa.create_engine(url)).connect() as connection:
            found = {
                n: set(connection.execute(t.select())) for n, t in tables.metadata.tables.items()
            }
        engine.dispose()
        return found

    old = rows(f"sqlite:///{project.root}/.greenroom/history.db")
    assert old["verdicts"] and old["traces"]
    assert rows(url.replace("postgresql", "postgresql+psycopg")) == old
    assert project.json("show", "last", env=team) == before
    project.cli("run", "--model", HOSTED, "--case", "c1", env=team)  # new keys follow the old
    assert "already" in project.cli("move-history", env=team, status=2).stderr
