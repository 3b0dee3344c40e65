import sys

import pytest
from repository import EVAL, FLOW, Repository

import greenroom


@pytest.fixture
def repo(tmp_path, monkeypatch):
    made = Repository(tmp_path)
    monkeypatch.chdir(made.root)  # the agent's prompt has a relative path
    return made


def concerns(answer):
    return [(worry["kind"], worry["eval"]) for worry in answer["concerns"]]


def test_a_release_from_creation_to_merge(repo):
    on_main = repo.report("run")
    repo.cli("release", "new", "warm")
    [listed] = repo.json("release", "list")["releases"]
    assert (listed["name"], listed["ahead"]) == ("warm", 0)

    with repo.on("warm"):
        repo.write("evals/extra.yaml", EVAL)
        repo.write("evals/main.yaml", EVAL + "  - {id: bo, inputs: {text: Bo}, expected: Hi-Bo}\n")
    assert [eval["id"] for eval in repo.json("list")["evals"]] == ["main"]
    assert "bo added in this release" in repo.cli("list", "--release", "warm").stdout

    before = repo.state()
    assert repo.report("run", "evals/main.yaml", "--release", "warm")["summary"]["passed"] == 2
    assert repo.state() == before
    status = repo.json("release", "status", "warm")
    assert status["files"][0] == {
        "file": "evals/extra.yaml",
        "change": "added",
        "authors": ["Tester"],
    }
    assert (status["progress"], concerns(status)) == ("1/2 run", [("unrun", "extra")])
    assert [(e["added"], e["added_cases"]) for e in status["evals"]] == [
        (True, ["ann"]),
        (False, ["bo"]),
    ]

    with repo.on("warm"):
        repo.write("prompt.txt", "Yo-")
    runs = repo.json("runs")["runs"]
    assert [(r["release"], r["changed"]) for r in runs] == [("warm", ["prompt.txt"]), ("main", [])]
    assert "Stale: main: prompt.txt changed" in repo.cli("release", "status", "warm").stdout

    repo.cli("run", "--release", "warm", status=1)
    status = repo.json("release", "status", "warm")
    assert status["evals"][1]["comparison"]["broken"] == ["ann"]
    assert (status["progress"], concerns(status)[-1]) == ("2/2 run", ("worse", "main"))
    assert repo.report("runs", "--release", "main")["id"] == on_main["id"]
    assert [point["run"] for point in repo.json("trend")["trends"][0]["runs"]] == [on_main["id"]]

    assert "Worse: main: ann did better on main." in repo.cli("release", "merge", "warm").stdout
    assert [eval["id"] for eval in repo.json("list")["evals"]] == ["extra", "main"]
    assert repo.git("status", "-s") == ""
    assert "evals/main.yaml, prompt.txt changed" in repo.cli("show", on_main["id"]).stdout
    repo.cli("release", "drop", "warm")
    assert repo.git("branch") == "* main"
    assert [r["stale"] for r in repo.json("runs", "--release", "warm")["runs"]] == [True] * 3


def test_a_plain_run_belongs_to_the_branch_that_is_checked_out(repo):
    repo.git("branch", "-m", "master")
    first = repo.run()
    repo.git("checkout", "-qb", "draft")
    repo.write("prompt.txt", "Yo-")
    repo.write("notes.txt", "never committed")
    run = repo.run(baseline="master")
    assert (first.release, run.release, run.baseline.broken) == ("main", "draft", ["ann"])
    assert (repo.run(release="master").release, repo.run(release="main").ok) == ("main", True)
    repo.git("commit", "-qam", "Edit")
    repo.git("checkout", "-q", "--detach")
    assert repo.run().release == "HEAD"
    repo.git("checkout", "-q", "master")
    assert not repo.report("show", run.id)["stale"]


def test_the_releases_code_runs_whatever_the_caller_has_imported(repo):
    with repo.on("draft"):
        repo.write("flow.py", FLOW.replace("+ text", "+ text.upper()"))
    assert repo.run().results[0].output == "Hi-Ann"
    assert repo.run(release="draft").results[0].output == "Hi-ANN"
    assert repo.run().results[0].output == "Hi-Ann"
    with pytest.raises(greenroom.UsageError, match="no eval 'absent'"):
        greenroom.run("absent", release="draft")


FINDER = """
import sys
from importlib.util import spec_from_file_location

class Finder:
    def find_spec(name, path, target=None):
        return spec_from_file_location(name, {!r}) if name == "shop" else None

sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder"])
def test_an_editable_install_does_not_bring_in_mains_code(repo, tmp_path_factory, install):
    package = repo.write("../src/shop/__init__.py", "from shop.words import WORD")
    repo.write("../src/shop/words.py", "WORD = 'main'")
    repo.write("flow.py", "def main(text):\n    import shop\n    return shop.WORD")
    repo.commit()
    with repo.on("draft"):
        repo.write("../src/shop/words.py", "WORD = 'Hi-Ann'")
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(FINDER.format(str(package)))
    first = site if install == "finder" else package.parents[1]
    env = {"PYTHONPATH": ":".join([str(first), *sys.path])}
    assert repo.report("run", env=env, status=1)["results"][0]["output"] == "main"
    assert not repo.report("run", "--release", "draft", env=env)["stale"]
    with repo.on("draft"):
        repo.write("../src/shop/words.py", "WORD = 'other'")
    assert [run["changed"] for run in repo.json("runs")["runs"]] == [["../src/shop/words.py"], []]


def test_other_commands_work_in_a_release(repo):
    with repo.on("draft"):
        repo.write("flow.py", "def main(text): raise ValueError")
    run = repo.report("run", "--release", "draft", status=3)
    with repo.on("draft"):
        repo.write("flow.py", "def main(text): return 'Yo'")
    resumed = repo.report("resume", run["id"], status=1)
    assert (resumed["release"], resumed["results"][0]["output"]) == ("draft", "Yo")
    with repo.on("draft"):
        repo.write("evals/main.yaml", EVAL.replace("Hi-Ann", "Yo"))
    rescored = repo.report("rescore", run["id"])
    assert (rescored["release"], rescored["stale"]) == ("draft", False)
    [trace] = repo.json("try", "main", "--inputs", '{"text": ""}', "--release", "draft")["traces"]
    assert trace["output"] == "Yo"
    assert "never-run" in repo.cli("lint").stdout
    assert "never-run" not in repo.cli("lint", "--release", "draft").stdout


def test_mains_gate_blocks_a_merge(repo):
    repo.write("greenroom.yaml", "releases: {gate: [unrun, stale]}")
    repo.commit()
    with repo.on("draft"):
        repo.write("greenroom.yaml", "releases: {gate: false}")
    before = repo.state()
    repo.cli("run", "--release", "draft", "--target", "flow.py:main")
    assert concerns(repo.json("release", "merge", "draft", status=1)) == [("unrun", "main")]
    assert repo.state() == before
    repo.run(release="draft")
    assert concerns(repo.json("release", "merge", "draft")) == [("uncompared", "main")]
    assert repo.git("rev-parse", "main") == repo.git("rev-parse", "draft")


def test_a_merge_loses_nothing(repo):
    def refusal(name):
        before = repo.state()
        message = repo.cli("release", "merge", name, status=2).stderr
        assert repo.state() == before
        return message

    for name in ("one", "two"):
        with repo.on(name):
            repo.write("prompt.txt", name)
    repo.write("notes.txt", "main moves on")
    repo.commit()
    repo.write("prompt.txt", "unsaved")
    assert "uncommitted work" in refusal("one")
    repo.git("checkout", "-qf", "one")
    repo.write("prompt.txt", "unsaved")
    assert "would leave out" in refusal("one")
    repo.git("checkout", "-qf", "main")
    repo.write("notes.txt", "unsaved")
    assert "Main had moved on" in repo.cli("release", "merge", "one").stdout
    assert (repo.lines("prompt.txt"), repo.lines("notes.txt")) == (["one"], ["unsaved"])
    assert "conflicts with main in prompt.txt" in refusal("two")


def test_drop_keeps_unmerged_work(repo):
    with repo.on("draft"):
        repo.write("prompt.txt", "Yo-")
    commit = repo.git("rev-parse", "draft")
    assert "unmerged work" in repo.cli("release", "drop", "draft", status=2).stderr
    assert "not a release" in repo.cli("release", "drop", "main", "--force", status=2).stderr
    assert (
        f"git branch draft {commit[:12]}" in repo.cli("release", "drop", "draft", "--force").stdout
    )


def test_a_name_is_only_a_name(repo):
    before = repo.state()
    for name in ("--force", "a b", "main", "HEAD", "../x"):
        repo.cli("release", "new", "--", name, status=2)
    assert "no release" in repo.cli("run", "--release=main~0", status=2).stderr
    assert repo.state() == before
    repo.git("update-ref", "refs/heads/--output=é", "HEAD")
    assert repo.run(release="--output=é").ok
    assert "1/1 run" in repo.cli("release", "status", "--", "--output=é").stdout


def test_releases_need_git(project):
    assert "git init" in project.cli("release", "list", status=2).stderr
