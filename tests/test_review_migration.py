"""The reviews of history revision 0001 keep applying to what they were reviews of, and no more.

contracts/reviews_0001.sql is what `write_history` made with version 0.1.0.
"""

from pathlib import Path

import pytest
from released_history import load_history
from support import HOSTED

HISTORY_PATH = Path(__file__).with_name("contracts") / "reviews_0001.sql"
VARIABLE_SECRET = "value-of-a-variable"
FORMATTED_KEY = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4" * 2

FLOW = """
    import itertools
    numbers = itertools.count()
    def reply(message, data): return "You get a full refund."
    def create_shop(): return {}
    def refund(order):
        greenroom.state()["refunded"] = float(open("amount").read())
        return "Refunded."
    def count(order):
        greenroom.state()["number"] = next(numbers)
        return "Counted."
    def leak(name): return os.environ[name]
    def is_exact(state): return state["refunded"] == 25
"""
CRITERION = {"criterion": "It is right."}
DEPTH = {"name": "depth", "question": "How deep?", "ratings": {"Some": 0.5, "All": 1, "None": 0}}


def build_simulation(message, plan):
    case = {"id": "a", "customer": {"script": [message]}, "data": {"plan": plan}}
    return {"target": "flow:reply", "checks": [CRITERION], "cases": [case]}


def build_leak(name):
    return {"target": "flow:leak", "checks": ["rating"], "cases": [{"inputs": name}]}


STATEFUL = {"fixture": "flow:create_shop", "cases": [{"inputs": "A1"}]}
EVALS = {
    "pruned": build_simulation("Pruned?", "premium"),
    "resumed": build_simulation("Resumed?", "premium"),
    "situation": build_simulation("Refund?", "premium"),
    "state": STATEFUL | {"target": "flow:refund", "checks": [{"python": "flow:is_exact"}]},
    "repeats": STATEFUL | {"target": "flow:count", "checks": ["rating"], "concurrency": 1},
    "card": {"scorecard": {"name": "depth", "gate": True}, "cases": [{"output": "x"}]},
    "variable": build_leak("SERVICE_KEY"),
    "formatted": build_leak("UNREMARKABLE"),
}


def write_project(project, set_variable):
    set_variable("SERVICE_KEY", VARIABLE_SECRET)
    set_variable("UNREMARKABLE", FORMATTED_KEY)
    project.code(FLOW)
    project.write("amount", "24.99")
    project.write("scorecards/depth.yaml", {"criteria": [DEPTH]})
    for eval_id, definition in EVALS.items():
        project.write(f"evals/{eval_id}.yaml", definition)


def write_history(project):
    def run_and_review(answer, *arguments):
        project.start(*arguments, "--model", HOSTED).communicate()
        project.cli("review", "--item", "1.1", "--answer", answer)

    run_and_review("fail", "run", "pruned")
    project.cli("run", "pruned", "--model", HOSTED, status=1)
    project.cli("prune", "--days", "0", "--yes")
    run_and_review("fail", "run", "resumed")
    project.write("evals/resumed.yaml", build_simulation("Resumed?", "free"))
    project.start("resume", "last").communicate()
    run_and_review("fail", "run", "situation")
    run_and_review("pass", "run", "state")
    run_and_review("Good", "run", "repeats", "--repeat", "2")
    run_and_review("None", "run", "card")
    run_and_review("Good", "run", "variable")
    run_and_review("Good", "run", "formatted")
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    chats = [{"id": plan, "data": {"plan": plan}, "messages": messages} for plan in ("pro", "free")]
    project.cli("import", "conversations", project.write("chats.json", chats).name)
    run_and_review("Good", "score", "variable")


@pytest.fixture(autouse=True)
def _old_history(project, model, database, monkeypatch):
    write_project(project, monkeypatch.setenv)
    load_history(project, HISTORY_PATH.read_text("utf-8"))


def get_answers(project, *arguments, status):
    """Run a command, and return the reviewer's answer to each result's first score."""
    results = project.report(*arguments, "--model", HOSTED, status=status)["results"]
    return [result["scores"][0].get("review", {}).get("answer") for result in results]


def test_review_applies_to_the_same_situation_only(project):
    definition = build_simulation("Refund?", "premium")
    definition["cases"].append(build_simulation("Refund?", "free")["cases"][0] | {"id": "b"})
    definition["checks"].append({"contains": "refund"})
    project.write("evals/situation.yaml", definition)
    assert get_answers(project, "run", "situation", status=1) == ["fail", None]


def test_review_applies_to_the_same_state_only(project):
    assert get_answers(project, "run", "state", status=0) == ["pass"]
    project.write("amount", "2500")
    assert get_answers(project, "run", "state", status=1) == [None]


@pytest.mark.parametrize("eval_id", ["variable", "formatted"])
def test_review_of_a_trace_with_a_secret_still_applies(project, eval_id):
    assert get_answers(project, "run", eval_id, status=0) == ["Good"]


def test_review_of_a_stored_trace_still_applies(project):
    assert get_answers(project, "score", "variable", status=3) == ["Good", None]


def test_review_of_a_replaced_result_does_not_apply_to_its_replacement(project):
    project.write("evals/resumed.yaml", build_simulation("Resumed?", "free"))
    assert get_answers(project, "run", "resumed", status=0) == [None]


def test_review_of_a_pruned_result_does_not_apply_to_a_similar_one(project):
    project.write("evals/pruned.yaml", build_simulation("Pruned?", "free"))
    assert get_answers(project, "run", "pruned", status=0) == [None]


def test_review_of_one_of_two_different_repeats_applies_to_neither(project):
    assert get_answers(project, "run", "repeats", "--repeat", "2", status=3) == [None, None]


def test_calibration_counts_every_review_of_the_judge(project):
    rows = project.json("calibrate")["judges"]
    assert [(row["criterion"], row["decided"], row["agreement"]) for row in rows] == [
        (None, 4, 0),
        ("How deep?", 1, 0),
        ("It is right.", 3, 0),
    ]


def test_new_answer_supersedes_a_migrated_one(project):
    get_answers(project, "run", "situation", status=1)
    project.cli("review", "--item", "1.1", "--answer", "pass", "--replace", "tester")
    old_run = project.json("runs", "situation")["runs"][1]
    assert old_run["summary"]["passed"] == 1
    assert project.json("calibrate")["judges"][0]["total"] == 4
