"""Providers' credentials, errors, schemas and prices, against loopback stand-ins."""

import asyncio
import json
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from repository import Repository
from support import HOSTED, FakeModel, completion, verdicts

import greenroom
from greenroom.models import open_model, weights
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import AuthenticationError, Forbidden, ModelError, QuotaSpent
from greenroom.spec.people import Caller
from greenroom.workspace import connections, drafts
from greenroom.workspace.base import Workspace

POLITE = [{"criterion": "It is polite."}]
SAYS_OK = [{"contains": "ok"}]
NO_DELAY = {"retry-after-ms": "1"}


def complete(model_name=HOSTED, schema=None):
    return asyncio.run(greenroom.complete("Hi", model_name, schema))


def build_anthropic_message(text, stop_reason="end_turn"):
    return 200, {"content": [{"type": "text", "text": text}], "stop_reason": stop_reason}, {}


def build_stream(*deltas, usage=None):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks += [
        {"choices": [{"delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": usage},
    ]
    text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return 200, text.encode(), {"Content-Type": "text/event-stream"}


def build_cases(count, key="inputs"):
    return [{key: f"case {index}"} for index in range(count)]


def run_target(project, target, cases, **eval):
    project.write("greenroom.yaml", {"targets": {"it": target}})
    return project.results(target="it", cases=cases, **({"checks": SAYS_OK} | eval))


def list_statuses(results):
    return [result.status for result in results]


# Credentials


def test_headers_are_sent_and_never_stored_or_shown(project, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    monkeypatch.setenv("GATEWAY", "MARKER-gateway-1")
    monkeypatch.setenv("TENANT", "MARKER-tenant-2")
    headers = {"api-key": "${GATEWAY}", "X-Tenant": "id=${TENANT}"}
    project.write("greenroom.yaml", {"models": {"judge": {"model": HOSTED, "headers": headers}}})
    project.eval(checks=POLITE, cases=build_cases(2, "output"), concurrency=1)
    model.script = [
        lambda request: verdicts(request, reason=str(model.headers[-1])),
        lambda _: (400, {"error": str(model.headers[-1])}, {}),
    ]
    output = project.cli("run", "--json", status=3).stdout
    sent = model.headers[0]
    assert (sent["api-key"], sent["X-Tenant"]) == ("MARKER-gateway-1", "id=MARKER-tenant-2")
    assert sent["Authorization"] is None
    stored = b"".join(p.read_bytes() for p in project.root.rglob("*") if p.is_file())
    assert "X-Tenant" in output and "MARKER" not in output and b"MARKER" not in stored


def test_only_a_header_that_is_no_credential_changes_the_cache_key(model):
    def get_identity(**headers):
        return open_model(ModelConfig(model=HOSTED, headers=headers)).identity

    assert get_identity(Authorization="one") == get_identity() != get_identity(route="b")


def test_account_variables_go_only_to_the_environments_server(project, model, monkeypatch):
    for name in ("OPENAI_PROJECT_ID", "OPENAI_ORG_ID", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, name.lower())
    model.script = ["ok", build_anthropic_message("ok", "stop_sequence")]
    assert (complete(), complete("anthropic:c")) == ("ok", "ok")
    openai, anthropic = model.headers
    assert openai["OpenAI-Project"] == "openai_project_id"
    assert openai["OpenAI-Organization"] == "openai_org_id"
    assert anthropic["Authorization"] == "Bearer anthropic_auth_token"
    assert openai["Authorization"] is anthropic["x-api-key"] is None
    with FakeModel() as other:
        other.script = [build_anthropic_message("ok")]
        target = {
            "prompt": {"text": "Hi", "model": {"model": "anthropic:c", "base_url": other.url}}
        }
        models = {"judge": {"model": HOSTED, "base_url": other.url}}
        project.write("greenroom.yaml", {"targets": {"it": target}, "models": models})
        assert project.statuses(target="it", checks=POLITE, cases=build_cases(1)) == ["passed"]
    assert not any("_id" in str(headers) or "_token" in str(headers) for headers in other.headers)


def test_a_commands_token_is_shared_refreshed_and_redacted(project, model):
    project.write(
        "print_token.py",
        """
        print("x", file=open("token_calls", "a"), flush=True)
        print(f"MARKER-token-{len(open('token_calls').readlines())}")
        """,
    )

    def answer(request):
        authorization = model.headers[-1]["Authorization"]
        has_expired = len(model.requests) > 2 and authorization.endswith("1")
        return (401, {}, {}) if has_expired else verdicts(request, reason=authorization)

    model.answer = answer
    judge = {"model": HOSTED, "api_key_command": [sys.executable, "print_token.py"]}
    project.write("greenroom.yaml", {"models": {"judge": judge}})
    results = project.results(checks=POLITE, cases=build_cases(4, "output"), concurrency=1)
    assert list_statuses(results) == ["passed"] * 4
    assert [headers["Authorization"][-1] for headers in model.headers] == list("11122")
    assert "MARKER" not in repr(results)
    project.write("print_token.py", "raise SystemExit(2)")
    run = project.run(cache=False)
    assert run.state == "stopped" and "exited with status 2" in run.note


@pytest.mark.parametrize("role", ["judge", "customer", "prompt", "openai"])
def test_a_wrong_key_stops_the_run(project, model, monkeypatch, role):
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    model.answer = 401, {"error": {"message": "Incorrect API key."}}, {}
    targets = {"prompt": {"prompt": {"text": "Hi", "model": HOSTED}}, "openai": {"openai": "m"}}
    project.write("greenroom.yaml", {"targets": targets})
    project.code("def reply(message): return 'ok'")
    customers = [{"customer": {"goal": f"Goal {index}."}} for index in range(3)]
    evals = {
        "judge": {"checks": POLITE, "cases": build_cases(3, "output")},
        "customer": {"target": "flow:reply", "checks": SAYS_OK, "cases": customers},
    }
    project.eval(**evals.get(role, {"target": role, "checks": SAYS_OK, "cases": build_cases(3)}))
    run = project.run(model=HOSTED, concurrency=1)
    assert list_statuses(run.results) == ["errored", "skipped", "skipped"]
    assert (run.state, len(model.requests)) == ("stopped", 1)
    assert run.note.count("OPENAI_API_KEY") == 1


def test_one_cases_own_rejected_credential_does_not_stop_the_run(project, model):
    model.script, model.answer = [(401, {}, {})], "ok"
    target = {"openai": {"model": "m", "headers": {"Authorization": "Bearer {{message}}"}}}
    results = run_target(project, target, build_cases(2), concurrency=1)
    assert list_statuses(results) == ["errored", "passed"]


def test_a_proposer_cannot_run_a_releases_own_token_command(tmp_path, model):
    repository = Repository(tmp_path)
    repository.git("branch", "draft")
    marker_path = tmp_path / "has_run"
    command = [sys.executable, "-c", f"open({str(marker_path)!r}, 'w'); print('token')"]
    with repository.on("draft"):
        assistant = {"model": HOSTED, "api_key_command": command}
        repository.write("greenroom.yaml", {"models": {"assistant": assistant}})
    workspace = Workspace(repository.root, "draft", Caller("Pat", "propose"))
    with workspace, pytest.raises(Forbidden, match="api_key_command"):
        drafts.draft_cases(workspace, drafts.Material(about="Refunds."))
    assert not marker_path.exists()


def test_a_models_credentials_follow_it_to_another_api_but_not_to_another_server(tmp_path):
    repository = Repository(tmp_path)
    settings = {"base_url": "http://localhost:1", "api_key_command": "login", "headers": {"X": "y"}}
    repository.write("greenroom.yaml", {"models": {"judge": {"model": "openai:a"} | settings}})

    def connect_judge(**arguments):
        with Workspace(repository.root) as workspace:
            connections.connect_model(workspace, "judge", "openai-responses:a", **arguments)
        return json.loads((repository.root / "greenroom.yaml").read_text())["models"]["judge"]

    assert connect_judge(keep_server=True) == {"model": "openai-responses:a"} | settings
    assert connect_judge(base_url="http://localhost:2").keys() == {"model", "base_url"}


# Retries


def build_gemini_error(code, *details):
    return code, [{"error": {"code": code, "message": "…", "details": list(details)}}], {}


def test_geminis_retry_delay_is_awaited(model):
    model.script, model.answer = [build_gemini_error(429, {"retryDelay": "0.9s"})], "ok"
    start_time = time.monotonic()
    assert complete() == "ok"
    assert time.monotonic() - start_time >= 0.9


@pytest.mark.parametrize(
    "response",
    [
        (402, {"error": {"code": 402}}, {"Retry-After": "0.01"}),
        (200, {"error": {"code": 502, "message": "Upstream failed."}}, NO_DELAY),
        (200, {"choices": [{"message": {"content": "o"}, "error": {"code": 429}}]}, NO_DELAY),
        (200, {"type": "error", "error": {"type": "overloaded_error"}}, NO_DELAY),
    ],
)
def test_a_transient_error_is_retried(model, response):
    model.script, model.answer = [response], "ok"
    assert complete() == "ok"


@pytest.mark.parametrize(
    ("response", "error_type"),
    [
        ((402, {}, {}), QuotaSpent),
        ((200, {"error": {"code": 402}}, {}), QuotaSpent),
        (build_gemini_error(429, {"violations": [{"quotaId": "RequestsPerDay"}]}), QuotaSpent),
        (build_gemini_error(400, {"reason": "API_KEY_INVALID"}), AuthenticationError),
        ((200, {"error": {"code": 400, "message": "Too long."}}, {}), ModelError),
    ],
)
def test_a_permanent_error_is_not_retried(model, response, error_type):
    model.answer = response
    with pytest.raises(error_type):
        complete()
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("settings", "expected_statuses"),
    [
        ({"model": "m", "base_url": None}, ["passed", "passed", "passed"]),
        ({"model": "m"}, ["passed", "passed", "errored"]),
        ({}, ["errored", "errored", "errored"]),
        ({"retry": True}, ["passed", "passed", "passed"]),
    ],
)
def test_an_endpoint_is_retried_only_where_that_has_no_effects(
    project, model, settings, expected_statuses
):
    errors = {
        "case 0": (429, {}, NO_DELAY),
        "case 1": (200, {"error": {"code": 502}}, {}),
        "case 2": (500, {}, {}),
    }
    model.answer = lambda request: errors.pop(request["messages"][0]["content"], "ok")
    results = run_target(project, {"openai": {"base_url": model.url} | settings}, build_cases(3))
    assert list_statuses(results) == expected_statuses


# Servers that process one request at a time


@pytest.mark.parametrize("role", ["judge", "prompt", "openai"])
def test_time_in_a_servers_queue_is_not_a_timeout(project, model, role):
    lock = threading.Lock()

    def answer(request):
        with lock:
            time.sleep(0.4)
        return verdicts(request) if role == "judge" else "ok"

    model.answer = answer
    if role == "judge":
        results = project.results(
            model=HOSTED, timeout=2, checks=POLITE, cases=build_cases(10, "output")
        )
    else:
        target = {role: {"text": "Hi", "model": HOSTED} if role == "prompt" else "m"}
        results = run_target(project, target, build_cases(10), timeout=2)
    assert list_statuses(results) == ["passed"] * 10
    assert len(model.requests) == 10


def test_a_server_that_refuses_concurrent_requests_gets_fewer(project, model):
    lock = threading.Lock()

    def answer(request):
        if not lock.acquire(blocking=False):
            return 503, {"error": "busy"}, NO_DELAY
        time.sleep(0.1)
        lock.release()
        return verdicts(request)

    model.answer = answer
    statuses = project.statuses(model=HOSTED, checks=POLITE, cases=build_cases(15, "output"))
    assert statuses == ["passed"] * 15


def test_a_request_that_hangs_times_out_while_others_succeed(project, model):
    is_finished = threading.Event()

    def answer(request):
        is_finished.wait(60 if "case 0" in request["messages"][-1]["content"] else 0.05)
        return verdicts(request)

    model.answer = answer
    try:
        results = project.results(
            model=HOSTED, timeout=2, checks=POLITE, cases=build_cases(8, "output")
        )
    finally:
        is_finished.set()
    assert list_statuses(results) == ["errored", *["passed"] * 7]
    assert "within 2 s" in results[0].error.message


# Reasoning


@pytest.mark.parametrize("is_streamed", [False, True])
def test_reasoning_goes_back_with_the_tool_results(project, model, is_streamed):
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    detail = {"type": "reasoning.text", "index": 0}
    reasoning = {
        "reasoning_content": "Let me see.",
        "reasoning_details": [detail | {"text": "Let me see.", "signature": "s"}],
    }
    deltas = [
        {"reasoning_content": "Let me ", "reasoning_details": [detail | {"text": "Let me "}]},
        {"reasoning_content": "see.", "reasoning_details": [detail | {"text": "see."}]},
        {"reasoning_details": [detail | {"signature": "s"}], "tool_calls": [call | {"index": 0}]},
    ]
    whole = completion(None, "tool_calls", tool_calls=[call], **reasoning)
    model.script, model.answer = [build_stream(*deltas) if is_streamed else whole], "ok"
    target = {"openai": {"model": "m", "tools": [{"name": "refund"}]}}
    [result] = run_target(project, target, build_cases(1), mocks={"refund": {"returns": 1}})
    assert (result.status, result.output) == ("passed", "ok")
    expected = {"role": "assistant", "content": None, "tool_calls": [call]} | reasoning
    assert model.requests[1]["messages"][1] == expected


def test_reasoning_is_removed_but_not_a_tag_that_json_quotes(model):
    value = {"quote": "a <think>b</think> c", "other": "</think>"}
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "ok"}]
    model.script = [
        "Hm.</think>ok",
        completion(parts),
        value,
        f"<think>Hm.</think>{json.dumps(value)}",
    ]
    assert (complete(), complete()) == ("ok", "ok")
    assert complete(schema={"type": "object"}) == complete(schema={"type": "object"}) == value


# Schemas


def build_object(required=True, **properties):
    closing = {"required": list(properties), "additionalProperties": False} if required else {}
    return {"type": "object", "properties": properties} | closing


@pytest.mark.parametrize(
    ("schema", "is_strict", "valid", "invalid"),
    [
        (build_object(False, n={"type": "integer"}), False, {}, {"n": "1"}),
        (build_object(n={"type": "object"}), False, {"n": {"a": 1}}, {"n": 1}),
        (build_object(n={"type": "string", "enum": ["a", ""]}), True, {"n": ""}, {"n": "b"}),
        ({"type": "array", "items": {"type": "integer"}}, True, [1], ["a"]),
    ],
)
def test_a_schema_that_openai_or_gemini_refuses_is_adapted_and_validated(
    model, schema, is_strict, valid, invalid
):
    model.script = [{"value": v} if isinstance(v, list) else v for v in (valid, invalid)]
    assert complete(schema=schema) == valid
    with pytest.raises(ModelError, match="does not match the schema"):
        complete(schema=schema)
    sent = model.requests[0]["response_format"]["json_schema"]
    assert (sent["strict"], sent["schema"]["type"]) == (is_strict, "object")
    assert '""' not in json.dumps(sent)


def test_what_anthropic_refuses_in_a_schema_goes_in_the_prompt(model):
    bounded = build_object(False, minimum={"type": "integer", "minimum": 1})
    texts = ('{"minimum": 1}', '{"minimum": 0}', '{"a": 1}')
    model.script = [build_anthropic_message(text) for text in texts]
    assert complete("anthropic:c", bounded) == {"minimum": 1}
    with pytest.raises(ModelError, match="less than the minimum"):
        complete("anthropic:c", bounded)
    assert complete("anthropic:c", {"type": "object"}) == {"a": 1}
    expected = build_object(False, minimum={"type": "integer"}) | {"additionalProperties": False}
    assert model.requests[0]["output_config"]["format"]["schema"] == expected
    assert '"minimum":1' in model.requests[0]["system"]
    assert "output_config" not in model.requests[2]


def test_questions_are_split_until_the_provider_accepts_the_schema(project, model):
    def answer(request):
        property_counts.append(len(request["output_config"]["format"]["schema"]["properties"]))
        if property_counts[-1] > 16:
            return 400, {"error": {"message": "The compiled grammar is too large."}}, {}
        lines = request["messages"][0]["content"].splitlines()
        questions = [line for line in lines if line.startswith("Question")]
        answers = {f"answer_{n}": "rule 13" not in line for n, line in enumerate(questions, 1)}
        return build_anthropic_message(json.dumps(verdicts(request, **answers)))

    property_counts, model.answer = [], answer
    checks = [{"criterion": f"It follows rule {index}."} for index in range(20)]
    [result] = project.results(model="anthropic:c", checks=checks, cases=[{"output": "Hi"}])
    assert [score.passed for score in result.scores] == [index != 13 for index in range(20)]
    assert max(property_counts) <= 30


# Prices


def test_cached_tokens_and_bedrock_ids_have_their_list_prices(project):
    from genai_prices import Usage, calc_price

    sonnet = "claude-sonnet-4-5-20250929"
    bedrock_id = f"us.anthropic.{sonnet}-v1:0"
    listings = {
        "gpt-5": ("gpt-5", "openai"),
        sonnet: (sonnet, "anthropic"),
        bedrock_id: (bedrock_id, "aws"),
        f"bedrock/converse/{bedrock_id}": (bedrock_id, "aws"),
        f"arn:aws:bedrock:us-east-1:1:inference-profile/{bedrock_id}": (bedrock_id, "aws"),
        "bedrock:amazon.nova-pro-v1:0": ("amazon.nova-pro-v1:0", "aws"),
    }
    project.code(
        """
        def main(name):
            greenroom.record_usage(
                name, 100_000, 100, cached_input_tokens=90_000, cache_write_tokens=5_000
            )
            return "ok"
        """
    )
    own_price = {"input": 10, "output": 0, "cached_input": 1}
    project.write("greenroom.yaml", {"prices": {"own": own_price}})
    cases = [{"inputs": name} for name in (*listings, "own")]
    results = project.results(target="flow:main", checks=SAYS_OK, cases=cases)
    usage = Usage(
        input_tokens=100_000, output_tokens=100, cache_read_tokens=90_000, cache_write_tokens=5_000
    )
    expected = [
        calc_price(usage, name, provider_id=id).total_price for name, id in listings.values()
    ]
    costs = [result.trace[0].cost for result in results]
    assert costs == pytest.approx([*map(float, expected), 0.19])


def test_frameworks_report_their_cached_tokens(project, model, monkeypatch):
    project.code(
        """
        import agents, pydantic_ai
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage

        agents.set_tracing_disabled(True)
        agents.set_default_openai_api("chat_completions")
        sdk_agent = agents.Agent(name="a", model="gpt-4o")
        pydantic_agent = pydantic_ai.Agent("openai-chat:gpt-4o")

        async def main(framework):
            if framework == "agents":
                return (await agents.Runner.run(sdk_agent, "Hi")).final_output
            if framework == "pydantic":
                return (await pydantic_agent.run("Hi")).output
            usage = {"input_tokens": 1000, "output_tokens": 0, "total_tokens": 1000}
            message = AIMessage(
                "ok",
                usage_metadata=usage | {"input_token_details": {"cache_read": 800}},
                response_metadata={"model_name": "gpt-4o"},
            )
            return (await GenericFakeChatModel(messages=iter([message])).ainvoke("Hi")).content
        """
    )
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": "ok"},
    }
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "total_tokens": 1000}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "gpt-4o"}
    body |= {
        "choices": [choice],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": 800}},
    }
    model.answer = 200, body, {"Content-Type": "application/json"}
    cases = [{"inputs": framework} for framework in ("agents", "pydantic", "langchain")]
    results = project.results(target="flow:main", checks=SAYS_OK, cases=cases)
    costs = [[step.cost for step in result.trace if step.kind == "model"] for result in results]
    assert costs == [[0.0015]] * 3


def test_an_imported_span_has_its_cached_tokens(project):
    values = {
        "gen_ai.operation.name": {"stringValue": "chat"},
        "gen_ai.request.model": {"stringValue": "gpt-4o"},
        "gen_ai.usage.input_tokens": {"intValue": "1000"},
        "gen_ai.usage.cache_read.input_tokens": {"intValue": "800"},
    }
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat"}
    span["attributes"] = [{"key": key, "value": value} for key, value in values.items()]
    project.write("spans.json", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    project.cli("import", "traces", "spans.json")
    assert '"cached_input_tokens":800' in json.dumps(
        project.json("traces", "a" * 32), separators=(",", ":")
    )


def test_a_stream_asks_for_usage_and_a_reported_cost_is_kept(project, model):
    counts = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    usages = [
        counts | {"prompt_tokens_details": {"cached_tokens": 1_000_000}},
        counts | {"cost": 0.5},
        counts | {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
    ]
    refusal = 422, {"detail": "Extra inputs are not permitted: stream_options"}, {}
    model.script = [*(build_stream({"content": "ok"}, usage=usage) for usage in usages), refusal]
    model.answer = build_stream({"content": "ok"})
    target = {"openai": {"model": "gpt-4o", "params": {"stream": True}}}
    results = run_target(project, target, build_cases(5), concurrency=1)
    assert [result.trace[0].cost for result in results] == [1.25, 0.5, 2.5, None, None]
    options = [request.get("stream_options") for request in model.requests]
    assert options == [*[{"include_usage": True}] * 4, None, None]


def test_a_judges_reported_cost_replaces_the_list_price(project, model):
    def answer(request):
        status, body, headers = completion(json.dumps(verdicts(request)))
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "cost": 0.25}
        return status, body | {"model": "gpt-4o", "usage": usage}, headers

    model.answer = answer
    [result] = project.results(model=HOSTED, checks=POLITE, cases=[{"output": "Hi"}])
    assert (result.usage[0].cost, result.usage[0].list_price) == (0.25, False)


# The embedded model's weights, which are neither downloaded nor loaded here


def test_the_weights_revision_is_pinned_and_in_the_cache_key(monkeypatch, tmp_path):
    import huggingface_hub as hub

    def describe_repository(repo, revision=None):
        return SimpleNamespace(
            sha=revision or "f" * 40, siblings=[SimpleNamespace(rfilename="m.gguf")]
        )

    def download_file(repo, file, revision, local_dir):
        (local_dir / file).write_text(revision)

    monkeypatch.setenv("GREENROOM_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "model_info", describe_repository)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url: SimpleNamespace(size=1))
    monkeypatch.setattr(hub, "hf_hub_download", download_file)
    [(default, revision)] = weights._PINNED_REVISIONS.items()
    identity = open_model("local").identity
    assert weights.fetch_weights(default).read_text() == revision
    assert open_model("local").identity == identity
    monkeypatch.setitem(weights._PINNED_REVISIONS, default, "b" * 40)
    assert open_model("local").identity != identity
    assert weights.fetch_weights(default).read_text() == "b" * 40
    assert weights.fetch_weights(f"owner/name@{'c' * 40}").read_text() == "c" * 40

    unpinned_path = weights.fetch_weights("owner/name")
    identity = open_model("local:owner/name").identity
    assert open_model("local:owner/name").identity == identity
    unpinned_path.write_text("newer weights")
    assert open_model("local:owner/name").identity != identity
