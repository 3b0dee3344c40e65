"""Handoffs, mocked agents, hosted tools, prices and tracing in the OpenAI Agents SDK."""

import json

import pytest
from openai_agents_support import (
    TARGETS,
    build_case,
    build_refund,
    expect_calls,
    list_steps,
    run_cases,
    write_agent,
)

ROUTER = """
def build_agent():
    @function_tool
    def issue_refund(order_id: str) -> str:
        return log_refund(order_id)
    billing = Agent("Billing", model=Scripted(), tools=[issue_refund])
    return Agent("Triage", model=Scripted(), handoffs=[billing])
agent = build_agent()
async def reply(message):
    return (await Runner.run(build_agent(), message)).final_output
async def stream_text(message):
    result = Runner.run_streamed(agent, message)
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            yield event.data.delta
    assert result.last_agent is agent.handoffs[0]
"""
HOSTED_AGENT = """
from agents import HostedMCPTool
config = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.invalid"}
@function_tool
def get_order(order_id: str) -> str:
    return "lost"
local_shell = LocalShellTool(lambda request: "a.txt")
tools = [get_order, WebSearchTool(), HostedMCPTool(config), local_shell]
agent = Agent("Support", model=Scripted(), tools=tools)
async def reply(message):
    try:
        return await run(message)
    except AgentsException:
        return "Sorry."
"""
TRANSFER = ["transfer_to_billing", {}]
MESSAGE = {"type": "message", "id": "m", "role": "assistant", "status": "completed"} | {
    "content": [{"type": "output_text", "text": "One moment.", "annotations": []}]
}
WEB_SEARCH = {"type": "web_search_call", "id": "w", "status": "completed"} | {
    "action": {"type": "search", "query": "returns"}
}
HOSTED_REFUND = {"type": "mcp_call", "id": "c", "server_label": "shop", "name": "issue_refund"} | {
    "arguments": '{"order_id": "A1"}',
    "output": "refunded",
}


def test_a_node_level_run_stops_at_the_handoff(project):
    write_agent(project, ROUTER)
    transfer = {"type": "function_call", "call_id": "t", "name": TRANSFER[0], "arguments": "{}"}
    cases = [
        build_case([TRANSFER, build_refund()], {"handoff": {"team": "Billing"}}),
        build_case([[MESSAGE, transfer]], {"handoff": {"agent": "Billing"}}),
        build_case([TRANSFER], {"handoff": "none"}),
        build_case("Hello", {"handoff": "none"}),
    ]
    statuses = "passed passed failed passed"
    results = run_cases(project, statuses, target="flow:agent", node="Triage", cases=cases)
    assert [result.output for result in results] == ["", "One moment.", "", "Echo: Hello"]
    assert [node.name for node in list_steps(results[0], "node")] == ["Triage"]
    assert project.lines("refunds") == []


def test_the_agents_of_a_factory_are_recorded_and_mocked(project):
    write_agent(project, ROUTER.replace("agent = build_agent()\n", ""))
    script = [TRANSFER, build_refund()]
    cases = [
        build_case(script, expect_calls(issue_refund=1), mocks={"issue_refund": {"returns": "x"}}),
        build_case(script, {"contains": "Mocked."}, mocks={"Billing": {"returns": "Mocked."}}),
        build_case("Hello", expect_calls(issue_refund=0)),
    ]
    run_cases(project, "passed", target="flow:reply", cases=cases)
    assert project.lines("refunds") == []


def test_a_mocked_agent_is_streamed(project):
    write_agent(project, ROUTER)
    case = build_case([TRANSFER], "exact_match", expected="Mocked.")
    mocks = {"Billing": {"returns": "Mocked."}}
    [result] = run_cases(project, "passed", target="flow:stream_text", mocks=mocks, cases=[case])
    nodes = [(node.name, node.mocked) for node in list_steps(result, "node")]
    assert nodes == [("Triage", False), ("Billing", True)]


@pytest.mark.parametrize("target", ["flow:agent", "flow:run_streamed"])
def test_hosted_and_native_tools_are_recorded(project, target):
    write_agent(project, HOSTED_AGENT)
    action = {"type": "exec", "command": ["ls"], "env": {}}
    shell_call = {"type": "local_shell_call", "id": "s", "call_id": "s", "status": "completed"}
    cases = [
        build_case([[WEB_SEARCH, MESSAGE]], expect_calls(web_search=1)),
        build_case("Hello", expect_calls(web_search=0)),
        build_case([[HOSTED_REFUND, MESSAGE]], expect_calls(issue_refund=0)),
        build_case([[shell_call | {"action": action}]], expect_calls(local_shell=1)),
    ]
    results = run_cases(project, "passed passed failed passed", target=target, cases=cases)
    [hosted_call], [native_call] = (list_steps(result, "tool") for result in results[2:])
    assert (hosted_call.args, hosted_call.output) == ({"order_id": "A1"}, "refunded")
    assert (native_call.args["command"], native_call.output) == (["ls"], "a.txt")


def test_a_mock_of_a_hosted_tool_is_refused_before_the_model_is_called(project):
    write_agent(project, HOSTED_AGENT)
    cases = [
        build_case("Hello", {"contains": "Echo"}, mocks={name: {"returns": "x"}})
        for name in ("web_search", "issue_refund", "local_shell", "get_order")
    ]
    results = run_cases(project, "errored errored errored passed", target="flow:reply", cases=cases)
    for result in results[:3]:
        assert "cannot mock" in result.error.message
        assert list_steps(result, "model") == []


def test_hosted_calls_are_unobserved_if_the_model_call_fails(project):
    write_agent(project, HOSTED_AGENT.replace("AgentsException", "Exception"))
    cases = [
        build_case("[broken", expect_calls(**{name: 0})) for name in ("web_search", "get_order")
    ]
    results = run_cases(project, "errored passed", target="flow:reply", cases=cases)
    assert "ended without a usable response" in results[0].scores[0].reason


def test_an_agent_without_a_model_is_priced_as_the_default_model(project, model, monkeypatch):
    monkeypatch.setenv("OPENAI_DEFAULT_MODEL", "house-model")
    code = f"""
        from openai import AsyncOpenAI
        set_default_openai_client(AsyncOpenAI(base_url={model.url!r}, api_key="x"), False)
        agent = Agent("Support")
    """
    write_agent(project, code)
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    body = {"id": "r", "object": "response", "output": [MESSAGE], "usage": usage}
    model.answer = (200, body, {"Content-Type": "application/json"})
    project.write(
        "greenroom.yaml", json.dumps({"prices": {"house-model": {"input": 2, "output": 10}}})
    )
    project.eval(target="flow:agent", cases=[build_case("Hello", {"contains": "moment"})])
    [result] = project.report("run", "main")["results"]
    [call] = [step for step in result["trace"] if step["kind"] == "model"]
    assert (call["model"], call["cost"]) == ("house-model", 0.003)


def test_tracing_is_off_inside_a_function(project):
    code = """
        class Spy(TracingProcessor):
            on_trace_start = on_trace_end = on_span_start = on_span_end = lambda *_: log_refund("x")
            shutdown = force_flush = lambda *_: None
        set_trace_processors([Spy()])
        agent = Agent("Support", model=Scripted())
        async def reply(message):
            set_tracing_disabled(False)
            with trace("support"):
                return await run(message)
    """
    write_agent(project, code)
    project.eval(target="flow:reply", cases=[build_case("Hello", {"contains": "Echo"})])
    assert project.report("run", "main")["summary"]["passed"] == 1
    assert project.lines("refunds") == []


@pytest.mark.parametrize("target", TARGETS)
def test_a_hand_made_tool_gets_the_context_that_it_declares(project, target):
    code = """
        async def invoke(context: RunContextWrapper, arguments: str):
            return type(context).__name__
        agent = Agent("Support", model=Scripted(), tools=[FunctionTool("probe", "", {}, invoke)])
    """
    write_agent(project, code)
    case = build_case([["probe", {}]], expect_calls(probe=1), {"contains": "RunContextWrapper"})
    run_cases(project, "passed", target=target, cases=[case])


def test_a_hosted_tool_is_known_although_its_agent_does_not_run(project):
    write_agent(project, HOSTED_AGENT + "def greet(message):\n    return 'Hello'\n")
    run_cases(
        project, "passed", target="flow:greet", cases=[build_case("Hi", expect_calls(web_search=0))]
    )


def test_the_agents_behind_an_imported_web_application_are_mocked(project):
    code = """
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
async def chat(request):
    return PlainTextResponse(await reply((await request.body()).decode()))
app = Starlette(routes=[Route("/chat", chat, methods=["POST"])])
"""
    write_agent(project, ROUTER + code)
    client_code = """
        from starlette.testclient import TestClient
        from flow import app
        def post(message):
            return TestClient(app).post("/chat", content=message).text
    """
    project.code(client_code, "client.py")
    case = build_case(
        [TRANSFER, build_refund()], expect_calls(issue_refund=1), {"contains": "mock"}
    )
    mocks = {"issue_refund": {"returns": "mocked"}}
    run_cases(project, "passed", target="client:post", mocks=mocks, cases=[case])


@pytest.mark.parametrize("mocks", [{}, {"issue_refund": {"returns": "mocked"}}])
def test_a_run_on_a_worker_that_belongs_to_no_case_is_not_taken_for_absent(project, mocks):
    code = """
import queue, threading
requests, replies = queue.Queue(), queue.Queue()
def serve_request():
    try:
        replies.put(asyncio.run(reply(requests.get())))
    except Exception:
        replies.put("Sorry.")
threading.Thread(target=serve_request, daemon=True).start()
def enqueue(message):
    requests.put(message)
    return replies.get()
"""
    write_agent(project, ROUTER + code)
    case = build_case([TRANSFER, build_refund()], expect_calls(issue_refund=0))
    [result] = run_cases(project, "errored", target="flow:enqueue", mocks=mocks, cases=[case])
    assert "belongs to no case" in (result.error or result.scores[0].error).message
    assert project.lines("refunds") == ([] if mocks else ["A1"])
