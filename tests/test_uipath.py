import json
from collections import Counter
from pathlib import Path

import pytest
import yaml
from support import HOSTED, shared, verdicts

import greenroom
from greenroom.workspace.base import Workspace
from greenroom.workspace.uipath import import_uipath

FLOW = """
@greenroom.tool
def look(order, depth=1):
    open(os.path.join(os.path.dirname(__file__), "real"), "w").close()
    return {"content": {"status": "sent"}, "id": 7}

def echo(value=None):
    return value

def orders(ids):
    found = []
    for id in ids:
        try:
            found.append(look(id, depth=2))
        except TimeoutError as error:
            found.append(f"late: {error}")
    return found
"""


def evaluator(type, **config):
    return {"version": "1.0", "evaluatorTypeId": f"uipath-{type}", "evaluatorConfig": config}


def write_set(project, points, evaluators, **more):
    project.code(FLOW)
    for id, fields in evaluators.items():
        project.write(f"up/evaluators/{id.lower()}-file.json", {"id": id} | fields)
    points = [{"id": f"p{i}", "evaluationCriterias": {}} | p for i, p in enumerate(points)]
    fields = {"version": "1.0", "id": "s", "name": "Main", "evaluatorRefs": list(evaluators)}
    return project.write("up/eval-sets/set.json", fields | {"evaluations": points} | more)


def bring(project, path, target="flow:echo", into=None):
    with Workspace(project.root) as workspace:
        return import_uipath(workspace, path, target, into)


def told(done):
    return "\n".join([*done.left_out, *done.differences, *done.notes])


def statuses(project):
    return [result.status for result in project.run().results]


def test_the_samples_run_and_score_as_in_uipath_but_for_what_was_announced(project, model):
    data = shared("uipath")
    rows = [json.loads(line) for line in (data / "reference_scores.jsonl").read_text().splitlines()]
    calls = [c for row in rows for c in row["tool_calls"] if "city" in c["args"]]
    project.write(
        "weather.py", f"TABLE = { ({(c['name'], c['args']['city']): c['output'] for c in calls}) }"
    )
    project.write("samples.py", Path(__file__).with_name("uipath_samples.py").read_bytes())
    model.answer = lambda request: verdicts(request, result='{"result": "+"}')
    found = {}
    for path in sorted(data.glob("*/eval-sets/*.json")):
        sample = path.parts[-3]
        done = bring(project, path, target := f"samples:{sample.replace('-', '_')}")
        assert done.added == [point["id"] for point in json.loads(path.read_text())["evaluations"]]
        assert bring(project, path, target).present == done.added
        [run] = greenroom.run(done.eval, project=project.root, model=HOSTED)
        found[sample, path.name] = done, {result.case: result for result in run.results}
    assert len(found) == len(list((project.root / "evals").iterdir())) == 18
    counts = Counter()
    for row in rows:
        done, results = found[row["sample"], row["eval_set"]]
        result = results[row["id"]]
        if not row["scores"]:
            assert result.status == ("errored" if row["status"] == "faulted" else "pending")
        scores = {score.label: score.value for score in result.scores}
        for name, wanted in row["scores"].items():
            if not (kind := done.evaluators[name]):
                assert f"{name}: it is custom code" in told(done)
                counts["custom"] += 1
            elif scores.get(name, scores.get(kind)) == (1 if wanted == 100 else wanted):
                counts["same"] += 1
            else:
                assert any(name in line and "line by line" in line for line in done.differences)
                counts["by line"] += 1
    assert counts == {"same": 91, "custom": 10, "by line": 3}
    generated = found["greeter", "simulated-input.json"][1].values()
    assert {result.status for result in generated} == {"errored"}


def test_the_command_reports_and_writes_a_short_file(project):
    points = [
        {"inputs": {"value": {"a": "NO"}}, "expectedOutput": {"a": "no"}, "colour": "red"},
        {"inputs": {"value": {"a": "007"}}, "expectedOutput": {"a": "7"}},
    ]
    points = [point | {"evaluationCriterias": {"E": None, "Own": {}}} for point in points]
    custom = {"version": "1.0", "evaluatorSchema": "file://x.py:X\ntarget: os:abort"}
    exact = evaluator("exact-match", target_output_key="a", fuzz=2)
    path = write_set(project, points, {"E": exact, "Own": custom})
    (project.root / "flow.py").unlink()
    arguments = "import", "uipath", path, "--target", "flow:echo"
    shown, text = project.cli(*arguments).stdout, (project.root / "evals/main.yaml").read_text()
    again = project.json(*arguments)
    assert (again["eval"], again["file"], again["added"]) == ("main", "evals/main.yaml", [])
    assert (project.root / "evals/main.yaml").read_text() == text
    for word in ("Own: it is custom code", "colour", "fuzz", "no pass mark"):
        assert word in shown and word in text.partition("\nversion:")[0] and word in str(again)
    assert "checks:\n- exact_match: {field: a, case_sensitive: false}\n- rating\n" in text
    assert text.endswith("  - id: p1\n    inputs: {value: {a: '007'}}\n    expected: {a: '7'}\n")
    project.code(FLOW)
    assert statuses(project) == ["pending", "failed"]


@pytest.mark.parametrize(
    ("fields", "criteria", "output", "status"),
    [
        (evaluator("exact-match"), {"expectedOutput": {"a": "X"}}, {"a": "x"}, "failed"),
        (evaluator("exact-match", caseSensitive=True), {"expectedOutput": "X"}, "x", "failed"),
        (evaluator("exact-match", negated=True), {"expected_output": "X"}, "y", "passed"),
        (
            evaluator("exact-match", targetOutputKey="a"),
            {"expectedOutput": '{"a": 1}'},
            {"a": 1.0},
            "passed",
        ),
        (
            evaluator("exact-match", targetOutputKey="a"),
            {"expectedOutput": {"b": 1}},
            {"a": 1},
            "pending",
        ),
        (evaluator("exact-match"), None, "x", "pending"),
        (evaluator("contains", defaultEvaluationCriteria={"searchText": "B"}), {}, "abc", "passed"),
        (evaluator("contains", negated=True), {"searchText": "b"}, "abc", "failed"),
        (evaluator("contains"), {"searchText": ""}, "abc", "pending"),
        (
            evaluator("binary-classification", targetOutputKey="a"),
            {"expectedClass": "Y"},
            {"a": "y"},
            "passed",
        ),
        (evaluator("tool-call-count"), {"toolCallsCount": {"look": ["<", 1]}}, "x", "passed"),
        (evaluator("tool-call-count"), {"toolCallsCount": {"look": ["~", 1]}}, "x", "pending"),
        (evaluator("tool-call-count"), {"toolCallsCount": {}}, "x", "passed"),
        (evaluator("not-invented-yet"), {}, "x", "pending"),
        ({"category": 0, "type": 1}, {"expectedOutput": "X"}, "x", "failed"),
        ({"category": 1, "type": 9}, {"expectedOutput": "X"}, "x", "pending"),
        ({"category": 3, "type": 7}, {"expectedAgentBehavior": ""}, "x", "pending"),
    ],
)
def test_evaluators(project, fields, criteria, output, status):
    point = {"inputs": {"value": output}, "evaluationCriterias": {"E": criteria}}
    done = bring(project, write_set(project, [point], {"E": fields}))
    assert statuses(project) == [status]
    assert status != "pending" or done.left_out[0].startswith("E: ")


def test_what_uipath_could_not_score_keeps_a_case_from_passing(project):
    criteria = {"A": {"searchText": "x"}, "B": None, "Stray": {"searchText": "y"}}
    point = {"inputs": {"value": "x"}, "evaluationCriterias": criteria}
    evaluators = {"A": evaluator("contains"), "B": evaluator("exact-match")}
    assert "Stray: it has criteria" in told(bring(project, write_set(project, [point], evaluators)))
    assert statuses(project) == ["pending"]


@pytest.mark.parametrize(
    "omitted",
    [
        {"version": "1.0", "evaluatorSchema": "file://x.py:X"},
        evaluator("not-invented-yet"),
        {"category": 1, "type": 9},
        {"category": 3, "type": 7},
    ],
)
def test_an_omitted_evaluator_keeps_only_its_own_cases_from_passing(project, omitted):
    criteria = {"A": {"searchText": "x"}}
    points = [
        {"inputs": {"value": "x"}, "evaluationCriterias": criteria | {"B": {}}},
        {"inputs": {"value": "x"}, "evaluationCriterias": criteria},
    ]
    bring(project, write_set(project, points, {"A": evaluator("contains"), "B": omitted}))
    assert statuses(project) == ["pending", "passed"]


def test_tool_calls(project):
    criteria = {
        "Args": {"toolCalls": [{"name": "look", "args": {"order": "A"}}]},
        "Order": {"toolCallsOrder": ["look"]},
        "Out": {"toolOutputs": [{"name": "look", "output": "{'status': 'sent'}"}]},
    }
    evaluators = {
        "Args": evaluator("tool-call-args"),
        "Order": evaluator("tool-call-order", strict=True),
        "Out": evaluator("tool-call-output"),
    }
    points = [{"inputs": {"ids": ids}, "evaluationCriterias": criteria} for ids in ("A", "BC", "")]
    bring(project, write_set(project, points, evaluators), "flow:orders")
    scores = [[score.value for score in result.scores] for result in project.run().results]
    assert scores == [[1, 1, 1], [0, 0, 1], [0, 0, 0]]


def test_a_judge_keeps_its_own_instructions(project, model):
    prompt = "Is {{ActualOutput}} polite?\nExpected Output:\n{{ExpectedOutput}}"
    judge = evaluator("llm-judge-output-semantic-similarity", prompt=prompt, model="gpt-x")
    point = {"inputs": {"value": "Hi"}, "expectedOutput": "Hello", "evaluationCriterias": {"J": {}}}
    assert "gpt-x" in told(bring(project, write_set(project, [point], {"J": judge})))
    assert project.run(model=HOSTED).summary.passed == 1
    assert "Is the output polite?" in model.prompt and "{{" not in model.prompt


def mocked(*behaviors, **more):
    strategy = {"type": "mockito", "config": [{"function": "look"} | b for b in behaviors]}
    return {"mockingStrategy": strategy, "evaluationCriterias": {"E": None}} | more


def test_fixed_mocks_answer_in_turn_by_their_arguments(project):
    late = {"type": "raise", "value": {"_target_": "TimeoutError", "_args_": ["slow"]}}
    point = mocked(
        {"then": [{"type": "return", "value": 1}, {"type": "return", "value": None}]},
        {"arguments": {"args": ["B"], "kwargs": {"depth": 2}}, "then": [late]},
        inputs={"ids": "ABCDB"},
        expectedOutput=[1, "late: slow", None, None, "late: slow"],
    )
    bring(project, write_set(project, [point], {"E": evaluator("exact-match")}), "flow:orders")
    assert statuses(project) == ["passed"]


def test_a_case_whose_mock_names_code_is_not_played(project):
    code = {"_target_": "os.mkdir", "path": str(project.root / "real")}
    point = mocked({"then": [{"value": {"a": [code]}}]}, inputs={"ids": "A"}, expectedOutput=[])
    path = write_set(project, [point], {"E": evaluator("exact-match")})
    assert "os.mkdir" in told(bring(project, path, "flow:orders"))
    [result] = project.run().results
    assert result.status == "errored" and "Write the mock of look" in result.error.message
    assert project.report("rescore", "last", status=3)["results"][0]["status"] == "errored"
    assert not (project.root / "real").exists()


def test_a_flow_set(project, model):
    simulations = [
        {"simulationStrategy": "Static", "mockValue": {"n": 1}},
        {"simulationStrategy": "Llm", "simulationInstruction": "One.", "outputSchema": {"x": 1}},
    ]
    common = {"inputs": {"ids": "A"}, "expectedOutput": [{"n": 1}]}
    points = [common | {"simulations": [{"componentId": "look"} | s]} for s in simulations]
    more = {"evaluatorRefs": ["e-file.json"], "selectedEntrypoint": "/Main.bpmn#start"}
    path = write_set(project, points, {"E": evaluator("json-similarity")}, **more)
    assert "/Main.bpmn#start" in told(bring(project, path, "flow:orders"))
    model.answer = {"result": '{"n": 1}'}
    assert project.run(model=HOSTED).summary.passed == 2
    assert "One." in model.prompt and '{"x": 1}' in model.prompt
    assert not (project.root / "real").exists()


def test_new_data_points_join_an_edited_eval(project):
    first, second = (
        {"inputs": {"value": text}, "evaluationCriterias": {"E": {"searchText": text}}}
        for text in "ab"
    )
    bring(project, write_set(project, [first], {"E": evaluator("contains")}))
    path = project.root / "evals/main.yaml"
    path.write_text(path.read_text() + "# mine\n")
    done = bring(project, write_set(project, [first, second], {"E": evaluator("contains")}))
    assert (done.eval, done.added, done.present) == ("main", ["p1"], ["p0"])
    assert "apply as well" in told(done)
    assert "# mine" in path.read_text() and path.read_text().count("no pass mark") == 1


@pytest.mark.parametrize("into", ["team/old", "old.json"])
def test_into(project, into):
    done = bring(project, write_set(project, [{}], {}), into=into)
    assert yaml.safe_load((project.root / done.file).read_text())["checks"] == ["rating"]
    assert done.eval == into.removesuffix(".json")


@pytest.mark.parametrize(
    ("points", "more", "message"),
    [
        ([], {}, r"set.json:\d+: evaluations: the set has no data points"),
        ([{}], {"version": "2.0"}, "set.json:2: version: only"),
        ([{}], {"evaluatorRefs": ["Gone"]}, r"set.json:6: evaluatorRefs\[0\]: .* 'Gone'"),
        ([{}, {"inputs": []}], {}, r"set.json:\d+: evaluations\[1\].inputs: expected an object"),
        ([{}, {"id": "p0"}], {}, r"evaluations\[1\].id: the id 'p0' is used twice"),
        ([{"id": "a\nb"}], {}, "an id must be one line"),
        ([{"mockingStrategy": {"behaviors": [{}]}}], {}, r"behaviors\[0\]: 'function' is missing"),
        ([{"inputs": json.loads('{"a":' * 200 + "1" + "}" * 200)}], {}, "nested more than"),
    ],
)
def test_bad_input_is_placed_and_changes_nothing(project, points, more, message):
    with pytest.raises(greenroom.UsageError, match=message):
        bring(project, write_set(project, points, {}, **more))
    assert not any((project.root / "evals").iterdir())


def test_a_broken_evaluator_matters_only_to_a_set_that_may_mean_it(project):
    path = write_set(project, [{}], {"E": evaluator("contains")})
    project.write("up/evaluators/other.json", '{\n"id": ')
    assert bring(project, path).added == ["p0"]
    with pytest.raises(greenroom.UsageError, match=r"other\.json:2: not valid JSON"):
        bring(project, write_set(project, [{}], {}, evaluatorRefs=["Other"]))


@pytest.mark.parametrize(("name", "id"), [("Zoë's ../Tests", "zoe-s-tests"), ("评估", "s")])
def test_the_eval_is_named_after_the_set(project, name, id):
    assert bring(project, write_set(project, [{}], {}, name=name)).file == f"evals/{id}.yaml"
