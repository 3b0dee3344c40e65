"""What an agent writes does not make its run miss the gate, and an edit of the agent does."""

import shlex
import sys

import pytest
from gate_support import write_agent, write_eval
from repository import Repository

COMMAND_AGENT = """
import json, os
{statement}
print(json.dumps({{"output": "ok"}}))
"""


@pytest.fixture
def repo(tmp_path):
    repository = Repository(tmp_path / "repository")
    repository.write("data/orders.json", "{}")
    repository.write("data/calls.txt", "earlier\n")
    repository.write("notes/first.md", "# Notes\n")
    write_eval(repository, min_pass_rate=1)
    write_eval(repository, name="second", min_pass_rate=1)
    return repository


def use_command_agent(repo, statement):
    repo.write("agent.py", COMMAND_AGENT.format(statement=statement))
    command = shlex.join([sys.executable, "agent.py"])
    repo.write("greenroom.yaml", {"targets": {"agent": {"command": command}}})
    for name in ("main", "second"):
        write_eval(repo, "a", name=name, target="agent", min_pass_rate=1)
    repo.commit()


def assert_gate_is_met(repo):
    for arguments in ("run", "watch last", "run", "rescore last"):
        repo.cli(*arguments.split())
    assert [run["changed"] for run in repo.json("runs")["runs"]] == [[]] * 5


@pytest.mark.parametrize(
    "statement",
    [
        "open('data/orders.json', 'w').write(json.dumps(os.urandom(8).hex()))",
        "open('data/calls.txt', 'a').write('call\\n')",
        "open('notes/first.md', 'a').write('call\\n')",
        "open(f'notes/{os.urandom(8).hex()}.md', 'w').write('call')",
    ],
)
def test_a_command_may_write_its_own_files(repo, statement):
    use_command_agent(repo, statement)
    assert_gate_is_met(repo)


def test_a_prompt_that_is_rewritten_during_a_run_makes_it_stale(repo):
    use_command_agent(repo, "open('notes/first.md', 'w').write('another prompt')")
    assert repo.report("run", "main", status=3)["changed"] == ["notes/first.md"]


def test_python_may_read_a_file_that_its_subprocess_writes(repo):
    repo.code("""
        def main(text):
            open("data/orders.json").read()
            os.system("echo >> data/orders.json")
            return "ok"
    """)
    repo.commit()
    assert_gate_is_met(repo)


def test_one_eval_may_read_a_cache_that_another_writes(repo):
    repo.code("""
        def main(text):
            return open("data/orders.json").read() and "ok"
        def write(text):
            open("data/orders.json", "a").write(" ")
            return "ok"
    """)
    write_eval(repo, name="second", target="flow:write")
    repo.commit()
    assert_gate_is_met(repo)


def test_a_background_agent_may_write_its_own_files(repo):
    repo.code("def main(text): return open('data/calls.txt', 'a').write(text) and 'ok'")
    repo.commit()
    repo.cli("run", "--background")
    repo.cli("watch", "last")


def test_a_background_agent_may_write_in_a_releases_checkout(repo):
    repo.commit()
    with repo.on("draft"):
        repo.code("def main(text): return open('data/calls.txt', 'a').write(text) and 'ok'")
    repo.cli("run", "main", "--release", "draft", "--background")
    repo.cli("watch", "last")


@pytest.mark.parametrize(("agent_imports", "status"), [("", 0), ("import grading", 3)])
def test_rescore_after_editing_a_python_check(project, agent_imports, status):
    project.write("grading.py", "def grade(output): return False")
    project.code(f"{agent_imports}\ndef main(text): return text")
    write_eval(project, checks=[{"python": "grading:grade"}], min_pass_rate=1)
    project.cli("run", status=1)
    project.write("grading.py", "def grade(output): return True")
    project.cli("rescore", "last", status=status)


def test_rescore_after_editing_a_file_with_both_the_check_and_the_agent(project):
    project.code("def main(text): return text\ndef grade(output): return False")
    write_eval(project, checks=[{"python": "flow:grade"}], min_pass_rate=1)
    project.cli("run", status=1)
    project.code("def main(text): return 'other'\ndef grade(output): return True")
    project.cli("rescore", "last", status=3)


def test_a_resume_during_an_outage_removes_no_protection(project):
    write_eval(project)
    write_agent(project, erroring="c")
    project.cli("run")
    write_agent(project, erroring="ab")
    project.cli("resume", "last")
    write_agent(project, failing="a")
    assert project.report("run", "--baseline", "main", status=1)["baseline"]["broken"] == ["a"]


def test_a_resume_is_held_to_the_passes_that_it_replays(project):
    write_eval(project)
    write_agent(project, failing="a")
    project.cli("run")
    write_agent(project, erroring="c")
    project.cli("run", "--baseline", "last", status=3)
    write_agent(project, failing="a")
    assert project.report("resume", "last", status=1)["baseline"]["broken"] == ["a"]


def test_a_resume_gives_the_latest_verdict_although_its_run_is_older(project):
    write_eval(project)
    write_agent(project, erroring="a")
    older_id = project.report("run")["id"]
    write_agent(project, failing="a")
    project.cli("run")
    write_agent(project)
    project.cli("resume", older_id)
    write_agent(project, failing="a")
    project.cli("run", "--baseline", "last", status=1)


def test_an_archived_run_cannot_be_resumed(repo):
    write_agent(repo)
    repo.commit()
    repo.cli("release", "new", "draft")
    run_id = repo.report("run", "main", "--release", "draft")["id"]
    repo.cli("release", "drop", "draft")
    repo.cli("release", "new", "draft")
    assert "archived" in repo.cli("resume", run_id, status=2).stderr
