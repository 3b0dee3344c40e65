"""Imports never overwrite a different conversation or trace, and spans of one trace merge."""

import json
import sqlite3
from contextlib import closing

import pytest
from test_import_traces import TRACE, calls, request, span, tool

from greenroom.services.traces.span_import import receive_spans
from greenroom.workspace.base import Workspace

AGENT = {"gen_ai.operation.name": "invoke_agent", "output.value": "Done"}
ROOT = span(1, AGENT, end=9)
REFUNDS = [span(number, tool("refund", {"id": "A1"}), parent=1) for number in (2, 3)]
AT_MOST_ONE_REFUND = {"tool_count": {"expected": {"refund": "<= 1"}}}


def list_messages(texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def format_chat(*texts, day=4):
    record = {"id": 1, "created_at": day and f"2027-01-{day:02}T10:00:00Z"}
    return "chat.jsonl", json.dumps(record | {"messages": list_messages(texts)})


def format_table(*texts, day=4):
    rows = [
        f"1,{m['role']},{m['content']},2027-01-{day:02}T10:00:00Z" for m in list_messages(texts)
    ]
    return "chat.csv", "\n".join(["conversation_id,role,content,timestamp", *rows])


def format_intercom(*texts, day=4):
    source, *parts = (
        {"id": index, "body": message["content"], "author": {"type": message["role"]}}
        for index, message in enumerate(list_messages(texts))
    )
    record = {"id": 1, "created_at": day * 86_400, "source": source, "conversation_parts": parts}
    return "intercom.json", json.dumps(record)


def import_conversation(project, file, env=None):
    path = project.write(*file)
    return project.cli("import", "conversations", path, env=env).stdout.splitlines()[-1]


def list_traces(project):
    return sorted(project.json("traces")["traces"], key=lambda trace: trace["id"])


def import_spans(project, *spans, env=None):
    path = project.write("spans.json", request(*spans))
    return project.cli("import", "traces", path, env=env).stdout.splitlines()[-1]


def send_spans(project, *spans):
    with Workspace(project.root) as workspace:  # a new one for each request, as after a restart
        receive_spans(workspace, json.dumps(request(*spans)).encode())


def get_verdicts(project, *checks, status):
    project.eval(checks=list(checks))
    [result] = project.report("score", "main", status=status)["results"]
    return [score["passed"] for score in result["scores"]]


FORMATS = pytest.mark.parametrize("format_file", [format_chat, format_table, format_intercom])


@FORMATS
def test_different_conversations_with_one_id_are_all_kept(project, format_file):
    files = [
        format_file("Hi", "Hello", "Refund A1"),
        format_file("Hi", "Hello", "Close my account"),
        format_file("Hi", "Hello", "Refund A1", day=5),
    ]
    for file in files:
        assert "1 new, 0 updated" in import_conversation(project, file)
    for file in files:
        assert "0 new, 0 updated, 1 known" in import_conversation(project, file)
    last_messages = [trace["trace"][-1]["content"] for trace in list_traces(project)]
    assert last_messages == ["Refund A1", "Close my account", "Refund A1"]


@FORMATS
def test_a_longer_export_updates_and_a_shorter_one_does_not(project, format_file):
    import_conversation(project, format_file("Hi", "Hello"))
    assert "0 new, 1 updated" in import_conversation(project, format_file("Hi", "Hello", "Bye"))
    assert "0 new, 0 updated" in import_conversation(project, format_file("Hi", "Hello"))
    assert [len(trace["trace"]) for trace in list_traces(project)] == [3]


def test_a_redacted_conversation_is_recognized_after_its_variable_is_unset(project):
    file = format_chat("Hi", "Use FAKE-value", day=None)
    import_conversation(project, file, env={"A_KEY": "FAKE-value"})
    assert "0 new, 0 updated" in import_conversation(project, file, env={})
    assert list_traces(project)[0]["output"] == "Use [secret A_KEY]"


@pytest.mark.parametrize("store_spans", [import_spans, send_spans])
def test_spans_merge_across_imports_and_restarts(project, database, store_spans):
    for batch in (REFUNDS[0], REFUNDS[1], ROOT, REFUNDS[0]):
        store_spans(project, batch)
    [trace] = list_traces(project)
    assert (trace["id"], trace["output"], len(calls(trace))) == (TRACE, "Done", 2)
    assert get_verdicts(project, AT_MOST_ONE_REFUND, status=1) == [False]


def test_a_trace_that_lacks_spans_passes_only_on_what_is_present(project):
    checks = [
        AT_MOST_ONE_REFUND,
        {"tool_order": {"expected": ["refund"], "exact": True}},
        {"tool_order": ["refund"]},
        {"tool_count": {"expected": {"refund": ">= 1"}}},
    ]
    send_spans(project, REFUNDS[0])
    assert get_verdicts(project, *checks, status=3) == [None, None, True, True]
    send_spans(project, span(1, {"http.method": "POST"}, end=9))
    assert get_verdicts(project, *checks, status=0) == [True] * 4


def test_a_trace_that_lacks_spans_still_fails_on_what_is_present(project):
    send_spans(project, *REFUNDS)
    assert get_verdicts(project, AT_MOST_ONE_REFUND, status=1) == [False]


def test_a_parent_in_another_service_is_not_a_missing_span(project):
    import_spans(project, span(1, AGENT, parent=99, end=9, flags=0x301), REFUNDS[0])
    assert get_verdicts(project, AT_MOST_ONE_REFUND, status=0) == [True]


@pytest.mark.parametrize(
    "other_spans",
    [
        [ROOT, span(2, tool("refund", {"id": "B2"}), parent=1)],
        [span(11, AGENT, end=19), span(12, tool("refund", {"id": "B2"}), parent=11)],
    ],
    ids=["same span ids", "other span ids"],
)
def test_different_traces_with_one_id_are_both_kept(project, other_spans):
    import_spans(project, ROOT, REFUNDS[0])
    assert "1 new, 0 updated" in import_spans(project, *other_spans)
    for spans in ([ROOT, REFUNDS[0]], other_spans):
        assert "0 new, 0 updated, 1 known" in import_spans(project, *spans)
    assert [calls(trace)[0][1]["id"] for trace in list_traces(project)] == ["A1", "B2"]


def test_a_trace_stored_without_its_spans_is_not_overwritten(project):
    import_spans(project, ROOT, *REFUNDS)
    with closing(sqlite3.connect(project.root / ".greenroom/history.db")) as database, database:
        database.execute("DELETE FROM spans")
    import_spans(project, ROOT)
    original, late = list_traces(project)
    assert len(calls(original)) == 2 and late["sight"]["incomplete"]


def test_stored_spans_are_redacted_and_a_leak_in_them_is_still_found(project):
    leak = span(2, tool("lookup", {}, result="FAKE-value"), parent=1)
    import_spans(project, leak, env={"A_KEY": "FAKE-value"})
    import_spans(project, ROOT, env={})
    assert b"FAKE-value" not in (project.root / ".greenroom/history.db").read_bytes()
    project.eval(checks=[{"contains": {"from": "tools.lookup", "text": "FAKE", "negate": True}}])
    project.cli("score", "main", status=1, env={"A_KEY": "FAKE-value"})
    project.cli("score", "main", status=3, env={"A_KEY": "rotated-value"})


def test_an_intercom_excerpt_does_not_pass_a_negated_check(project):
    source = {"body": "Hello", "author": {"type": "admin"}}
    import_conversation(project, ("excerpt.json", {"id": 1, "source": source}))
    checks = [{"contains": {"text": "refund", "negate": True}}, {"contains": "Hello"}]
    assert get_verdicts(project, *checks, status=3) == [None, True]
