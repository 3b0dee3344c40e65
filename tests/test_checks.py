"""The checks that need no model."""

import json
from pathlib import Path

import pytest

import greenroom


def chat(*calls):
    """A transcript in which each (name, arguments[, result]) is called."""
    messages = []
    for n, (name, arguments, *result) in enumerate(calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": f"c{n}", "function": {"name": name, "arguments": text}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages += [{"role": "tool", "tool_call_id": f"c{n}", "content": r} for r in result]
    return [*messages, {"role": "assistant", "content": "Done."}]


def test_the_reference_cases_give_their_scores(project):
    lines = Path(__file__).with_name("check_cases.jsonl").read_text("utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    results = project.results(cases=[row["case"] for row in rows])
    assert len(results) == 142
    assert {r.case: r.scores[0].value for r in results} == {
        row["case"]["id"]: pytest.approx(row["score"], abs=1e-12) for row in rows
    }
    assert all(result.scores[0].reason for result in results)


@pytest.mark.parametrize(
    ("expected", "output", "passes"),
    [
        (7, 7.0, True),
        (7, "7", True),
        (7, "7.0", True),
        (7, 17, False),
        (7, -7, False),
        (7, 7.5, False),
        ("7", "7.0", False),
        (None, "x", False),
        (None, None, True),
        (None, "", False),
        ("", None, False),
        (0, False, False),
        (False, None, False),
        (0, "", False),
        (True, 1, False),
        ({"a": 1}, '{"a": 1.0}', True),
        ({"a": None}, {}, False),
        ("relevant", "irrelevant", False),
        ([1], [1, 2], False),
    ],
)
def test_equality_is_jsons(project, expected, output, passes):
    assert project.score("exact_match", expected=expected, output=output).passed is passes


@pytest.mark.parametrize(
    "check",
    [{"contains": {"text": "a"}}, {"exact_match": {"expected": "a"}}, {"match": {"regex": "a"}}],
)
def test_negate_flips_verdict_and_score_but_a_missing_field_fails_both(project, check):
    [(kind, options)] = check.items()
    checks = [{kind: options | {"field": "f", "negate": negate}} for negate in (False, True)]
    cases = [{"output": output} for output in ({"f": "a"}, {"f": "b"}, {"g": "b"})]
    scores = [
        [(s.value, s.passed) for s in r.scores] for r in project.results(checks=checks, cases=cases)
    ]
    yes, no = (1, True), (0, False)
    assert scores == [[yes, no], [no, yes], [no, no]]


@pytest.mark.parametrize(
    ("check", "case", "reason"),
    [
        (
            "exact_match",
            {"expected": {"a": [1, 2]}, "output": {"a": [1, 3]}},
            "a[1]: expected 2, got 3",
        ),
        ("exact_match", {"expected": "x" * 99 + "a", "output": "x" * 99 + "b"}, 'xxa", got "…'),
        ("json_similarity", {"expected": {"a": 1, "b": 2}, "output": {"a": 1}}, "b is missing"),
        ({"contains": "refund"}, {"output": "No."}, '"refund" is not in "No."'),
        (
            "tool_args",
            {
                "tools": [{"name": "f", "args": {"x": 1}}],
                "transcript": chat(("g", {}), ("f", {"x": 2})),
            },
            "call 2, f: x: expected 1, got 2",
        ),
        (
            "tool_args",
            {"tools": [{"name": "f"}], "transcript": chat(("f", '{"x": '))},
            '{\\"x\\": ',
        ),
        (
            {"tool_order": ["a", "b"]},
            {"transcript": chat(("b", {}), ("a", {}))},
            "expected a > b, got b > a",
        ),
    ],
)
def test_a_failure_says_what_differed(project, check, case, reason):
    score = project.score(check, **case)
    assert score.passed is False
    assert reason in score.reason


@pytest.mark.parametrize(
    ("options", "output", "passes"),
    [
        ({"regex": r"^A\d+$"}, "A12", True),
        ({"regex": r"^A\d+$"}, "A12x", False),
        ({"min": 1, "max": 3}, "2.5", True),
        ({"min": 1, "max": 3}, 3.5, False),
        ({"min": 0}, True, False),
        ({"min": 0, "negate": True}, "many", False),
        ({"expected": 1, "tolerance": 0.1}, 1.1, True),
        ({"expected": {"n": 1}, "tolerance": 0.1}, {"n": 1.11}, False),
        ({"expected": [1, 2, 2], "any_order": True}, [2, 1, 2], True),
        ({"expected": [1, 2, 2], "any_order": True}, [2, 1, 1], False),
        ({"expected": [1], "any_order": True}, [1, 2], False),
        ({"schema": {"type": "object", "required": ["a"]}}, '{"a": 1}', True),
        ({"schema": {"type": "object", "required": ["a"]}}, {"b": 1}, False),
        ({"field": "items[*].id", "expected": [1, 2]}, {"items": [{"id": 1}, {"id": 2}]}, True),
        ({"field": "items[*].id", "expected": [1]}, {"items": [{"id": 1}, {}]}, False),
        ({"field": '["a.b"][-1]', "expected": 2}, {"a.b": [1, 2]}, True),
    ],
)
def test_match(project, options, output, passes):
    assert project.score({"match": options}, output=output).passed is passes


def test_a_schema_is_never_fetched(project, model):
    score = project.score({"match": {"schema": {"$ref": f"{model.url}/s.json"}}}, output=1)
    assert "not in it" in score.error.message


def test_a_threshold_is_inclusive_and_a_tiny_flaw_is_not_perfect(project):
    check = {"json_similarity": {"threshold": 0.8}}
    assert project.score(check, expected="Hello", output="hello").passed
    assert not project.score("json_similarity", expected=10**20, output=10**20 + 1).passed


@pytest.mark.parametrize(
    ("check", "tools", "calls", "value"),
    [
        ("tool_args", [("find", None)] * 2, [("find", {})] * 2, 1),
        ("tool_args", [("find", None)] * 2, [("find", {})], 0.5),
        ("tool_count", [("find", None)] * 2, [("find", {})], 0),
        ("tool_count", [], [("find", {})], 0),
        ("tool_args", [("f", None), ("f", {"x": 1})], [("f", {"x": 1}), ("f", {"x": 2})], 1),
        ("tool_args", [("f", {})], [("f", {"x": 1})], 0),
        ({"tool_args": {"exact": True}}, [("f", None)], [("f", {}), ("g", {})], 0.5),
        ({"tool_count": {"exact": True}}, [("f", None)], [("f", {}), ("g", {})], 0.5),
        ({"tool_args": {"exact": True, "ignore": ["g"]}}, [("f", None)], [("f", {}), ("g", {})], 1),
        ({"tool_order": {"only": ["w"]}}, [("r", None)], [("s", {})], 1),
        ({"tool_order": {"only": ["w"]}}, [("r", None)], [("w", {})], 0),
    ],
)
def test_tool_matching(project, check, tools, calls, value):
    tools = [{"name": name, "args": args} for name, args in tools]
    assert project.score(check, tools=tools, transcript=chat(*calls)).value == value


@pytest.mark.parametrize("check", ["tool_args", "tool_count", "tool_order", "tool_output"])
def test_calls_that_could_not_be_seen_are_an_error(project, check):
    assert project.score(check, tools=[], output="Done.").error.source == "check"
    project.code("def plain(): return 'Done.'")
    assert project.statuses(target="flow:plain", checks=[check], cases=[{"tools": []}]) == [
        "errored"
    ]


def test_a_result_that_was_not_recorded_is_an_error(project):
    tools = [{"name": "f", "output": None}]
    assert project.score("tool_output", tools=tools, transcript=chat(("f", {}))).error


FLOW = """
    @greenroom.tool
    def search(q): return [q]
    @greenroom.tool
    def refund(): return "done"
    @greenroom.node
    def retrieve(): return {"docs": search("a")}
    @greenroom.node
    def unused(): ...
    def main():
        retrieve()
        search("b")
        greenroom.record_usage("m", cost=0.02)
        return "ok"
"""


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ({"tool_count": {"expected": {"search": 2, "refund": 0}}}, "passed"),
        ({"tool_count": {"expected": {"search": 1}, "node": "retrieve"}}, "passed"),
        ({"tool_count": {"expected": {"refnd": 0}}}, "errored"),
        ({"tool_count": {"expected": {"search": 0}, "node": "retreive"}}, "errored"),
        ({"tool_args": {"expected": [], "only": ["refnd"]}}, "errored"),
        ({"exact_match": {"from": "nodes.retrieve", "field": "docs", "expected": ["a"]}}, "passed"),
        ({"contains": {"from": "tools.search", "text": "a", "negate": True}}, "failed"),
        ({"contains": {"from": "nodes.unused", "text": "a", "negate": True}}, "failed"),
        ({"match": {"from": "latency", "max": 60}}, "passed"),
        ({"match": {"from": "cost", "max": 0.01}}, "failed"),
        ({"contains": {"from": "state", "text": "a", "negate": True}}, "errored"),
    ],
)
def test_checks_on_parts_of_a_flow(project, check, status):
    project.code(FLOW)
    assert project.statuses(target="flow:main", checks=[check], cases=[{}]) == [status]


def test_an_unknown_cost_is_not_zero(project):
    assert project.score({"match": {"from": "cost", "max": 1}}, output="x").error


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        ("output == expected", "passed"),
        ("0.5", "failed"),
        ("greenroom.Score(0.5, 'half', passed=True)", "passed"),
        ("greenroom.Score(0, 'why')", "failed"),
        *(
            (bad, "errored")
            for bad in (
                "None",
                "float('nan')",
                "float('inf')",
                "850",
                "-1",
                "'false'",
                "1 / 0",
                "sys.exit(0)",
                "time.sleep(60)",
            )
        ),
    ],
)
def test_python_checks(project, verdict, status):
    project.code(f"def check(output, expected): return {verdict}")
    case = {"output": 1, "expected": 1}
    [result] = project.results(checks=[{"python": "flow:check"}], cases=[case], timeout=0.5)
    assert result.status == status
    assert (result.scores[0].value is None) == (status == "errored")


def test_a_python_check_cannot_change_what_the_next_one_reads(project):
    async def spoil(output, trace):
        output.clear()
        trace.output.clear()
        return True

    case = greenroom.Case(output=[1], expected=[1])
    [run] = greenroom.run(
        greenroom.Eval(checks=[spoil, "exact_match"], cases=[case]), project=project.root
    )
    assert run.ok


def test_errors_stay_in_the_denominator(project):
    project.code("def check(output): return output or None")
    cases = [{"output": output} for output in (1, 0, 0, 0)]
    project.eval(min_pass_rate=0.9, checks=[{"python": "flow:check"}], cases=cases)
    assert "1.00  1/4     1 of 4 scored" in project.cli("run", status=3).stdout
    project.eval(checks=[{"python": "flow:check"}], cases=cases[1:])
    assert project.run().summary.checks[0].mean is None


def test_failed_outranks_errored(project):
    checks = [{"tool_count": {"expected": {"f": 0}}}, {"contains": "x"}]
    failed, errored = project.results(checks=checks, cases=[{"output": "y"}, {"output": "x"}])
    assert (failed.status, failed.error, errored.status) == ("failed", None, "errored")


def test_labels_get_precision_recall_and_confusions(project):
    pairs = ["aa", "aa", "ab", "ab", "bb", "ba", "ca"]
    project.eval(checks=["exact_match"], cases=[{"expected": e, "output": o} for e, o in pairs])
    [check] = project.run().summary.checks
    assert [(c.name, c.support, c.precision, c.recall) for c in check.classes] == [
        ("a", 4, 2 / 4, 2 / 4),
        ("b", 2, 1 / 3, 1 / 2),
        ("c", 1, None, 0),
    ]
    assert [(c.expected, c.actual, c.count) for c in check.confusions][:2] == [
        ("a", "b", 2),
        ("b", "a", 1),
    ]


@pytest.mark.parametrize("check", ["exact_match", "contains", "json_similarity", "match"])
def test_an_accent_is_the_same_however_it_was_saved(project, check):
    forms = "caf\u00e9", "cafe\u0301"
    for wanted, output in (forms, forms[::-1]):
        options = {"regex" if check == "match" else "expected": wanted}
        assert project.score({check: options}, output=output).value == 1
        assert project.score({check: options}, output="cafe").value < 1


def test_a_difference_that_cannot_be_seen_is_named(project):
    score = project.score({"exact_match": "20 kg"}, output="20\u00a0kg")
    assert not score.passed
    assert "only the spaces differ" in score.reason
