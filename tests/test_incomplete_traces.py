"""An incomplete trace fails a check only if no missing step could make it pass."""

import json

import pytest
from test_import_merging import REFUNDS, ROOT, format_intercom, get_verdicts, send_spans
from test_import_traces import span, tool

REFUND_A1 = {"name": "refund", "args": {"id": "A1"}}
REFUND_B2 = {"name": "refund", "args": {"id": "B2"}}
CHECKS_OF_MISSING_CALLS = [
    {"tool_order": ["lookup", "refund"]},
    {"tool_order": {"expected": ["refund", "lookup", "refund"], "exact": True}},
    {"tool_args": {"expected": [REFUND_B2]}},
    {"tool_args": {"expected": [REFUND_A1, REFUND_A1, "lookup"], "exact": True}},
    {"tool_output": {"expected": ["lookup"]}},
    {"tool_count": {"expected": {"lookup": ">= 1"}}},
    {"tool_count": {"expected": {"refund": 3}}},
    {"tool_count": {"expected": {"refund": "!= 2"}}},
    {"tool_count": {"expected": {"refund": 1, "lookup": 1}, "threshold": 0.5}},
    {"exact_match": {"from": "tools.lookup", "expected": "found"}},
]
CHECKS_BROKEN_BY_PRESENT_CALLS = [
    {"tool_order": {"expected": []}},
    {"tool_order": {"expected": ["lookup", "refund"], "exact": True}},
    {"tool_args": {"expected": []}},
    {"tool_args": {"expected": [REFUND_A1, REFUND_B2], "exact": True}},
    {"tool_count": {"expected": {"refund": "< 2"}}},
    {"tool_count": {"expected": {"refund": 1, "lookup": 1}}},
    {"tool_count": {"expected": {"lookup": 1}, "exact": True}},
]


def test_a_missing_call_is_an_error_until_the_trace_is_complete(project):
    check_count = len(CHECKS_OF_MISSING_CALLS)
    send_spans(project, *REFUNDS)
    assert get_verdicts(project, *CHECKS_OF_MISSING_CALLS, status=3) == [None] * check_count
    send_spans(project, ROOT)
    assert get_verdicts(project, *CHECKS_OF_MISSING_CALLS, status=1) == [False] * check_count


def test_a_call_that_arrives_later_passes(project):
    send_spans(project, REFUNDS[0])
    send_spans(project, ROOT, span(4, tool("lookup"), parent=1))
    assert get_verdicts(project, {"tool_order": ["refund", "lookup"]}, status=0) == [True]


def test_a_check_that_the_present_calls_break_fails(project):
    send_spans(project, *REFUNDS)
    verdicts = get_verdicts(project, *CHECKS_BROKEN_BY_PRESENT_CALLS, status=1)
    assert verdicts == [False] * len(CHECKS_BROKEN_BY_PRESENT_CALLS)


@pytest.mark.parametrize(
    ("check", "expected_verdict", "status"),
    [
        ({"handoff": "any"}, None, 3),
        ({"attribute": "plan"}, None, 3),
        ({"contains": "refund"}, None, 3),
        ({"contains": {"text": "Hello", "negate": True}}, False, 1),
    ],
)
def test_an_excerpt_fails_only_on_what_it_shows(project, check, expected_verdict, status):
    name, text = format_intercom("Hi", "Hello")
    conversation = json.loads(text)
    parts = conversation["conversation_parts"]
    conversation["conversation_parts"] = {"conversation_parts": parts, "total_count": 600}
    project.cli("import", "conversations", project.write(name, conversation))
    assert get_verdicts(project, check, status=status)[0] is expected_verdict
