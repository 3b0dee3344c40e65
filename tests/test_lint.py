import pytest

from greenroom.checks.match import Match
from greenroom.lint import Sample, weaknesses
from greenroom.lint.criteria import asks_several_things
from greenroom.spec.eval import Case, Eval
from greenroom.workspace.base import Workspace
from greenroom.workspace.linting import lint

FLOW = """
@greenroom.tool
def look_up(text): return text
@greenroom.tool
def refund(text): return text
@greenroom.procedure
def cancel(text): return text
@greenroom.node
def classify(text): return "odd" if len(look_up(text)) % 2 else "even"
@greenroom.node
def escalate(text): return cancel(refund(text))
def handle(text): return escalate(text) if text == "help" else classify(text)
def echo(text): return text
"""


def cases(size=10):
    return [
        {"id": f"c{n}", "inputs": {"text": "x" * n}, "expected": "odd" if n % 2 else "even"}
        for n in range(size)
    ]


def remove_expected(case_list):
    return [{"id": case["id"], "inputs": case["inputs"]} for case in case_list]


def sound(**changes):
    return {"target": "flow:handle", "checks": ["exact_match"], "cases": cases()} | changes


def found(project, *names):
    with Workspace(project.root) as workspace:
        report = lint(workspace, names)
    assert not report.errors
    return {finding.rule: finding for finding in report.findings}


@pytest.fixture
def rules(project):
    project.code(FLOW)

    def rules(**changes):
        project.eval(**sound(lint_ignore="never-run", **changes))
        return found(project)

    return rules


def test_a_sound_eval_has_no_findings_and_lint_leaves_no_history(project, rules):
    assert rules() == {}
    assert project.cli("lint", "--strict").stdout == "0 findings in 1 eval, 1 silenced.\n"
    assert not (project.root / ".greenroom").exists()


def test_few_cases_say_what_they_can_show(rules):
    assert "as low as 44%" in rules(cases=cases(3))["few-cases"].cause


def test_duplicates_are_placed_in_their_own_file(project, rules):
    rows = "a,Where is it?,odd\nb,ab,odd\nc,where  is IT?,odd\nd,AB,odd\ne,ab,even\n"
    project.write("evals/more.csv", "id,text,expected\n" + rows)
    findings = rules(cases=[*cases(), {"file": "more.csv"}])
    assert {rule: (f.file, f.line, f.cases) for rule, f in findings.items()} == {
        "duplicate-cases": ("evals/more.csv", 4, ["c"]),
        "conflicting-cases": ("evals/more.csv", 6, ["e"]),
    }


def test_the_same_inputs_with_other_mocks_are_no_duplicate(rules):
    other = cases()[1] | {"id": "mocked", "mocks": {"look_up": {"returns": "abc"}}}
    assert rules(cases=[*cases(), other]) == {}


def test_one_label_is_about_the_field_that_is_checked_and_the_gate(rules):
    same = [case | {"expected": {"label": "a", "note": case["id"]}} for case in cases()]
    checks = [{"exact_match": {"field": "label"}}]
    assert 'All 10 cases expect "a"' in rules(cases=same, checks=checks)["one-label"].cause
    same[3]["expected"]["label"] = "b"
    assert rules(cases=same, checks=checks) == {}
    assert "9 of 10" in rules(cases=same, checks=checks, min_pass_rate=0.9)["one-label"].cause


@pytest.mark.parametrize(
    "sign",
    [
        {"tags": ["edge"]},
        {"inputs": {"text": "???"}},
        {"mocks": {"look_up": {"raises": "TimeoutError"}}},
        {"expected": "Sorry, I cannot."},
        {"checks": [{"contains": {"text": "secret", "negate": True}}]},
    ],
)
def test_one_edge_case_is_enough(rules, sign):
    *happy, last = cases(11)[1:]
    assert list(rules(cases=[*happy, last])) == ["no-edge-cases"]
    assert rules(cases=[*happy, last | sign]) == {}


@pytest.mark.parametrize(
    ("checks", "is_weak"),
    [
        ([{"contains": {"text": "sorry", "negate": True}}], False),
        ([{"contains": {"text": "sorry", "negate": True, "field": "a.b"}}], False),
        ([{"match": {"regex": "^[a-z]*$", "field": "a.b"}}], True),
        ([{"match": ".*"}], True),
        ([{"match": {"schema": {"type": "object"}}}], True),
        ([{"match": {"from": "latency", "max": 2}}], True),
        ([{"tool_count": {"expected": {"refund": "<= 1"}}}], True),
        ([{"exact_match": {"threshold": 0}}], True),
        ([{"contains": {"text": "sorry", "negate": True}}, {"match": r"\S"}], False),
        ([{"match": {"schema": {"type": "object", "required": ["a"]}}}], False),
        ([{"criterion": {"text": "The agent is rude.", "negate": True}}], False),
        (["rating"], False),
    ],
)
def test_an_empty_answer_is_really_scored(rules, checks, is_weak):
    reads_expected = "exact_match" in checks[0]
    case_list = cases() if reads_expected else remove_expected(cases())
    assert ("empty-passes" in rules(checks=checks, cases=case_list)) == is_weak


@pytest.mark.parametrize(
    ("text", "is_compound"),
    [
        ("The agent apologises and offers a refund.", True),
        ("The reply is polite and mentions the refund.", True),
        ("The answer is accurate and concise.", True),
        ("Is it polite? Is it short?", True),
        ("The agent greets the user and does not swear.", True),
        ("The agent mentions the terms and conditions.", False),
        ("The agent declines, or says that it cannot help.", False),
        ("The agent says that the parcel has left and is on its way.", False),
        ('The agent says "Stop and call us. Why? Why not?"', False),
        ("The agent asks for a name and address.", False),
    ],
)
def test_criteria_that_ask_two_things(text, is_compound):
    assert asks_several_things(text) == is_compound


def test_a_compound_criterion_is_found_once_at_its_line(project):
    project.eval("""
        checks:
          - contains: a
          - criterion: The agent apologises and offers a refund.
        cases: [{output: a}, {output: b}]
    """)
    findings = project.json("lint")["findings"]
    [finding] = [f for f in findings if f["rule"] == "compound-criterion"]
    assert (finding["file"], finding["line"]) == ("evals/main.yaml", 3)
    assert '"The agent offers a refund."' in finding["fix"]


def test_reach_comes_from_traces_and_from_every_eval_on_the_target(project, rules):
    rules()
    project.run()
    causes = {rule: finding.cause for rule, finding in found(project).items()}
    assert list(causes) == ["unreached-node", "unreached-tool", "unreached-procedure"]
    assert "node 'escalate'," in causes["unreached-node"]
    assert "tool 'refund'," in causes["unreached-tool"]
    project.write("greenroom.yaml", "targets: {named: 'flow:handle'}")
    other = {"inputs": {"text": "help"}, "expected": "help"}
    project.write("evals/other.yaml", sound(target="named", cases=[other]))
    project.cli("run", "other")
    assert found(project, "main") == {}


def test_reach_comes_from_expectations_but_not_from_prohibitions(rules):
    counts = {"look_up": 1, "refund": 0}
    findings = rules(checks=["exact_match", {"tool_count": {"expected": counts}}])
    assert list(findings) == ["unreached-tool"]
    assert "tool 'refund'," in findings["unreached-tool"].cause
    assert rules(checks=["exact_match", {"tool_order": ["look_up", "refund"]}]) == {}
    one_says = cases(11)[-1] | {"checks": [{"tool_order": ["look_up"]}]}
    assert rules(cases=[*cases(), one_says]) == {}  # the others may well call it


def test_runs_go_stale_with_the_target_and_not_with_the_cases(project):
    project.code("def handle(text): return text")
    project.eval(**sound())
    project.cli("run", "--case", "c1", status=1)
    assert list(found(project)) == ["never-run"]
    project.run()
    project.eval(**sound(cases=cases(12)))
    assert found(project) == {}
    project.code("def handle(text): return text * 2")
    assert "'flow.py'" in found(project)["stale-run"].cause


def test_broken_files_are_reported_beside_the_findings(project):
    project.code(FLOW)
    project.eval(**sound())
    assert project.json("lint") == project.json("lint", "--strict", status=1)
    project.write("evals/a.yaml", "cases: [")
    project.write("evals/b.yaml", sound(checks=["exact_mach"]))
    project.write("evals/c.yaml", sound(target="flow:absent"))
    project.write("evals/d.yaml", sound(lint_ignore=["few-case"]))
    project.write("evals/e.yaml", sound(cases=[{"inputs": {"text": "a"}}]))
    report = project.json("lint", status=2)
    assert [error.split(":")[0] for error in report["errors"]] == [
        f"evals/{name}.yaml" for name in "abcde"
    ]
    assert "Did you mean 'few-cases'?" in report["errors"][3]
    assert [(f["eval"], f["rule"]) for f in report["findings"]] == [("main", "never-run")]
    assert project.json("lint", "main")["errors"] == []
    assert len(project.json("lint", "a", "evals/b.yaml", "main", status=2)["errors"]) == 2
    assert "no eval 'mian'" in project.cli("lint", "mian", status=2).stderr


def test_nothing_is_played_and_no_model_or_key_is_needed(project, model):
    project.code("def handle(text): open('played', 'w')\ndef check(expected): open('played', 'w')")
    project.code("KEY = os.environ['SHOP_KEY']\ndef handle(text): ...", "keyed.py")
    project.write("greenroom.yaml", "models: {judge: {model: 'openai:x', api_key_env: ABSENT}}")
    project.eval(**sound(checks=["semantic_similarity"], cases=cases()[1:]))
    project.write("evals/own.yaml", sound(checks=[{"python": "flow:check"}]))
    project.write("evals/keyed.yaml", sound(target="keyed:handle", cases=cases(2)))
    report = project.json("lint")
    assert report["evals"] == ["keyed", "main", "own"]
    assert report["findings"][0]["rule"] == "few-cases"
    assert "SHOP_KEY" in report["notes"][0]
    assert not model.requests and not (project.root / "played").exists()


def test_remote_targets_are_not_called_and_need_no_key(project, model):
    targets = {
        "hosted": {"prompt": {"text": "{{text}}", "model": "anthropic:x"}},
        "embedded": {"prompt": {"text": "{{text}}", "model": "local"}},
    }
    project.write("greenroom.yaml", {"targets": targets})
    for name, target in {"a": "hosted", "b": "embedded", "c": model.url}.items():
        project.write(f"evals/{name}.yaml", sound(target=target))
    report = project.json("lint", env={"ANTHROPIC_BASE_URL": "", "HF_HUB_OFFLINE": "1"})
    assert [finding["rule"] for finding in report["findings"]] == ["never-run"] * 3
    assert ["needs a key" in note for note in report["notes"]] == [True]
    assert not model.requests


def test_the_rules_apply_to_cases_that_are_in_no_file():
    checks = [Match(regex=".*")]
    drafts = [Sample(Case(id=id, inputs="hello"), checks) for id in "ab"]
    assert [(w.rule, list(w.cases)) for w in weaknesses(Eval(), drafts)] == [
        ("few-cases", []),
        ("duplicate-cases", ["b"]),
        ("empty-passes", ["a", "b"]),
    ]
