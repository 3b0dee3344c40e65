"""Evals behind symbolic links run once, and whatever may hide an eval is an error."""

import os

import pytest
from repository import Repository
from test_pytest_plugin import run_pytest

import greenroom
from greenroom.workspace.base import Workspace
from greenroom.workspace.edits import delete_eval


def build_eval(expected="a", cases=None):
    cases = cases or [{"id": "one", "inputs": "a", "expected": expected}]
    return {"target": "echo:main", "checks": ["exact_match"], "cases": cases}


def create_link(project, name, target):
    (project.root / name).parent.mkdir(parents=True, exist_ok=True)
    (project.root / name).symlink_to(target)


def list_run_evals(project, *arguments, status=1):
    return [run["eval"] for run in project.json("run", *arguments, status=status)["runs"]]


@pytest.fixture
def linked(project):
    """A passing eval, and a failing one in a linked directory outside the project."""
    project.write("echo.py", "def main(text): return text")
    project.write("evals/own.yaml", build_eval())
    project.write("../shared/wrong.yaml", build_eval("b"))
    create_link(project, "evals/safety", "../../shared")
    return project


def add_aliases_and_cycles(project):
    create_link(project, "evals/second", "safety")
    create_link(project, "evals/aliases/again.yaml", "../own.yaml")
    create_link(project, "evals/cycle", ".")
    create_link(project, "evals/up", "..")
    create_link(project, "../shared/back", "../project/evals")


def test_a_linked_directory_runs_under_its_name_in_evals(linked):
    assert list_run_evals(linked) == ["own", "safety/wrong"]


@pytest.mark.parametrize(
    "name", ["safety", "safety/wrong", "evals/safety/wrong.yaml", "../shared/wrong.yaml"]
)
def test_a_linked_eval_has_one_id_however_it_is_named(linked, name):
    assert list_run_evals(linked, name) == ["safety/wrong"]


def test_aliases_and_cycles_run_nothing_twice(linked):
    add_aliases_and_cycles(linked)
    assert list_run_evals(linked) == ["own", "safety/wrong"]
    assert list_run_evals(linked, "aliases", "own", status=0) == ["own"]
    assert list_run_evals(linked, "second/wrong") == ["safety/wrong"]


def test_a_linked_eval_can_be_rescored(linked):
    linked.cli("run", "safety", status=1)
    assert linked.report("rescore", "last", status=1)["eval"] == "safety/wrong"


def test_a_linked_file_reads_its_own_data_or_else_its_targets(project):
    project.write("echo.py", "def main(text): return text")
    project.write("shared/base.yaml", build_eval(cases=[{"file": "rows.csv"}]))
    project.write("shared/rows.csv", "text,expected\na,a\n")
    project.write("evals/fr/rows.csv", "text,expected\na,b\n")
    for language in ("en", "fr"):
        create_link(project, f"evals/{language}/base.yaml", "../../shared/base.yaml")
    runs = project.json("run", status=1)["runs"]
    assert {run["eval"]: run["summary"]["passed"] for run in runs} == {"en/base": 1, "fr/base": 0}


@pytest.mark.parametrize(
    ("name", "target"),
    [("gone", "../nowhere"), ("gone.yaml", "nowhere"), ("self", "self"), ("bare", "own.yaml")],
)
def test_a_link_that_may_hide_an_eval_is_an_error(linked, name, target):
    create_link(linked, f"evals/{name}", target)
    assert f"evals/{name}: the link" in linked.cli("run", status=2).stderr
    assert list_run_evals(linked, "own", status=0) == ["own"]


def test_an_unreadable_directory_is_an_error(linked, monkeypatch):
    scandir = os.scandir

    def deny_safety(path):  # permission bits do not bind root
        if str(path).endswith("safety"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_safety)
    with pytest.raises(greenroom.UsageError, match="evals/safety: cannot be read"):
        greenroom.run(project=linked.root)


def test_an_eval_whose_cases_another_reads_still_runs(linked):
    linked.write("evals/base.json", build_eval())
    linked.write("evals/own.yaml", build_eval(cases=[{"file": "base.json", "at": "cases"}]))
    assert list_run_evals(linked) == ["base", "own", "safety/wrong"]


@pytest.mark.parametrize("is_relative", [True, False])
def test_a_release_runs_its_own_version_of_a_linked_eval(tmp_path, is_relative):
    repository = Repository(tmp_path)
    repository.write("echo.py", "def main(text): return text")
    repository.write("../shared/a.yaml", build_eval())
    create_link(repository, "evals/safety", "../../shared" if is_relative else tmp_path / "shared")
    repository.commit()
    with repository.on("next"):
        repository.write("../shared/a.yaml", build_eval("b"))
    if is_relative:
        assert list_run_evals(repository, "--release", "next") == ["main", "safety/a"]
    else:
        assert "Make it relative" in repository.cli("run", "--release", "next", status=2).stderr


def test_a_release_edit_through_a_link_that_leaves_the_project_is_refused(tmp_path):
    repository = Repository(tmp_path)
    shared_file = repository.write("../shared/a.yaml", build_eval())
    create_link(repository, "evals/safety", tmp_path / "shared")
    repository.commit()
    repository.git("branch", "next")
    with (
        Workspace(repository.root, "next") as workspace,
        pytest.raises(greenroom.UsageError, match="leaves the project"),
    ):
        delete_eval(workspace, "safety/a")
    assert shared_file.exists()


def test_pytest_runs_each_linked_eval_once(linked):
    add_aliases_and_cycles(linked)
    assert "1 failed, 1 passed" in run_pytest(linked, "evals", status=1)


def test_pytest_reports_a_dangling_link(linked):
    create_link(linked, "evals/gone", "../nowhere")
    assert "evals/gone: the link" in run_pytest(linked, "--greenroom", status=2)


def test_pytest_collects_a_directory_that_it_would_not_recurse_into(linked):
    linked.write("evals/build/wrong.yaml", build_eval("b"))
    assert "2 failed, 1 passed" in run_pytest(linked, "evals", status=1)
