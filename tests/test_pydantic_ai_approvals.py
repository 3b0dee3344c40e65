"""Approvals and external calls in Pydantic AI agents."""

import pytest
from pydantic_ai_support import assert_passed, build_cases, list_steps, write_agent

AGENT = """
from pydantic_ai.capabilities import HandleDeferredToolCalls

def declared(amount: int): record_effect("declared"); return "paid"
def wrapped(amount: int): record_effect("wrapped"); return "paid"
def raised(ctx: RunContext, amount: int):
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    record_effect("raised")
    return "paid"
def deferred(amount: int): raise CallDeferred

def build_agent(**options):
    external = ExternalToolset([ToolDefinition(name="external")])
    return Agent(
        model,
        tools=[Tool(declared, requires_approval=True), raised, deferred],
        toolsets=[FunctionToolset([wrapped]).approval_required(), external],
        **options,
    )
pausing = build_agent(output_type=[str, DeferredToolRequests])
plain = build_agent()
handler = HandleDeferredToolCalls(lambda ctx, requests: answer(requests))
handled = build_agent(capabilities=[handler])

def answer(requests, is_approved=True):
    return requests.build_results(
        approvals={call.tool_call_id: is_approved for call in requests.approvals},
        calls={call.tool_call_id: "from the app" for call in requests.calls},
    )

paused = {}
async def chat(message, conversation_id):
    if previous := paused.pop(conversation_id, None):
        results = answer(previous.output, message == "yes")
        result = await pausing.run(
            message_history=previous.all_messages(), deferred_tool_results=results
        )
    else:
        result = await pausing.run(message)
    if isinstance(result.output, str):
        return result.output
    paused[conversation_id] = result
    return "Are you sure?"

async def resume_at_once(message):
    reply = await chat(message, key := object())
    return await chat("yes", key) if key in paused else reply
"""
APPROVED_TOOLS = ("declared", "wrapped", "raised")
EXTERNAL_TOOLS = ("deferred", "external")


def call(tool):
    return f'{tool} {{"amount": 5}}'


def count(tool, expected):
    return {"tool_count": {"expected": {tool: expected}}}


def list_decisions(result):
    return [step.decision for step in list_steps(result, "approval")]


@pytest.mark.parametrize("agent", ["pausing", "plain", "handled"])
def test_an_approved_call_is_one_call_and_a_rejected_call_is_none(project, agent):
    write_agent(project, AGENT)
    cases = [
        {"inputs": call(tool), "approvals": {tool: decision}, "checks": [count(tool, expected)]}
        for tool in APPROVED_TOOLS
        for decision, expected in (("approve", 1), ("reject", 0))
    ]
    results = project.results(target=f"flow:{agent}", cases=cases)
    assert_passed(results)
    assert [list_decisions(result) for result in results] == [["approve"], ["reject"]] * 3
    assert [result.output for result in results] == ["paid", "The tool call was denied."] * 3
    assert sorted(project.lines("effects.txt")) == sorted(APPROVED_TOOLS)


@pytest.mark.parametrize("agent", ["pausing", "plain"])
def test_the_eval_answers_before_a_function_sees_the_request(project, agent):
    write_agent(project, f"{AGENT}agent = {agent}\n")
    answers = {"declared": "approve", "raised": "approve", "external": {"resume": "paid"}}
    cases = [
        case
        for tool in answers
        for case in build_cases(call(tool), checks=[count(tool, 1), {"contains": "paid"}])
    ]
    assert_passed(project.results(target="flow:reply", approvals=answers, cases=cases))


@pytest.mark.parametrize("target", ["pausing", "plain"])
def test_an_unanswered_request_is_an_error_that_names_approvals(project, target):
    write_agent(project, AGENT)
    tools = (*APPROVED_TOOLS, *EXTERNAL_TOOLS)
    cases = [{"inputs": call(tool), "checks": [count(tool, 0)]} for tool in tools]
    for tool, result in zip(
        tools, project.results(target=f"flow:{target}", cases=cases), strict=True
    ):
        assert result.status == "errored"
        assert f"`approvals: {{{tool}:" in result.error.message
        assert not list_steps(result, "tool")
    assert not project.lines("effects.txt")


@pytest.mark.parametrize("agent", ["pausing", "plain"])
def test_a_function_cannot_hide_an_unanswered_request(project, agent):
    write_agent(project, f"{AGENT}agent = {agent}\n")
    cases = [*build_cases(call("declared")), *build_cases(call("raised"))]
    results = project.results(target="flow:reply_safely", checks=[count("raised", 0)], cases=cases)
    assert [result.error and "`approvals" in result.error.message for result in results] == [
        True
    ] * 10


def test_a_mock_does_not_bypass_an_approval(project):
    write_agent(project, AGENT)
    mocks = {tool: {"returns": "mocked"} for tool in APPROVED_TOOLS}
    raising = {"raised": [{"raises": "ApprovalRequired"}, {"returns": "mocked"}]}
    cases = [
        {
            "inputs": call(tool),
            "approvals": decision,
            "mocks": raising,
            "checks": [count(tool, expected), {"contains": text}],
        }
        for tool in APPROVED_TOOLS
        for decision, expected, text in (("approve", 1, "mocked"), ("reject", 0, "denied"))
    ]
    untestable = {"inputs": call("raised"), "approvals": "reject", "checks": [count("raised", 0)]}
    *results, last = project.results(target="flow:pausing", mocks=mocks, cases=[*cases, untestable])
    assert_passed(results)
    assert "raises: ApprovalRequired" in last.error.message
    assert not project.lines("effects.txt")


def test_an_external_call_is_answered_by_a_value_or_a_mock(project):
    write_agent(project, AGENT)
    variants = [
        ({"approvals": {"external": {"resume": {"id": 7}}}}, "external", 1, "{'id': 7}"),
        ({"approvals": {"deferred": {"resume": "done"}}}, "deferred", 1, "done"),
        ({"mocks": {"external": {"returns": "mocked"}}}, "external", 1, "mocked"),
        ({"mocks": {"external": {"raises": "ToolFailed: down"}}}, "external", 1, "down"),
        ({"approvals": "reject"}, "external", 0, "denied"),
    ]
    cases = [
        {"inputs": call(tool), "checks": [count(tool, expected), {"contains": text}], **fields}
        for fields, tool, expected, text in variants
    ]
    results = project.results(target="flow:plain", cases=cases)
    assert_passed(results)
    [step] = list_steps(results[0], "tool")
    assert (step.args, step.output) == ({"amount": 5}, {"id": 7})


def test_an_answer_of_the_wrong_kind_runs_nothing(project):
    write_agent(project, AGENT)
    cases = [
        {"inputs": call("declared"), "approvals": {"declared": {"resume": "no"}}},
        {"inputs": call("external"), "approvals": "approve"},
    ]
    value, approval = project.results(
        target="flow:pausing", checks=[{"contains": "x"}], cases=cases
    )
    assert "not for a value" in value.error.message
    assert "resume: VALUE" in approval.error.message
    assert not project.lines("effects.txt")


@pytest.mark.parametrize("target", ["handled", "resume_at_once"])
def test_the_users_own_code_answers_what_the_eval_does_not(project, target):
    write_agent(project, AGENT)
    tools = (*APPROVED_TOOLS, *EXTERNAL_TOOLS)
    cases = [{"inputs": call(tool), "checks": [count(tool, 1)]} for tool in tools]
    results = project.results(target=f"flow:{target}", cases=cases)
    assert_passed(results)
    assert [result.output for result in results] == ["paid"] * 3 + ["from the app"] * 2
    assert [list_decisions(result) for result in results] == [["approve"]] * 3 + [["resume"]] * 2


def test_a_request_may_be_resumed_in_a_later_turn(project):
    write_agent(project, AGENT)
    cases = [
        {"customer": {"script": [call("raised"), *answers]}, "checks": [count("raised", expected)]}
        for answers, expected in ((["yes"], 1), (["no"], 0), ([], 0))
    ]
    approved, rejected, unanswered = project.results(target="flow:chat", cases=cases)
    assert_passed([approved, rejected])
    assert (list_decisions(approved), list_decisions(rejected)) == (["approve"], ["reject"])
    assert "`approvals" in unanswered.error.message
