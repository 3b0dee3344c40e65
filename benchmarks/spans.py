"""Time `import traces` on generated spans: python benchmarks/spans.py [--spans N] [--repeat N]

Each trace is an agent's span around three model calls, two tool calls and two HTTP requests, with
the messages recorded. Every import is a whole process that starts with no history.
"""

import argparse
import base64
import json
import multiprocessing
import sys
import tempfile
from pathlib import Path

from measure import measure

SPANS_IN_A_TRACE = 8
TRACES_IN_A_BATCH = 64
SYSTEM = "You work for an online shop. Look an order up before you say anything about it. " * 3
FORMS = [
    ("GenAI", "json"),
    ("GenAI", "jsonl"),
    ("GenAI", "pb"),
    ("OpenInference", "json"),
    ("OpenInference", "pb"),
]


def genai(kind, name, given, result):
    if kind == "tool":
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": given["id"],
            "gen_ai.tool.call.arguments": json.dumps(given["arguments"]),
            "gen_ai.tool.call.result": result,
        }
    if kind == "agent":
        return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}

    def messages(listed):
        return json.dumps([{"role": role, "parts": [part]} for role, part in listed])

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": name,
        "gen_ai.input.messages": messages(given),
        "gen_ai.output.messages": messages([result]),
        "gen_ai.usage.input_tokens": 300,
        "gen_ai.usage.output_tokens": 20,
    }


def openinference(kind, name, given, result):
    found = {"openinference.span.kind": kind.upper()}
    if kind == "tool":
        arguments = json.dumps(given["arguments"])
        return found | {"tool.name": name, "input.value": arguments, "output.value": result}
    if kind == "agent":
        return found
    for side, listed in (("input", given), ("output", [result])):
        for index, (role, part) in enumerate(listed):
            at = f"llm.{side}_messages.{index}.message"
            found[f"{at}.role"] = role
            if part["type"] == "tool_call":
                call = f"{at}.tool_calls.0.tool_call"
                found[f"{call}.id"] = part["id"]
                found[f"{call}.function.name"] = part["name"]
                found[f"{call}.function.arguments"] = json.dumps(part["arguments"])
            else:
                found[f"{at}.content"] = part.get("content") or part["response"]
                found |= {f"{at}.tool_call_id": part["id"]} if "id" in part else {}
    return found | {
        "llm.model_name": name,
        "llm.token_count.prompt": 300,
        "llm.token_count.completion": 20,
    }


def trace(number, describe, write_id):
    def says(role, text):
        return role, {"type": "text", "content": text}

    talk = [says("system", SYSTEM), says("user", f"Order A{number} came broken. I want a refund.")]
    found = [describe("agent", "support", None, None)]
    for tool in ("get_order", "issue_refund"):
        id, result = f"call_{number}_{tool}", json.dumps({"order": f"A{number}", "total": 12.5})
        call = {"type": "tool_call", "id": id, "name": tool, "arguments": {"order": f"A{number}"}}
        found += [
            describe("llm", "model", talk, ("assistant", call)),
            describe("tool", tool, call, result),
            {"http.request.method": "POST", "http.response.status_code": 200},
        ]
        talk += [
            ("assistant", call),
            ("tool", {"type": "tool_call_response", "id": id, "response": result}),
        ]
    found.append(describe("llm", "model", talk, says("assistant", "I have refunded 12.50.")))
    start = 1_800_000_000 * 10**9 + number * 10**9
    for index, attributes in enumerate(found):
        yield {
            "traceId": write_id((number + 1).to_bytes(16)),
            "spanId": write_id((index + 1).to_bytes(8)),
            "parentSpanId": write_id((1).to_bytes(8)) if index else "",
            "name": f"span {index}",
            "startTimeUnixNano": str(start + index * 1000),
            "endTimeUnixNano": str(start + (index or len(found)) * 1000 + 900),
            "attributes": [
                {"key": k, "value": {"intValue" if isinstance(v, int) else "stringValue": str(v)}}
                for k, v in attributes.items()
            ],
        }


def write(path, convention, form, traces):
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    describe = genai if convention == "GenAI" else openinference
    write_id = (lambda raw: base64.b64encode(raw).decode()) if form == "pb" else bytes.hex
    with path.open("wb") as out:
        for first in range(0, traces, TRACES_IN_A_BATCH):
            numbers = range(first, min(first + TRACES_IN_A_BATCH, traces))
            spans = [span for number in numbers for span in trace(number, describe, write_id)]
            resource = {"scopeSpans": [{"scope": {"name": "benchmark"}, "spans": spans}]}
            if form == "pb":
                request = ParseDict({"resourceSpans": [resource]}, TracesData())
                out.write(request.SerializeToString())
            elif form == "jsonl":
                out.write(json.dumps({"resourceSpans": [resource]}).encode() + b"\n")
            else:
                out.write(b"," if first else b'{"resourceSpans": [')
                out.write(json.dumps(resource).encode())
        out.write(b"]}" if form == "json" else b"")


def count_calls(out):
    """Count the printed traces, a line each, that have both of their tool calls and no more."""
    return sum(line.count(b'"kind":"tool"') == 2 for line in out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--repeat", type=int, default=3, help="the median time is shown")
    options = parser.parse_args()
    traces = options.spans // SPANS_IN_A_TRACE
    print(f"{traces * SPANS_IN_A_TRACE:,} spans in {traces:,} traces\n")
    print(
        "| Convention | Form | File, MB | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|---|---|"
    )
    for convention, form in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"spans.{form}"
            # A child's peak memory starts from its parent's, so this process stays small.
            writer = multiprocessing.Process(target=write, args=(path, convention, form, traces))
            writer.start()
            writer.join()
            takes = []
            for take in range(options.repeat):
                (project := Path(folder) / str(take) / "evals").mkdir(parents=True)
                command = [sys.executable, "-m", "greenroom", "import", "traces", path, "--json"]
                took, out = measure(command, project.parent, {"GREENROOM_DATABASE_URL": ""})
                if (whole := count_calls(out)) != traces:
                    sys.exit(f"only {whole} of {traces} traces came in whole")
                takes.append(took)
            median = sorted(takes)[len(takes) // 2]
            print(
                f"| {convention} | {form} | {path.stat().st_size / 2**20:.0f} | {median.wall:.1f} "
                f"| {median.cpu:.1f} | {max(t.megabytes for t in takes):.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
