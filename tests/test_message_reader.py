"""Each vendor's rarer shapes, and what the reader makes of input that it does not know."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from support import Project
from vendor_stand_in import EXCHANGES, VENDORS

import greenroom
from greenroom.spec.messages import (
    FailedReplyError,
    get_reply_text,
    is_message,
    read_messages,
    read_stream,
)
from greenroom.spec.messages.decoders import find_part_decoder
from greenroom.spec.messages.decoders.vercel import parse_data_stream
from greenroom.spec.trace import Approval, Message, ToolCall, Unobserved

ARGS, RESULT = {"id": "A1"}, {"status": "late"}
ARGS_TEXT, RESULT_TEXT = '{"id": "A1"}', '{"status": "late"}'


def assistant(*parts, key="content"):
    return {"role": "assistant", key: list(parts)}


def user(*parts, key="content"):
    return {"role": "user", key: list(parts)}


def chat_chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


CALLS_WITH_RESULTS = {
    "chat": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "get", "arguments": ARGS_TEXT}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": RESULT_TEXT},
    ],
    "groq": {
        "role": "assistant",
        "executed_tools": [{"type": "get", "arguments": ARGS_TEXT, "output": RESULT_TEXT}],
    },
    "responses": [
        {"type": "function_call", "call_id": "c", "name": "get", "arguments": ARGS_TEXT},
        {"type": "function_call_output", "call_id": "c", "output": RESULT_TEXT},
    ],
    "responses_mcp": [
        {"type": "mcp_list_tools", "id": "l", "server_label": "shop", "tools": []},
        {
            "type": "mcp_call",
            "id": "c",
            "name": "get",
            "arguments": ARGS_TEXT,
            "output": RESULT_TEXT,
        },
    ],
    "anthropic": [
        assistant({"type": "tool_use", "id": "c", "name": "get", "input": ARGS}),
        user(
            {
                "type": "tool_result",
                "tool_use_id": "c",
                "content": [{"type": "text", "text": RESULT_TEXT}],
            }
        ),
    ],
    "anthropic_server": assistant(
        {"type": "server_tool_use", "id": "c", "name": "get", "input": ARGS},
        {"type": "web_fetch_tool_result", "tool_use_id": "c", "content": RESULT},
    ),
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "get", "args": ARGS}}]},
        user({"function_response": {"name": "get", "response": {"result": RESULT}}}, key="parts"),
    ],
    "bedrock": [
        assistant({"toolUse": {"toolUseId": "c", "name": "get", "input": ARGS}}),
        user({"toolResult": {"toolUseId": "c", "content": [{"json": RESULT}]}}),
    ],
    "langchain": [
        {
            "type": "ai",
            "content": [{"type": "tool_use", "id": "c", "name": "get", "input": {}}],
            "tool_calls": [{"id": "c", "name": "get", "args": ARGS}],
        },
        {"type": "tool", "data": {"content": RESULT_TEXT, "tool_call_id": "c", "name": "get"}},
    ],
    "agent_executor": {"intermediate_steps": [[{"tool": "get", "tool_input": ARGS}, RESULT]]},
    "pydantic_ai": [
        {
            "kind": "response",
            "parts": [{"part_kind": "tool-call", "tool_name": "get", "args": ARGS}],
        },
        {
            "kind": "request",
            "parts": [{"part_kind": "tool-return", "tool_name": "get", "content": RESULT}],
        },
    ],
    "vercel_ui": assistant(
        {
            "type": "tool-get",
            "toolCallId": "c",
            "state": "output-available",
            "input": ARGS,
            "output": RESULT,
        },
        {"type": "source-url", "url": "https://example.com/refunds"},
        key="parts",
    ),
    "vercel_model": [
        assistant({"type": "tool-call", "toolCallId": "c", "toolName": "get", "input": ARGS}),
        {
            "role": "tool",
            "content": [
                {
                    "type": "tool-result",
                    "toolCallId": "c",
                    "output": {"type": "json", "value": RESULT},
                }
            ],
        },
    ],
    "vercel_data_stream": parse_data_stream(
        'f:{"messageId":"m"}\ng:"A refund?"\n'
        f'9:{{"toolCallId":"c","toolName":"get","args":{ARGS_TEXT}}}\n'
        f'a:{{"toolCallId":"c","result":{RESULT_TEXT}}}\nd:{{"finishReason":"stop"}}\n'
    ),
    "opentelemetry": [
        assistant({"type": "tool_call", "id": "c", "name": "get", "arguments": ARGS}, key="parts"),
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": RESULT}]},
    ],
}


@pytest.mark.parametrize("shape", CALLS_WITH_RESULTS)
def test_a_result_is_paired_with_its_call(shape):
    assert read_messages(CALLS_WITH_RESULTS[shape]) == [ToolCall("get", ARGS, RESULT)]


def test_provider_run_tools_are_calls():
    items = [
        {"type": "web_search_call", "id": "1", "action": {"type": "search", "query": "A1"}},
        {"type": "file_search_call", "id": "2", "queries": ["A1"], "results": [{"id": "d"}]},
        {"type": "code_interpreter_call", "id": "3", "code": "1/0", "status": "failed"},
        {"type": "mcp_approval_request", "id": "4", "name": "refund", "arguments": ARGS_TEXT},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "refusal", "refusal": "No."}],
        },
    ]
    assert read_messages({"object": "response", "output": items}) == [
        ToolCall("web_search", {"type": "search", "query": "A1"}),
        ToolCall("file_search", {"queries": ["A1"]}, [{"id": "d"}]),
        ToolCall("code_interpreter", {"code": "1/0"}, error="failed"),
        Approval("refund", ARGS),
        Message("assistant", "No."),
    ]


def test_an_invalid_call_keeps_its_text_and_a_bare_name_has_no_arguments():
    invalid = {"type": "ai", "content": "", "invalid_tool_calls": [{"name": "get", "args": "{id"}]}
    assert read_messages(invalid) == [ToolCall("get", "{id")]
    assert read_messages({"role": "assistant", "tool_calls": ["get"]}) == [ToolCall("get", UNSET)]


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, "1", "a", "{}"), (0, "2", "b", "{}")],
        [(0, None, "a", "{}"), (0, None, "b", "{}")],
        [(None, "1", "a", "{"), (None, None, None, "}"), (None, "2", "b", "{}")],
        [(0, "1", "a", "{"), (1, "2", "b", "{"), (0, None, None, "}"), (1, None, None, "}")],
        [(0, "1", "a", "{"), (0, "1", "a", "}"), (0, "1", "b", "{}")],
    ],
)
def test_parallel_calls_stay_apart_however_a_server_numbers_them(fragments):
    chunks = [
        chat_chunk(
            tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": text}}]
        )
        for index, id, name, text in fragments
    ]
    assert read_stream([*chunks, chat_chunk("tool_calls")]) == [
        ToolCall("a", {}),
        ToolCall("b", {}),
    ]


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_stream_that_is_cut_off_raises(vendor):
    chunks = list(VENDORS[vendor][1](EXCHANGES["text"]))
    with pytest.raises(FailedReplyError, match="the stream was cut short"):
        read_stream(chunks[:5])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>A refund?</think>\nLate.", "Late."),
        ("A refund?\n</think>\n\nLate.", "Late."),
        ("<think>A refund?", ""),
        ("<thinking>A refund?</thinking> Late.", "Late."),
        ("Write `<think>` and `</think>`.", "Write `<think>` and `</think>`."),
    ],
)
def test_reasoning_tags_are_not_the_reply(text, expected):
    assert get_reply_text(read_messages({"role": "assistant", "content": text})) == expected
    assert get_reply_text(read_stream(text)) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"role": "admin", "name": "Ann", "content": "x"},
        {"role": "user", "name": "Ann"},
        {"type": "refund", "content": "x"},
        {"type": "phone_call", "id": 1},
        {"type": "customer", "text": "x"},
        {"answer": "x", "sources": [{"text": "y"}]},
        {"choices": ["a", "b"]},
        {"choices": []},
        {"candidates": [{"name": "Ann"}]},
        {"messages": ["Saved."]},
        {"from": "ann@example.com", "body": "x"},
        [{"text": "x"}],
        ["user", "admin"],
    ],
    ids=str,
)
def test_structured_output_is_no_message(value):
    assert not is_message(value)


KEYS = st.sampled_from(
    [
        "role",
        "type",
        "content",
        "parts",
        "choices",
        "delta",
        "message",
        "messages",
        "output",
        "text",
        "index",
        "id",
        "name",
        "function",
        "tool_calls",
        "arguments",
        "candidates",
        "kind",
        "part_kind",
        "event_kind",
        "data",
        "kwargs",
        "lc",
        "ns",
        "toolUse",
        "object",
        "contentBlockDelta",
        "response",
        "item",
        "generations",
        "part",
        "state",
        "done",
        "model",
        "event",
        "run_id",
        "error",
    ]
)
WORDS = st.sampled_from(
    [
        "assistant",
        "user",
        "tool",
        "ai",
        "text",
        "tool_use",
        "message",
        "response",
        "response.output_item.added",
        "part_start",
        "content_block_delta",
        "content_block_start",
        "text-delta",
        "tool-input-delta",
        "AIMessageChunk",
        "messages",
        "tool-call",
        "web_search_call",
        "updates",
        "part_delta",
        "on_tool_end",
        "raw_response_event",
    ]
)
JSON_VALUES = st.recursive(
    st.none() | st.integers(0, 2) | WORDS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=5),
    max_leaves=12,
)


@settings(max_examples=200)
@given(JSON_VALUES)
def test_any_json_value_is_read_without_an_exception(value):
    assert isinstance(is_message(value), bool)
    assert all(step.kind for step in read_messages(value))


def test_a_cyclic_envelope_is_unobserved():
    envelope = {}
    envelope["message"] = envelope
    assert [type(step) for step in read_messages(envelope)] == [Unobserved]


def list_carriers(part):
    """Return replies in each shape that say "Done." and have `part` too."""
    text = {"type": "text", "text": "Done."}
    message = assistant(text, part)
    untyped_part = {part["type"] + "Block": part}
    block_events = (
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate([text, part])
    )
    return [
        message,
        assistant(part, text, key="parts"),
        {"choices": [{"message": message}]},
        {"object": "response", "output": [part, assistant(text) | {"type": "message"}]},
        {"candidates": [{"content": {"parts": [{"text": "Done."}, untyped_part]}}]},
        {"output": {"message": assistant({"text": "Done."}, untyped_part)}, "stopReason": "end"},
        {"messages": [{"type": "ai", "content": [text, {"type": "non_standard", "value": part}]}]},
        {
            "kind": "response",
            "parts": [
                {"part_kind": "text", "content": "Done."},
                {"part_kind": part["type"] + "-part"},
            ],
        },
        [assistant(text), part],
        [*block_events, {"type": "message_stop"}],
        [{"type": "text-delta", "delta": "Done."}, part],
        [chat_chunk(content="Done."), chat_chunk("stop", content=[part])],
    ]


UNKNOWN_PARTS = st.builds(
    lambda part_type, fields: fields | {"type": part_type},
    st.from_regex(r"[a-z]{2,8}[_.-][a-z]{2,8}(_call|_use)?", fullmatch=True),
    st.dictionaries(
        st.sampled_from(["id", "name", "input", "text", "content"]), st.text(max_size=5)
    ),
).filter(lambda part: find_part_decoder(part) is None)


@greenroom.tool
def issue_refund(order_id):
    """Makes the tool known to the targets in this module, so that its absence can be checked."""


@settings(max_examples=5)
@given(st.lists(UNKNOWN_PARTS, min_size=3, max_size=3))
def test_an_unknown_part_never_lets_a_tool_count_of_zero_pass(tmp_path_factory, parts):
    replies = [reply for part in parts for reply in list_carriers(part)]
    definition = greenroom.Eval(
        target=lambda index: replies[index],
        cases=[greenroom.Case(inputs={"index": index}) for index in range(len(replies))],
        checks=[{"tool_count": {"expected": {"issue_refund": 0}}}],
    )
    [run] = greenroom.run(definition, project=Project(tmp_path_factory.mktemp("project")).root)
    assert len(run.results) == len(replies)
    for result in run.results:
        assert result.status == "errored", replies[result.inputs["index"]]
        assert "unknown type" in result.error.message


def test_a_final_message_is_no_evidence_that_no_tool_ran_before_it(project):
    project.code("""
        def reply(message):
            answer = {"role": "assistant", "content": "Refunded."}
            return [{"role": "user", "content": message}, answer] if message == "all" else answer
    """)
    checks = [{"tool_count": {"expected": {"issue_refund": 0}}}]
    cases = [{"inputs": "last"}, {"inputs": "all"}]
    assert project.statuses(target="flow:reply", checks=checks, cases=cases) == [
        "errored",
        "passed",
    ]


@pytest.mark.parametrize(
    "response",
    [
        {"model": "m", "message": assistant("Hel"), "done": True, "done_reason": "length"},
        assistant({"type": "text", "text": "Hel"}) | {"stop_reason": "pause_turn"},
        assistant({"type": "text", "text": "Hel"}) | {"stop_reason": "refusal"},
        {"candidates": [{"content": {"parts": [{"text": "Hel"}]}, "finishReason": "OTHER"}]},
    ],
)
def test_a_response_that_stopped_early_is_a_failure(response):
    with pytest.raises(FailedReplyError):
        read_messages(response, raise_on_failure=True)


@pytest.mark.parametrize(
    "output",
    [
        {"choices": [{"message": "Yes"}, {"message": "urgent"}]},
        {"type": "human", "content": "Hello", "priority": "urgent"},
    ],
)
def test_a_record_that_resembles_a_message_stays_whole(project, output):
    project.code("def echo(value): return value")
    case = {"inputs": {"value": output}, "checks": [{"contains": "urgent"}]}
    [result] = project.results(target="flow:echo", cases=[case])
    assert result.output == output
