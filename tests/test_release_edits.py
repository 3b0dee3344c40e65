import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from repository import EVAL, Repository

from greenroom.project.git import checkout
from greenroom.spec.errors import Forbidden, UsageError
from greenroom.spec.people import Caller
from greenroom.workspace import connections, edits
from greenroom.workspace.base import Workspace
from greenroom.workspace.releases import editing

PAT = Caller("Pat", "propose")


@pytest.fixture
def repo(tmp_path):
    made = Repository(tmp_path)
    made.git("branch", "draft")
    return made


def append(workspace, name, text):
    with editing(workspace, "Append"), (workspace.project.root / name).open("a") as file:
        file.write(text)


def test_a_checkout_is_exact_and_leaves_the_user_alone(repo):
    with repo.on("draft"):
        repo.write("prompt.txt", "Yo-")
    repo.write("prompt.txt", "unsaved")
    before, commit = repo.state(), repo.git("rev-parse", "draft")
    with ThreadPoolExecutor(4) as pool:
        [folder] = set(pool.map(lambda _: checkout(repo.root, commit), range(4)))
    assert (folder.name, (folder / "prompt.txt").read_text()) == ("app", "Yo-")
    (folder / "prompt.txt").write_text("spoilt by a run")
    (folder / "flow.py").unlink()
    assert (checkout(repo.root, commit) / "prompt.txt").read_text() == "Yo-"
    assert (folder / "flow.py").exists()
    assert repo.state() == before
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_idle_checkouts_are_removed(repo):
    folders = []
    for number in range(12):
        repo.git("commit", "--allow-empty", "-qm", str(number))
        folders.append(checkout(repo.root, "HEAD"))
        os.utime(folders[-1].parent.with_suffix(".used"), (number, number))
    assert [folder.exists() for folder in folders] == [False] + [True] * 11


@pytest.mark.parametrize("checked_out", ["main", "draft"])
def test_concurrent_edits_are_all_committed_with_their_author(repo, checked_out):
    repo.git("checkout", "-q", checked_out)
    repo.write("flow.py", "# unsaved")
    pat = Caller("Pat", "publish")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: append(Workspace(repo.root, "draft", pat), "n", n), "1234"))
    assert sorted(repo.git("show", "draft:app/n")) == list("1234")
    assert repo.git("log", "--format=%an", "main..draft").split() == ["Pat"] * 4
    assert repo.git("status", "-s") == "M flow.py"
    assert (repo.root / "n").exists() == (checked_out == "draft")


def test_an_accounts_edit_of_main_is_committed_alone_and_under_its_name(repo):
    repo.write("prompt.txt", "staged")
    repo.git("add", "prompt.txt")
    edits.duplicate_eval(pat := Workspace(repo.root, "main", Caller("Pat", "publish")), "main", "a")
    edits.rename_eval(pat, "a", "copy")
    assert repo.git("log", "-3", "--format=%an").split() == ["Pat", "Pat", "Tester"]
    assert repo.git("status", "-s") == "M  prompt.txt"


def test_an_edit_never_replaces_other_work(repo):
    repo.git("checkout", "-q", "draft")
    repo.write("prompt.txt", "unsaved")
    before, workspace = repo.state(), Workspace(repo.root, "draft")
    with pytest.raises(UsageError, match="uncommitted work"):
        append(workspace, "prompt.txt", "!")
    assert repo.state() == before
    with pytest.raises(UsageError, match="meanwhile"), editing(workspace, "Late"):
        (workspace.project.root / "new").touch()
        repo.commit()
    assert repo.git("log", "--format=%s", "main..draft") == "Edit"


@pytest.mark.parametrize("named", ["draft", None])
@pytest.mark.parametrize(
    "edit",
    [
        lambda root: (root / "evals/main.yaml").unlink(),
        lambda root: (root / "evals/main.yaml").rename(root / "evals/other.yaml"),
        lambda root: (root / "evals/main.yaml").write_text(EVAL.replace("Greeting", "Other")),
        lambda root: ((root / "scorecards").mkdir(), (root / "scorecards/a.yaml").write_text("{}")),
    ],
)
def test_a_release_keeps_mains_evals_and_scorecards(repo, edit, named):
    repo.git("checkout", "-q", "draft")
    before, workspace = repo.state(), Workspace(repo.root, named)
    with pytest.raises(Forbidden, match="a release cannot"), editing(workspace, "Edit"):
        edit(workspace.project.root)
    assert repo.state() == before


def test_a_release_can_delete_its_own_eval(repo):
    workspace = Workspace(repo.root, "draft", PAT)
    append(workspace, "evals/new.yaml", EVAL)
    assert [file.id for file in workspace.project.evals()] == ["main", "new"]
    with editing(workspace, "Delete"):
        (workspace.project.root / "evals/new.yaml").unlink()
    assert not repo.git("diff", "main", "draft")


def test_main_is_for_publishers_and_is_edited_in_place(repo):
    for release in (None, "main"):
        with pytest.raises(Forbidden, match="Name a release"):
            append(Workspace(repo.root, release, PAT), "prompt.txt", "!")
    with pytest.raises(Forbidden, match="propose role"):
        append(Workspace(repo.root, "draft", Caller("Vi", "view")), "prompt.txt", "!")
    append(Workspace(repo.root, "main"), "prompt.txt", "!")
    assert repo.git("status", "-s") == "M prompt.txt"


def test_commands_add_to_a_release(repo):
    repo.cli("template", "add", "tone", "--release", "draft")
    assert [e["id"] for e in repo.json("list", "--release", "draft")["evals"]] == ["main", "tone"]
    assert [e["id"] for e in repo.json("list")["evals"]] == ["main"]
    assert "Did you mean 'draft'" in repo.cli("list", "--release", "drafts", status=2).stderr


def test_an_accounts_tag_does_not_commit_someone_elses_work(repo):
    repo.write("evals/main.yaml", f"{EVAL}min_pass_rate: 0\n")
    with Workspace(repo.root, caller=PAT) as workspace:
        edits.tag_eval(workspace, "main", ["new"])
    assert "min_pass_rate" not in repo.git("show", "main:app/evals/main.yaml")
    assert {"tags: [new]", "min_pass_rate: 0"} <= set(repo.lines("evals/main.yaml"))


def test_a_connection_keeps_the_settings_that_were_not_given(repo):
    bot = {"http": {"url": "http://localhost:1", "headers": {"X": "y"}}, "version": "2"}
    judge = {"model": "openai:a", "api_key_env": "MY_KEY", "params": {"temperature": 0}}
    targets = {"bot": bot, "own": "flow:main"}
    repo.write("greenroom.yaml", {"targets": targets, "models": {"judge": judge}})
    with Workspace(repo.root) as workspace:
        connections.connect_agent(workspace, "bot", "http://localhost:2")
        connections.connect_model(workspace, "judge", "openai:b")
        with pytest.raises(UsageError, match="another kind"):
            connections.connect_agent(workspace, "own", "http://localhost:2")
    saved = json.loads((repo.root / "greenroom.yaml").read_text())
    assert saved["targets"]["bot"] == bot | {"http": bot["http"] | {"url": "http://localhost:2"}}
    assert saved["models"]["judge"] == judge | {"model": "openai:b"}


def test_a_check_that_did_not_change_keeps_its_spelling_and_anchor(repo):
    cases = "  - id: b\n    inputs: B\n    checks: [&c {contains: {text: Hi}}]\n"
    repo.write(
        "evals/main.yaml",
        f"{EVAL}{cases}  - id: c\n    inputs: C\n    checks: [*c]\n".replace(
            "[exact_match]", "[rating]"
        ),
    )
    case = {"inputs": "D", "checks": [{"contains": "Hi"}]}
    with Workspace(repo.root) as workspace:
        edits.save_case(workspace, "main", case, "c", edits.get_eval(workspace, "main").version)
    assert repo.lines("evals/main.yaml")[-2:] == ["    inputs: D", "    checks: [*c]"]
