"""A review applies to what was reviewed, and to nothing else."""

import pytest
from support import HOSTED

import greenroom

FLOW = """
    def reply(message, data, messages, now): return "You get a full refund."
    def create_shop(): return {"refunded": 0}
    def refund(order):
        greenroom.state()["refunded"] = float(open("amount").read())
        return "Refunded."
    def echo(text): return open("reply").read()
    def is_exact(state): return state["refunded"] == 25
    def is_never(output): return False
    def is_also_never(output): return False
    def is_instant(trace): return trace.latency == 0
    def read_verdict(output):
        value, reason = open("verdict").read().split(" ", 1)
        return greenroom.Score(float(value), reason)
"""
SIMULATION = {"id": "a", "customer": {"script": ["Refund?"]}, "data": {"plan": "premium"}}
KEYS = ["sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4" * 2, "sk-proj-" + "zY7xW4vU1tS8rQ5pO2nM9lK6" * 2]


@pytest.fixture(autouse=True)
def _flow(project, monkeypatch):
    project.code(FLOW)
    monkeypatch.chdir(project.root)


def answer_item(project, answer, item="1.1"):
    project.cli("review", "--item", item, "--answer", answer)


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"plan": "free"}},
        {"customer": {"script": ["Refund?"], "persona": "A fraudster"}},
        {"history": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]},
        {"now": "2027-03-01T09:00:00Z"},
    ],
)
def test_review_does_not_apply_to_another_situation(project, change):
    project.results(target="flow:reply", checks=["rating"], cases=[SIMULATION])
    answer_item(project, "Good")
    cases = [SIMULATION | {"id": "renamed"}, SIMULATION | change]
    statuses = project.statuses(target="flow:reply", checks=["rating"], cases=cases)
    assert statuses == ["passed", "pending"]


def test_review_does_not_apply_to_another_language(project, model):
    model.answer = {"message": "Refund?", "goal_met": False, "gave_up": False}
    project.eval(target="flow:reply", checks=["rating"], cases=[SIMULATION])
    first, second = project.run(model=HOSTED, languages=["fr", "de"]).results
    assert first.trace == second.trace
    answer_item(project, "Good")
    results = project.report("show", "last")["results"]
    assert [result["status"] for result in results] == ["passed", "pending"]


@pytest.mark.parametrize(("amount", "status"), [("24.99", "passed"), ("2500", "failed")])
def test_review_covers_the_final_state(project, amount, status):
    checks, cases = [{"python": "flow:is_exact"}], [{"inputs": "A1"}]
    project.write("amount", "24.99")
    project.results(target="flow:refund", fixture="flow:create_shop", checks=checks, cases=cases)
    answer_item(project, "pass")
    project.write("amount", amount)
    assert project.run().results[0].status == status


def test_review_distinguishes_falsy_expected_values(project):
    project.write("flow.py", "def is_never(output, expected): return False")
    cases = [{"output": "x", "expected": value} for value in (0, False, "", [], {}, None)]
    project.results(checks=[{"python": "flow:is_never"}], cases=cases)
    answer_item(project, "pass")
    assert [result.status for result in project.run().results] == ["passed", *["failed"] * 5]


@pytest.mark.parametrize(
    ("verdict", "status"), [("0.9 nearly", "passed"), ("0.1 a little short", "failed")]
)
def test_review_follows_the_verdict_of_code_not_its_reason(project, verdict, status):
    project.write("verdict", "0.9 a little short")
    project.results(checks=[{"python": "flow:read_verdict"}], cases=[{"output": "x"}])
    answer_item(project, "pass")
    project.write("verdict", verdict)
    assert project.run().results[0].status == status


def test_review_does_not_apply_to_another_check_of_the_same_name(project):
    def get_statuses(function):
        checks = [{"python": {"name": "policy", "function": function}}]
        return project.statuses(checks=checks, cases=[{"output": "x"}])

    get_statuses("flow:is_never")
    answer_item(project, "pass")
    assert get_statuses("flow:is_also_never") == ["failed"]


def test_review_does_not_apply_to_another_lambda(project):
    def get_status(limit):
        checks = [lambda output: len(output) < limit]
        eval = greenroom.Eval(checks=checks, cases=[{"output": "a long answer"}])
        return greenroom.run(eval, project=project.root)[0].results[0].status

    get_status(12)
    answer_item(project, "pass")
    assert [get_status(12), get_status(2)] == ["passed", "failed"]


@pytest.mark.parametrize(
    "check", [{"match": {"from": "latency", "max": 0}}, {"python": "flow:is_instant"}]
)
def test_review_of_a_latency_does_not_excuse_another(project, check):
    project.write("reply", "x")
    project.results(target="flow:echo", checks=[check], cases=[{"inputs": "x"}])
    answer_item(project, "pass")
    assert project.report("rescore", "last")["summary"]["passed"] == 1
    assert project.run().results[0].status == "failed"


def test_review_survives_the_addition_of_other_checks(project, model):
    case = {"output": "x", "checks": [{"criterion": "It is right."}]}
    project.results(cases=[case], model=HOSTED)
    answer_item(project, "fail")
    case["checks"].insert(0, {"contains": "x"})
    [result] = project.results(checks=[{"criterion": "It is short."}], cases=[case], model=HOSTED)
    assert [score.settled for score in result.scores] == [True, True, False]


def test_rating_does_not_apply_once_its_meaning_changes(project):
    def get_statuses(meaning):
        ratings = {"good": {"value": 1, "means": meaning}, "bad": 0}
        criterion = {"name": "a", "question": "How?", "ratings": ratings, "scored_by": "person"}
        project.write("scorecards/card.yaml", {"criteria": [criterion]})
        return project.statuses(scorecard={"name": "card", "gate": True}, cases=[{"output": "x"}])

    get_statuses("Polite")
    answer_item(project, "good")
    assert [get_statuses("Polite"), get_statuses("Flawless")] == [["passed"], ["pending"]]


@pytest.mark.parametrize(("key_index", "status"), [(0, "passed"), (1, "pending")])
def test_redaction_neither_detaches_nor_merges_reviews(project, monkeypatch, key_index, status):
    def run_with_key(key):
        monkeypatch.setenv("SERVICE_KEY", key)
        project.write("reply", f"The key is {key}")
        return project.statuses(target="flow:echo", checks=["rating"], cases=[{"inputs": "x"}])

    run_with_key(KEYS[0])
    answer_item(project, "Good")
    assert run_with_key(KEYS[key_index]) == [status]


def test_review_of_a_stored_trace_applies_to_that_trace_only(project):
    messages = [{"role": "user", "content": "Refund?"}, {"role": "assistant", "content": "Yes."}]
    chats = [{"id": plan, "data": {"plan": plan}, "messages": messages} for plan in ("pro", "free")]
    project.write("chats.json", chats)
    project.cli("import", "conversations", "chats.json")
    project.eval(checks=["rating"], cases=[{"output": "x"}])
    project.cli("score", "main", status=3)
    answer_item(project, "Good")
    results = project.report("score", "main", status=3)["results"]
    assert [result["status"] for result in results] == ["passed", "pending"]


def test_rating_applies_when_the_name_of_its_criterion_is_redacted(project, monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", KEYS[0])
    criterion = {"name": f"hides {KEYS[0]}", "question": "Is it hidden?", "scored_by": "person"}
    project.write("scorecards/card.yaml", {"criteria": [criterion]})
    project.results(scorecard={"name": "card", "gate": True}, cases=[{"output": "x"}])
    answer_item(project, "yes")
    assert project.run().results[0].status == "passed"
