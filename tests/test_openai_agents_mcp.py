"""MCP servers in the OpenAI Agents SDK, with a real stdio server."""

import json
import os

import pytest
from openai_agents_support import (
    build_case,
    build_refund,
    expect_calls,
    list_steps,
    run_cases,
    write_agent,
)

SERVER = """
import os, pathlib
from mcp.server import MCPServer
def append_line(file_name, line):
    with pathlib.Path(__file__).with_name(file_name).open("a") as log:
        log.write(f"{line}\\n")
append_line("processes", os.getpid())
server = MCPServer("shop", log_level="CRITICAL")
@server.tool()
def get_order(order_id: str) -> dict:
    if order_id == "missing":
        raise LookupError("no such order")
    return {"status": "lost"}
@server.tool()
def issue_refund(order_id: str) -> str:
    append_line("refunds", order_id)
    return "refunded"
server.run()
"""
AGENT = """
from agents.mcp import MCPServerStdio
def build_server(**options):
    path = os.path.join(os.path.dirname(__file__), "shop_server.py")
    parameters = {"command": sys.executable, "args": [path]}
    return MCPServerStdio(parameters, name="shop", client_session_timeout_seconds=60, **options)
def build_agent(server):
    billing = Agent("Billing", model=Scripted(), mcp_servers=[server])
    check = lambda context, agent, input: GuardrailFunctionOutput(None, "attack" in str(input))
    guardrails = [InputGuardrail(check, "Jailbreak", run_in_parallel=False)]
    return Agent("Triage", model=Scripted(), handoffs=[billing], input_guardrails=guardrails)
agent = build_agent(build_server())
async def reply(message):
    async with build_server() as server:
        if message == "direct":
            await server.call_tool("get_order", {"order_id": "A1"})
            return (await server.call_tool("issue_refund", {"order_id": "A1"})).content[0].text
        return (await stream_run(build_agent(server), message)).final_output
"""
TRANSFER = ["transfer_to_billing", {}]
MOCKS = {"issue_refund": {"returns": {"amount": 25}}}


@pytest.fixture(autouse=True)
def _write_server(project):
    project.write("shop_server.py", SERVER)


def test_the_cases_share_one_server_which_is_closed_at_the_end(project):
    write_agent(project, AGENT)
    lookup = ["get_order", {"order_id": "A1"}]
    is_lost = {"exact_match": {"from": "tools.get_order.status", "expected": "lost"}}
    cases = [
        build_case([TRANSFER, lookup, build_refund()], is_lost, {"contains": "25"}, mocks=MOCKS),
        build_case([TRANSFER, build_refund("real")], expect_calls(issue_refund=0)),
        build_case("attack", {"guardrail": "Jailbreak"}, expect_calls(issue_refund=0)),
        build_case("Hello", expect_calls(issue_refund=0), mocks=MOCKS),
        build_case("Hello", expect_calls(issue_refnud=0)),
        build_case([TRANSFER, build_refund()], is_lost, mocks={"issue_refnud": {"returns": 1}}),
        build_case([TRANSFER, ["get_order", {"order_id": "missing"}]], expect_calls(get_order=1)),
        build_case([TRANSFER, ["issue_refund", {}]], {"contains": "error"}, mocks=MOCKS),
    ]
    statuses = "passed failed passed passed errored errored passed passed"
    results = run_cases(project, statuses, target="flow:agent", cases=cases)
    assert [call.mocked for call in list_steps(results[0], "tool")] == [False, True]
    assert "get_order" in list_steps(results[6], "tool")[0].error
    assert list_steps(results[7], "tool")[0].error == "its arguments were refused"
    assert project.lines("refunds") == ["real"]
    [process_id] = project.lines("processes")
    with pytest.raises(ProcessLookupError):
        os.kill(int(process_id), 0)


def test_a_server_that_the_function_connects_is_recorded_and_mocked(project):
    write_agent(project, AGENT)
    cases = [
        build_case([TRANSFER, build_refund()], expect_calls(issue_refund=1), {"contains": "25"}),
        build_case("direct", expect_calls(issue_refund=1), {"contains": "25"}),
        build_case("attack", {"guardrail": "Jailbreak"}, expect_calls(get_order=0)),
    ]
    run_cases(project, "passed", target="flow:reply", mocks=MOCKS, cases=cases)
    assert project.lines("refunds") == []


@pytest.mark.parametrize(
    "code",
    [
        "agent = build_agent(build_server(require_approval='always'))",
        "agent.handoffs[0].mcp_config['tool_needs_approval'] = lambda *_: True",
    ],
)
def test_approvals_apply_to_the_tools_of_a_server(project, code):
    write_agent(project, f"{AGENT}{code}\n")
    cases = [
        build_case(
            [TRANSFER, build_refund("A1")], expect_calls(issue_refund=1), approvals="approve"
        ),
        build_case(
            [TRANSFER, build_refund("A2")], expect_calls(issue_refund=0), approvals="reject"
        ),
        build_case([TRANSFER, build_refund("A3")], expect_calls(issue_refund=0)),
        build_case([TRANSFER, build_refund("A4")], expect_calls(issue_refund=1), mocks=MOCKS),
    ]
    run_cases(project, "passed passed errored passed", target="flow:agent", cases=cases)
    assert project.lines("refunds") == ["A1"]


def test_a_server_that_only_a_tool_reaches_is_connected_and_mocked(project):
    code = """
server = build_server()
clerk = Agent("Clerk", model=Scripted(), mcp_servers=[server])
@function_tool
async def ask(script: str) -> str:
    return (await Runner.run(clerk, script)).final_output
@function_tool
async def get_order(order_id: str) -> str:
    return (await server.call_tool("get_order", {"order_id": order_id})).content[0].text
agent = Agent("Support", model=Scripted(), tools=[ask, get_order])
"""
    write_agent(project, AGENT + code)
    script = [["ask", {"script": json.dumps([build_refund()])}], ["get_order", {"order_id": "A1"}]]
    case = build_case(script, expect_calls(issue_refund=1, get_order=1), {"contains": "lost"})
    run_cases(project, "passed", target="flow:agent", mocks=MOCKS, cases=[case])
    assert project.lines("refunds") == []


def test_a_server_that_cannot_start_is_named(project):
    write_agent(project, AGENT)
    project.write("shop_server.py", "raise SystemExit(1)")
    case = build_case("Hello", expect_calls(issue_refund=0))
    [result] = run_cases(project, "errored", target="flow:agent", cases=[case])
    assert "cannot connect to the MCP server 'shop'" in result.error.message
