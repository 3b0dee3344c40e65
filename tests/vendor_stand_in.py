"""A loopback server that gives the same few replies in each model vendor's wire format."""

import json
import struct
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple


class Exchange(NamedTuple):
    text: str
    reasoning: str = ""
    calls: tuple = ()  # of (name, arguments)
    fails: bool = False  # a stream reports an error after its text, and a response is truncated


EXCHANGES = {
    "text": Exchange('Your refund is on its way.\nIt says "late".'),
    "parallel": Exchange(
        "One moment.",
        calls=(
            ("issue_refund", {"order": "A1", "amount": 12.5}),
            ("send_email", {"to": "ann"}),
            ("list_orders", {}),
        ),
    ),
    "reasoning": Exchange("It is late.", reasoning="A refund? Better not."),
    "non_latin": Exchange("返金しました。Возврат 🙂", calls=(("note", {"text": "تم الاسترداد"}),)),
    "failure": Exchange("Your order is", fails=True),
}
ERROR = "the server is overloaded"
# What `ai` produced from this server's chat stream: see tests/data/record_vercel_ai.mjs.
VERCEL_RECORDING_PATH = Path(__file__).parent / "data" / "vercel_ai.json"


def split_text(text):
    return [text[index : index + 5] for index in range(0, len(text), 5)]


def list_calls(exchange):
    return [(f"call_{i}", name, args) for i, (name, args) in enumerate(exchange.calls)]


def build_chat(exchange):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id, name, args in list_calls(exchange)
    ]
    message = {"role": "assistant", "content": exchange.text, "tool_calls": calls or None}
    message["reasoning_content"] = exchange.reasoning or None
    reason = "length" if exchange.fails else "tool_calls" if calls else "stop"
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def stream_chat(exchange):
    body = build_chat(exchange)
    [choice] = body["choices"]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += ({"reasoning_content": piece} for piece in split_text(exchange.reasoning))
    deltas += ({"content": piece} for piece in split_text(exchange.text))
    for index, call in enumerate(choice["message"]["tool_calls"] or ()):
        function = call["function"]
        first = call | {"index": index, "function": function | {"arguments": ""}}
        deltas.append({"tool_calls": [first]})
        for piece in split_text(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunk = body | {"object": "chat.completion.chunk"}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    if exchange.fails:
        yield {"error": {"message": ERROR}}
        return
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    yield chunk | {"choices": [], "usage": usage}


def build_responses(exchange):
    summary = [{"type": "summary_text", "text": exchange.reasoning}]
    output = [{"type": "reasoning", "id": "r", "summary": summary}] if exchange.reasoning else []
    content = [{"type": "output_text", "text": exchange.text, "annotations": []}]
    output.append({"type": "message", "id": "m", "role": "assistant", "content": content})
    for id, name, args in list_calls(exchange):
        call = {"id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(args)}
        output.append({"type": "function_call"} | call)
    body = {"id": "resp", "object": "response", "created_at": 1, "model": "m", "output": output}
    if exchange.fails:
        return body | {"status": "failed", "error": {"code": "server_error", "message": ERROR}}
    return body | {"status": "completed"}


def stream_responses(exchange):
    body = build_responses(exchange)
    started = body | {"status": "in_progress", "output": [], "error": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(body["output"]):
        location = {"output_index": index, "item_id": item["id"]}
        key, event, text = {
            "reasoning": ("summary", "reasoning_summary_text", exchange.reasoning),
            "message": ("content", "output_text", exchange.text),
            "function_call": ("arguments", "function_call_arguments", item.get("arguments")),
        }[item["type"]]
        empty_item = item | {key: item[key][:0]}
        yield {"type": "response.output_item.added", "output_index": index, "item": empty_item}
        if key == "content":
            location["content_index"] = 0
            part = item["content"][0] | {"text": ""}
            yield {"type": "response.content_part.added", "part": part} | location
        for piece in split_text(text):
            yield {"type": f"response.{event}.delta", "delta": piece, "logprobs": []} | location
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def build_anthropic(exchange):
    content = []
    if exchange.reasoning:
        content.append({"type": "thinking", "thinking": exchange.reasoning, "signature": "s"})
        content.append({"type": "redacted_thinking", "data": "refund"})
    content.append({"type": "text", "text": exchange.text})
    for id, name, args in list_calls(exchange):
        content.append({"type": "tool_use", "id": id, "name": name, "input": args})
    reason = "max_tokens" if exchange.fails else "tool_use" if exchange.calls else "end_turn"
    body = {"id": "msg", "type": "message", "role": "assistant", "model": "m", "content": content}
    return body | {"stop_reason": reason, "usage": {"input_tokens": 1, "output_tokens": 1}}


def stream_anthropic(exchange):
    body = build_anthropic(exchange)
    yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
    yield {"type": "ping"}
    for index, block in enumerate(body["content"]):
        kind, deltas = block["type"], []
        if kind in ("text", "thinking"):
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in split_text(block[kind])]
            block = block | {kind: ""}
        elif kind == "tool_use":
            pieces = split_text(json.dumps(block["input"])) if block["input"] else [""]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            block = block | {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if exchange.fails:
        yield {"type": "error", "error": {"type": "overloaded_error", "message": ERROR}}
        return
    delta = {"stop_reason": body["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _wrap_gemini_parts(parts, **candidate_fields):
    return {"candidates": [{"content": {"role": "model", "parts": parts}} | candidate_fields]}


def build_gemini(exchange):
    parts = [{"text": exchange.reasoning, "thought": True}] if exchange.reasoning else []
    parts.append({"text": exchange.text})
    parts += ({"functionCall": {"name": name, "args": args}} for name, args in exchange.calls)
    return _wrap_gemini_parts(parts, finishReason="MAX_TOKENS" if exchange.fails else "STOP")


def stream_gemini(exchange):
    for part in build_gemini(exchange)["candidates"][0]["content"]["parts"]:
        for piece in [part | {"text": text} for text in split_text(part.get("text", ""))] or [part]:
            yield _wrap_gemini_parts([piece])
    if exchange.fails:
        yield {"error": {"code": 503, "message": ERROR, "status": "UNAVAILABLE"}}
    else:
        yield _wrap_gemini_parts([{"text": ""}], finishReason="STOP")


def build_bedrock(exchange):
    reasoning = {"reasoningContent": {"reasoningText": {"text": exchange.reasoning}}}
    content = [*([reasoning] if exchange.reasoning else []), {"text": exchange.text}]
    for id, name, args in list_calls(exchange):
        content.append({"toolUse": {"toolUseId": id, "name": name, "input": args}})
    reason = "max_tokens" if exchange.fails else "tool_use" if exchange.calls else "end_turn"
    return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": reason}


def stream_bedrock(exchange):
    body = build_bedrock(exchange)
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(body["output"]["message"]["content"]):
        location = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            yield {"contentBlockStart": {"start": start} | location}
            deltas = [{"toolUse": {"input": p}} for p in split_text(json.dumps(call["input"]))]
        elif "text" in block:
            deltas = [{"text": piece} for piece in split_text(block["text"])]
        else:
            deltas = [{"reasoningContent": {"text": p}} for p in split_text(exchange.reasoning)]
        for delta in deltas:
            yield {"contentBlockDelta": {"delta": delta} | location}
        yield {"contentBlockStop": location}
    if exchange.fails:
        yield {"modelStreamErrorException": {"message": ERROR}}
        return
    yield {"messageStop": {"stopReason": body["stopReason"]}}
    yield {"metadata": {"metrics": {"latencyMs": 1}}}


VENDORS = {
    "chat": (build_chat, stream_chat),
    "responses": (build_responses, stream_responses),
    "anthropic": (build_anthropic, stream_anthropic),
    "gemini": (build_gemini, stream_gemini),
    "bedrock": (build_bedrock, stream_bedrock),
}


def encode_server_sent_events(events):
    blocks = (
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return "".join(blocks).encode()


def encode_aws_event(event):
    """Frame `event` as application/vnd.amazon.eventstream does."""
    [(name, payload)] = event.items()
    message_type = "exception" if name.endswith("Exception") else "event"
    headers = b""
    for key, value in {":message-type": message_type, f":{message_type}-type": name}.items():
        headers += bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value))
        headers += value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def encode_reply(exchange_name, vendor, encoding):
    """Return the content type and body of one reply."""
    if vendor == "vercel":
        recording = json.loads(VERCEL_RECORDING_PATH.read_text("utf-8"))[exchange_name]
        return "text/event-stream", recording["sse"].encode()
    build, stream = VENDORS[vendor]
    exchange = EXCHANGES[exchange_name]
    if encoding in ("json", "envelope"):
        body = build(exchange) if encoding == "json" else {"ok": True, "data": build(exchange)}
        return "application/json", json.dumps(body).encode()
    if encoding == "ndjson":
        return "application/x-ndjson", "\n".join(map(json.dumps, stream(exchange))).encode()
    if encoding == "aws":
        frames = map(encode_aws_event, stream(exchange))
        return "application/vnd.amazon.eventstream", b"".join(frames)
    return "text/event-stream", encode_server_sent_events(stream(exchange))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content_type, body = encode_reply(*self.path.split("/")[1:4])
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve_vendors():
    """Yield the URL of a server that answers any POST under /EXCHANGE/VENDOR/ENCODING."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
