"""A gate holds for what a merge produces, and only a run without a baseline accepts a failure."""

import pytest
from gate_support import write_agent, write_eval
from repository import Repository


@pytest.fixture
def repo(tmp_path):
    repository = Repository(tmp_path / "repository")
    write_agent(repository)
    write_eval(repository)
    repository.write("greenroom.yaml", "releases: {gate: true}")
    repository.commit()
    repository.cli("run")
    return repository


def merge_draft(repo, status):
    concerns = repo.json("release", "merge", "draft", status=status)["concerns"]
    return [concern["kind"] for concern in concerns]


@pytest.mark.parametrize(("ignored", "concerns"), [("", ["stale"]), ("build/", [])])
def test_a_release_may_use_an_untracked_file_only_if_it_is_ignored(repo, ignored, concerns):
    repo.git("checkout", "-qb", "draft")
    repo.write(".gitignore", ignored)
    repo.git("add", ".gitignore")
    repo.write("build/replies.py", "REPLY = 'ok'")
    repo.code("from build.replies import REPLY\ndef main(text): return REPLY")
    repo.git("commit", "-qam", "Edit")
    repo.cli("run")
    repo.git("checkout", "-q", "main")
    assert merge_draft(repo, status=len(concerns)) == concerns


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("evals/main.yaml", None),
        ("greenroom.yaml", "releases: {gate: true}\nworkflows: {a: 'flow:other'}"),
    ],
)
def test_main_changing_the_eval_or_the_settings_blocks_the_merge(repo, name, content):
    with repo.on("draft"):
        repo.code("def main(text): return 'ok!'")
    repo.cli("run", "--release", "draft")
    if content:
        repo.write(name, content)
    else:
        write_eval(repo, checks=[{"exact_match": {"expected": "ok"}}])
    repo.commit()
    repo.cli("run")
    assert merge_draft(repo, status=1) == ["stale"]


def test_a_release_may_read_a_cache_that_its_agent_wrote(repo):
    with repo.on("draft"):
        repo.code("""
            def main(text):
                if not os.path.exists(f"{text}.cache"):
                    open(f"{text}.cache", "w").write("ok")
                return open(f"{text}.cache").read()
        """)
    for _ in range(2):
        repo.cli("run", "--release", "draft")
    assert merge_draft(repo, status=0) == []


def test_main_changing_tags_and_unrelated_settings_does_not_block_the_merge(repo):
    with repo.on("draft"):
        repo.code("def main(text): return 'ok!'")
    repo.cli("run", "--release", "draft")
    write_eval(repo, tags=["smoke"])
    repo.write("greenroom.yaml", "releases: {gate: true}\ntargets: {unused: 'flow:other'}")
    repo.commit()
    assert merge_draft(repo, status=0) == []


def test_a_later_partial_run_with_a_regression_blocks_the_merge(repo, monkeypatch):
    with repo.on("draft"):
        repo.code("def main(text): return os.environ.get('REPLY', 'ok')")
    repo.cli("run", "--release", "draft")
    monkeypatch.setenv("REPLY", "no")
    repo.cli("run", "--release", "draft", "--case", "a")
    assert merge_draft(repo, status=1) == ["worse"]
    monkeypatch.delenv("REPLY")
    repo.cli("run", "--release", "draft")
    assert merge_draft(repo, status=0) == []


def test_a_run_without_any_verdict_misses_its_gate(repo):
    write_agent(repo, erroring="abc")
    assert repo.json("run", status=3)["violations"][0]["reason"] == "missing_verdicts"


@pytest.mark.parametrize("later_baseline", ["last", "main"])
def test_a_run_with_another_baseline_accepts_no_regression(repo, later_baseline):
    write_agent(repo, erroring="a")
    outage_id = repo.report("run")["id"]
    write_agent(repo, failing="a")
    repo.cli("run", "--baseline", outage_id)
    assert repo.report("run", "--baseline", later_baseline, status=1)["baseline"]["broken"] == ["a"]


@pytest.mark.parametrize("baseline", ["last", "main", "file"])
def test_a_renamed_eval_keeps_its_protection(repo, tmp_path, baseline):
    write_eval(repo, "xy", name="second")
    report = repo.cli("run", "--json").stdout
    if baseline == "file":
        baseline = str(tmp_path / "baseline.json")
        (tmp_path / "baseline.json").write_text(report)
    repo.git("mv", "evals/main.yaml", "evals/renamed.yaml")
    write_agent(repo, failing="a")
    for command in ("run", "run", "resume last"):
        runs = repo.json(*command.split(), "--baseline", baseline, status=1)["runs"]
        assert {run["eval"]: run["baseline"]["broken"] for run in runs} == {
            "renamed": ["a"],
            "second": [],
        }


def test_a_run_without_a_baseline_accepts_a_renamed_evals_failure(repo):
    repo.git("mv", "evals/main.yaml", "evals/renamed.yaml")
    write_agent(repo, failing="a")
    repo.cli("run")
    repo.cli("run", "--baseline", "last")
