"""An expectation that no check reads is refused, or named in the report if from a data file."""

import json

import pytest
from support import HOSTED

import greenroom

FLOW = """
    @greenroom.tool
    def find(): ...
    def main(text): return "ok"
    def read_output(output): return True
    def read_expected(output, expected=None): return True
    def read_anything(**arguments): return True
"""
SAYS_OK = {"contains": "ok"}
EXPECTATIONS = [("expected", "ok"), ("tools", []), ("behavior", "It never refunds.")]


@pytest.fixture
def flow(project):
    project.code(FLOW)
    return project


@pytest.mark.parametrize(("key", "value"), EXPECTATIONS)
def test_an_unread_key_of_a_case_is_refused_with_its_line(flow, key, value):
    flow.eval(f"""
        target: flow:main
        checks: [contains: ok]
        cases:
          - inputs: hi
            {key}: {json.dumps(value)}
    """)
    for command in ("run", "lint"):
        message = flow.cli(command, status=2).stderr
        assert "evals/main.yaml:5: " in message and f"no check reads `{key}`" in message


@pytest.mark.parametrize(("key", "value"), EXPECTATIONS)
def test_an_unread_default_is_refused_with_its_line(flow, key, value):
    message = flow.refusal(f"""
        target: flow:main
        checks: [contains: ok]
        defaults:
          {key}: {json.dumps(value)}
        cases: [inputs: hi]
    """)
    assert message.startswith(f"evals/main.yaml:4: no check reads `{key}`")


@pytest.mark.parametrize(
    ("check", "fields"),
    [
        ({"exact_match": "ok"}, {"expected": "other"}),
        ({"match": "ok"}, {"expected": "other"}),
        ({"criterion": "It is polite."}, {"expected": "other"}),
        ({"python": "flow:read_output"}, {"expected": "other"}),
        ({"python": "flow:read_anything"}, {"tools": []}),
        ({"tool_count": {"expected": {"find": 0}}}, {"tools": []}),
        ({"tool_order": []}, {"tools": []}),
        ({"trajectory_similarity": "It answers."}, {"behavior": "It refunds."}),
        ("rating", {"behavior": "It refunds."}),
    ],
)
def test_a_check_that_does_not_use_the_key_does_not_read_it(flow, check, fields):
    cases = [{"inputs": "hi", **fields}]
    assert "no check reads" in flow.refusal(target="flow:main", checks=[check], cases=cases)


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("contains", "passed"),
        ("match", "passed"),
        ({"python": "flow:read_expected"}, "passed"),
        ({"python": "flow:read_anything"}, "passed"),
        ("rating", "pending"),
    ],
)
def test_a_check_that_reads_expected_runs(flow, check, status):
    cases = [{"inputs": "hi", "expected": "ok"}]
    assert flow.statuses(target="flow:main", checks=[check], cases=cases) == [status]


def test_only_a_scorecard_that_a_person_rates_reads_expected(flow):
    fields = {"target": "flow:main", "checks": [SAYS_OK]}
    fields["cases"] = [{"inputs": "hi", "expected": "ok"}]
    assert "no check reads" in flow.refusal(**fields, scorecard="quality")
    criterion = {"name": "right", "question": "Is it right?", "scored_by": "person"}
    flow.write("scorecards/manual.yaml", {"criteria": [criterion]})
    assert flow.statuses(**fields, scorecard="manual") == ["pending"]


def test_an_eval_built_in_code_is_refused_too(flow):
    case = greenroom.Case(inputs="hi", expected="other")
    built = greenroom.Eval(name="a", target="flow:main", checks=[SAYS_OK], cases=[case])
    with pytest.raises(greenroom.UsageError, match="no check reads `expected`"):
        greenroom.run(built, project=flow.root)


def test_a_default_that_only_some_cases_read_is_named_in_the_report(flow):
    cases = [{"inputs": "a", "checks": ["tool_args"]}, {"inputs": "b"}]
    flow.eval(target="flow:main", checks=[SAYS_OK], defaults={"tools": []}, cases=cases)
    run = flow.run()
    assert run.ok and run.note.startswith("No check reads `tools` from evals/main.yaml:")


def test_an_unread_list_on_a_file_entry_is_refused(flow):
    flow.write("evals/rows.csv", "id,text\na,hi\n")
    cases = [{"file": "rows.csv", "tools": []}]
    assert "no check reads" in flow.refusal(target="flow:main", checks=[SAYS_OK], cases=cases)


def test_an_unread_column_is_named_in_every_report(flow):
    flow.write("evals/rows.csv", "text,expected\na,x\nb,y\nc,\n")
    flow.eval(target="flow:main", checks=[SAYS_OK], cases=[{"file": "rows.csv"}])
    note = "No check reads `expected` from evals/rows.csv in 2 cases."
    assert note in flow.cli("run").stdout
    assert flow.report("run")["note"] == note
    assert note in flow.cli("export", "last", "--format", "markdown").stdout
    assert flow.json("lint")["notes"] == [f"main: {note}"]


def test_try_and_score_ignore_defaults_that_only_the_cases_read(flow):
    cases = [{"inputs": "hi", "checks": ["tool_args", "exact_match"]}]
    defaults = {"tools": [], "expected": "ok"}
    flow.eval(target="flow:main", checks=[SAYS_OK], defaults=defaults, cases=cases)
    flow.cli("try", "main", "--inputs", '"hi"')
    assert flow.report("score", "main")["summary"]["passed"] == 1


def test_calibration_accepts_rows_with_a_criterion_and_an_expected(project, model):
    project.write("rows.csv", "output,expected,criterion,human\nHello,Hi,It greets.,true\n")
    assert project.json("calibrate", "rows.csv", "--model", HOSTED)["errors"] == 0


def test_a_draft_gets_a_check_for_an_expected_that_the_evals_checks_do_not_read(flow, model):
    cases = [{"inputs": text, "expected": "ok", "checks": ["exact_match"]} for text in "ab"]
    flow.eval(target="flow:main", checks=[SAYS_OK], cases=cases)
    model.answer = {"inputs": "Where is my parcel?"}
    flow.cli("draft", "parcels", "--into", "main", "--count", 1, "--model", HOSTED)
    assert [score.check for score in flow.run().results[-1].scores] == ["contains", "exact_match"]


@pytest.mark.parametrize(
    ("checks", "field"),
    [
        (["tool_order"], "args"),
        (["tool_count", "tool_output"], "args"),
        (["tool_order", {"tool_args": {"ignore": "find"}}], "args"),
        (["tool_order", {"tool_args": {"expected": ["find"]}}], "args"),
        (["tool_args"], "output"),
    ],
)
@pytest.mark.parametrize("in_defaults", [False, True])
def test_an_unread_field_of_an_expected_call_is_refused(flow, checks, field, in_defaults):
    tools = {"tools": [{"name": "find", field: {"amount": 5}}]}
    defaults, case = (tools, {}) if in_defaults else ({}, tools)
    cases = [{"inputs": "hi", **case}]
    message = flow.refusal(target="flow:main", checks=checks, defaults=defaults, cases=cases)
    assert (
        message.startswith("evals/main.yaml:") and f"no check reads `tools[0].{field}`" in message
    )


def test_unread_args_in_a_checks_own_list_are_refused(flow):
    checks = [{"tool_order": [{"name": "find", "args": {"amount": 5}}]}]
    message = flow.refusal(target="flow:main", checks=checks, cases=[{"inputs": "hi"}])
    assert "tool_order: no check reads `expected[0].args`" in message


def test_unread_args_from_a_data_file_are_named_in_the_report(flow):
    row = {"inputs": "hi", "tools": [{"name": "find", "args": {"amount": 5}}]}
    flow.write("evals/rows.jsonl", json.dumps(row))
    flow.eval(target="flow:main", checks=["tool_order"], cases=[{"file": "rows.jsonl"}])
    assert flow.run().note == "No check reads `tools[0].args` from evals/rows.jsonl in 1 case."
