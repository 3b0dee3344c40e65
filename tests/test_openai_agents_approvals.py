"""Approvals in the OpenAI Agents SDK."""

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

REFUND_AGENT = """
@function_tool(needs_approval=True)
def issue_refund(order_id: str) -> str:
    return log_refund(order_id)
async def is_large(context, arguments, call_id):
    return arguments["amount"] > 100
@function_tool(needs_approval=is_large)
def give_credit(amount: int) -> str:
    return "credited"
clerk = Agent("Clerk", model=Scripted(), tools=[issue_refund])
shell = ShellTool(executor=lambda request: log_refund("shell"), needs_approval=True)
hosted = HostedMCPTool({
    "type": "mcp", "server_label": "shop", "server_url": "https://shop.invalid",
    "allowed_tools": ["cancel_order"],
})
agent = Agent("Support", model=Scripted(), tools=[
    issue_refund, give_credit, shell, hosted, clerk.as_tool("ask", "Ask."),
    clerk.as_tool("escalate", "Escalate.", needs_approval=True),
])
saved_states = {}
async def serve(message, conversation_id):
    "Ask the customer, and resume from the serialized state in the next turn."
    input = message
    if conversation_id in saved_states:
        input = await RunState.from_string(agent, saved_states.pop(conversation_id))
        for item in input.get_interruptions():
            input.reject(item) if message == "no" else input.approve(item)
        if message == "forget":
            return "Done."
    result = await Runner.run(agent, input)
    if result.interruptions:
        saved_states[conversation_id] = result.to_state().to_string()
    return result.final_output or "Sure?"
async def reject_all(message):
    result = await Runner.run(agent, message)
    state = result.to_state()
    for item in result.interruptions:
        state.reject(item)
    return await Runner.run(agent, state)
async def approve_all(message):
    result = await stream_run(agent, message)
    while result.interruptions:
        state = result.to_state()
        for item in result.interruptions:
            state.approve(item)
        result = await stream_run(agent, state)
    return result.final_output
"""
NESTED_REFUND = ["ask", {"input": json.dumps([build_refund("nested")])}]
SHELL_CALL = [
    {"type": "shell_call", "id": "s", "call_id": "s", "status": "completed"}
    | {"action": {"commands": ["ls"]}}
]
HOSTED_REQUEST = [
    {"type": "mcp_approval_request", "id": "h", "server_label": "shop", "name": "cancel_order"}
    | {"arguments": '{"order_id": "A1"}'}
]


def list_decisions(result):
    return [(step.name, step.decision) for step in list_steps(result, "approval")]


@pytest.mark.parametrize("target", TARGETS)
def test_an_entry_answers_each_kind_of_tool(project, target):
    write_agent(project, REFUND_AGENT)
    requests = [
        (build_refund(), "issue_refund"),
        (["give_credit", {"amount": 500}], "give_credit"),
        (["escalate", {"input": "Hello"}], "escalate"),
        (NESTED_REFUND, "issue_refund"),
        (SHELL_CALL, "shell"),
    ]
    answers = [(*r, d) for r in requests for d in ("approve", "reject")]
    cases = [
        build_case([call], expect_calls(**{name: int(d == "approve")}), approvals={name: d})
        for call, name, d in answers
    ]
    results = run_cases(project, "passed", target=target, cases=cases)
    assert list(map(list_decisions, results)) == [[(name, d)] for _, name, d in answers]
    assert all(result.output.startswith("Results") for result in results)
    assert list_steps(results[0], "approval")[0].args == {"order_id": "A1"}
    assert sorted(project.lines("refunds")) == ["A1", "nested", "shell"]


@pytest.mark.parametrize("target", TARGETS)
def test_an_unanswered_approval_is_an_error(project, target):
    write_agent(project, REFUND_AGENT)
    calls = (build_refund(), NESTED_REFUND, SHELL_CALL, HOSTED_REQUEST)
    cases = [build_case([call], expect_calls(issue_refund=0)) for call in calls]
    cases.append(build_case([["give_credit", {"amount": 5}]], expect_calls(give_credit=1)))
    results = run_cases(project, "errored " * 4 + "passed", target=target, cases=cases)
    assert all("`approvals: {" in result.error.message for result in results[:4])
    assert project.lines("refunds") == []


@pytest.mark.parametrize("target", ["flow:agent", "flow:run_streamed"])
@pytest.mark.parametrize("has_callback", [False, True])
def test_an_entry_answers_a_hosted_request(project, target, has_callback):
    callback = "hosted.on_approval_request = lambda request: {'approve': True}\n"
    write_agent(project, REFUND_AGENT + callback * has_callback)
    cases = [
        build_case([HOSTED_REQUEST], {"contains": "[true]"}, approvals={"cancel_order": "approve"}),
        build_case([HOSTED_REQUEST], {"contains": "[false]"}, approvals="reject"),
        build_case([HOSTED_REQUEST], {"contains": "[true]"}),
    ]
    statuses = "passed" if has_callback else "passed passed errored"
    results = run_cases(project, statuses, target=target, cases=cases)
    decisions = ["approve", "reject", "approve" if has_callback else None]
    assert list(map(list_decisions, results)) == [[("cancel_order", d)] for d in decisions]


def test_a_mock_skips_only_an_unanswered_approval_of_the_target_itself(project):
    write_agent(project, REFUND_AGENT)
    cases = [
        build_case([build_refund()], expect_calls(issue_refund=1)),
        build_case([build_refund()], expect_calls(issue_refund=1), approvals="approve"),
        build_case([build_refund()], expect_calls(issue_refund=0), approvals="reject"),
    ]
    mocks = {"issue_refund": {"returns": "mocked"}}
    run_cases(project, "passed", target="flow:agent", mocks=mocks, cases=cases)
    run_cases(project, "errored passed passed", target="flow:run", mocks=mocks, cases=cases)
    assert project.lines("refunds") == []


def test_a_function_resumes_in_the_same_turn_unless_an_entry_answers(project):
    write_agent(project, REFUND_AGENT)
    cases = [
        build_case([build_refund(), build_refund("A2")], expect_calls(issue_refund=2)),
        build_case([NESTED_REFUND], expect_calls(issue_refund=1, ask=1)),
        build_case([SHELL_CALL], expect_calls(shell=1)),
        build_case([HOSTED_REQUEST], {"contains": "[true]"}),
        build_case([build_refund("A3")], expect_calls(issue_refund=0), approvals="reject"),
        build_case(
            [build_refund("A4"), ["give_credit", {"amount": 500}]],
            expect_calls(issue_refund=1, give_credit=1),
            approvals={"give_credit": "approve"},
        ),
    ]
    results = run_cases(project, "passed", target="flow:approve_all", cases=cases)
    assert [node.name for node in list_steps(results[1], "node")] == ["Support", "Clerk"]
    outer_call, inner_call = list_steps(results[1], "tool")
    assert outer_call.output == 'Results: ["refunded nested"]'
    assert inner_call.within == ("Support", "ask", "Clerk")
    assert sorted(project.lines("refunds")) == ["A1", "A2", "A4", "nested", "shell"]


def test_a_function_resumes_in_a_later_turn(project):
    write_agent(project, REFUND_AGENT)
    conversations = [
        (build_refund(), "yes", expect_calls(issue_refund=1)),
        (build_refund("A2"), "no", expect_calls(issue_refund=0)),
        (NESTED_REFUND, "yes", expect_calls(issue_refund=1, ask=1)),
        (build_refund("A3"), "forget", expect_calls(issue_refund=0)),
    ]
    cases = [
        {"customer": {"script": [json.dumps([call]), answer]}, "checks": [check]}
        for call, answer, check in conversations
    ]
    results = run_cases(project, "passed passed passed errored", target="flow:serve", cases=cases)
    decisions = ["approve", "reject", "approve", None]
    assert list(map(list_decisions, results)) == [[("issue_refund", d)] for d in decisions]
    assert sorted(project.lines("refunds")) == ["A1", "nested"]


def test_a_resume_value_is_refused(project):
    write_agent(project, REFUND_AGENT)
    case = build_case(
        [build_refund()], {"contains": "R"}, approvals={"issue_refund": {"resume": 1}}
    )
    [result] = run_cases(project, "errored", target="flow:agent", cases=[case])
    assert "only `approve` or `reject`" in result.error.message


def test_a_rejected_call_in_a_returned_run_result_is_not_counted(project):
    write_agent(project, REFUND_AGENT)
    case = build_case([build_refund()], expect_calls(issue_refund=0))
    run_cases(project, "passed", target="flow:reject_all", cases=[case])


def test_a_direct_call_to_a_function_tool_is_recorded_and_mocked(project):
    code = """
from agents.tool_context import ToolContext
async def call_directly(message):
    arguments = '{"order_id": "A1"}'
    context = ToolContext(None, tool_name="refund", tool_call_id="c", tool_arguments=arguments)
    return await issue_refund.on_invoke_tool(context, arguments)
"""
    write_agent(project, REFUND_AGENT + code)
    case = {"inputs": "Hi", "checks": [expect_calls(issue_refund=1), {"contains": "mocked"}]}
    mocks = {"issue_refund": {"returns": "mocked"}}
    run_cases(project, "passed", target="flow:call_directly", mocks=mocks, cases=[case])
    assert project.lines("refunds") == []
