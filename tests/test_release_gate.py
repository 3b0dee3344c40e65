"""A release's gate, the commit that is merged, and names that are used again."""

import pytest
from gate_support import write_agent, write_eval
from repository import Repository
from serving import serving


@pytest.fixture
def repo(tmp_path):
    repository = Repository(tmp_path / "repository")
    write_agent(repository)
    write_eval(repository)
    repository.write("greenroom.yaml", "releases: {gate: true}")
    repository.commit()
    repository.cli("run")
    return repository


def run_and_merge(repo, status):
    """Run the release `draft`, try to merge it, and return its concerns."""
    repo.cli("run", "--release", "draft")
    merge = repo.json("release", "merge", "draft", status=status)
    return [(concern["kind"], concern["eval"]) for concern in merge["concerns"]]


def test_edited_cases_that_fail_block_the_merge(repo):
    with repo.on("draft"):
        write_eval(repo, defaults={"checks": [{"contains": "o"}]})
        write_agent(repo, failing="abc")
    assert run_and_merge(repo, status=1) == [("worse", "main")]


def test_edited_and_renamed_cases_that_pass_merge(repo):
    with repo.on("draft"):
        write_eval(repo, [{"id": "renamed", "inputs": "a"}, {"id": "b", "inputs": "x"}, "c"])
    assert run_and_merge(repo, status=0) == []


def test_an_outage_on_main_removes_no_protection(repo):
    write_agent(repo, erroring="a")
    repo.cli("run")
    write_agent(repo)
    with repo.on("draft"):
        write_agent(repo, failing="a")
    assert ("worse", "main") in run_and_merge(repo, status=1)


def test_a_guarded_case_that_errors_is_worse(repo):
    with repo.on("draft"):
        write_agent(repo, erroring="a")
    assert ("worse", "main") in run_and_merge(repo, status=1)


def test_a_deleted_case_blocks_the_merge(repo):
    with repo.on("draft"):
        write_eval(repo, "bc")
        write_agent(repo, failing="a")
    assert run_and_merge(repo, status=1) == [("uncompared", "main")]


@pytest.mark.parametrize("is_emptied", [False, True])
def test_a_renamed_or_emptied_eval_blocks_the_merge(repo, is_emptied):
    with repo.on("draft"):
        repo.git("mv", "evals/main.yaml", "evals/renamed.yaml")
        if is_emptied:
            write_eval(repo, "")
        write_agent(repo, failing="a")
    repo.cli("run", "renamed", "--release", "draft")
    [concern] = repo.json("release", "merge", "draft", status=1)["concerns"]
    assert (concern["kind"], concern["eval"]) == ("uncompared", "main")


def test_a_release_cannot_lower_the_pass_rate(repo):
    write_eval(repo, min_pass_rate=1)
    repo.commit()
    repo.cli("run")
    with repo.on("draft"):
        write_eval(repo, "abcx")
        write_agent(repo, failing="x")
    assert run_and_merge(repo, status=1) == [("failing", "main")]


def test_an_agent_that_changed_on_main_since_blocks_the_merge(repo):
    with repo.on("draft"):
        write_eval(repo, "abcx")
    write_agent(repo, failing="x")
    repo.commit()
    repo.cli("run")
    assert run_and_merge(repo, status=1) == [("stale", "main")]


def test_an_eval_that_only_scores_traces_does_not_block(repo):
    with repo.on("draft"):
        repo.write("evals/live.yaml", {"checks": [{"contains": "ok"}]})
    repo.cli("run", "main", "--release", "draft")
    assert repo.json("release", "status", "draft")["progress"] == "1/1 run"
    repo.cli("release", "merge", "draft")


def test_the_page_merges_only_the_commit_that_it_showed(repo):
    with repo.on("draft"):
        write_eval(repo, "abcx")
    seen_commit = repo.git("rev-parse", "draft")
    with serving(repo) as server:
        page = server.send("/releases/draft", Authorization=f"Bearer {server.token}")
        assert seen_commit in page.body.decode()
        with repo.on("draft"):
            write_eval(repo, "abcy")
        reply = server.call("merge_release", {"name": "draft", "commit": seen_commit})
    assert reply.status == 400 and "has changed since" in reply.json()["error"]
    repo.cli("run", "--release", "draft")
    repo.cli("release", "merge", "draft", "--commit", seen_commit[:8], status=2)
    repo.cli("release", "merge", "draft", "--commit", repo.git("rev-parse", "draft")[:8])


@pytest.mark.parametrize(
    ("drop", "create"), [("greenroom", "greenroom"), ("greenroom", "git"), ("git", "greenroom")]
)
def test_a_release_does_not_inherit_a_dropped_ones_runs(repo, drop, create):
    repo.cli("release", "new", "draft")
    old_id = repo.report("run", "--release", "draft")["id"]
    repo.git("branch", "-D", "draft") if drop == "git" else repo.cli("release", "drop", "draft")
    repo.git("branch", "draft") if create == "git" else repo.cli("release", "new", "draft")
    assert repo.json("release", "status", "draft")["progress"] == "0/1 run"
    assert repo.json("runs", "--release", "draft")["runs"] == []
    old_run = repo.report("show", old_id)
    assert (old_run["release"], old_run["archived"], len(old_run["results"])) == ("draft", True, 3)


def test_a_new_eval_does_not_inherit_a_deleted_ones_runs(repo):
    old_id = repo.report("runs")["id"]
    with serving(repo) as server:
        definition = server.ok("get_eval", {"eval": "main"})["data"]
        server.ok("delete_eval", {"eval": "main"})
        assert len(server.ok("list_runs", {"eval": "main"})) == 1
        server.ok("save_eval", {"eval": "main", "data": definition})
        assert server.ok("list_runs", {"eval": "main"}) == []
        assert server.ok("eval_overview")[0]["last"] is None
        assert len(server.ok("list_results", {"run": old_id})) == 3


def test_a_result_page_labels_a_releases_runs(repo):
    main_id = repo.report("runs")["id"]
    repo.cli("release", "new", "draft")
    draft_id = repo.report("run", "--release", "draft")["id"]
    with serving(repo) as server:
        page = server.send(f"/runs/{main_id}/0", Authorization=f"Bearer {server.token}")
    assert f"run {draft_id}</a> in the release draft" in page.body.decode()


def test_compare_puts_the_older_run_first_whichever_it_is_opened_from(repo):
    older_id = repo.report("runs")["id"]
    write_agent(repo, failing="a")
    newer_id = repo.report("run")["id"]
    with serving(repo) as server:
        for run_id in (older_id, newer_id):
            page = server.send(f"/compare?b={run_id}", Authorization=f"Bearer {server.token}")
            assert "0 fixed and 1 broken" in page.body.decode()
