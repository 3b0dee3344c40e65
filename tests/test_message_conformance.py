"""The same exchanges give equal steps by every route, in every vendor's shape."""

import json
from functools import cache
from types import SimpleNamespace

import pytest
from msgspec import UNSET
from vendor_stand_in import EXCHANGES, VENDORS, VERCEL_RECORDING_PATH, list_calls, serve_vendors

import greenroom

QUESTION = "Where is my order?"
MESSAGES = [{"role": "user", "content": QUESTION}]
NO_REFUND = {"tool_count": {"expected": {"issue_refund": 0}}}
SUCCESSFUL = [name for name, exchange in EXCHANGES.items() if not exchange.fails]


@greenroom.tool
def issue_refund(order_id):
    """Makes the tool known to the targets in this module, so that its absence can be checked."""


@pytest.fixture(scope="module")
def url():
    with serve_vendors() as server_url:
        yield server_url


@pytest.fixture(autouse=True)
def _no_aws_discovery(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@cache
def create_client(vendor, base_url):
    server_url = "/".join(base_url.split("/")[:3])
    if vendor in ("chat", "responses", "anthropic") and base_url != server_url:
        # A copy shares the TLS context, which is slow to create.
        return create_client(vendor, server_url).with_options(base_url=base_url)
    if vendor in ("chat", "responses"):
        import openai

        return openai.OpenAI(base_url=base_url, api_key="made-up", max_retries=0)
    if vendor == "anthropic":
        import anthropic

        return anthropic.Anthropic(base_url=base_url, api_key="made-up", max_retries=0)
    if vendor == "gemini":
        from google import genai

        return genai.Client(vertexai=False, api_key="made-up", http_options={"base_url": base_url})
    import boto3

    credentials = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=base_url, **credentials)


def call_sdk(url, exchange, vendor, mode):
    """Return the SDK's response, its `stream`, or its streaming `helper`."""
    encoding = "json" if mode == "response" else "aws" if vendor == "bedrock" else "sse"
    client = create_client(vendor, f"{url}/{exchange}/{vendor}/{encoding}")
    if vendor == "gemini":
        method = "generate_content" if mode == "response" else "generate_content_stream"
        return getattr(client.models, method)(model="m", contents=QUESTION)
    if vendor == "bedrock":
        method = client.converse if mode == "response" else client.converse_stream
        return method(modelId="m", messages=[{"role": "user", "content": [{"text": QUESTION}]}])
    if vendor == "responses":
        resource, arguments = client.responses, {"input": QUESTION}
    else:
        resource = client.chat.completions if vendor == "chat" else client.messages
        arguments = {"messages": MESSAGES, "max_tokens": 9}
    if mode == "helper":
        return resource.stream(model="m", **arguments)
    return resource.create(model="m", stream=mode == "stream", **arguments)


def dump(value):
    return value if isinstance(value, dict) else value.model_dump(mode="json")


def assert_equal_steps(results):
    """Assert that each result, whose id starts with an exchange's name, has that exchange."""
    actual, expected = {}, {}
    for result in results:
        exchange = EXCHANGES[result.case.partition("-")[0]]
        if exchange.fails:
            actual[result.case] = result.status, result.error and result.error.source
            expected[result.case] = "errored", "target"
            continue
        steps = [
            (step.name, step.args, step.output) if step.kind == "tool" else step
            for step in result.trace
            if step.kind not in ("message", "model")
        ]
        actual[result.case] = result.error, result.output, steps
        expected[result.case] = None, exchange.text, [(*call, UNSET) for call in exchange.calls]
    assert actual
    assert actual == expected


def run_python_routes(project, routes, exchanges=EXCHANGES):
    def reply(exchange, route):
        return routes[route](exchange)

    cases = [
        greenroom.Case(id=f"{exchange}-{route}", inputs={"exchange": exchange, "route": route})
        for exchange in exchanges
        for route in routes
    ]
    definition = greenroom.Eval(target=reply, cases=cases, checks=[NO_REFUND])
    [run] = greenroom.run(definition, project=project.root, concurrency=1, timeout=300)
    assert_equal_steps(run.results)
    failed_ids = {result.case for result in run.results if result.status == "failed"}
    assert failed_ids == {f"parallel-{route}" for route in routes}


@pytest.mark.parametrize("vendor", VENDORS)
def test_sdk_objects_dicts_and_generators(project, url, vendor):
    def yield_chunks(exchange, convert):
        stream = call_sdk(url, exchange, vendor, "stream")
        yield from map(convert, stream["stream"] if vendor == "bedrock" else stream)

    routes = {
        "object": lambda exchange: call_sdk(url, exchange, vendor, "response"),
        "dict": lambda exchange: dump(call_sdk(url, exchange, vendor, "response")),
        "envelope": lambda exchange: {"response": call_sdk(url, exchange, vendor, "response")},
        "stream": lambda exchange: call_sdk(url, exchange, vendor, "stream"),
        "generator": lambda exchange: yield_chunks(exchange, lambda chunk: chunk),
        "dict_generator": lambda exchange: yield_chunks(exchange, dump),
        "chunk_list": lambda exchange: list(yield_chunks(exchange, dump)),
    }
    if vendor in ("chat", "responses", "anthropic"):
        routes["helper"] = lambda exchange: call_sdk(url, exchange, vendor, "helper")
    run_python_routes(project, routes)


def build_langchain_chunks(exchange_name):
    from langchain_core.messages import AIMessageChunk

    for chunk in VENDORS["chat"][1](EXCHANGES[exchange_name]):
        if "error" in chunk:
            yield AIMessageChunk("", response_metadata={"finish_reason": "length"})
        for delta in (choice["delta"] for choice in chunk.get("choices", ())):
            fragments = [
                {
                    "index": call["index"],
                    "id": call.get("id"),
                    "name": call["function"].get("name"),
                    "args": call["function"]["arguments"],
                }
                for call in delta.get("tool_calls", ())
            ]
            extras = {"reasoning_content": delta.get("reasoning_content", "")}
            content = delta.get("content", "")
            yield AIMessageChunk(content, tool_call_chunks=fragments, additional_kwargs=extras)


def test_langchain_messages(project):
    from langchain_core.load import dumpd
    from langchain_core.messages import HumanMessage, message_chunk_to_message, message_to_dict

    def add_chunks(exchange):
        first, *others = build_langchain_chunks(exchange)
        return first + others

    def build_message(exchange):
        return message_chunk_to_message(add_chunks(exchange))

    def build_with_blocks(exchange):
        message = build_message(exchange)
        return message.model_copy(update={"content": message.content_blocks})

    routes = {
        "chunks": build_langchain_chunks,
        "chunk_sum": add_chunks,
        "graph_stream": lambda name: (
            (chunk, {"langgraph_node": "agent"}) for chunk in build_langchain_chunks(name)
        ),
        "graph_updates": lambda name: iter([{"agent": {"messages": [build_message(name)]}}]),
        "message": build_message,
        "blocks": build_with_blocks,
        "state": lambda name: {"messages": [HumanMessage(QUESTION), build_message(name)]},
        "model_dump": lambda name: build_message(name).model_dump(),
        "dumpd": lambda name: dumpd(build_message(name)),
        "message_to_dict": lambda name: message_to_dict(build_message(name)),
    }
    run_python_routes(project, routes)


def test_pydantic_ai_messages(project, url):
    from pydantic_ai import direct
    from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    request = ModelRequest.user_text_prompt(QUESTION)

    def create_model(exchange, encoding):
        provider = OpenAIProvider(base_url=f"{url}/{exchange}/chat/{encoding}", api_key="made-up")
        return OpenAIChatModel("m", provider=provider)

    @cache
    def get_response(exchange):
        return direct.model_request_sync(create_model(exchange, "json"), [request])

    async def yield_events(exchange):
        async with direct.model_request_stream(create_model(exchange, "sse"), [request]) as stream:
            async for event in stream:
                yield event

    routes = {
        "response": get_response,
        "json": lambda name: ModelMessagesTypeAdapter.dump_python(
            [request, get_response(name)], mode="json"
        ),
        "events": yield_events,
    }
    run_python_routes(project, routes)


def test_http_bodies_and_streams(project, url):
    routes = [(v, e) for v in VENDORS for e in ("json", "envelope", "sse", "ndjson")]
    http = {"url": url + "/{{exchange}}/{{vendor}}/{{encoding}}", "body": {"q": "{{message}}"}}
    project.write("greenroom.yaml", {"targets": {"agent": {"http": http}}})
    cases = [
        {
            "id": f"{exchange}-{vendor}-{encoding}",
            "inputs": {"exchange": exchange, "vendor": vendor, "encoding": encoding},
        }
        for exchange in EXCHANGES
        for vendor, encoding in [*routes, ("vercel", "sse")]
    ]
    assert_equal_steps(project.results(target="agent", cases=cases, checks=[{"match": "."}]))


@pytest.mark.parametrize("vendor", ["responses", "vercel"])
def test_a_path_to_the_deltas_reads_only_the_reply(project, url, vendor):
    http = {"url": f"{url}/{{{{inputs}}}}/{vendor}/sse", "reply": "delta"}
    project.write("greenroom.yaml", {"targets": {"agent": {"http": http}}})
    cases = [{"id": exchange, "inputs": exchange} for exchange in EXCHANGES]
    assert_equal_steps(project.results(target="agent", cases=cases, checks=[{"match": "."}]))


def list_logged_replies(url, name):
    """Return, by shape, the messages that an application would store for an exchange."""
    exchange = EXCHANGES[name]
    responses = {vendor: dump(call_sdk(url, name, vendor, "response")) for vendor in VENDORS}
    vercel = json.loads(VERCEL_RECORDING_PATH.read_text("utf-8"))[name]
    parts = [{"type": "reasoning", "content": exchange.reasoning}]
    parts.append({"type": "text", "content": exchange.text})
    for id, tool_name, args in list_calls(exchange):
        parts.append({"type": "tool_call", "id": id, "name": tool_name, "arguments": args})
    first_chunk, *other_chunks = build_langchain_chunks(name)
    return {
        "chat": [responses["chat"]["choices"][0]["message"]],
        "responses": responses["responses"]["output"],
        "anthropic": [{"role": "assistant", "content": responses["anthropic"]["content"]}],
        "gemini": [responses["gemini"]["candidates"][0]["content"]],
        "bedrock": [responses["bedrock"]["output"]["message"]],
        "langchain": [(first_chunk + other_chunks).model_dump()],
        "vercel_ui": [vercel["ui_message"]],
        "vercel_model": vercel["model_messages"],
        "opentelemetry": [{"role": "assistant", "parts": parts, "finish_reason": "stop"}],
    }


@pytest.fixture
def logged_replies(url):
    return {
        f"{name}-{shape}": messages
        for name in SUCCESSFUL
        for shape, messages in list_logged_replies(url, name).items()
    }


def test_transcripts(project, logged_replies):
    cases = [{"id": id, "transcript": MESSAGES + reply} for id, reply in logged_replies.items()]
    assert_equal_steps(project.results(cases=cases, checks=[NO_REFUND]))


def assert_imported_steps(project, ids_by_question):
    project.eval(checks=[{"match": "."}])
    results = []
    for result in project.report("score", "main")["results"]:
        steps = [SimpleNamespace(**{"args": UNSET, "output": UNSET} | s) for s in result["trace"]]
        stored_text = json.dumps(result)
        [id] = (id for question, id in ids_by_question.items() if question in stored_text)
        results.append(SimpleNamespace(**result | {"case": id, "trace": steps}))
    assert len(results) == len(ids_by_question)
    assert_equal_steps(results)


def test_chat_logs(project, logged_replies):
    chats = [
        {"id": f"chat{index}", "messages": [{"role": "user", "content": f"<{id}>"}, *reply]}
        for index, (id, reply) in enumerate(logged_replies.items())
    ]
    project.write("chats.jsonl", "\n".join(map(json.dumps, chats)))
    project.cli("import", "conversations", "chats.jsonl")
    assert_imported_steps(project, {f"<{id}>": id for id in logged_replies})


def test_span_attributes(project, logged_replies):
    spans = []
    for index, (id, reply) in enumerate(logged_replies.items(), 1):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps([{"role": "user", "content": f"<{id}>"}]),
            "gen_ai.output.messages": json.dumps(reply),
        }
        pairs = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
        span = {"traceId": f"{index:032x}", "spanId": f"{index:016x}", "name": "chat"}
        times = {"startTimeUnixNano": str(17 * 10**17), "endTimeUnixNano": str(17 * 10**17 + 1)}
        spans.append(span | times | {"attributes": pairs})
    project.write("spans.json", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    project.cli("import", "traces", "spans.json")
    assert_imported_steps(project, {f"<{id}>": id for id in logged_replies})
