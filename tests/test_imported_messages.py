"""Replies, tool calls and gaps in imported spans and chat logs."""

import json
import subprocess
import sys

import yaml
from test_import_traces import (
    asks,
    calls,
    chat,
    imported,
    request,
    returns,
    says,
    span,
    steps,
    tool,
)

REPLY = '返金します。It\'s "late".'
QUESTION = says("user", "Where is A1?")
ANSWER = says("assistant", REPLY)
ORDER_CALL = asks("c1", "get_order", {"id": "A1"})
NO_REFUND = {"tool_count": {"expected": {"issue_refund": 0}}}
MCP_CALL = {
    "type": "mcp_call",
    "id": "m1",
    "name": "issue_refund",
    "server_label": "shop",
    "arguments": '{"id": "A1"}',
    "output": "ok",
}


def import_named_traces(project, spans_by_name, scope=""):
    """Import one trace for each entry of `spans_by_name`, and return the traces by name."""
    documents = []
    for name, spans in spans_by_name.items():
        document = request(*(item | {"traceId": f"t-{name}"} for item in spans))
        document["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": scope}
        documents.append(document)
    traces = imported(project, project.write("spans.json", documents))
    return {trace["id"].removeprefix("t-"): trace for trace in traces}


def score_traces(project, traces, checks):
    """Return the verdicts of `checks` for each of `traces`, by name. None is an error."""
    project.eval(checks=checks, cases=[{"output": ""}])
    ids = [trace["id"] for trace in traces.values()]
    results = project.report("score", "main", *ids, status=1)["results"]
    verdicts = [[score["passed"] for score in result["scores"]] for result in results]
    return dict(zip(traces, verdicts, strict=True))


def openinference(kind, output=None, **attributes):
    return {"openinference.span.kind": kind, "output.value": output} | attributes


def traceloop(kind, name, inputs, output):
    fields = {"name": name, "input": json.dumps(inputs), "output": json.dumps(output)}
    return {"traceloop.span.kind": kind} | {f"traceloop.entity.{k}": v for k, v in fields.items()}


def langsmith(kind, inputs, output):
    return {"langsmith.span.kind": kind, "gen_ai.prompt": inputs, "gen_ai.completion": output}


def serialize_langchain(class_name, **fields):
    path = ["langchain", "schema", "messages", class_name]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


def test_wrappers_and_encodings_are_removed(project):
    tool_message = serialize_langchain("ToolMessage", content="遅い", tool_call_id="c1")
    state = {
        "messages": [
            serialize_langchain("HumanMessage", content="Where is A1?"),
            serialize_langchain("AIMessage", content=REPLY),
        ]
    }
    arguments = {"id": "A1"}
    callback_input = {"input_str": "{'id': 'A1'}", "inputs": arguments, "kwargs": {}}
    roots_and_tools = {
        "decorators": (
            traceloop("workflow", "help", {"args": [], "kwargs": {}}, REPLY),
            traceloop("tool", "get_order", {"args": [], "kwargs": arguments}, "遅い"),
        ),
        "positional": (
            traceloop("workflow", "help", {"args": ["Where is A1?"], "kwargs": {}}, REPLY),
            traceloop("tool", "get_order", {"args": ["A1"], "kwargs": {}}, "遅い"),
        ),
        "callbacks": (
            traceloop("workflow", "g", {}, {"outputs": state, "kwargs": {"tags": []}}),
            traceloop("tool", "get_order", callback_input, {"output": tool_message, "kwargs": {}}),
        ),
        "langsmith": (
            langsmith("chain", {}, state),
            langsmith("tool", arguments, {"output": "遅い"}) | {"gen_ai.tool.name": "get_order"},
        ),
        "vercel": (
            {"gen_ai.operation.name": "invoke_agent", "ai.response.text": REPLY},
            {
                "ai.toolCall.name": "get_order",
                "ai.toolCall.args": arguments,
                "ai.toolCall.result": json.dumps("遅い"),
            },
        ),
        "logfire": (
            {"logfire.msg_template": "Agent run: {name!r}", "name": "Billing", "output": REPLY},
            {
                "logfire.msg_template": "Function: {name}",
                "name": "get_order",
                "input": arguments,
                "output": "遅い",
            },
        ),
    }
    spans_by_name = {
        name: [span(1, root, end=9), span(3, call, parent=1)]
        for name, (root, call) in roots_and_tools.items()
    }
    spans_by_name["positional"].append(span(2, chat([QUESTION], ORDER_CALL), parent=1))
    traces = import_named_traces(project, spans_by_name)
    for name in spans_by_name:
        assert (name, traces[name]["output"]) == (name, REPLY)
        assert (name, calls(traces[name])) == (name, [("get_order", arguments)])
        assert (name, steps(traces[name], "tool")[0]["output"]) == (name, "遅い")


def test_the_output_is_only_what_the_customer_sees(project):
    documents = ["Returns take 30 days."]
    thinking = {"type": "thinking", "thinking": "Returns take 30 days."}
    outputs = {
        "retrieval": {"input": "30 days?", "context": documents, "answer": REPLY},
        "legacy": {"query": "30 days?", "result": REPLY, "source_documents": documents},
        "own_keys": {"documents": documents, "final": REPLY},
        "own_list": {"response": REPLY, "chunks": documents},
        "state": {"messages": [says("user", "30 days?"), ANSWER], "customer": "30 days"},
        "blocks": {"role": "assistant", "content": [thinking, {"type": "text", "text": REPLY}]},
        "no_answer": {"question": "30 days?", "documents": documents},
        "structured": {"answer": REPLY, "confidence": 1},
    }
    model = chat([QUESTION], says("assistant", f"<think>30 days</think>{REPLY}"))
    traces = import_named_traces(
        project,
        {
            name: [span(1, openinference("CHAIN", output), end=3), span(2, model, parent=1)]
            for name, output in outputs.items()
        },
    )
    expected = dict.fromkeys(outputs, REPLY) | {"structured": outputs["structured"]}
    assert {name: trace["output"] for name, trace in traces.items()} == expected


def test_a_forbidden_call_never_passes_unobserved(project):
    def reply_with(part):
        return chat([QUESTION], {"role": "assistant", "parts": [*ANSWER["parts"], part]})

    flattened = {
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": REPLY,
    }
    refund = {"id": "c", "function": {"name": "issue_refund", "arguments": "{}"}}
    completion = {"choices": [{"message": {"role": "assistant", "tool_calls": [refund]}}]}
    response = {"object": "response", "output": [MCP_CALL]}
    hosted_arguments = {"action": "call_tool", "tool_name": "issue_refund", "tool_args": {}}
    complete, lookup = chat([QUESTION], ANSWER), span(2, tool("get_order"))
    failed_call = span(2, chat(), parent=1, status={"code": 2})
    dropped_event = {"name": "gen_ai.choice", "droppedAttributesCount": 1}
    wants_tool = {"gen_ai.response.finish_reasons": ["tool_calls"]}
    spans_and_verdicts = {
        "complete": ([span(1, complete)], True),
        "tool_spans": ([span(1, chat() | wants_tool), lookup, span(3, chat())], True),
        "retried": ([span(1, {}), failed_call, span(3, complete, parent=1)], True),
        "http": ([span(1, complete), span(2, {"url.full": "/"}, droppedEventsCount=1)], True),
        "dropped_seen": (
            [span(1, openinference("LLM", completion, **flattened), droppedAttributesCount=4)],
            False,
        ),
        "hosted": ([span(1, openinference("LLM", response, **flattened))], False),
        "hosted_pydantic": (
            [span(1, chat([QUESTION], asks("m", "mcp_server:shop", hosted_arguments)))],
            False,
        ),
        "dropped": ([span(1, complete, droppedAttributesCount=4)], None),
        "dropped_events": ([span(1, complete, dropped_events_count="2")], None),
        "dropped_in_event": ([span(1, complete, events=[dropped_event])], None),
        "dropped_kind": ([span(1, complete), span(2, {}, droppedAttributesCount=9)], None),
        "truncated": ([span(1, chat() | {"gen_ai.output.messages": '[{"role": "a'}), lookup], None),
        "truncated_raw": ([span(1, openinference("LLM", '{"output": [', **flattened))], None),
        "unknown_part": ([span(1, reply_with({"type": "quantum_call"}))], None),
        "partly_recorded": ([span(1, chat()), span(2, complete)], None),
        "missing_tool_span": ([lookup, span(3, chat() | wants_tool), span(4, chat())], None),
        "provider_tools": (
            [span(1, chat() | {"gen_ai.tool.definitions": [{"type": "mcp"}]}), lookup],
            None,
        ),
    }
    traces = import_named_traces(project, {k: v[0] for k, v in spans_and_verdicts.items()})
    expected = {name: [verdict] for name, (_, verdict) in spans_and_verdicts.items()}
    assert score_traces(project, traces, [NO_REFUND]) == expected


def test_truncated_values_are_filled_from_the_models_spans(project):
    result = {"status": "late"}
    spans = [
        span(1, chat([QUESTION], ORDER_CALL)),
        span(2, tool("get_order", '{"id": "A', "c1", '{"status": "la')),
        span(3, chat([QUESTION, ORDER_CALL, returns("c1", result)], ANSWER)),
    ]
    [call] = steps(import_named_traces(project, {"a": spans})["a"], "tool")
    assert (call["args"], call["output"]) == ({"id": "A1"}, result)


def test_reasoning_that_openllmetry_writes_as_text_is_not_the_reply(project):
    reasoning = {"id": "r", "type": "reasoning", "summary": []}
    call = {"type": "function_call", "call_id": "c1", "name": "get_order", "arguments": "{}"}
    texts = [{"type": "text", "content": json.dumps(block)} for block in (reasoning, call)]
    reply = {"role": "assistant", "parts": [*texts, *ANSWER["parts"], *ORDER_CALL["parts"]]}
    spans = {"a": [span(1, chat([QUESTION], reply))]}
    trace = import_named_traces(project, spans, "opentelemetry.instrumentation.langchain")["a"]
    assert (trace["output"], calls(trace)) == (REPLY, [("get_order", {"id": "A1"})])


def test_guardrails_and_handoffs(project):
    def agent(number, name, **fields):
        return span(number, openinference("AGENT"), name=name, **fields)

    def guardrail(output=None):
        return span(3, openinference("GUARDRAIL", output), parent=1, end=4, name="Jailbreak")

    root, answer = agent(1, "Triage", end=9), span(2, chat([QUESTION], ANSWER), parent=1)
    classifier = span(4, chat([QUESTION], says("assistant", "safe")), parent=3)
    tripwire = {"code": 2, "message": "Guardrail tripwire triggered: {'guardrail': 'Jailbreak'}"}
    transfer = span(2, chat([QUESTION], asks("h", "transfer_to_billing", {})), parent=1)
    handoff = span(3, {"gen_ai.operation.name": "handoff"}, parent=1)
    adk_transfer = span(2, tool("transfer_to_agent", {"agent_name": "Billing"}), parent=1)
    traces = import_named_traces(
        project,
        {
            "allowed": [root, answer, guardrail({"tripwire_triggered": False}), classifier],
            "blocked": [root, answer, guardrail({"tripwire_triggered": True})],
            "status": [root | {"status": tripwire}, guardrail()],
            "no_outcome": [root, answer, guardrail()],
            "handoff_span": [root, transfer, handoff, agent(4, "Billing", parent=1)],
            "handoff_call": [root, transfer, agent(4, "Billing", parent=1)],
            "handoff_adk": [root, adk_transfer],
        },
    )
    assert [traces[name]["output"] for name in ("allowed", "blocked", "status")] == [REPLY, "", ""]
    assert [message["role"] for message in steps(traces["blocked"], "message")] == ["user"]
    assert calls(traces["handoff_span"]) == calls(traces["handoff_call"]) == []
    checks = [{"guardrail": "Jailbreak"}, {"handoff": {"agent": "Billing"}}]
    assert score_traces(project, traces, checks) == {
        "allowed": [False, None],
        "blocked": [True, None],
        "status": [True, None],
        "no_outcome": [None, None],
        **{f"handoff_{kind}": [None, True] for kind in ("span", "call", "adk")},
    }


def test_chat_logs_show_provider_run_calls_and_unknown_parts(project):
    question = {"role": "user", "content": "Where is A1?"}
    answer = {"role": "assistant", "content": "Done."}
    use = {"type": "mcp_tool_use", "id": "m1", "name": "issue_refund", "input": {"id": "A1"}}
    result = {"type": "mcp_tool_result", "tool_use_id": "m1", "content": "ok"}
    pydantic_call = {"part_kind": "tool-call", "tool_name": "issue_refund", "args": {"id": "A1"}}
    records = {
        "responses": {"messages": [question, MCP_CALL, answer]},
        "anthropic": {"messages": [question, answer | {"content": [use, result]}, answer]},
        "pydantic": {"messages": [question, {"kind": "response", "parts": [pydantic_call]}]},
        "request": {"input": [question], "response": {"object": "response", "output": [MCP_CALL]}},
        "unknown": {"messages": [question, {"type": "quantum_call", "id": "q"}, answer]},
        "none": {"messages": [question, answer]},
    }
    lines = "\n".join(json.dumps({"id": name} | record) for name, record in records.items())
    stored = project.json("import", "conversations", project.write("chats.jsonl", lines))["traces"]
    traces = {trace["name"]: trace for trace in stored}
    assert calls(traces["responses"]) == calls(traces["anthropic"]) == calls(traces["pydantic"])
    assert traces["responses"]["output"] == traces["anthropic"]["output"] == "Done."
    expected = {name: [False] for name in records} | {"unknown": [None], "none": [True]}
    assert score_traces(project, traces, [NO_REFUND]) == expected


def test_capture_claims_only_what_was_observed(project):
    project.write("app.py", "def reply(**inputs):\n    return ''\n")
    root = span(1, openinference("AGENT", REPLY, **{"input.value": {"id": "A1"}}), end=9)
    lookup = span(2, tool("get_order", {"id": "A1"}, result="late"), parent=1)
    block = span(2, openinference("GUARDRAIL", {"triggered": True}), parent=1, name="Jailbreak")
    model = span(2, chat([QUESTION], ANSWER), parent=1)
    handoff = span(3, {"gen_ai.operation.name": "handoff", "to_agent": "Billing"}, parent=1)
    agent = span(1, openinference("AGENT"), end=9)
    spans_by_name = {
        "complete": [root, lookup],
        "dropped": [root, lookup | {"droppedAttributesCount": 1}],
        "blocked": [span(1, openinference("AGENT", **{"input.value": {"id": "A1"}})), block],
        "transfer": [agent, model, handoff],
    }
    cases = {}
    for name, trace in import_named_traces(project, spans_by_name).items():
        project.cli("capture", trace["id"], "--into", name, "--target", "app:reply")
        document = yaml.safe_load((project.root / f"evals/{name}.yaml").read_text())
        [cases[name]] = document["cases"]
    assert cases["complete"]["checks"] == ["exact_match", {"tool_args": {"exact": True}}]
    assert cases["dropped"]["checks"] == ["tool_args", "rating"]
    assert "expected" not in cases["dropped"]
    assert "may omit tool calls" in cases["dropped"]["description"]
    assert cases["blocked"]["checks"] == [{"guardrail": "Jailbreak"}]
    assert {"handoff": {"agent": "Billing"}} in cases["transfer"]["checks"]


def test_field_reaches_the_envelope_around_the_reply(project):
    envelope = {"context": ["Returns take 30 days."], "answer": "I do not know."}
    traces = import_named_traces(project, {"a": [span(1, openinference("CHAIN", envelope))]})
    checks = [
        {"contains": "30 days"},
        {"contains": {"field": "context", "text": "30 days"}},
        {"exact_match": {"field": "answer", "expected": "I do not know."}},
    ]
    assert score_traces(project, traces, checks) == {"a": [False, True, True]}


RECORDED_PROGRAM = """
import greenroom

@greenroom.tool
def get_order(id):
    return "late"

@greenroom.record
def reply(messages):
    get_order("A1")
    return {"object": "response", "output": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Refund it."}]},
        {"type": "function_call", "call_id": "c", "name": "get_order", "arguments": "{}"},
        {"type": "mcp_call", "id": "m", "name": "issue_refund", "arguments": "{}", "output": "ok"},
        {"type": "message", "role": "assistant", "content": "Done."},
    ]}

reply([{"role": "user", "content": "Where is A1?"}])
"""


def test_record_reads_a_returned_response(project):
    project.write("app.py", RECORDED_PROGRAM)
    subprocess.run([sys.executable, "app.py"], cwd=project.root, check=True)
    [trace] = project.json("traces")["traces"]
    assert calls(trace) == [("get_order", {"id": "A1"}), ("issue_refund", {})]
    assert [message["content"] for message in steps(trace, "message")] == ["Where is A1?", "Done."]
    assert trace["output"] == "Done."
