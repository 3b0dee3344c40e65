import gzip
import io
import json

import pytest
from support import shared

import greenroom
from greenroom.importers import logs

TRACE = "0af7651916cd43dd8448eb211c80319c"
OTLP_FILES = [
    "genai_adk_calculator.json",
    "genai_adk_kagent_tempo.json",
    "genai_pydantic_ai.json",
    "openinference_langchain_tavily.json",
    "openinference_openai_agents.json",
]


def span(number, attributes, parent=None, end=None, **more):
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(10**18 + number * 10),
        "endTimeUnixNano": str(10**18 + (end or number) * 10 + 5),
        "attributes": [
            {"key": key, "value": {"stringValue": v if isinstance(v, str) else json.dumps(v)}}
            for key, v in attributes.items()
            if v is not None
        ],
    } | more


def tool(name, args=None, id=None, result=None):
    fields = {"name": name, "call.id": id, "call.arguments": args, "call.result": result}
    return {"gen_ai.operation.name": "execute_tool"} | {
        f"gen_ai.tool.{key}": value for key, value in fields.items()
    }


def chat(given=None, reply=None):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": given,
        "gen_ai.output.messages": reply and [reply],
    }


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(id, name, args):
    part = {"type": "tool_call", "id": id, "name": name, "arguments": args}
    return {"role": "assistant", "parts": [part]}


def returns(id, response):
    return {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": id, "response": response}],
    }


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def imported(project, *files):
    return project.json("import", "traces", *files)["traces"]


def one(project, *spans):
    [trace] = imported(project, project.write("spans.json", request(*spans)))
    return trace


def steps(trace, kind):
    return [step for step in trace["trace"] if step["kind"] == kind]


def calls(trace):
    return [(step["name"], step.get("args", "unknown")) for step in steps(trace, "tool")]


@pytest.mark.parametrize("name", OTLP_FILES)
def test_real_traces_give_their_tool_calls(project, name):
    expected = json.loads(shared("otlp/expected_tool_calls.json").read_text())[name]
    [trace] = imported(project, shared(f"otlp/{name}"))
    assert calls(trace) == [(call["name"], call["args"]) for call in expected["tool_calls"]]
    assert all("output" in call for call in steps(trace, "tool"))
    messages = steps(trace, "message")
    assert [message["role"] for message in messages] == ["system", "user", "assistant"]
    assert trace["output"] == messages[-1]["content"]
    models = 5 if "openai_agents" in name else 3 if "tavily" in name else 2
    assert len(steps(trace, "model")) == models


def test_what_the_sdk_exports_comes_in(project, monkeypatch):
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from threading import Thread

    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bodies, console = [], io.StringIO()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1/traces"
        provider = TracerProvider()
        exporter = OTLPSpanExporter(address, compression=Compression.Gzip)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=console)))
        start = provider.get_tracer("shop").start_as_current_span
        with start("invoke_agent shop", attributes={"gen_ai.operation.name": "invoke_agent"}):
            with start("get", attributes=tool("get_order", '{"id": "é1"}', "a", "shipped")):
                pass
            with pytest.raises(KeyError), start("pay", attributes=tool("refund", "{}", "b", "")):
                raise KeyError("card")
        provider.shutdown()
        server.shutdown()

    plain = [gzip.decompress(body) for body in bodies]
    forms = [
        [project.write(f"{number}.pb.gz", body) for number, body in enumerate(bodies)],
        [project.write("joined", b"".join(plain))],
        [project.write("framed", b"".join(len(body).to_bytes(4) + body for body in plain))],
        [project.write("console.txt", console.getvalue())],
    ]
    for files in forms:
        [trace] = imported(project, *files)
        assert calls(trace) == [("get_order", {"id": "é1"}), ("refund", {})]
        found, refund = steps(trace, "tool")
        assert (found["output"], found["within"]) == ("shipped", ["shop"])
        assert "KeyError" in refund["error"]
    assert len(project.json("traces")["traces"]) == 1


def test_a_call_counts_once_and_a_repeated_call_twice(project):
    question, ask = says("user", "Is it there?"), asks("call_0", "poll", {"id": 1})
    trace = one(
        project,
        span(1, chat([question], ask)),
        span(2, tool("poll", id="call_0"), end=3),
        span(2, tool("poll", id="call_0"), end=3),
        span(3, tool("poll", {"id": 1}, result="no"), parent=2),
        span(4, chat([question, ask, returns("call_0", "no")], ask)),
        span(5, tool("poll", id="call_0")),
        span(6, chat([question, ask, returns("call_0", "yes")], says("assistant", "Yes."))),
    )
    assert calls(trace) == [("poll", {"id": 1})] * 2
    assert [call["output"] for call in steps(trace, "tool")] == ["no", "yes"]
    assert [message["content"] for message in steps(trace, "message")] == ["Is it there?", "Yes."]


def test_calls_show_on_model_spans_alone_but_not_those_of_earlier_turns(project):
    earlier = [says("user", "Hi"), asks("a", "greet", {}), returns("a", "ok"), says("user", "A1?")]
    ask = asks("b", "get_order", '{"id": "A1"}')
    trace = one(
        project,
        span(2, chat([*earlier, ask, returns("b", {"sent": True})], says("assistant", "Sent."))),
        span(1, chat(earlier, ask)),
    )
    assert steps(trace, "tool") == [
        {"kind": "tool", "name": "get_order", "args": {"id": "A1"}, "output": {"sent": True}}
    ]


ADK_OFF = {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}
REDACTED = {"openinference.span.kind": "TOOL", "tool.name": "f", "input.value": "__REDACTED__"}


@pytest.mark.parametrize(
    ("attributes", "verdicts"),
    [
        (tool("f", {}, result="1"), [True, True, True]),
        (tool("f"), [True, None, None]),
        (tool("f") | ADK_OFF, [True, None, None]),
        (REDACTED, [True, None, None]),
        (tool("f", '{"a": ', result="1"), [True, None, True]),
        (chat(), [None, None, None]),
        (chat(reply=says("assistant", "Done.")), [False, False, False]),
    ],
)
def test_what_was_not_recorded_gives_no_verdict(project, attributes, verdicts):
    one(project, span(1, attributes))
    checks = [
        {"tool_order": ["f"]},
        {"tool_args": {"expected": [{"name": "f", "args": {}}]}},
        {"exact_match": {"from": "tools.f", "expected": 1}},
    ]
    project.eval(checks=checks, cases=[{"output": ""}])
    status = 1 if False in verdicts else 3 if None in verdicts else 0
    [result] = project.report("score", "main", status=status)["results"]
    assert [score["passed"] for score in result["scores"]] == verdicts


def test_a_file_reads_the_same_however_it_was_saved(project):
    spans = [span(1, tool("f", {"a": 1})), span(2, tool("g", result="cut \ud83d"))]
    lines = "\r\n".join(json.dumps(request(span)) for span in reversed(spans))
    health = span(3, {"http.method": "GET"}, traceId="1" * 32)
    forms = [
        json.dumps(request(*spans, health), indent=0).encode(),
        gzip.compress(lines.encode("utf-8-sig")),
        lines.encode("utf-16"),
        json.dumps([request(span) for span in spans]).replace("traceId", "trace_id").encode(),
    ]
    first, *others = (imported(project, project.write("spans", form)) for form in forms)
    assert calls(first[0]) == [("f", {"a": 1}), ("g", "unknown")]
    assert others == [first] * 3
    assert [trace["id"] for trace in project.json("traces")["traces"]] == [TRACE]


def test_importing_again_changes_nothing(project):
    agent = {"gen_ai.operation.name": "invoke_agent"}
    project.write("a.json", request(span(1, agent), span(2, chat()), span(3, tool("f"))))
    project.cli("import", "traces", "a.json", env={"PYTHONHASHSEED": "1"})
    for seed in "23":
        again = project.cli("import", "traces", "a.json", env={"PYTHONHASHSEED": seed})
        assert "0 new, 0 updated, 1 known already" in again.stdout


def test_parents_that_go_round_in_a_circle_lose_nothing(project):
    trace = one(project, span(1, tool("f"), parent=2), span(2, tool("g"), parent=1))
    assert [name for name, _ in calls(trace)] == ["f", "g"]


GOOD = json.dumps(request(span(1, tool("f"))))


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "bad: the file is empty"),
        (f"{GOOD}\n{GOOD[:90]}", "bad:2: not valid JSON"),
        (f"{GOOD}\n{GOOD.replace('spanId', 'x')}", "bad:2: span 1 is not valid OTLP: it has no"),
        (request(span(1, {}, startTimeUnixNano="soon")), "'soon' is not a time"),
        ({"resourceSpans": 5}, "$.resourceSpans"),
        ({"messages": []}, "import conversations"),
        (request(span(1, {"http.method": "GET"})), "no span is of an agent"),
        (gzip.compress(GOOD.encode(), mtime=0)[:-9], "damaged or cut short"),
        (b"\n\x20\x12\x05ab", "protobuf message at byte 0"),
    ],
    ids=range(9),
)
def test_bad_input_is_placed_and_stores_nothing(project, content, fault):
    project.write("bad", content)
    assert fault in project.cli("import", "traces", "bad", status=2).stderr
    assert project.json("traces")["traces"] == []


def test_gzip_may_expand_only_so_far(project, monkeypatch):
    monkeypatch.setattr(logs, "MOST_UNZIPPED", 2**20)
    assert len(logs.read_bytes(project.write("a.gz", gzip.compress(bytes(2**20))))) == 2**20
    with pytest.raises(greenroom.UsageError, match="more than 1 MB"):
        logs.read_bytes(project.write("b.gz", gzip.compress(bytes(2**20 + 1))))
