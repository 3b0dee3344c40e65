"""What is kept, and what survives."""

import json
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import HOSTED, wait_for

from greenroom.store import tables
from greenroom.store.database import migrate

# The gate file is outside the project, where changing it is no change to the agent.
GATED = """
    def main(n):
        with open("calls", "a") as log: print(n, file=log)
        while n >= int(open("../gate").read() or 0): time.sleep(0.01)
        return n
    async def blocking(n): return main(n)
"""


def gated(project, open_below, target="flow:main"):
    project.code(GATED)
    project.write("../gate", str(open_below))
    cases = [{"id": f"c{n}", "inputs": n, "expected": n} for n in range(10)]
    project.eval(target=target, concurrency=1, checks=["exact_match"], cases=cases)
    return cases


def halt(project, how, calls, *arguments):
    """Start a command, and signal it a quarter of a second after the last case that can finish."""
    with project.start(*arguments, "--json") as process:
        wait_for(lambda: len(project.lines("calls")) == calls)
        time.sleep(0.25)
        process.send_signal(how)
        return process.communicate(timeout=30)[0], process.returncode


@pytest.mark.parametrize("target", ["flow:main", "flow:blocking"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_finished_cases_survive_and_never_run_again(project, database, how, target):
    gated(project, 3, target)
    out, status = halt(project, how, 4, "run")
    if how == signal.SIGINT:
        assert (status, json.loads(out)["runs"][0]["state"]) == (130, "interrupted")
    run = project.report("show", "last")
    assert (run["state"], run["summary"]["total"]) == ("interrupted", 10)
    assert [r["status"] for r in run["results"]] == ["passed"] * 3 + ["skipped"] * 7
    project.write("../gate", "6")
    halt(project, how, 8, "resume", run["id"])
    project.write("../gate", "10")
    done = project.report("resume", run["id"])
    assert (done["id"], done["state"], done["summary"]["passed"]) == (run["id"], "complete", 10)
    assert "".join(project.lines("calls")) == "012334566789"


def test_resume_plays_edited_and_errored_cases_in_todays_order(project, database):
    cases = gated(project, 99)
    cases[9]["inputs"] = "not a number"
    project.eval(target="flow:main", checks=["exact_match"], cases=cases)
    run = project.report("run", status=3)
    cases[9]["inputs"], cases[2]["expected"] = 9, -1
    cases = [{"id": "new", "inputs": 50, "expected": 50}, *cases[:0:-1]]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases)
    results = project.report("resume", run["id"], status=1)["results"]
    assert [(r["case"], r["output"]) for r in results] == [(c["id"], c["inputs"]) for c in cases]
    assert sorted(project.lines("calls")[10:]) == ["2", "50", "9"]


def test_stop(project, database):
    gated(project, 2)
    with project.start("run", "--json") as process:
        wait_for(lambda: len(project.lines("calls")) == 3)
        assert "still running" in project.json("resume", "last", status=2)["error"]
        assert project.report("stop", "last")["state"] == "running"
        time.sleep(1)
        project.write("../gate", "10")
        [run] = json.loads(process.communicate(timeout=30)[0])["runs"]
    assert (process.returncode, run["state"]) == (3, "stopped")
    assert (run["summary"]["passed"], run["summary"]["skipped"]) == (3, 7)


def test_rescore_uses_todays_checks_and_never_the_target(project, database):
    project.code("@greenroom.tool\ndef log(): ...\ndef main(n): return 10 // n")
    cases = [{"id": str(n), "inputs": n, "expected": 10} for n in (0, 1, 2, 5)]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases)
    first = project.report("run", status=1)
    project.code("raise SystemExit('imported')")
    cases = [{"id": case["id"], "inputs": case["inputs"]} for case in cases]
    cases[3]["inputs"] = 3
    checks = [{"match": {"min": 5}}, {"tool_count": {"expected": {"log": 0}}}]
    project.eval(target="flow:main", checks=checks, cases=cases)
    second = project.report("rescore", first["id"], status=3)
    assert [r["status"] for r in second["results"]] == ["errored", "passed", "passed", "skipped"]
    assert (second["rescored_from"], second["stale"]) == (first["id"], True)
    assert project.report("show", first["id"])["results"] == first["results"]
    assert [run["id"] for run in project.json("runs")["runs"]] == [second["id"], first["id"]]


def test_a_run_records_its_origin_and_goes_stale(project):
    gated(project, 99)
    for arguments in (
        "init -q",
        "config user.name Tester",
        "config user.email t@example.com",
        "add .",
        "commit -qm x",
    ):
        subprocess.run(["git", *arguments.split()], cwd=project.root, check=True)
    project.cli("run")
    exported = project.report("export", "last")
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=project.root, text=True)
    assert (exported["commit"], exported["author"], exported["stale"]) == (
        head.strip(),
        "Tester",
        False,
    )
    assert exported["definition"] == json.loads((project.root / "evals/main.yaml").read_text())
    assert ".greenroom" not in subprocess.check_output(
        ["git", "status", "-s"], cwd=project.root, text=True
    )
    project.code(GATED + "\n    # edited")
    assert project.report("runs")["stale"]


def test_odd_outputs_are_saved_alike(project, database):
    project.code(r"""
        import datetime, decimal
        def main():
            return ["a\0b", "\ud800", float("nan"), b"\xffx", datetime.date(2027, 1, 2), {1: {2}},
                    decimal.Decimal("1.5"), 10**30]
    """)
    [result] = project.results(
        target="flow:main", checks=[{"exact_match": {"field": "[2]", "expected": None}}], cases=[{}]
    )
    assert result.output == [
        "a\0b",
        "\\ud800",
        "NaN",
        "\\xffx",
        "2027-01-02",
        {"1": [2]},
        1.5,
        10**30,
    ]
    assert result.status == "failed"


def test_many_processes_share_a_new_history(project, database):
    project.eval(checks=["exact_match"], cases=[{"output": n, "expected": n} for n in range(500)])
    processes = [project.start(command, "--json") for command in ("run", "runs") * 3]
    assert [(p.communicate()[1], p.returncode) for p in processes] == [("", 0)] * 6
    assert [run["summary"]["passed"] for run in project.json("runs")["runs"]] == [500] * 3


def test_the_migrations_build_todays_tables(database, request):
    url = request.getfixturevalue("postgres")() if database == "postgresql" else "sqlite://"
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.REVISION
    engine.dispose()


def test_a_newer_or_broken_history_is_left_alone(project):
    project.cli("runs")
    with sqlite3.connect(project.root / ".greenroom/history.db") as connection:
        connection.execute("update alembic_version set version_num = '9999'")
    connection.close()
    assert "newer Greenroom" in project.cli("runs", status=2).stderr
    file = project.write(".greenroom/history.db", "precious " * 100)
    assert "not a database" in project.cli("runs", status=3).stderr
    assert file.read_text() == "precious " * 100


def test_secrets_are_nowhere_to_be_found(project, model):
    env = {
        "OPENAI_API_KEY": "MARKER-in-a-header",
        "OPENAI_BASE_URL": f"{model.url}/v1?key=MARKER-in-a-query",
        "LOGIN": 'MARKER-"quoted"',
    }
    model.answer = lambda _: (401, {"error": f"{model.headers[-1]} {model.paths[-1]}"}, {})
    project.write(
        "greenroom.yaml", {"targets": {"t": {"python": "flow:main", "with": {"login": "${LOGIN}"}}}}
    )
    project.code("def main(fail, login):\n assert not fail, login\n return {login: login}")
    project.code("def tight(output): return os.environ['LOGIN'] not in output", "leaks.py")
    checks = [{"criterion": "Fine."}, {"python": "leaks:tight"}, {"contains": "x" * 9}]
    project.eval(target="t", checks=checks, cases=[{"inputs": {"fail": f}} for f in (False, True)])
    shown = [project.cli("run", "--model", HOSTED, status=1, env=env)]
    rescored = project.report("rescore", "last", status=1, env=env)
    assert rescored["results"][0]["scores"][1]["passed"] is False  # the leak is still seen
    shown += [
        project.cli(*words.split())
        for words in ("show last", "export last", "export last --format csv")
    ]
    url = {"GREENROOM_DATABASE_URL": f"postgresql://u:MARKER-password@/db?host={project.root}"}
    shown.append(project.cli("runs", status=3, env=url))
    assert "[secret LOGIN]" in shown[1].stdout
    assert all("MARKER" not in done.stdout + done.stderr for done in shown)
    assert all(
        b"MARKER" not in file.read_bytes() for file in (project.root / ".greenroom").iterdir()
    )


def test_memory_does_not_grow_with_the_size_of_the_cases(project):
    """400 MB go in, and 800 MB are stored."""
    with (project.root / "evals/big.jsonl").open("w") as lines:
        for n in range(4000):
            print(json.dumps({"inputs": f"{n} " + "x" * 100_000}), file=lines)
    project.code("def main(text): return text")
    project.eval(target="flow:main", checks=[{"contains": "x"}], cases=[{"file": "big.jsonl"}])
    for arguments in (["run"], ["export", "last"], ["rescore", "last"]):
        with project.start(*arguments, "--json", stdout=subprocess.DEVNULL) as process:
            watched, peak = psutil.Process(process.pid), 0
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    processes = [watched, *watched.children()]
                    peak = max(peak, sum(each.memory_info().rss for each in processes))
                time.sleep(0.01)
        assert process.returncode == 0
        assert peak < 300 * 2**20, arguments
    shutil.rmtree(project.root)
