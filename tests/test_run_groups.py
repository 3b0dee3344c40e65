"""`watch`, `resume` and `stop` cover the runs of one command, with results of the current code."""

import signal

import pytest
from support import wait_for

AGENT = """
    def answer(text):
        with open("../calls", "a") as calls: print(text, file=calls)
        while text == "slow" and not os.path.exists("../go"): time.sleep(0.02)
        return text
"""


def write_evals(project, **cases_by_eval):
    project.code(AGENT)
    for eval_id, (text, expected) in cases_by_eval.items():
        cases = [{"inputs": text, "expected": expected}]
        project.write(
            f"evals/{eval_id}.yaml",
            {"target": "flow:answer", "checks": ["exact_match"], "cases": cases},
        )


def get_states(report):
    return {run["eval"]: run["state"] for run in report["runs"]}


def test_watch_last_reports_every_run_of_the_command(project, database):
    write_evals(project, a=("x", "wrong"), b=("y", "y"))
    project.cli("run", "--background")
    assert get_states(project.json("watch", "last", status=1)) == {"a": "complete", "b": "complete"}


def test_a_run_id_means_only_that_run(project):
    write_evals(project, a=("x", "wrong"), b=("y", "y"))
    _, passing = project.json("run", status=1)["runs"]
    for command in ("watch", "resume"):
        assert project.report(command, passing["id"])["eval"] == "b"


def test_last_does_not_include_an_earlier_command(project):
    write_evals(project, a=("x", "wrong"), b=("y", "y"))
    project.cli("run", status=1)
    project.cli("run", "b")
    assert get_states(project.json("watch", "last")) == {"b": "complete"}


@pytest.mark.parametrize("in_background", [False, True])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_resume_last_finishes_evals_that_never_started(project, signal_number, in_background):
    write_evals(project, a=("x", "x"), b=("slow", "slow"), c=("z", "wrong"))
    with project.start("run") as process:
        wait_for(lambda: "slow" in project.lines("../calls"))
        process.send_signal(signal_number)
        process.communicate(timeout=60)
    project.write("../go", "")
    if in_background:
        project.cli("resume", "last", "--background")
    report = project.json("watch" if in_background else "resume", "last", status=1)
    assert get_states(report) == dict.fromkeys("abc", "complete")
    assert project.lines("../calls") == ["x", "slow", "slow", "z"]


def test_stop_last_stops_the_evals_that_wait_for_their_turn(project):
    write_evals(project, a=("slow", "slow"), b=("y", "y"), c=("z", "z"))
    with project.start("run") as process:
        wait_for(lambda: project.lines("../calls"))
        project.cli("stop", "last")
        project.write("../go", "")
        process.communicate(timeout=60)
    assert process.returncode == 3
    assert project.lines("../calls") == ["slow"]


@pytest.mark.parametrize("changed_file", ["flow.py", "late.py", "prompt.txt", "greenroom.yaml"])
def test_resume_replays_results_of_other_code(project, changed_file):
    files = {
        "flow.py": """
            def answer(text, suffix=""):
                import importlib
                prompt = open("prompt.txt").read()
                return "good" + importlib.import_module("late").SUFFIX + prompt + suffix
        """,
        "late.py": "SUFFIX = ''",
        "prompt.txt": "",
        "greenroom.yaml": "targets: {agent: {python: 'flow:answer'}}",
    }
    broken_files = {
        "flow.py": "def answer(text): return 'bad'",
        "late.py": "SUFFIX = 'bad'",
        "prompt.txt": "bad",
        "greenroom.yaml": "targets: {agent: {python: 'flow:answer', with: {suffix: bad}}}",
    }
    for name, content in files.items():
        project.write(name, content)
    project.eval(target="agent", checks=[{"exact_match": "good"}], cases=[{"inputs": "a"}])
    project.cli("run")
    project.write(changed_file, broken_files[changed_file])
    run = project.report("resume", "last", status=1)
    assert (run["summary"]["failed"], run["stale"]) == (1, False)


def test_resume_after_a_kill_keeps_results_of_an_agent_that_writes_a_file(project):
    project.write("audit.txt", "start\n")
    project.code(AGENT.replace('"../calls"', '"audit.txt"'))
    cases = [{"inputs": text, "expected": text} for text in ("x", "slow")]
    project.eval(target="flow:answer", checks=["exact_match"], concurrency=1, cases=cases)
    with project.start("run") as process:
        wait_for(lambda: "slow" in project.lines("audit.txt"))
        wait_for(lambda: project.report("show", "last")["summary"]["passed"])
        process.kill()
    project.write("../go", "")
    project.cli("resume", "last")
    assert project.lines("audit.txt") == ["start", "x", "slow", "slow"]


@pytest.mark.parametrize("arguments", [[], ["evals"], ["--background"]])
def test_an_eval_for_score_does_not_block_a_run_of_all(project, arguments):
    write_evals(project, a=("x", "x"))
    project.write("evals/live.yaml", {"checks": [{"match": "."}]})
    assert [run["eval"] for run in project.json("run", *arguments)["runs"]] == ["a"]
    project.cli("watch", "last")


@pytest.mark.parametrize("arguments", [["live"], ["a", "live"]])
def test_naming_an_eval_for_score_is_refused(project, arguments):
    write_evals(project, a=("x", "x"))
    project.write("evals/live.yaml", {"checks": [{"match": "."}]})
    assert "has no cases" in project.cli("run", *arguments, status=2).stderr


def test_an_eval_with_a_target_and_no_cases_is_refused(project):
    write_evals(project, a=("x", "x"))
    project.eval(target="flow:answer", checks=["exact_match"])
    assert "has no cases" in project.cli("run", status=2).stderr
