"""Agents that the user's own function builds and runs. Pydantic AI stands for every framework."""

import json

import pytest
from pydantic_ai_support import (
    SCRIPTED_MODEL,
    assert_passed,
    build_cases,
    list_statuses,
    list_steps,
    write_agent,
)

FACTORY = """
def build_agent():
    from pydantic_ai import Agent
    from scripted import model, record_effect

    agent = Agent(model, name="support")

    @agent.tool_plain
    def get_order(order_id: str): return "shipped"

    @agent.tool_plain(name="issue_refund")
    def pay(amount: int):
        record_effect("refund")
        return "paid"

    return agent
"""
APP = """
from concurrent.futures import ThreadPoolExecutor

def reply(message):
    from shop.agents import build_agent

    if message == "ping":
        return "pong"
    try:
        with ThreadPoolExecutor() as pool:
            return pool.submit(lambda: build_agent().run_sync(message).output).result()
    except Exception:
        return "Sorry."
"""
REFUND = 'issue_refund {"amount": 5}'
NO_REFUND = {"tool_count": {"expected": {"issue_refund": 0}}}


@pytest.fixture
def shop(project):
    project.write("scripted.py", SCRIPTED_MODEL)
    project.write("shop/__init__.py", "")
    project.write("shop/agents.py", FACTORY)
    project.code(APP)
    return project


def test_a_factorys_tools_are_recorded_and_never_run_in_place_of_a_mock(shop):
    mock = {"returns": "mock"}
    cases = {
        "mocked": {"mocks": {"issue_refund": mock}, "checks": [{"contains": "mock"}]},
        "counted": {"mocks": {"issue_refund": mock}, "checks": [NO_REFUND]},
        "never-built": {"inputs": "ping", "checks": [NO_REFUND]},
        "agent-mocked": {"mocks": {"support": mock}, "checks": [NO_REFUND, {"contains": "mock"}]},
        "function-name": {"mocks": {"pay": mock}, "checks": [{"contains": "Sorry"}]},
        "forbidden": {"allowed_tools": ["get_order"], "checks": [{"contains": "Sorry"}]},
    }
    results = shop.results(
        target="flow:reply",
        cases=[{"id": name, "inputs": REFUND, **case} for name, case in cases.items()],
    )
    assert list_statuses(results) == ["passed", "failed", "passed", "passed", "errored", "errored"]
    assert "no tool 'pay'" in results[4].error.message
    assert "allowed_tools" in results[5].error.message
    assert not shop.lines("effects.txt")


def test_a_misspelt_mock_is_refused_before_the_run(shop):
    case = {"inputs": REFUND, "checks": [NO_REFUND]}
    message = shop.refusal(target="flow:reply", mocks={"isue_refund": {"returns": 1}}, cases=[case])
    assert "Did you mean 'issue_refund'" in message


def test_a_run_can_be_linted_rescored_and_captured(shop):
    lookup = {"id": "lookup", "inputs": f'get_order {{"order_id": "A1"}}; {REFUND}'}
    shop.eval(target="flow:reply", checks=[{"contains": "paid"}], cases=[lookup])
    run = shop.report("run", "main")
    shop.eval(target="flow:reply", checks=[NO_REFUND], cases=[lookup])
    assert shop.report("rescore", run["id"], status=1)["summary"]["failed"] == 1
    assert "cannot mock" not in shop.cli("lint").stdout
    shop.cli("try", "main", "--inputs", json.dumps({"message": lookup["inputs"]}))
    shop.cli("capture", "last", "--into", "captured")
    [result] = shop.report("run", "captured")["results"]
    assert [step["mocked"] for step in result["trace"] if step["kind"] == "tool"] == [True, True]
    assert shop.lines("effects.txt") == ["refund"] * 2  # by the first run and by `try`


def test_every_way_to_run_an_agent_records_the_same_steps(project):
    write_agent(
        project,
        """
        def issue_refund(amount: int): record_effect("refund")
        def get_agent(): return Agent(model, name="support", tools=[issue_refund])
        """,
    )
    cases = [
        *build_cases(REFUND, mocks={"issue_refund": {"returns": "mock"}}),
        *build_cases(REFUND, mocks={"support": {"returns": "mock"}}),
    ]
    results = project.results(target="flow:reply", checks=[{"contains": "mock"}], cases=cases)
    assert_passed(results)
    kinds = [[step.kind for step in result.trace] for result in results]
    assert kinds == [["node", "model", "tool", "model"]] * 5 + [["node"]] * 5
    assert {list_steps(result, "tool")[0].within for result in results[:5]} == {("support",)}
    assert not project.lines("effects.txt")


def test_a_model_call_that_the_function_also_reports_counts_once(project):
    write_agent(
        project,
        """
        agent = Agent(model)
        @agent.tool_plain
        def look(): return "seen"

        async def report(style):
            result = await agent.run("look {}")
            if style == "total":
                usage = result.usage
                greenroom.record_usage("alias", usage.input_tokens, usage.output_tokens, 0.5)
            elif style == "each":
                for usage in (m.usage for m in result.all_messages() if m.kind == "response"):
                    greenroom.record_usage("alias", usage.input_tokens, usage.output_tokens, 0.25)
            elif style == "cost":
                greenroom.record_usage("local:scripted", cost=0.5)
            else:
                greenroom.record_usage("embedder", 7, 0)
            return result.output
        """,
    )
    cases = [{"inputs": style} for style in ("total", "each", "cost", "other")]
    results = project.results(target="flow:report", checks=[{"contains": "seen"}], cases=cases)
    usage = [[(s.input_tokens, s.cost) for s in list_steps(result, "model")] for result in results]
    assert usage == [
        [(40, 0.5)],
        [(10, 0.25), (30, 0.25)],
        [(None, 0.5)],
        [(10, None), (30, None), (7, None)],
    ]


WORKER = """
import queue, threading
from langchain_core.tools import tool
from scripted import record_effect
from shop.agents import build_agent

@tool("issue_refund")
def refund_tool(amount: int):
    "Refund."
    record_effect("refund")

requests, replies = queue.Queue(), queue.Queue()

def serve_requests():
    while True:
        message = requests.get()
        try:
            if message == "langchain":
                refund_tool.invoke({"amount": 5})
            else:
                build_agent().run_sync(message)
        except Exception:
            pass
        replies.put("Done.")

threading.Thread(target=serve_requests, daemon=True).start()

def reply(message):
    requests.put(message)
    return replies.get()
"""


@pytest.mark.parametrize("message", ["langchain", REFUND])
def test_a_tool_call_on_a_worker_outside_the_case_is_not_taken_for_absent(shop, message):
    shop.code(WORKER)
    case = {"inputs": message, "checks": [NO_REFUND]}
    [result] = shop.results(target="flow:reply", cases=[case])
    assert result.status == "errored"
    assert "belongs to no case" in result.error.message
