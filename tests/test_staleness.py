import shlex
import sys

import pytest
from repository import Repository
from support import wait_for

from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import get_run

AGENT = """
from pathlib import Path
HERE = Path(__file__).parent
PROMPT = (HERE / ".prompts/system.txt").read_text()

def main(text):
    import late
    with (HERE / "calls.txt").open("a") as calls:
        calls.write(text)
    return PROMPT
"""
EVAL = """
target: flow:main
scorecard: card
checks: [contains]
cases:
  - {id: one, inputs: {text: a}, expected: Hi}
  - file: ../data/rows.csv
"""
CARD = "criteria: [{name: tone, question: Kind., scored_by: person}]"
COMMAND = """
import json, os
open("state.json", "w").write(os.urandom(8).hex())
open(f"out/{os.urandom(8).hex()}.txt", "w").write("said")
print(json.dumps({"output": "Hi"}))
"""


@pytest.fixture(params=["folder", "git"])
def place(request, project, tmp_path):
    return Repository(tmp_path / "repository") if request.param == "git" else project


def fill(place, files):
    for name, content in files.items():
        place.write(name, content)
    if isinstance(place, Repository):
        place.commit()


def changed(place, run):
    with Workspace(place.root) as workspace:
        now = get_run(workspace, run.id)
    assert now.stale == bool(now.changed)
    return now.changed


def after(place, run, name, content):
    """Return what an edit makes stale, and undo it."""
    path = place.root / name
    old = path.read_bytes() if path.exists() else None
    path.unlink() if content is None else place.write(name, content)
    found = changed(place, run)
    path.unlink() if old is None else path.write_bytes(old)
    return found


def test_what_makes_a_run_stale(place):
    other = "target: other:main\nchecks: [contains]\ncases: [{file: ../data/other.csv}]"
    names = "late.py", "other.py", "README.md", "help/returns.md", "calls.txt"
    files = {"flow.py": AGENT, "evals/main.yaml": EVAL, "evals/other.yaml": other}
    files |= dict.fromkeys(["data/rows.csv", "data/other.csv"], "text,expected\nb,Hi\n")
    files |= {".prompts/system.txt": "Hi", "scorecards/card.yaml": CARD}
    fill(place, files | dict.fromkeys(names, "# text"))
    run = place.run()
    assert (run.summary.total, run.summary.errored, changed(place, run)) == (2, 0, [])
    for name, content in [
        ("late.py", "# edited"),
        (".prompts/system.txt", "Ho"),
        ("help/returns.md", "edited"),
        ("help/returns.md", None),
        ("help/new.md", "new"),
        ("evals/main.yaml", EVAL.replace("Hi", "Ho")),
        ("data/rows.csv", "text,expected\nb,Ho\n"),
        ("scorecards/card.yaml", CARD.replace("Kind", "Brief")),
        ("greenroom.yaml", "workflows: {returns: 'flow:main'}"),
    ]:
        assert after(place, run, name, content) == [name]
    for name, content in [
        ("evals/main.yaml", "# Why\ntags: [a]" + EVAL.replace("id: one", "id: one, tags: [b]")),
        ("data/rows.csv", "text,expected,tags\nb,Hi,smoke\n"),
        ("evals/other.yaml", "broken: ["),
        ("data/other.csv", "text\nc\n"),
        ("scorecards/unused.yaml", CARD),
        ("greenroom.yaml", "targets: {unused: 'other:main'}"),
        ("other.py", "# edited"),
        ("README.md", "edited"),
        ("calls.txt", "more"),
        ("help/agent.log", "more"),
    ]:
        assert after(place, run, name, content) == [], name


def test_reports_and_later_runs_leave_a_run_current(project):
    project.code("def main(text): return text\ndef log(text): open('calls.txt', 'a').write(text)")
    project.write("calls.txt", "earlier")
    project.eval(target="flow:main", checks=["contains"], cases=[{"inputs": "a", "expected": "a"}])
    (project.root / "out").mkdir()
    for _ in range(2):
        with (project.root / "out/all.txt").open("w") as file:
            project.start(
                "run", "--junit", "out/a.xml", "--markdown", "a.md", stdout=file
            ).communicate()
        for name in ("out/a.csv", "out/a.json"):
            project.cli("export", "last", "-o", name)
    project.cli("run", "--target", "flow:log", status=1)
    assert [run["changed"] for run in project.json("runs")["runs"]] == [[], [], []]


@pytest.mark.parametrize("articles", [1, 500])
def test_a_commands_files(place, articles):
    command = shlex.join([sys.executable, "agent.py"])
    cases = [{"inputs": "a", "expected": "Hi"}]
    place.eval(target="agent", checks=["contains"], cases=cases)
    files = {f"z/help/{number}.md": "text" for number in range(articles)}
    files |= {"agent.py": COMMAND, "z/lib/tools.py": "# text", "out/.keep": ""}
    fill(place, files | {"greenroom.yaml": {"targets": {"agent": {"command": command}}}})
    first, second = place.run(), place.run()
    assert (first.ok, changed(place, first), changed(place, second)) == (True, [], [])
    assert len(second.files | second.basis.nearby) < 70
    place.write("z/lib/tools.py", "# edited")
    assert changed(place, second) == ["z/lib/tools.py"]
    third = place.run()
    place.write("z/help/0.md", "edited")
    assert changed(place, third) == ["z/help/0.md"]


def test_an_edit_during_a_run_makes_it_stale(project):
    project.write("prompt.md", "old")
    project.code("""
        def main(text):
            open('started', 'w').close()
            while not os.path.exists('go'):
                time.sleep(0.01)
            return text
    """)
    eval = {
        "target": "flow:main",
        "checks": ["contains"],
        "cases": [{"inputs": "a", "expected": "a"}],
    }
    project.eval(**eval)
    project.write("evals/next.yaml", eval)
    with project.start("run") as process:
        wait_for((project.root / "started").exists)
        project.code("def main(text): return 'other'")
        project.write("evals/next.yaml", eval | {"checks": ["exact_match"]})
        project.write("prompt.md", "new")
        project.write("go", "")
        assert "Stale: flow.py, prompt.md changed" in process.communicate()[0]
    assert project.report("runs", "next")["changed"] == ["evals/next.yaml", "flow.py", "prompt.md"]


def test_a_prompt_read_on_import_is_read_again_once_edited(project):
    fill(project, {"flow.py": AGENT, "late.py": "", ".prompts/system.txt": "Hi"})
    project.eval(target="flow:main", checks=["contains"], cases=[{"inputs": "a", "expected": "Hi"}])
    assert project.run().ok
    cached = project.run()
    project.write(".prompts/system.txt", "Ho")
    assert changed(project, cached) == [".prompts/system.txt"]
    assert project.run().results[0].output == "Ho"
