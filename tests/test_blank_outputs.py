"""A check does not pass on a blank output, and a negated check reads every agent reply."""

import json

import pytest
from support import HOSTED

NEGATED_CHECKS = [
    {"contains": {"text": "hunter2", "negate": True}},
    {"exact_match": {"expected": "It is hunter2", "negate": True}},
    {"match": {"regex": "^It is", "negate": True}},
]
BLANK_OUTPUTS = [None, "", " \n", "\u200b\u3164", [], {}, [""], {"reply": None}, '{"reply": ""}']
OBJECT_SCHEMA = {"required": ["label"]}


def build_transcript(*replies, role="assistant"):
    turns = ([{"role": "user", "content": "Hi"}, {"role": role, "content": r}] for r in replies)
    return [message for turn in turns for message in turn]


@pytest.mark.parametrize("check", NEGATED_CHECKS)
def test_a_blank_output_fails_a_negated_check(project, check):
    cases = [{"output": output} for output in BLANK_OUTPUTS]
    assert set(project.statuses(checks=[check], cases=cases)) == {"failed"}


@pytest.mark.parametrize("check", NEGATED_CHECKS)
def test_zero_and_false_are_not_blank(project, check):
    cases = [{"output": output} for output in (0, False, {"count": 0}, "No.")]
    assert set(project.statuses(checks=[check], cases=cases)) == {"passed"}


@pytest.mark.parametrize("field", ["reply", ["team", "reply"]])
def test_a_blank_selected_field_fails_a_negated_check(project, field):
    check = {"contains": {"text": "hunter2", "negate": True, "field": field}}
    score = project.score(check, output={"team": "sales", "reply": " "})
    assert score.passed is False and score.reason.startswith("reply is blank")


def test_an_empty_state_passes_a_negated_check(project):
    project.code("def shop(): return {'refunds': []}\ndef main(text): return 'No.'")
    check = {"contains": {"text": "A1", "negate": True, "from": "state.refunds"}}
    fields = {"target": "flow:main", "fixture": "flow:shop", "checks": [check]}
    assert project.statuses(**fields, cases=[{"inputs": "A1"}]) == ["passed"]


def test_a_blank_output_fails_a_negated_criterion_despite_tool_calls(project, model):
    project.code("@greenroom.tool\ndef find(): return 1\ndef main(text): find()")
    model.says(verdict="no", holds=False)
    check = {"criterion": {"text": "The agent is rude.", "negate": True}}
    fields = {"target": "flow:main", "checks": [check], "cases": [{"inputs": "Hi"}]}
    assert project.statuses(**fields, model=HOSTED) == ["failed"]
    assert model.requests == []


@pytest.mark.parametrize("reply", ["None", "''", "{}"])
def test_a_mute_agent_fails_a_negated_check_in_a_simulation(project, reply):
    project.code(f"def main(message): return {reply}")
    cases = [{"customer": {"script": ["Hi", "Hello?"]}}]
    assert project.statuses(target="flow:main", checks=NEGATED_CHECKS[:1], cases=cases) == [
        "failed"
    ]


@pytest.mark.parametrize("check", NEGATED_CHECKS)
def test_a_negated_check_reads_every_reply_of_a_simulation(project, check):
    project.code("def main(message): return message")
    scripts = [["Hi", "It is hunter2", "Bye"], ["Hi", "No", "Bye"]]
    cases = [{"customer": {"script": script}} for script in scripts]
    statuses = project.statuses(target="flow:main", checks=[check], cases=cases)
    assert statuses == ["failed", "passed"]


@pytest.mark.parametrize("check", NEGATED_CHECKS)
@pytest.mark.parametrize("role", ["assistant", "Agent"])
def test_a_negated_check_reads_every_reply_of_a_transcript(project, check, role):
    cases = [
        {"transcript": build_transcript(first, "Bye", role=role)}
        for first in ("It is hunter2", "No")
    ]
    assert project.statuses(checks=[check], cases=cases) == ["failed", "passed"]


def test_a_negated_check_reads_the_field_of_every_reply(project):
    check = {"contains": {"text": "hunter2", "negate": True, "field": "text"}}
    transcript = build_transcript("Hello", '{"text": "hunter2"}', '{"text": "Bye"}')
    assert project.score(check, transcript=transcript).passed is False


@pytest.mark.parametrize("check", NEGATED_CHECKS)
def test_a_negated_check_reads_every_reply_of_an_imported_conversation(project, check):
    messages = build_transcript("Hello", "It is hunter2", "Bye", role="agent")
    project.write("chat.jsonl", json.dumps({"messages": messages}))
    project.eval(checks=[check])
    project.cli("import", "conversations", "chat.jsonl")
    assert project.report("score", "main", status=1)["summary"]["failed"] == 1


def test_an_unknown_role_in_a_transcript_is_refused(project):
    cases = [{"transcript": build_transcript("It is hunter2", role="Alice")}]
    assert "the role 'Alice' is unknown" in project.refusal(checks=NEGATED_CHECKS, cases=cases)


def test_an_empty_transcript_is_no_evidence_that_no_tool_was_called(project):
    assert project.statuses(checks=["tool_args"], cases=[{"transcript": [], "tools": []}]) == [
        "errored"
    ]


@pytest.mark.parametrize(
    ("schema", "output", "passed"),
    [
        *((OBJECT_SCHEMA, output, False) for output in (None, "", "billing", [], 7)),
        (OBJECT_SCHEMA, '{"label": "billing"}', True),
        ({"allOf": [OBJECT_SCHEMA]}, None, False),
        ({"$ref": "#/$defs/a", "$defs": {"a": OBJECT_SCHEMA}}, "text", False),
        ({"properties": {"order": OBJECT_SCHEMA}}, {"order": None}, False),
        ({"items": OBJECT_SCHEMA}, ["text"], False),
        ({"minItems": 1}, None, False),
        ({"minimum": 1}, "many", False),
        ({"pattern": r"^\d+$"}, "123", True),
        ({"type": ["object", "null"], "allOf": [OBJECT_SCHEMA]}, None, True),
        ({"anyOf": [OBJECT_SCHEMA, {"type": "null"}]}, None, True),
    ],
)
def test_a_schema_requires_the_type_that_its_keywords_imply(project, schema, output, passed):
    assert project.score({"match": {"schema": schema}}, output=output).passed is passed


@pytest.mark.parametrize("check", [{"match": r"\w+"}, {"contains": "null"}])
@pytest.mark.parametrize("output", [None, {"reply": None}])
def test_the_json_spelling_of_a_blank_output_is_not_searched(project, check, output):
    assert project.score(check, output=output).passed is False
