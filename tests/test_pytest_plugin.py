"""Eval files under pytest, in a process of its own."""

import os
import subprocess
import sys
import tomllib

import pytest
from support import REPOSITORY

FLOW = """
    def main(text):
        with open("calls", "a") as calls:
            print(text, file=calls)
        if text == "boom":
            raise ValueError("it broke")
        return text
"""


def case(text, expected=None, **more):
    return {"id": text, "inputs": {"text": text}, "expected": expected or text, **more}


def run_pytest(project, *arguments, status):
    plugins = ["-p", "greenroom.pytest_plugin", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *plugins, *arguments],
        cwd=project.root,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def mixed(project):
    project.code(FLOW)
    cases = [
        case("good", tags=["billing"]),
        case("fine"),
        case("wrong", "right"),
        case("boom"),
        case("unrated", checks=["rating"]),
    ]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases)
    return project


def test_pytest_finds_the_plugin_by_its_entry_point():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    assert settings["project"]["entry-points"]["pytest11"] == {
        "greenroom": "greenroom.pytest_plugin"
    }


def test_unasked_it_collects_and_imports_nothing(mixed):
    heavy = ("msgspec", "sqlalchemy", "yaml", "click", "greenroom.workspace")
    mixed.write(
        "test_it.py", f"import sys\ndef test_it(): assert not set({heavy}) & set(sys.modules)"
    )
    assert "1 passed" in run_pytest(mixed, status=0)
    assert not (mixed.root / ".greenroom").exists()


@pytest.mark.parametrize(
    "arguments", ["--greenroom", "evals", "evals/main.yaml", "--greenroom -p xdist.plugin -n 2"]
)
def test_a_test_for_each_case_and_one_run(mixed, arguments):
    mixed.write("pytest.ini", "[pytest]\ntestpaths = tests")
    mixed.write("tests/__init__.py", "")
    out = run_pytest(mixed, *arguments.split(), status=1)
    assert "3 failed, 2 passed" in out
    for words in ('expected "right", got "wrong"', "ERRORED boom", "it broke", "PENDING unrated"):
        assert words in out
    assert sorted(mixed.lines("calls")) == ["boom", "fine", "good", "unrated", "wrong"]
    run = mixed.report("runs")
    assert (run["summary"]["total"], run["options"]) == (5, {"strict": True})


@pytest.mark.parametrize("arguments", ["evals -k billing", "evals/main.yaml::good"])
def test_only_what_is_selected_is_played(mixed, arguments):
    assert "1 passed" in run_pytest(mixed, *arguments.split(), status=0)
    assert mixed.lines("calls") == ["good"]


def test_cases_are_in_flight_together(project):
    project.code("""
        everyone = asyncio.Barrier(3)
        async def main(text):
            await everyone.wait()
            return text
    """)
    cases = [case("a"), case("b"), case("c")]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases, timeout=20)
    assert "3 passed" in run_pytest(project, "evals", status=0)


def test_the_first_failure_stops_the_run_and_later_evals(project):
    project.code("async def main(text): await asyncio.sleep(0.02); return text")
    cases = [case("wrong", "right"), *(case(f"c{n}") for n in range(500))]
    eval = {"target": "flow:main", "checks": ["exact_match"], "cases": cases, "concurrency": 1}
    project.eval(**eval)
    project.write("evals/next.yaml", eval)
    assert "1 failed in" in run_pytest(project, "evals", "-x", status=1)
    run = project.report("runs")
    assert (run["eval"], run["state"]) == ("main", "stopped")


def test_collecting_runs_nothing_and_passes_over_data_files(project):
    project.write("evals/rows.json", [case("a"), case("b")])
    project.write("evals/unused.json", [case("c")])
    project.write("settings.yaml", "not: an eval")
    project.eval(target="absent:main", checks=["exact_match"], cases=[{"file": "rows.json"}])
    out = run_pytest(project, "--greenroom", "--collect-only", status=0)
    assert out.split()[:3] == ["evals/main.yaml::a", "evals/main.yaml::b", "2"]
    out = run_pytest(project, "--greenroom", status=1)
    assert "2 failed" in out and "cannot import 'absent'" in out


def test_a_wrong_file_is_a_collection_error_with_its_line(project):
    project.eval("checks: [exact_mach]\ncases: [{output: 1}]")
    out = run_pytest(project, "evals", status=2)
    assert "evals/main.yaml:1: unknown check" in out and "Traceback" not in out


def test_a_worker_that_dies_is_not_played_over(project):
    project.code("""
        def main(text):
            print(text, file=open("calls", "a"), flush=True)
            os.kill(os.getppid(), 9)  # the xdist worker, which is this executor's supervisor
            time.sleep(60)
    """)
    cases = [case("a"), case("b"), case("c")]
    project.eval(target="flow:main", checks=["exact_match"], cases=cases, concurrency=1)
    out = run_pytest(project, "evals", "-p", "xdist.plugin", "-n", "2", status=1)
    assert "3 failed" in out and project.lines("calls") == ["a"]
