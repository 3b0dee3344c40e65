"""Over-deep cases are refused with the limit, and an over-deep output costs only its own case."""

import pytest

import greenroom

LIMIT = "nested more than 100 levels deep"
FLOW = """
    def build_nested(depth):
        value = []
        for _ in range(depth): value = [value]
        return value
    @greenroom.tool
    def fetch(value): return value
    def main(value): return "ok"
    def take_list(value: list): return "ok"
    def return_nested(value):
        if value == "cycle":
            cycle = {}
            cycle["a"] = cycle["b"] = cycle
            return cycle
        return {"reply": "ok", "data": build_nested(value)}
    def call_tool(value):
        fetch(build_nested(value))
        return "ok"
"""
CHECKS = [{"contains": "ok"}]


@pytest.fixture
def flow(project):
    project.code(FLOW)
    return project


@pytest.mark.parametrize("depth", [150, 600, 50_000])
@pytest.mark.parametrize(
    ("name", "template", "mapping"),
    [
        ("rows.jsonl", '{"inputs": []}\n{"inputs": VALUE}\n', {}),
        ("rows.json", '[{"inputs": []},\n{"inputs": VALUE}]', {}),
        ("rows.csv", "id,value\na,VALUE\n", {}),
        ("rows.csv", "value,expected\n[],VALUE\n", {}),
        ("rows.csv", "value,calls\n[],VALUE\n", {"tools": "calls"}),
    ],
)
def test_an_over_deep_case_is_refused(flow, name, template, mapping, depth):
    flow.write(f"evals/{name}", template.replace("VALUE", "[" * depth + "]" * depth))
    flow.eval(target="flow:take_list", checks=CHECKS, cases=[{"file": name, **mapping}])
    message = flow.cli("run", status=2).stderr
    assert f"evals/{name}:2: " in message and LIMIT in message


def test_aliases_cannot_nest_past_the_limit(flow):
    anchors = [f"    a{n + 1}: &a{n + 1} {'[' * 50}*a{n}{']' * 50}" for n in range(20)]
    header = ["target: flow:main", "checks: [contains: ok]", "cases:", "- inputs:", "    a0: &a0 1"]
    assert LIMIT in flow.refusal("\n".join(header + anchors))


def test_a_cyclic_case_built_in_code_is_refused(flow):
    inputs = []
    inputs.append(inputs)
    built = greenroom.Eval(target="flow:main", checks=CHECKS, cases=[greenroom.Case(inputs=inputs)])
    with pytest.raises(greenroom.UsageError, match=LIMIT):
        greenroom.run(built, project=flow.root)


def test_an_over_deep_or_cyclic_output_is_an_error_of_its_own_case(flow):
    cases = [{"inputs": {"value": value}} for value in (90, 150, 400, 5000, "cycle")]
    flow.eval(target="flow:return_nested", checks=CHECKS, cases=cases)
    shallow, *others = flow.report("run", status=3)["results"]
    assert shallow["status"] == "passed"
    assert [LIMIT in result["error"]["message"] for result in others] == [True] * 4


def test_an_over_deep_tool_call_does_not_end_the_run(flow):
    cases = [{"inputs": {"value": depth}} for depth in (150, 300, 400, 450, 480, 5000)]
    flow.eval(target="flow:call_tool", checks=CHECKS, cases=cases)
    assert flow.report("run")["summary"]["passed"] == 6
    flow.cli("show", "last", "--all")
    flow.cli("rescore", "last")


def test_an_over_deep_cell_is_refused_by_import_cases(project):
    project.write("rows.csv", f'Question,Data\nHi,"{{""a"": {"[" * 600}{"]" * 600}}}"\n')
    message = project.cli("import", "cases", "rows.csv", "--into", "main", status=2).stderr
    assert "rows.csv:2: " in message and LIMIT in message


def test_an_over_deep_trace_is_refused_by_capture(project):
    messages = '[{"role": "user", "content": "Hi"}]'
    nested = "[" * 600 + "]" * 600
    project.write("chat.jsonl", f'{{"messages": {messages}, "data": {{"a": {nested}}}}}')
    project.cli("import", "conversations", "chat.jsonl")
    assert LIMIT in project.cli("capture", "last", "--into", "main", status=2).stderr
