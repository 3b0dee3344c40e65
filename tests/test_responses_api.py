"""The Responses API as a model and as a target, against a loopback stand-in.

Its requests and responses are validated with the `openai` SDK's types.
"""

import asyncio
import json
from collections.abc import Iterator
from functools import cache

import pytest
from openai.types.responses import Response
from openai.types.responses import response_create_params as params
from pydantic import TypeAdapter
from support import completion, verdicts

import greenroom
from greenroom.spec.errors import ModelError

MODEL = "openai-responses:gpt-5"
REASONING = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Hidden thoughts."}],
    "encrypted_content": "opaque",
}
USAGE = {
    "input_tokens": 100,
    "input_tokens_details": {"cached_tokens": 80, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 5},
    "total_tokens": 110,
}
MOCKS = {"refund": {"returns": {"paid": 5}}}


def build_message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return item | {"content": content} | fields


def build_call(call_id, order_id):
    item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": "refund"}
    return item | {"arguments": json.dumps({"id": order_id})}


def build_response(*items, **fields):
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5"}
    body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": USAGE}
    body |= {"status": "completed", "output": list(items)} | fields
    Response.model_validate(body)
    return 200, body, {}


def build_stream(*items, is_complete=True):
    body = build_response(*items)[1]
    events = [{"type": "response.created", "response": body | {"status": "queued", "output": []}}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    if is_complete:
        events.append({"type": "response.completed", "response": body})
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, text.encode(), {"Content-Type": "text/event-stream"}


@cache
def get_request_adapter(is_streamed):
    streaming, plain = params.ResponseCreateParamsStreaming, params.ResponseCreateParamsNonStreaming
    return TypeAdapter(streaming if is_streamed else plain)


def materialize(value):
    """Consume the iterators through which pydantic validates an `Iterable` lazily."""
    if isinstance(value, dict):
        return {key: materialize(item) for key, item in value.items()}
    return [materialize(item) for item in value] if isinstance(value, list | Iterator) else value


def assert_requests_are_valid(server):
    for path, request in zip(server.paths, server.requests, strict=True):
        if path.endswith("/responses"):
            adapter = get_request_adapter(bool(request.get("stream")))
            # Validation drops unknown keys, so equality shows that there are none.
            assert materialize(adapter.validate_python(request)) == request


def run_endpoint(project, settings, cases, checks, **eval):
    settings = {"model": "gpt-5", "tools": [{"name": "refund"}]} | settings
    project.write("greenroom.yaml", {"targets": {"it": {"openai": settings}}})
    return project.results(target="it", cases=cases, checks=checks, concurrency=1, **eval)


def test_it_is_the_judge_the_customer_and_a_prompt_target(project, model):
    def answer(request):
        output_format = request.get("text", {}).get("format")
        if not output_format:
            return build_response(REASONING, build_message("Your refund is on its way."))
        fields = verdicts({"output_config": {"format": output_format}})
        if "message" in fields:
            fields |= {"message": "I want my money back.", "goal_met": False, "gave_up": False}
        commentary = build_message("Let me look.", phase="commentary")
        return build_response(REASONING, commentary, build_message(json.dumps(fields)))

    model.answer = answer
    settings = {"model": MODEL, "params": {"reasoning_effort": "low", "max_tokens": 900}}
    target = {"prompt": {"text": "Help.", "model": settings}}
    project.write("greenroom.yaml", {"targets": {"it": target}})
    case = {"customer": {"goal": "Get a refund."}, "max_turns": 2}
    [result] = project.results(
        target="it", model=MODEL, checks=[{"criterion": "It is polite."}], cases=[case]
    )
    assert result.status == "passed"
    assert {call.role for call in result.usage} == {"customer", "judge"}
    replies = [s.content for s in result.trace if s.kind == "message" and s.role == "assistant"]
    assert set(replies) == {"Your refund is on its way."}
    assert set(model.paths) == {"/v1/responses"}
    assert all(request["store"] is False for request in model.requests)
    request = next(request for request in model.requests if "text" not in request)
    assert (request["reasoning"], request["max_output_tokens"]) == ({"effort": "low"}, 900)
    assert_requests_are_valid(model)


def test_complete_sends_images_and_returns_only_the_answer(model):
    model.answer = build_response(REASONING, build_message("A mug."))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    messages = [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, image]}]
    assert asyncio.run(greenroom.complete(messages, MODEL)) == "A mug."
    assert_requests_are_valid(model)


@pytest.mark.parametrize(
    ("items", "fields", "expected_error"),
    [
        ([REASONING], {}, "is empty"),
        (
            [build_message("Hal")],
            {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "max_output_tokens",
        ),
        ([build_message("", content=[{"type": "refusal", "refusal": "No."}])], {}, "a refusal"),
        (
            [build_message("Hal")],
            {"status": "failed", "error": {"code": "invalid_prompt", "message": "Bad prompt."}},
            "Bad prompt",
        ),
    ],
)
def test_a_partial_response_is_an_error(model, items, fields, expected_error):
    model.answer = build_response(*items, **fields)
    with pytest.raises(ModelError, match=expected_error):
        asyncio.run(greenroom.complete("Hi", MODEL))


def test_azure_has_one_responses_endpoint_for_all_deployments(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/openai/deployments/d?api-version=1")
    model.answer = build_response(build_message("Hello."))
    assert asyncio.run(greenroom.complete("Hi", MODEL)) == "Hello."
    assert (model.paths, model.headers[0]["api-key"]) == (["/openai/responses?api-version=1"], "k")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_target_gets_its_reasoning_and_mocked_results_back(project, model, is_streamed):
    build = build_stream if is_streamed else build_response
    first_items = [REASONING, build_call("a", 1), build_call("b", 2)]
    answer_items = [REASONING | {"id": "rs_2"}, build_message("Refunded.")]
    model.script = [build(*first_items), build(*answer_items), build(build_message("Bye."))]
    choice = {"type": "function", "function": {"name": "refund"}}
    settings = {"system": "Help.", "params": {"stream": is_streamed, "tool_choice": choice}}
    [result] = run_endpoint(
        project,
        settings | ({"api": "responses"} if is_streamed else {"model": MODEL}),
        [{"customer": {"script": ["Refund both.", "Thanks."]}}],
        [{"tool_count": {"expected": {"refund": 2}}}],
        mocks=MOCKS,
    )
    assert result.status == "passed"
    assert "Hidden" not in repr(result)
    outputs = [
        {"type": "function_call_output", "call_id": call_id, "output": '{"paid": 5}'}
        for call_id in "ab"
    ]
    assert model.requests[-1]["input"] == [
        {"role": "system", "content": "Help."},
        {"role": "user", "content": "Refund both."},
        *first_items,
        *outputs,
        *answer_items,
        {"role": "user", "content": "Thanks."},
    ]
    assert (model.requests[0]["model"], model.requests[0]["tools"][0]["strict"]) == ("gpt-5", False)
    assert [s.cached_input_tokens for s in result.trace if s.kind == "model"] == [80] * 3
    assert_requests_are_valid(model)


def test_a_target_moves_to_responses_when_chat_completions_refuses_its_tools(project, model):
    refusal = 400, {"error": {"message": "Not with tools.", "param": "reasoning_effort"}}, {}
    model.script = [refusal, build_response(build_call("a", 1))]
    model.answer = build_response(build_message("Done."))
    cases = [{"inputs": "one"}, {"inputs": "two"}]
    results = run_endpoint(project, {}, cases, [{"contains": "Done"}], mocks=MOCKS)
    assert [result.status for result in results] == ["passed", "passed"]
    assert model.paths == ["/v1/chat/completions", *["/v1/responses"] * 3]
    model.script, model.answer = [refusal], completion("Done.")
    results = run_endpoint(project, {"api": "chat"}, cases, [{"contains": "Done"}])
    assert [result.status for result in results] == ["errored", "passed"]


def test_provider_run_tools_count_and_unreadable_responses_give_no_pass(project, model):
    action = {"type": "search", "query": "mugs"}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action}
    answer = build_message("Done.")
    unknown = build_response(answer)[1] | {"output": [{"type": "teleport_call"}, answer]}
    model.script = [
        build_response(answer),
        build_response(search, answer),
        (200, unknown, {}),
        build_stream(answer, is_complete=False),
        build_response(REASONING),
        completion("Done."),
    ]
    settings = {"base_url": f"{model.url}/v1/responses", "tools": [{"type": "web_search"}]}
    cases = [{"inputs": str(index)} for index in range(len(model.script))]
    results = run_endpoint(
        project, settings, cases, [{"tool_count": {"expected": {"web_search": 0}}}]
    )
    assert [result.status for result in results] == ["passed", "failed", *["errored"] * 4]
    assert "unobserved" in [step.kind for step in results[2].trace]
    assert set(model.paths) == {"/v1/responses"}
    assert_requests_are_valid(model)
