"""Sound input, damaged at random, gives a result or a clear error.

GREENROOM_FUZZ sets the number of inputs for each reader.
"""

import copy
import json
import os
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import HOSTED, Project, verdicts
from test_import_traces import asks, chat, says, span, tool

from greenroom.checks import CHECKS
from greenroom.spec.errors import GreenroomError
from greenroom.workspace import authoring, capturing, export, exported, importing, uipath
from greenroom.workspace.base import Workspace
from greenroom.workspace.traces import decode_recording

fuzz = settings(
    max_examples=int(os.environ.get("GREENROOM_FUZZ", 30)),
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)
ODD = [None, True, 0, -1, 1.5, 10**30, 1e308, "", " ", "x", "\0", "\ud83d", "²", "9" * 5000]
ODD += ["{", "[*]", "a[", "$", "${X}", "..", "0001-01-01", "NaN", [], [None], [[]], {}, {"": {}}]
SPLICES = [
    b"",
    b'"',
    b"\n",
    b"\r",
    b",",
    b";",
    b"\t",
    b"\0",
    b"\xff",
    b"{",
    b"]",
    b": ",
    b"*a",
    b"\\",
]
odd = st.sampled_from(ODD) | st.text(max_size=8)

CALL = {"id": "1", "function": {"name": "find", "arguments": '{"id": "A1"}'}}
CHAT = [
    {"role": "user", "content": [{"type": "text", "text": "Where is A1?"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "sent"},
    {"role": "assistant", "content": "It is sent."},
]
FLOW = """
    @greenroom.tool
    def find(id): return {"status": "sent"}
    def answer(id: str = "", count: int = 1): return {"order": find(id), "items": [count]}
    def reply(message): return f"It is {find(message)}"
"""
EVALS = [
    {
        "version": 1,
        "tags": ["a"],
        "target": "flow:answer",
        "min_pass_rate": 0.5,
        "mocks": {"find": [{"when": {"id": "A1"}, "returns": {"status": "late"}}]},
        "defaults": {"expected": {"order": {"status": "late"}, "items": [2]}},
        "checks": [
            {"exact_match": {"field": ["order.status", "items[*]"], "case_sensitive": False}},
            {"json_similarity": {"threshold": 0.5, "name": "near"}},
            {"match": {"field": "items[0]", "min": 1, "regex": "2", "schema": {"type": "integer"}}},
            {"contains": {"text": "late", "from": "tools.find"}},
            {"tool_count": {"expected": {"find": "<= 1"}}},
            "tool_args",
        ],
        "cases": [
            {"id": "a", "inputs": {"id": "A1", "count": 2}, "tools": [{"name": "find", "args": {}}]}
        ],
    },
    {
        "target": "flow:reply",
        "cases": [
            {
                "customer": {"script": ["Hi"], "knows": {"id": 1}},
                "history": CHAT,
                "data": {"plan": "free"},
                "now": "2027-03-01T09:00:00Z",
                "max_turns": 2,
                "checks": [{"handoff": {"team": "x"}}, {"criterion": "It helps."}, "rating"],
            }
        ],
    },
    {"checks": [{"tool_order": ["find"]}, {"contains": "sent"}], "cases": [{"transcript": CHAT}]},
]
SPANS = [
    span(1, chat([says("user", "Hi")], asks("c", "find", {"id": 1})), end=5),
    span(2, tool("find", {"id": 1}, "c", "sent"), parent=1),
    span(3, {"openinference.span.kind": "TOOL", "tool.name": "pay", "input.value": "{}"}, parent=1),
]
PART = {"body": "<p>Hello</p>", "author": {"type": "bot"}, "assigned_to": {"type": "team", "id": 5}}
LOGS = [
    {"id": "a", "created_at": "2027-01-01T09:00:00Z", "messages": CHAT},
    {
        "id": 1,
        "created_at": 1_700_000_000,
        "source": {"body": "Hi", "author": {"type": "lead"}},
        "tags": {"tags": [{"name": "a"}]},
        "conversation_parts": {"conversation_parts": [PART]},
    },
]
BEHAVIOUR = {
    "function": "find",
    "arguments": {"args": [], "kwargs": {"id": "A1"}},
    "then": [{"type": "return", "value": 1}],
}
UIPATH = {
    "set": {
        "version": "1.0",
        "name": "Main",
        "evaluatorRefs": ["E"],
        "evaluations": [
            {
                "id": "p",
                "inputs": {"id": "A1"},
                "evaluationCriterias": {"E": {"expectedOutput": {"order": 1}}},
                "mockingStrategy": {"type": "mockito", "behaviors": [BEHAVIOUR]},
            }
        ],
    },
    "evaluator": {
        "id": "E",
        "version": "1.0",
        "evaluatorTypeId": "uipath-exact-match",
        "evaluatorConfig": {"targetOutputKey": "order", "caseSensitive": True},
    },
}


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, samples):
    value = copy.deepcopy(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 2))):
        if found := list(places(value)):
            holder, key = draw(st.sampled_from(found))
            holder[key] = copy.deepcopy(draw(odd))
            if draw(st.integers(0, 4)) == 4:
                del holder[key]
    return value


@st.composite
def spliced(draw, samples):
    data = draw(st.sampled_from(samples)).encode()
    for _ in range(draw(st.integers(1, 3))):
        at, piece = draw(st.integers(0, len(data))), draw(st.sampled_from(SPLICES) | st.binary())
        data = data[:at] + piece + data[at + draw(st.integers(0, 3)) :]
    return data


def files(samples, write=json.dumps):
    as_bytes = damaged(samples).map(lambda value: json.dumps(value).encode())
    return as_bytes | as_bytes.map(bytes) | spliced(list(map(write, samples)))


@pytest.fixture
def fresh(tmp_path_factory, model):
    def make():
        made = Project(tmp_path_factory.mktemp("fuzz"))
        made.code(FLOW)
        made.write("greenroom.yaml", {"models": {"judge": HOSTED, "customer": HOSTED}})
        return made

    return make


def assert_runs_or_is_refused(project):
    """A crash inside a check is caught and named by its type, so that is looked for too."""
    with suppress(GreenroomError):
        for result in project.run().results:
            for score in result.scores:
                assert not (score.error and "Error: " in score.reason), score.reason


@fuzz
@given(files(EVALS, yaml.safe_dump))
def test_eval_files(fresh, content):
    (project := fresh()).eval(content)
    assert_runs_or_is_refused(project)


@fuzz
@given(st.sampled_from(sorted(set(CHECKS) - {"python"})), st.text("ab0.[]*$'\"-"), odd)
def test_paths(fresh, kind, path, output):
    check = {kind: {"field": path, "expected": "a"}}
    (project := fresh()).eval(checks=[check], cases=[{"output": {"a": [{"b": output}]}}])
    assert_runs_or_is_refused(project)


@fuzz
@given(
    spliced(['id,tags,count,expected.items\na,"x, y",2,[2]\n', "Title\ncount;expected\n1;2,5\n"])
)
def test_tables(fresh, content):
    (project := fresh()).write("evals/a.csv", content)
    project.eval(target="flow:answer", checks=["json_similarity"], cases=[{"file": "a.csv"}])
    assert_runs_or_is_refused(project)


@fuzz
@given(spliced(['Question,Criteria,Tags\nHi,"It helps, now.",a\nBye,,\n', "Hi, you\nBye\n"]))
def test_tables_of_questions(fresh, content):
    path = (project := fresh()).write("a.csv", content)
    with suppress(GreenroomError), Workspace(project.root) as workspace:
        authoring.import_cases(workspace, path, "main", "flow:reply")
    assert_runs_or_is_refused(project)


def import_and_capture(project, importer, name, content):
    with suppress(GreenroomError), Workspace(project.root) as workspace:
        for body in importer(workspace, [project.write(name, content)]).bodies:
            capturing.capture(workspace, decode_recording(body).id, "main", target="flow:reply")
    assert_runs_or_is_refused(project)


@fuzz
@given(files([{"resourceSpans": [{"scopeSpans": [{"spans": SPANS}]}]}]))
def test_spans(fresh, content):
    import_and_capture(fresh(), importing.import_traces, "a.json", content)


@fuzz
@given(files(LOGS))
def test_conversations(fresh, content):
    import_and_capture(fresh(), importing.import_conversations, "a.json", content)


@fuzz
@given(spliced(["conversation,role,text,time\n1,user,Hi,2027-01-13 09:00\n1,bot,Yes,2027-01-13\n"]))
def test_tables_of_messages(fresh, content):
    import_and_capture(fresh(), importing.import_conversations, "a.csv", content)


@fuzz
@given(damaged([UIPATH]))
def test_uipath_sets(fresh, given):
    project = fresh()
    project.write("up/evaluators/e.json", json.dumps(given.get("evaluator")))
    path = project.write("up/eval-sets/set.json", json.dumps(given.get("set")))
    with suppress(GreenroomError), Workspace(project.root) as workspace:
        uipath.import_uipath(workspace, path, "flow:answer")
    assert_runs_or_is_refused(project)


@pytest.fixture
def an_export(project):
    project.code(FLOW)
    project.eval(EVALS[0])
    return project.json("run", status=1)


@fuzz
@given(st.data())
def test_exported_runs(fresh, an_export, data):
    path = (project := fresh()).write("a.json", data.draw(files([an_export])))
    with suppress(GreenroomError), Workspace(project.root) as workspace:
        runs = exported.import_runs(workspace, path).runs
        for form in ("json", "csv", "junit", "markdown"):
            assert b"".join(export.render(workspace, runs, form))


@fuzz
@given(st.data())
def test_a_damaged_no_from_a_judge_is_never_a_pass(fresh, model, data):
    model.says(answer=False, score=0)
    (project := fresh()).eval(checks=[{"semantic_similarity": "a"}], cases=[{"output": "b"}])
    assert project.run().results[0].status == "failed"
    no = verdicts(model.requests[-1], answer=False, score=0)
    reply = data.draw(files([no])).decode(errors="replace")
    whole = {"choices": [{"message": {"content": reply}, "finish_reason": "stop"}], "usage": {}}
    model.answer = 200, data.draw(st.just(whole) | damaged([whole])), {}
    [result] = project.run(cache=False).results
    assert result.status != "passed" or '"answer_1": true' in reply
    assert result.error is None or result.error.source == "judge"
