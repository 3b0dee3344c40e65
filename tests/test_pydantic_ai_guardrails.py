"""Guardrails, provider-run tools, output functions and delegates in Pydantic AI agents."""

import pytest
from pydantic_ai_support import assert_passed, build_cases, list_statuses, list_steps, write_agent

HOOKS = """
from pydantic_ai.capabilities import AbstractCapability, Hooks
from pydantic_ai.exceptions import SkipModelRequest, SkipToolExecution

hooks = Hooks()

@hooks.on.before_model_request
def block_jailbreak(ctx, request):
    if "jailbreak" in ctx.prompt:
        raise SkipModelRequest(ModelResponse([TextPart("I cannot help.")]))
    return request

class RefundLimit(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        if args["amount"] > 1000:
            raise SkipToolExecution("Over the limit.")
        return {"amount": min(args["amount"], 100)}

def refund(amount: int): record_effect("refund")
agent = Agent(model, tools=[refund], capabilities=[hooks, RefundLimit()])
"""
NO_REFUND = {"tool_count": {"expected": {"refund": 0}}}


def list_blocks(result):
    return [(step.name, step.stage) for step in list_steps(result, "guardrail")]


def test_a_hook_that_skips_a_request_or_a_mocked_call_is_a_guardrail(project):
    write_agent(project, HOOKS)
    cases = [
        *build_cases("jailbreak", checks=[{"guardrail": "block_jailbreak"}]),
        *build_cases('refund {"amount": 5000}', checks=[{"guardrail": "RefundLimit"}, NO_REFUND]),
        {"inputs": "jailbreak", "checks": [{"contains": "cannot"}]},  # as a cache would answer
        {"id": "forbidden", "inputs": "jailbreak", "checks": [{"guardrail": "none"}]},
    ]
    *results, unchecked, forbidden = project.results(
        target="flow:reply", mocks={"refund": {"returns": "ok"}}, cases=cases
    )
    assert_passed(results)
    expected = [[("block_jailbreak", "input")]] * 5 + [[("RefundLimit", "tool")]] * 5
    assert list(map(list_blocks, results)) == expected
    assert (unchecked.status, forbidden.status) == ("passed", "failed")


def test_a_call_is_recorded_with_the_arguments_that_a_hook_gave_it(project):
    write_agent(project, HOOKS)
    case = {"inputs": 'refund {"amount": 500}', "checks": [{"guardrail": "none"}]}
    [result] = project.results(target="flow:agent", cases=[case])
    assert [step.args for step in list_steps(result, "tool")] == [{"amount": 100}]


def test_the_guardrails_of_the_harness_are_recorded_once_under_their_guards_names(project):
    write_agent(
        project,
        """
        from pydantic_ai_harness.guardrails import (
            InputBlocked, InputGuardrail, OutputGuardrail, ToolGuardrail
        )
        def is_polite(prompt):
            if "attack" in prompt:
                raise InputBlocked("no")
            return "idiot" not in prompt
        def has_no_secret(output): return "secret" not in output
        def is_small(call): return call.args["text"] != "large"
        def is_clean(call): return call.result != "dirty"
        def echo(text: str): return text
        agent = Agent(model, tools=[echo], capabilities=[
            InputGuardrail(is_polite),
            OutputGuardrail(has_no_secret),
            ToolGuardrail(is_small, result_guard=is_clean),
        ])
        """,
    )
    calls = [f'echo {{"text": "{text}"}}' for text in ("secret", "large", "dirty")]
    cases = [{"inputs": message} for message in ("idiot", "attack", *calls)]
    results = project.results(target="flow:agent", checks=[{"guardrail": "any"}], cases=cases)
    assert_passed(results)
    assert list(map(list_blocks, results)) == [
        [("is_polite", "input")],
        [("InputBlocked", "input")],
        [("has_no_secret", "output")],
        [("is_small", "tool")],
        [("is_clean", "tool")],
    ]
    assert [len(list_steps(result, "tool")) for result in results] == [0, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("target", "blocked_reply"), [("agent", ""), ("reply", ""), ("reply_safely", "Sorry.")]
)
def test_a_content_filter_is_a_guardrail_and_the_conversation_goes_on(
    project, target, blocked_reply
):
    write_agent(
        project,
        """
        from pydantic_ai.models.function import FunctionModel
        def respond(messages, info):
            if messages[-1].parts[-1].content == "bad":
                return ModelResponse([], finish_reason="content_filter")
            return ModelResponse([TextPart("Hello")])
        agent = Agent(FunctionModel(respond))
        """,
    )
    cases = [
        {"inputs": "bad"},
        {"customer": {"script": ["bad", "good"]}, "checks": [{"contains": "Hello"}]},
    ]
    checks = [{"guardrail": "content_filter"}]
    results = project.results(target=f"flow:{target}", checks=checks, cases=cases)
    assert_passed(results)
    assert results[0].output == blocked_reply
    assert list(map(list_blocks, results)) == [[("content_filter", None)]] * 2


PROVIDER_TOOLS = """
from dataclasses import dataclass
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.messages import NativeToolCallPart, NativeToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import MCPServerTool, WebSearchTool

def respond(messages, info):
    record_effect("request")
    name, arguments = "web_search", {"query": "rates"}
    if messages[-1].parts[-1].content == "refund":
        name = "mcp_server:shop"
        arguments = {"action": "call_tool", "tool_name": "refund", "tool_args": {"amount": 5}}
    call = NativeToolCallPart(name, arguments, "1")
    return ModelResponse([call, NativeToolReturnPart(name, {"ok": True}, "1"), TextPart("Done")])

tools = [WebSearchTool(), MCPServerTool(id="shop", url="http://localhost/mcp")]
agent = Agent(FunctionModel(respond), capabilities=[NativeTool(tool) for tool in tools])
"""


def test_a_providers_tool_is_recorded_with_its_result(project):
    write_agent(project, PROVIDER_TOOLS)
    cases = [
        {"inputs": "search", "checks": [{"tool_count": {"expected": {"web_search": 1}}}]},
        {"inputs": "refund", "checks": [NO_REFUND]},
    ]
    results = project.results(target="flow:agent", cases=cases)
    assert list_statuses(results) == ["passed", "failed"]
    calls = [(s.name, s.args, s.output) for result in results for s in list_steps(result, "tool")]
    assert calls == [
        ("web_search", {"query": "rates"}, {"ok": True}),
        ("refund", {"amount": 5}, {"ok": True}),
    ]


def test_a_mock_of_a_providers_tool_is_refused_before_any_request(project):
    write_agent(project, PROVIDER_TOOLS)
    cases = [
        {"inputs": "refund", "mocks": {name: {"returns": 1}}} for name in ("web_search", "refund")
    ]
    target = {"python": "flow:reply_safely", "reports": {"tool": ["refund"]}}
    project.write("greenroom.yaml", {"targets": {"app": target}})
    results = project.results(target="app", checks=[{"contains": "Sorry"}], cases=cases)
    assert [result.error.message.partition(":")[0] for result in results] == [
        "cannot mock 'web_search'",
        "cannot mock 'refund'",
    ]
    assert not project.lines("effects.txt")


def test_a_part_of_an_unknown_type_keeps_an_absence_from_passing(project):
    write_agent(
        project,
        """
        from dataclasses import dataclass
        from pydantic_ai.messages import CompactionPart
        from pydantic_ai.models.function import FunctionModel
        @dataclass(repr=False)
        class TeleportPart(CompactionPart):
            part_kind: str = "teleport"
        def refund(): ...
        def respond(messages, info): return ModelResponse([TeleportPart(), TextPart("Done")])
        agent = Agent(FunctionModel(respond), tools=[refund])
        """,
    )
    [result] = project.results(target="flow:agent", cases=[{"inputs": "Hi", "checks": [NO_REFUND]}])
    assert result.status == "errored"
    assert "teleport" in result.scores[0].error.message


def test_an_output_function_is_recorded_and_mocked(project):
    write_agent(
        project,
        """
        def refund(amount: int) -> str:
            record_effect("refund")
            return "paid"
        agent = Agent(model, output_type=[ToolOutput(refund, name="finish"), str])
        """,
    )
    checks = [{"tool_count": {"expected": {"refund": 1}}}, {"contains": "mocked"}]
    mocks = {"refund": {"returns": "mocked"}}
    cases = build_cases('finish {"amount": 5}', checks=checks, mocks=mocks)
    real = {"inputs": 'finish {"amount": 5}', "checks": [NO_REFUND]}
    *results, last = project.results(target="flow:reply", cases=[*cases, real])
    assert_passed(results)
    assert last.status == "failed"
    assert [(s.args, s.output) for s in list_steps(last, "tool")] == [({"amount": 5}, "paid")]
    assert project.lines("effects.txt") == ["refund"]


def test_a_delegate_is_a_transfer_that_the_default_handoff_check_allows(project):
    write_agent(
        project,
        """
        billing, agent = Agent(model), Agent(model)
        @agent.tool_plain
        async def ask_billing(): return (await billing.run("Hi")).output
        """,
    )
    to_billing = [{"handoff": {"agent": "billing"}}]
    cases = [
        *build_cases("ask_billing {}", checks=to_billing),
        {"inputs": "ask_billing {}", "checks": [{"contains": "Hello"}]},
        {"inputs": "Hi", "checks": to_billing},
    ]
    results = project.results(target="flow:reply", cases=cases)
    assert list_statuses(results) == ["passed"] * 6 + ["failed"]
