"""Eval files: what is refused, and what is read exactly as it was written."""

import json

import jsonschema
import pytest
import yaml
from support import REPOSITORY

FLOW = """
    def echo(text: str): return text
    def anything(**inputs): return inputs
    def touch(text):
        open(os.path.dirname(__file__) + "/ran", "w").close()
    @greenroom.tool
    def refund(): ...
    @greenroom.node
    def classify(text): ...
"""
HEAD = "target: flow:touch\nchecks: [exact_match]\ncases:\n- {inputs: {text: a}, expected: a}\n"


@pytest.mark.parametrize(
    ("tail", "line", "message"),
    [
        ("nmae: x", 5, "unknown key 'nmae'. Did you mean 'name'?"),
        ("target: flow:echo", 5, "the key 'target' is repeated"),
        ("version: 2", 5, "needs a newer Greenroom"),
        ("min_pass_rate: 90", 5, "expected a number <= 1"),
        ("node: clasify", 5, "Did you mean 'classify'?"),
        ("fixture: flow:nope", 5, "'flow' has no 'nope'"),
        ("mocks:\n  refnd: {returns: 1}", 6, "Did you mean 'refund'?"),
        ("mocks:\n  refund: {return: 1}", 6, "Did you mean 'returns'?"),
        ("mocks:\n  refund: {when: {a: 1}}", 6, "exactly one of"),
        ("node: classify\nmocks:\n  classify: {returns: 1}", 7, "the node under test"),
        ("defaults:\n  node: classify", 6, "cannot name its own 'node'"),
        ("- inputs: {text: b}", 5, "exact_match: nothing to compare"),
        ("- inputs: {txt: b}\n  expected: b", 5, "takes no 'txt'. Did you mean 'text'?"),
        ("- expected: b", 5, "needs 'text'"),
        ("- inputs: {text: b}\n  node: classify", 6, "cannot name its own 'node'"),
        ("- inputs: {text: b}\n  output: b", 6, "'output' is for evals with no target"),
        ("- {id: x, inputs: b, expected: b}\n- {id: x}", 6, "already used at evals/main.yaml:5"),
        ("- inputs: {a: 1, a: 2}", 5, "the key 'a' is repeated"),
        ("- just text", 5, "expected a mapping"),
        ("- inputs: [unclosed", 6, "did not find expected"),
        ("- inputs: !!python/object:os.system x", 5, "is not supported"),
        ("- file: missing.csv", 5, "does not exist"),
        ("- {file: a.csv, input: x}", 5, "Did you mean 'inputs'?"),
        ("---\ncases: []", 5, "a second document"),
        *(
            (f"- inputs: b\n  expected: {{x: b}}\n  checks:\n  - {check}", line, message)
            for check, line, message in [
                ("exact_mach", 8, "Did you mean 'exact_match'?"),
                ("contains: {treshold: 1}", 8, "Did you mean 'threshold'?"),
                ("contains: ''", 8, "is empty"),
                ("contains", 8, "looks for one text"),
                ("criterion: ' '", 8, "is empty"),
                ("criterion", 8, "missing key 'text'"),
                ("tool_order", 8, "nothing to compare"),
                ("trajectory_similarity", 8, "nothing to compare"),
                ("tool_count: {expected: {a: often}}", 8, "is not a count"),
                ("tool_count: {expected: {}}", 8, "no rule"),
                ("match: {regex: '('}", 8, "not a regular expression"),
                ("match: {schema: {type: nope}}", 8, "not a JSON Schema"),
                ("contains: {text: a, from: node.x}", 8, "Did you mean 'nodes'?"),
                ("contains: {text: a, field: 'a[x]'}", 8, "is not a path"),
                ("exact_match: {field: y}", 6, "`expected` has no 'y'"),
                ("python: nowhere:check", 8, "cannot import 'nowhere'"),
                ("exact_match:\n    field: x", 8, "Indent the options further"),
            ]
        ),
    ],
)
def test_a_fault_is_refused_with_its_line_before_anything_runs(project, tail, line, message):
    project.code(FLOW)
    refusal = project.refusal(HEAD + tail + "\n")
    assert refusal.startswith(f"evals/main.yaml:{line}: ")
    assert message in refusal
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("checks: [exact_match]\ncases: []", "no cases"),
        ("# nothing", "no cases"),
        ("cases: [{output: a, expected: a}]", "no checks"),
        ("checks: [exact_match]\ncases: [{expected: a}]", "nothing to score"),
        ('{"cases": [],\n"cases": []}', "main.yaml:2: the key 'cases' is repeated"),
        (
            '{"checks": ["contains"], "name": "\\ud83d\\ude00",\n"cases": [{"outptu": 1}]}',
            "main.yaml:2: unknown",
        ),
        ("a: " + "[" * 200 + "]" * 200, "nested more than"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand",
        ),
        (
            "checks: [{contains: a}]\ncases: [{transcript: [{content: a}]}]",
            "not a chat message",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_files_that_would_check_nothing(project, text, message):
    assert message in project.refusal(text)


def test_one_bad_eval_stops_them_all_before_any_runs(project):
    project.code(FLOW)
    project.write("evals/a.yaml", HEAD)
    project.write("evals/z.yaml", HEAD + "oops: 1")
    assert "z.yaml:5" in project.json("run", status=2)["error"]
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    "text", ["NO", "0123", "1.10", "12:30", "2025-01-02", "1e3", "0x1F", "+49123", "42", ".nan"]
)
def test_yaml_text_stays_as_written(project, text):
    project.code(FLOW)
    [result] = project.results(f"""
        target: flow:echo
        cases:
        - id: {text}
          tags: [{text}]
          inputs: {{text: {text}}}
          expected: {text}
          checks: [exact_match, {{contains: {text}}}]
    """)
    assert (result.case, result.inputs, result.output) == (text, {"text": text}, text)
    assert result.status == "passed"


def test_yaml_numbers_are_numbers_where_numbers_are_wanted(project):
    project.code("def total(price, count: int): return {'sum': price * count, 'version': '1.1'}")
    [result] = project.results("""
        target: flow:total
        cases:
        - inputs: {price: 1.50, count: 02}
          expected: {sum: 3.00, version: 1.10}
          checks: [{exact_match: {field: sum}}, {exact_match: {field: version}}]
    """)
    assert [score.passed for score in result.scores] == [True, False]


def test_values_are_never_templates(project, monkeypatch):
    monkeypatch.setenv("SOME_NAME", "leaked")
    project.code(FLOW)
    text = "{{7*7}} {# {x} ${SOME_NAME} file://a.txt $(id) %s"
    case = {"inputs": {"text": text}, "expected": text}
    [result] = project.results(target="flow:echo", checks=["exact_match"], cases=[case])
    assert (result.output, result.status) == (text, "passed")


def test_defaults_and_merge_keys(project):
    project.code(FLOW)
    results = project.results("""
        target: flow:anything
        defaults: {inputs: {plan: free, lang: en}, checks: [{contains: en}]}
        cases:
        - inputs: &first {plan: pro}
        - inputs: {<<: *first, n: 1}
          checks: [{contains: pro}]
    """)
    assert [r.output for r in results] == [
        {"plan": "pro", "lang": "en"},
        {"plan": "pro", "lang": "en", "n": 1},
    ]
    assert [len(result.scores) for result in results] == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_and_jsonl_sources(project, encoding):
    project.code(FLOW)
    records = [{"id": 7, "q": {"text": "é"}, "labels": ["é"], "extra": 1}]
    project.write(
        "evals/a.json", json.dumps({"rows": records}, ensure_ascii=False).encode(encoding)
    )
    project.write(
        "evals/b.jsonl", '\r\n{"inputs": {"text": "猫"}, "expected": "猫"}\r\n\r\n'.encode(encoding)
    )
    entries = [
        {"file": "a.json", "inputs": {"text": "q.text"}, "expected": "labels[0]"},
        {"file": "b.jsonl"},
    ]
    project.eval(target="flow:echo", checks=["exact_match"], cases=entries)
    run = project.report("run")  # a.json is not taken for an eval
    assert [(r["output"], r["status"]) for r in run["results"]] == [
        ("é", "passed"),
        ("猫", "passed"),
    ]
    assert run["results"][0]["case"] == "7"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"output": 1', "not valid JSON"),
        ('{"output": 1, "output": 2}', "repeated"),
        ('{"outptu": 1}', "unknown key"),
    ],
)
def test_a_bad_jsonl_line_is_named(project, line, message):
    project.write("evals/a.jsonl", '{"output": 1}\n\n' + line)
    refusal = project.refusal(checks=[{"contains": "1"}], cases=[{"file": "a.jsonl"}])
    assert refusal.startswith("evals/a.jsonl:3: ")
    assert message in refusal


def test_named_targets(project, monkeypatch):
    project.code("def greet(name, greeting, times: int): return f'{greeting} {name}' * times")
    settings = {
        "python": "flow:greet",
        "with": {"greeting": "${HELLO}", "times": "${TIMES}"},
        "version": 3,
    }
    project.write("greenroom.yaml", {"targets": {"greeter": settings}})
    eval = {"target": "greeter", "cases": [{"inputs": "Al", "checks": [{"exact_match": "Hi Al"}]}]}
    assert "HELLO is not set" in project.refusal(**eval)
    monkeypatch.setenv("HELLO", "Hi")
    monkeypatch.setenv("TIMES", "1")
    run = project.run()
    assert (run.ok, run.target_version) == (True, "3")


def test_the_schema_takes_the_shipped_evals_and_refuses_a_typo(project):
    schema = project.json("schema")
    files = [*REPOSITORY.glob("examples/*/evals/*.yaml"), *REPOSITORY.glob("src/**/evals/*.yaml")]
    assert len(files) >= 3
    for file in files:
        jsonschema.validate(yaml.load(file.read_bytes(), yaml.CSafeLoader), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"cases": [{"checks": [{"contains": {"treshold": 1}}]}]}, schema)


def test_a_tab_for_an_indent_is_named(project):
    refusal = project.refusal("name: Café ☕\ncases:\n\t- output: a\n")
    assert "main.yaml:3" in refusal
    assert "spaces, not tabs" in refusal


def test_half_of_a_character_where_no_text_belongs_is_refused(project):
    assert "half of a character" in project.refusal(version="\ud83d", cases=[{"output": "a"}])
