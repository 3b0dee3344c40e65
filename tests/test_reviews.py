"""People's reviews, the judge's calibration, and drift."""

import json
import subprocess

import pytest
from serving import serving
from support import HOSTED, completion, verdicts


def keys(project, typed, *arguments):
    with project.start("review", *arguments, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(typed)
    assert process.returncode == 0, err
    return out


def judged(project, outputs):
    cases = [{"id": f"c{n}", "output": output} for n, output in enumerate(outputs)]
    project.eval(checks=[{"criterion": "It is right."}], cases=cases)
    return project.run(model=HOSTED)


def test_ratings_settle_a_batch_and_are_not_asked_for_twice(project, database):
    project.eval(checks=["rating"], cases=[{"output": text} for text in ("a", "b", "c", "a")])
    project.run()
    assert "3/3 rating" in keys(project, "1\nn\nbit long\n2\n3\n4\n")
    run = project.report("show", "last")
    assert [result["status"] for result in run["results"]] == [
        "passed",
        "passed",
        "failed",
        "passed",
    ]
    reviews = [result["scores"][0]["review"] for result in run["results"]]
    assert [(r["answer"], r["note"]) for r in reviews[1:3]] == [
        ("Acceptable", "bit long"),
        ("Poor", "tone"),
    ]
    assert reviews[0]["author"] and reviews[0]["time"]
    assert (run["summary"]["passed"], run["summary"]["checks"][0]["mean"]) == (3, 0.625)
    assert project.run().summary.passed == 3
    assert project.json("review")["items"] == []


def test_a_server_compares_by_the_latest_reviews(project, model):
    pair = {"a": judged(project, ["yes"]).id, "b": judged(project, ["yes!"]).id}
    with serving(project, "--no-worker") as server:
        assert server.ok("compare", pair)["broken"] == []
        project.cli("review", "--case", "c0", "--answer", "disagree")
        assert server.ok("compare", pair)["broken"] == ["c0"]


def test_a_review_decides_but_keeps_the_judges_verdict(project, model):
    judged(project, ["yes"])
    assert project.json("review")["items"] == []
    project.cli("review", "--case", "c0", "--answer", "disagree", "--note", "made up")
    [result] = project.report("show", "last")["results"]
    assert (result["status"], result["scores"][0]["passed"]) == ("failed", True)
    assert "says fail" in project.cli("show", "last").stdout
    assert judged(project, ["yes", "other"]).summary.failed == 1

    project.eval(checks=[{"criterion": "It is short."}], cases=[{"output": "yes"}])
    assert project.run(model=HOSTED).ok
    assert "Choose from" in project.cli("review", "--item", "1.1", "--answer", "x", status=2).stderr
    assert "no item" in project.cli("review", "--item", "9.1", "--answer", "pass", status=2).stderr


def test_a_person_fills_in_a_scorecard(project, model):
    criteria = [
        {"name": "a", "question": "A?"},
        {"name": "b", "question": "B?", "scored_by": "person"},
    ]
    project.write("scorecards/card.yaml", {"criteria": criteria})
    project.eval(scorecard={"name": "card", "gate": True}, cases=[{"output": "x"}])
    assert project.run(model=HOSTED).summary.pending == 1
    [item] = project.json("review")["items"]
    for answer, status, value in (("no", "failed", 0.5), ("yes", "passed", 1)):
        project.cli("review", "--item", item["id"], "--answer", answer)
        [result] = project.report("show", "last")["results"]
        assert (result["status"], result["scorecard"]["value"]) == (status, value)


def test_only_a_random_sample_corrects_the_pass_rate(project, model):
    judged(project, [f"answer {n}" for n in range(40)])
    keys(project, "d\n" * 3, "--all")
    found = project.json("calibrate")
    assert (found["judges"][0]["false_passes"], found["corrected"]) == (3, [])

    items = project.json("review", "--sample", "10")["items"]
    keys(project, "a\n" * len(items), "--sample", "10")
    [fix] = project.json("calibrate")["corrected"]
    assert (fix["sample"], fix["judged_rate"]) == (10, 1)
    assert fix["pass_rate"] == len(items) / 10  # of the three rejected, only those drawn count
    assert fix["interval"][0] < fix["pass_rate"] <= fix["interval"][1]


@pytest.mark.parametrize("name", ["labels.jsonl", "labels.csv"])
def test_a_labelled_file_measures_the_judge(project, model, name):
    rows = [("good", True), ("good", False), ("bad", False), ("bad", False), ("hard", True)]
    records = (json.dumps({"expected": "x", "actual": a, "human": h}) for a, h in rows)
    table = ["Expected;Output;Label", *(f"x;{a};{'PASS' if h else 'no'}" for a, h in rows)]
    project.write(name, "\n".join(table if name.endswith("csv") else records))

    def answer(request):
        text = request["messages"][1]["content"]
        return verdicts(
            request, answer="good" in text, certainty="unsure" if "hard" in text else "sure"
        )

    model.answer = answer
    found = project.json("calibrate", name, "--model", HOSTED)["judges"][0]
    assert (found["decided"], found["agreement"], found["false_pass_rate"]) == (4, 0.75, 1 / 3)
    project.write("bad.jsonl", '{"actual": "a", "expected": "b", "human": "maybe"}')
    assert "bad.jsonl:1" in project.cli("calibrate", "bad.jsonl", status=2).stderr


def test_drift_is_a_change_with_the_same_code_and_names_the_models(project, model):
    def run(version, answer):
        def reply(request):
            status, body, headers = completion(json.dumps(verdicts(request, answer=answer)))
            return status, body | {"model": version}, headers

        model.answer = reply
        project.run(model=HOSTED, cache=False)

    project.eval(checks=[{"criterion": "Right."}], cases=[{"id": "a", "output": "x"}])
    run("v1", True)
    run("v2", False)
    project.eval(checks=[{"criterion": "Right."}], cases=[{"id": "a", "output": "y"}])
    run("v2", True)
    [trend] = project.json("trend")["trends"]
    assert trend["cases"] == {"a": ["passed", "failed", "passed"]}
    [drift] = trend["drift"]
    assert (drift["cases"], drift["model_changes"]) == (["a"], ["judge: v1 became v2"])
    assert "+x+" in project.cli("trend", "main").stdout
