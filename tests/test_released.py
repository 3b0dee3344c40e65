"""What a released version wrote still opens, whole.

Each folder of released/ holds a version's project, its history as SQL, and what commands printed
then. Never edit one. For a new version, run `python tests/test_released.py VERSION`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from released_history import dump_history, load_history
from support import HOSTED, FakeModel, Project

RELEASED = Path(__file__).with_name("released")
VERSIONS = sorted(path.name for path in RELEASED.glob("*"))


def is_json_subset(expected, actual):
    """Return whether `actual` has all of `expected`. A later version may add keys."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and is_json_subset(value, actual[key]) for key, value in expected.items()
        )
    if isinstance(expected, list):
        is_same_length = isinstance(actual, list) and len(actual) == len(expected)
        return is_same_length and all(map(is_json_subset, expected, actual))
    return actual == expected and isinstance(actual, bool) == isinstance(expected, bool)


def open_release(project, version):
    """Set up the files and history of `version`, and return what its commands printed."""
    shutil.copytree(RELEASED / version / "project", project.root, dirs_exist_ok=True)
    load_history(project, (RELEASED / version / "history.sql").read_text("utf-8"))
    return json.loads((RELEASED / version / "printed.json").read_bytes())


def get_outcomes(run):
    """Return each case's status, and the reviews of its scores by label."""
    return {
        result["case"]: (
            result["status"],
            {score["label"]: score["review"] for score in result["scores"] if "review" in score},
        )
        for result in run["results"]
    }


@pytest.mark.parametrize(
    ("expected", "actual"),
    [({"a": None}, {}), ({"a": {}}, {"a": None}), ({"a": []}, {"a": ""}), ([True], [1]), ([1], [])],
)
def test_subset_check_rejects_a_removed_or_retyped_value(expected, actual):
    assert not is_json_subset(expected, actual)


@pytest.mark.parametrize("version", VERSIONS)
def test_commands_print_what_they_printed(project, database, version):
    for command, expected in open_release(project, version).items():
        assert is_json_subset(expected, project.json(*command.split())), command


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("command", ["run", "rescore"])
def test_every_verdict_and_review_still_applies(project, model, database, version, command):
    printed = open_release(project, version)
    review_count = 0
    for old_run in printed["runs"]["runs"]:
        expected = get_outcomes(printed[f"show {old_run['id']}"]["runs"][0])
        argument = old_run["eval" if command == "run" else "id"]
        new_run = project.report(command, argument, "--model", HOSTED, status=1)
        assert get_outcomes(new_run) == expected
        review_count += new_run["summary"]["reviewed"]
    history_sql = (RELEASED / version / "history.sql").read_text("utf-8")
    assert review_count == history_sql.count('INSERT INTO "reviews"')


FLOW = """
    import greenroom


    @greenroom.tool
    def find(id):
        raise ConnectionError("this is mocked")


    def answer(id: str):
        return {"status": find(id), "share": 1 / len(id)}


    def reply(message):
        greenroom.set_attribute("topic", "orders")
        if "person" in message:
            greenroom.handoff(team="support")
        return f"Déjà {find(message)}."
"""
POINTS = """
    version: 1
    target: flow:answer
    mocks: {find: {returns: sent}}
    checks: [exact_match: {field: status}, tool_order: [find]]
    cases:
      - {id: crashes, inputs: {id: ""}, expected: {status: sent}}
      - file: points.csv
"""
TALKS = """
    version: 1
    target: flow:reply
    scorecard: quality
    mocks: {find: {returns: sent}}
    checks: [criterion: The agent answers.]
    cases:
      - {id: rated, customer: {script: [Where is A1?]}, checks: [rating]}
      - {id: handed-off, customer: {script: [Hello, "A person, please"]}}
"""


def freeze(version, project):
    project.write("flow.py", FLOW)
    project.write("evals/points.yaml", POINTS)
    project.write("evals/points.csv", "inputs.id;expected.status\n007;sent\nB2;lost\n")
    project.write("evals/talks.yaml", TALKS)
    shutil.copytree(project.root, RELEASED / version / "project")
    subprocess.run(["git", "init", "-qb", "main"], cwd=project.root, check=True)
    subprocess.run(["git", "config", "user.name", "tester"], cwd=project.root, check=True)
    runs = project.json("run", "--model", HOSTED, status=1)["runs"]
    project.cli("review", "--item", "1.2", "--answer", "Good", "--note", "Brief")
    project.cli("review", "--item", "2.1", "--answer", "disagree")
    project.cli("try", "points", "--inputs", '{"id": "A1"}')
    project.cli("user", "add", "reader", "--role", "view")
    commands = ["runs", "traces", "calibrate", "user list", *(f"show {r['id']}" for r in runs)]
    printed = {command: project.json(*command.split()) for command in commands}
    (RELEASED / version / "printed.json").write_text(json.dumps(printed))
    (RELEASED / version / "history.sql").write_text(dump_history(project), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, FakeModel() as fake:
        os.environ["OPENAI_BASE_URL"] = f"{fake.url}/v1"
        freeze(sys.argv[1], Project(Path(folder)))
