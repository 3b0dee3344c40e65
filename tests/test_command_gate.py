"""One gate for each command, and every report agrees with it."""

import os
import signal
import termios
from xml.etree import ElementTree

import pytest
from gate_support import write_agent, write_eval
from support import wait_for

from greenroom.services.reviews.queue import review_item
from greenroom.spec.gate import decide_gate
from greenroom.workspace.base import Workspace


def get_last_line(process):
    return process.stdout.splitlines()[-1]


@pytest.fixture
def passing_project(project):
    write_eval(project, min_pass_rate=1)
    write_agent(project)
    return project


def test_the_last_line_names_the_eval_that_missed(passing_project):
    write_eval(passing_project, "x", name="first", min_pass_rate=1)
    write_agent(passing_project, failing="x")
    assert get_last_line(passing_project.cli("run", status=1)) == (
        "Total: 3/4 passed, 1 failed in 2 evals. "
        "Exit status 1: first missed its min_pass_rate of 100%."
    )


@pytest.mark.parametrize("command", ["resume", "rescore", "watch"])
def test_every_command_ends_with_the_total(passing_project, command):
    passing_project.cli("run")
    expected = "Total: 3/3 passed in 1 eval. Exit status 0: every gate is met."
    assert get_last_line(passing_project.cli(command, "last")) == expected


def test_json_has_the_exit_status_and_its_reasons(passing_project):
    write_agent(passing_project, erroring="a")
    report = passing_project.json("run", status=3)
    violation = {"reason": "missing_verdicts", "run": report["runs"][0]["id"]}
    assert (report["exit_status"], report["violations"]) == (3, [violation])


@pytest.mark.parametrize("command", ["rescore", "watch"])
def test_results_of_other_code_do_not_meet_the_gate(passing_project, command):
    passing_project.cli("run")
    write_agent(passing_project, failing="a")
    last_line = get_last_line(passing_project.cli(command, "last", status=3))
    assert "Exit status 3: main is stale" in last_line


def test_reports_say_that_a_run_is_stale(passing_project):
    passing_project.cli("run")
    write_agent(passing_project, failing="a")
    passing_project.cli("rescore", "last", "--junit", "j.xml", "--markdown", "m.md", status=3)
    suite = ElementTree.parse(passing_project.root / "j.xml").find("testsuite")
    properties = {entry.get("name"): entry.get("value") for entry in suite.iter("property")}
    assert (properties["exit_status"], properties["stale"]) == ("3", "true")
    assert "is stale" in suite.find("system-err").text
    markdown = (passing_project.root / "m.md").read_text()
    assert "0 of 1 evals met" in markdown and "Exit status 3: `main` is stale" in markdown


def test_no_runs_do_not_meet_the_gate():
    assert decide_gate([]).exit_status == 3


def test_the_last_line_reports_a_file_that_could_not_be_written(passing_project):
    last_line = get_last_line(passing_project.cli("run", "--junit", "/dev/full", status=3))
    assert last_line.endswith("Exit status 3: a report could not be written.")


def test_the_last_line_reports_an_interrupt(passing_project):
    passing_project.code("def main(text):\n    open('started', 'w').close()\n    time.sleep(60)")
    with passing_project.start("run") as process:
        wait_for((passing_project.root / "started").exists)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate()
    assert process.returncode == 130
    assert output.splitlines()[-1].endswith("Exit status 130: main was interrupted.")


@pytest.mark.parametrize(
    "arguments",
    [
        "run --target flow:other --target flow:main",
        "run --baseline=a --baseline b",
        "run --cache --no-cache",
        "run --release a --release a",
        "-C . -C . list",
        "export last -o a.json --output b.json",
        "routine add nightly --cron a --cron b",
        "import cases a.csv --into a --into b",
    ],
)
def test_a_repeated_single_valued_option_is_refused(passing_project, arguments):
    error = passing_project.json(*arguments.split(), status=2)["error"]
    assert "takes one value, and was given 2 times" in error


def test_a_repeatable_option_or_a_plain_flag_may_be_repeated(passing_project):
    run = passing_project.report("run", "--case", "a", "--case", "b", "--json")
    assert run["summary"]["total"] == 2


def test_junit_gives_the_reviewers_reason(passing_project):
    write_eval(passing_project, "a", checks=["rating"])
    run = passing_project.run()
    with Workspace(passing_project.root) as workspace:
        review_item(workspace, run.id, "1.1", "Poor", "Curt.")
    junit = passing_project.cli("export", "last", "--format", "junit").stdout
    assert ElementTree.fromstring(junit).find(".//failure").get("message").endswith("Poor: Curt.")


def test_explain_blames_the_agent_for_its_own_error_about_a_mock(passing_project, model):
    passing_project.code("def main(text): raise ValueError('the mock exam is closed')")
    passing_project.cli("run", status=3)
    explanation = passing_project.json("explain", "last", "--model", "openai:fake")
    assert [cause["blame"] for cause in explanation["causes"]] == ["agent"]


def test_an_interrupted_watch_ends_with_the_exit_status(passing_project):
    passing_project.code("""
        def main(text):
            while not os.path.exists("finish.log"):
                time.sleep(0.05)
            return "ok"
    """)
    passing_project.cli("run", "--background")
    terminal, child_terminal = os.openpty()  # the progress bar shows that `watch` is waiting
    termios.tcsetwinsize(child_terminal, (24, 80))
    try:
        with passing_project.start("watch", "last", stderr=child_terminal) as process:
            os.read(terminal, 1)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate()
    finally:
        passing_project.write("finish.log", "")
        os.close(terminal)
        os.close(child_terminal)
    assert process.returncode == 130
    assert "Exit status 130: interrupted" in output.splitlines()[-1]
    passing_project.cli("watch", "last")
