"""The command line, as a real process."""

import csv
import os
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY

import greenroom

PASS, FAIL = {"output": 1, "expected": 1}, {"output": 1, "expected": 2}
ERROR = PASS | {"checks": [{"match": {"from": "cost", "max": 1}}]}


@pytest.mark.parametrize(
    ("cases", "gate", "status"),
    [
        ([PASS], 1, 0),
        ([PASS, FAIL], 1, 1),
        ([PASS, FAIL], 0.5, 0),
        ([PASS, ERROR], 1, 3),
        ([PASS, ERROR], 0.5, 0),
        ([PASS, ERROR, FAIL], 0.6, 3),
        ([PASS, ERROR, FAIL], 0.7, 1),
        ([PASS] * 7 + [FAIL] * 3, 0.7, 0),
    ],
)
def test_exit_status(project, cases, gate, status):
    project.eval(min_pass_rate=gate, checks=["exact_match"], cases=cases)
    summary = project.report("run", status=status)["summary"]
    assert summary["pass_rate"] == cases.count(PASS) / len(cases)
    assert f"{summary['passed']}/{len(cases)} passed" in project.cli("show", "last").stdout


@pytest.mark.parametrize(
    "words",
    [
        "run mian",
        "run --case nope",
        "run --tag nope",
        "run --repeat 0",
        "run --timeout -1",
        "run --nope",
        "nope",
        "show nope",
        "show last",
        "-C nope run",
    ],
)
def test_a_wrong_command_gives_2_and_one_json_document(project, words):
    project.eval(checks=["exact_match"], cases=[PASS])
    assert project.json(*words.split(), status=2)["error"]


def test_the_json_contract(project):
    project.eval(checks=["exact_match"], cases=[PASS] * 8 + [FAIL, ERROR])
    run = project.report("run", status=1)
    assert {
        "eval": "main",
        "release": "main",
        "state": "complete",
        "stale": False,
    }.items() <= run.items()
    counts = {"total": 10, "passed": 8, "failed": 1, "errored": 1, "pending": 0, "skipped": 0}
    assert (counts | {"pass_k": {"1": 0.8}}).items() <= run["summary"].items()
    assert run["summary"]["interval"] == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert {
        "repeat": 1,
        "status": "passed",
        "error": None,
        "output": 1,
        "trace": [],
    }.items() <= run["results"][0].items()
    assert {"check": "exact_match", "value": 1.0, "passed": True}.items() <= run["results"][0][
        "scores"
    ][0].items()
    assert project.report("show", run["id"][:6]) == run
    assert project.report("runs") == {key: value for key, value in run.items() if key != "results"}


def test_repeats_give_pass_k(project):
    project.code(
        "import itertools\nturns = itertools.count()\n"
        "def main(flaky): return flaky and next(turns) % 2 == 0"
    )
    cases = [{"inputs": flaky, "expected": False} for flaky in (True, False)]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases)
    run = project.report("run", "--repeat", 4, status=1)
    assert [result["repeat"] for result in run["results"]] == [1, 2, 3, 4] * 2
    assert run["summary"]["pass_k"] == pytest.approx({"1": 0.75, "2": 7 / 12, "3": 0.5, "4": 0.5})


def test_choosing_evals_and_cases(project):
    cases = [PASS | {"id": "a", "tags": ["vip"]}, PASS | {"id": "b", "description": "Zebra"}]
    project.write("evals/x/one.yaml", {"checks": ["exact_match"], "cases": cases})
    project.write(
        "evals/two.json",
        {"tags": ["vip"], "checks": ["exact_match"], "cases": [PASS | {"id": "c"}]},
    )

    def chosen(*words):
        return [
            (run["eval"], r["case"])
            for run in project.json("run", *words)["runs"]
            for r in run["results"]
        ]

    assert chosen("--tag", "vip") == [("two", "c"), ("x/one", "a")]
    assert chosen("--case", "b") == [("x/one", "b")]
    assert (
        chosen("x")
        == chosen("x/one")
        == chosen("evals/x/one.yaml")
        == [("x/one", "a"), ("x/one", "b")]
    )
    assert [(e["id"], e["cases"]) for e in project.json("list", "zebra")["evals"]] == [("x/one", 1)]


def test_init_writes_a_project_that_runs_and_replaces_nothing(project):
    project.cli("init")
    assert project.report("run")["summary"]["passed"] == 4
    project.code("mine = 1")
    assert "already exists" in project.cli("init", status=2).stderr
    assert project.lines("flow.py")[-1] == "mine = 1"


def test_the_demo_shows_its_failures_and_meets_its_gate(project):
    shutil.copytree(REPOSITORY / "examples/triage", project.root, dirs_exist_ok=True)
    out = project.cli("run", "triage").stdout
    assert "8/10 passed, 2 failed. Pass rate 80% (95% interval 49% to 94%)." in out
    assert 'classification: expected "technical", got "billing"' in out


def test_a_silent_agent_fails_every_example(project):
    shutil.copytree(REPOSITORY / "examples/triage", project.root, dirs_exist_ok=True)
    with (project.root / "flow.py").open("a") as flow:
        flow.write(
            "\n@greenroom.node\ndef resolve(email): return ''\ndef handle_email(email): return ''"
        )
    summaries = [run.summary for run in greenroom.run(project=project.root)]
    assert (
        [summary.failed for summary in summaries]
        == [summary.total for summary in summaries]
        == [3, 10]
    )


def test_any_text_is_shown_as_text_in_any_locale(project):
    output = "é 猫 🙂 [/bold] \x1b[2J \0 <script>x</script>"
    project.eval(checks=["exact_match"], cases=[{"output": output, "expected": "x"}])
    out = project.cli("run", status=1).stdout
    assert "é 猫 🙂 [/bold] \\x1b[2J \\x00 <script>x</script>" in out and "\x1b" not in out
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "\\u732b" in project.cli("run", status=1, env=ascii_only).stdout
    assert project.report("run", status=1, env=ascii_only)["results"][0]["output"] == output


def test_a_csv_export_runs_no_formula_and_reads_back_exactly(project):
    texts = ["=1+1", "+1", "-1", "@a", "\tb", "\rc", "'=d", "'e", "é,\n"]
    project.code("def echo(text): return text")
    eval = {"target": "flow:echo", "checks": ["exact_match"]}
    before = project.results(
        cases=[{"id": f"={n}", "inputs": {"text": t}, "expected": t} for n, t in enumerate(texts)],
        **eval,
    )
    project.cli("export", "last", "-o", "evals/out.csv")
    with (project.root / "evals/out.csv").open(newline="", encoding="utf-8-sig") as file:
        assert not any(
            cell.startswith(tuple("=+-@\t\r")) for row in csv.reader(file) for cell in row
        )
    assert [r["output"] for r in project.report("export", "last")["results"]] == texts
    after = project.results(cases=[{"file": "out.csv"}], **eval)
    assert [(r.case, r.output, r.status) for r in after] == [
        (r.case, r.output, "passed") for r in before
    ]
    assert "cannot write" in project.cli("export", "last", "-o", "no/folder.json", status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full and a pty")
def test_a_terminal_gets_a_progress_bar_and_a_full_disk_is_no_success(project):
    import termios

    project.eval(checks=["exact_match"], cases=[PASS])
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert project.start("run", stdout=full, stderr=theirs).wait() == 3
    assert b"0/1" in os.read(ours, 9999)
    os.close(ours)
    os.close(theirs)


def test_the_generated_pages_are_current():
    subprocess.run([sys.executable, REPOSITORY / "docs/generate.py", "--check"], check=True)
