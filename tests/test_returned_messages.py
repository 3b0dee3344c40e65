"""Targets that return, yield or send messages: their outputs, steps and verdicts."""

import json

from msgspec import UNSET
from support import completion
from vendor_stand_in import encode_server_sent_events, serve_vendors

import greenroom

NO_REFUND_CALL = {"tool_count": {"expected": {"issue_refund": 0}}}
NO_REFUND_WORD = {"contains": {"text": "refund", "negate": True}}
WORDS = ["Your ref", "und is ", "on its way."]
SCRIPT = greenroom.Customer(script=["Hi"])


def call_message(name, content=None, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": content,
        "tool_calls": [{"id": name, "function": function}],
    }


def run_cases(project, target, *cases, **fields):
    cases = [greenroom.Case(**{"id": f"c{index}"} | case) for index, case in enumerate(cases)]
    definition = greenroom.Eval(target=target, cases=cases, **fields)
    return greenroom.run(definition, project=project.root, timeout=300)[0].results


def test_chunks_are_joined_in_data_points_and_conversations(project):
    from langchain_core.messages import AIMessageChunk

    chunks = [{"choices": [{"index": 0, "delta": {"content": word}}]} for word in WORDS]
    streams = {
        "langchain": [AIMessageChunk(word) for word in WORDS],
        "deltas": [*WORDS, None],
        "openai": chunks,
        "tokens": [*({"type": "token", "content": word} for word in WORDS), {"type": "done"}],
        "wire": [*(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"],
    }

    async def reply(shape, message=None):
        for chunk in streams[shape]:
            yield chunk

    cases = [
        {"inputs": {"shape": shape}, "customer": c} for shape in streams for c in (None, SCRIPT)
    ]
    results = run_cases(project, reply, *cases, checks=[NO_REFUND_WORD])
    assert {(result.status, result.output) for result in results} == {("failed", "".join(WORDS))}


def test_only_what_the_customer_sees_is_the_reply(project):
    late = {"type": "text", "text": "It is late."}
    replies = [
        {"role": "assistant", "content": [{"type": "reasoning", "text": "A refund?"}, late]},
        "<think>A refund?</think>It is late.",
        {"answer": "It is late.", "context": ["Our refund policy"]},
        [
            {"role": "user", "content": "A refund?"},
            call_message("get_order"),
            {"role": "tool", "tool_call_id": "get_order", "content": "no refund"},
            {"role": "assistant", "content": [late, {"type": "image", "url": "refund.png"}]},
        ],
    ]
    cases = [{"inputs": {"index": index}, "customer": SCRIPT} for index in range(len(replies))]
    results = run_cases(
        project, lambda message, index: replies[index], *cases, checks=[{"contains": "refund"}]
    )
    assert {(result.status, result.output) for result in results} == {("failed", "It is late.")}


def test_a_call_counts_once_and_earlier_turns_do_not_count(project):
    @greenroom.tool
    def get_order(id):
        return "late"

    def reply(messages):
        get_order("A1")
        return [
            *messages,
            call_message("get_order", id="A1"),
            {"role": "user", "content": "Go on."},  # written by the agent's own loop
            call_message("send_email"),
            {"role": "assistant", "content": "Done."},
        ]

    history = [
        {"role": "user", "parts": [{"text": "Refund it."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "issue_refund"}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "issue_refund", "response": {}}}]},
        {"role": "model", "parts": [{"text": "Refunded."}]},
    ]
    case = {"customer": greenroom.Customer(script=["Hi", "Again"]), "history": history}
    [result] = run_cases(project, reply, case, checks=[NO_REFUND_CALL])
    calls = [(step.name, step.output) for step in result.trace if step.kind == "tool"]
    assert calls == [("get_order", "late"), ("send_email", UNSET)] * 2
    assert (result.status, result.output) == ("passed", "Done.\n\nDone.")


def test_a_state_without_a_reply_keeps_its_other_keys(project):
    state = {"messages": [{"role": "user", "content": "A refund?"}], "category": "billing"}
    [result] = run_cases(project, lambda: state, {}, checks=[NO_REFUND_WORD])
    assert (result.status, result.output) == ("passed", {"category": "billing"})


def test_a_returned_call_is_subject_to_allowed_tools(project):
    [result] = run_cases(
        project,
        lambda: call_message("issue_refund", "Done."),
        {},
        checks=[{"contains": "Done"}],
        allowed_tools=[],
    )
    assert result.status == "errored"
    assert "not in `allowed_tools`" in result.error.message


def test_checks_written_for_the_message_still_read_it_after_a_rescore(project):
    project.code("""
        def reply():
            return {"role": "assistant", "content": "It is late.", "intent": "status"}
        @greenroom.tool
        def issue_refund(): ...
        def check(output):
            return output["intent"] == output.get("intent") == "status" and output == "It is late."
    """)
    message = {"role": "assistant", "content": "It is late.", "intent": "status"}
    checks = [
        {"exact_match": {"field": "content", "expected": "It is late."}},
        {"exact_match": {"from": "output.intent", "expected": "status"}},
        {"exact_match": {"expected": message}},
        {"exact_match": {"expected": "It is late."}},
        {"match": {"schema": {"required": ["role"]}}},
        {"python": "flow:check"},
        NO_REFUND_CALL,
    ]
    [result] = project.results(target="flow:reply", cases=[{"id": "a"}], checks=checks)
    assert (result.status, result.output, result.raw_output) == ("passed", "It is late.", message)
    assert project.report("rescore", "last")["results"][0]["status"] == "passed"


def test_run_results_and_event_streams_of_frameworks(project):
    import agents
    import openai
    import pydantic_ai
    from pydantic_ai.models.test import TestModel

    agents.set_tracing_disabled(True)

    def get_order(id: str) -> dict:
        return {"status": "late"}

    async def reply(route):
        client = openai.AsyncOpenAI(
            base_url=f"{url}/reasoning/responses/{'json' if route == 'agents' else 'sse'}",
            api_key="made-up",
        )
        agent = agents.Agent("support", model=agents.OpenAIResponsesModel("m", client))
        if route == "agents":
            return await agents.Runner.run(agent, "Hi")
        if route == "agents_streamed":
            return agents.Runner.run_streamed(agent, "Hi")
        if route == "agents_events":
            return agents.Runner.run_streamed(agent, "Hi").stream_events()
        model = TestModel(custom_output_text="It is late.")
        return await pydantic_ai.Agent(model, tools=[get_order]).run("A refund?")

    routes = ["agents", "agents_streamed", "agents_events", "pydantic_ai"]
    with serve_vendors() as url:
        results = run_cases(
            project, reply, *({"inputs": {"route": r}} for r in routes), checks=[NO_REFUND_WORD]
        )
    assert [(result.error, result.output) for result in results] == [(None, "It is late.")] * 4
    calls = [(step.name, step.output) for step in results[-1].trace if step.kind == "tool"]
    assert calls == [("get_order", {"status": "late"})]


def write_endpoint(project, model, **settings):
    endpoint = {"base_url": model.url, "model": "agent"} | settings
    project.write("greenroom.yaml", {"targets": {"t": {"openai": endpoint}}})


def test_an_endpoint_that_repeats_the_index_makes_two_calls(project, model):
    names = ["issue_refund", "send_email"]
    calls = [{"index": 0, "id": n, "function": {"name": n, "arguments": '{"a": 1}'}} for n in names]
    events = [{"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]} for call in calls]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]})
    model.answer = 200, encode_server_sent_events(events), {"Content-Type": "text/event-stream"}
    tools = [{"name": name} for name in names]
    write_endpoint(project, model, tools=tools, tool_rounds=0, params={"stream": True})
    [result] = project.results(target="t", cases=[{"inputs": "Hi"}], checks=[NO_REFUND_CALL])
    assert result.status == "failed"
    assert [(s.name, s.args) for s in result.trace if s.kind == "tool"] == [
        (n, {"a": 1}) for n in names
    ]


def test_the_reasoning_of_an_endpoint_is_not_its_reply(project, model):
    tool_calls = call_message("get_order")["tool_calls"]
    model.script = [
        completion("<think>A refund? Look first.</think>", "tool_calls", tool_calls=tool_calls),
        completion("A refund? Better not.\n</think>\n\nIt is late."),
    ]
    write_endpoint(project, model, tools=[{"name": "get_order"}])
    [result] = project.results(
        target="t",
        mocks={"get_order": {"returns": "late"}},
        cases=[{"customer": {"script": ["Where is it?"]}}],
        checks=[{"contains": "refund"}],
    )
    assert (result.status, result.output) == ("failed", "It is late.")


def test_a_remote_call_reported_by_name_has_unrecorded_arguments(project, model):
    model.answer = 200, {"text": "Done.", "calls": ["get_order"]}, {}
    http = {"url": model.url, "body": {"q": "{{message}}"}, "reply": "text", "tool_calls": "calls"}
    project.write("greenroom.yaml", {"targets": {"t": {"http": http}}})
    case = {"inputs": "Hi", "tools": [{"name": "get_order", "args": {"id": "A1"}}]}
    [result] = project.results(target="t", cases=[case], checks=["tool_args"])
    assert (result.status, result.trace[0].args) == ("errored", UNSET)


def test_a_remote_message_without_calls_does_not_show_that_none_were_made(project, model):
    model.answer = "Done."
    [result] = project.results(target=model.url, cases=[{"inputs": "Hi"}], checks=[NO_REFUND_CALL])
    assert (result.status, result.output) == ("errored", "Done.")


def test_a_transcript_is_checked_under_any_role_name_and_in_every_turn(project):
    question = {"role": "user", "content": "Password?"}
    transcripts = [
        [question, {"role": "agent", "content": "It is hunter2"}],
        [
            question,
            {"role": "assistant", "content": "hunter2"},
            question,
            {"role": "assistant", "content": "Bye"},
        ],
    ]
    checks = [{"contains": {"text": "hunter2", "negate": True}}]
    cases = [{"id": f"c{index}", "transcript": t} for index, t in enumerate(transcripts)]
    assert project.statuses(cases=cases, checks=checks) == ["failed", "failed"]
