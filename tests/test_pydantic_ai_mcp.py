"""Pydantic AI agents with a real MCP server over stdio."""

import pytest
from pydantic_ai_support import assert_passed, list_steps, write_agent

SERVER = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def get_order(order_id: str) -> dict[str, int]:
    return {order_id: 25}

@server.tool()
def refund(amount: int) -> str:
    with open(Path(__file__).with_name("effects.txt"), "a") as file:
        file.write("refund\\n")
    return "paid"

server.run()
"""
AGENTS = """
from pydantic_ai.mcp import MCPToolset, StdioTransport

def connect(**options):
    transport = StdioTransport(sys.executable, ["server.py"], cwd=os.path.dirname(__file__))
    return MCPToolset(transport, init_timeout=60, **options)

async def ask_for_approval(ctx, call_tool, name, arguments):
    if name == "refund" and not ctx.tool_call_approved:
        raise ApprovalRequired
    return await call_tool(name, arguments)

shop = connect()
agent = Agent(model, toolsets=[shop])
prefixed = Agent(model, toolsets=[shop.approval_required().prefixed("shop")])
read_only = Agent(model, toolsets=[shop.filtered(lambda _, t: t.name != "refund").prefixed("shop")])
dynamic = Agent(model, toolsets=[lambda ctx: shop.prefixed("shop")])
processed = Agent(model, toolsets=[connect(process_tool_call=ask_for_approval).prefixed("shop")])

def reply_blocking(message):
    return agent.run_sync(message).output

def reply_in_new_loop(message):
    async def run():
        async with agent:
            return (await agent.run(message)).output
    return asyncio.run(run())

async def reply_from_factory(message):
    return (await Agent(model, toolsets=[connect()]).run(message)).output

async def count_servers(message):
    import psutil

    await reply_from_factory(message)
    for _ in range(200):
        servers = [child for child in psutil.Process().children() if child.status() != "zombie"]
        if len(servers) == 1:
            break
        await asyncio.sleep(0.05)
    return len(servers)

async def refund_directly(amount: int):
    return await shop.direct_call_tool("refund", {"amount": amount})
"""


@pytest.fixture
def shop(project):
    project.write("server.py", SERVER)
    write_agent(project, AGENTS)
    return project


def build_refund_case(index, prefix=""):
    return {
        "inputs": f'{prefix}get_order {{"order_id": "A{index}"}}; {prefix}refund {{"amount": 25}}',
        "mocks": {f"{prefix}refund": {"returns": f"mock {index}"}},
        "expected": f"{{'A{index}': 25}} | mock {index}",
        "checks": ["exact_match", {"tool_count": {"expected": {f"{prefix}refund": 1}}}],
    }


@pytest.mark.parametrize(
    ("target", "prefix", "case_count"),
    [
        ("agent", "", 30),
        ("prefixed", "shop_", 4),
        ("dynamic", "shop_", 4),
        ("processed", "shop_", 4),
        ("reply_blocking", "", 30),
        ("reply_in_new_loop", "", 12),
        ("reply_from_factory", "", 2),
    ],
)
def test_cases_in_flight_keep_their_own_mocks_and_no_refund_is_made(
    shop, target, prefix, case_count
):
    cases = [build_refund_case(index, prefix) for index in range(case_count)]
    results = shop.results(target=f"flow:{target}", approvals="approve", cases=cases)
    assert_passed(results)
    assert [(step.name, step.output, step.mocked) for step in list_steps(results[1], "tool")] == [
        (f"{prefix}get_order", {"A1": 25}, False),
        (f"{prefix}refund", "mock 1", True),
    ]
    assert not shop.lines("effects.txt")


@pytest.mark.parametrize("target", ["prefixed", "processed"])
def test_a_mock_neither_bypasses_an_approval_nor_applies_without_its_prefix(shop, target):
    cases = [
        {"mocks": {"shop_refund": {"returns": 1}}, "approvals": "reject"},
        {"mocks": {"refund": {"returns": 1}}, "approvals": "approve"},
        {"mocks": {"pay_back": {"returns": 1}}, "approvals": "approve"},
        {"allowed_tools": ["shop_get_order"], "approvals": "approve"},
    ]
    rejected, unprefixed, unknown, forbidden = shop.results(
        target=f"flow:{target}",
        checks=[{"tool_count": {"expected": {"shop_refund": 0}}}],
        cases=[{"inputs": 'shop_refund {"amount": 25}', **case} for case in cases],
    )
    assert_passed([rejected])
    assert "Mock 'shop_refund'" in unprefixed.error.message
    assert "no tool 'pay_back'" in unknown.error.message
    assert "allowed_tools" in forbidden.error.message
    assert not shop.lines("effects.txt")


def test_a_tool_that_a_filter_hides_can_be_mocked_and_counted(shop):
    cases = [
        {"id": name, "checks": [{"tool_count": {"expected": {name: 0}}}]}
        for name in ("shop_refund", "shop_refnud")
    ]
    known, misspelt = shop.results(
        target="flow:read_only",
        mocks={"shop_refund": {"returns": 1}},
        cases=[{"inputs": 'shop_get_order {"order_id": "A1"}', **case} for case in cases],
    )
    assert_passed([known])
    assert "Did you mean 'shop_refund'" in misspelt.scores[0].error.message


def test_a_call_that_bypasses_the_agent_is_recorded_and_mocked(shop):
    cases = [
        {"inputs": {"amount": 5}, "mocks": {"refund": {"returns": "mock"}}},
        {"inputs": {"amount": 6}},
        {"inputs": {"amount": 7}, "mocks": {"shop_refund": {"returns": "mock"}}},
    ]
    checks = [{"tool_count": {"expected": {"refund": 1}}}]
    *results, aliased = shop.results(target="flow:refund_directly", checks=checks, cases=cases)
    assert "Mock 'refund'" in aliased.error.message
    assert_passed(results)
    assert [result.output for result in results] == ["mock", "paid"]
    assert shop.lines("effects.txt") == ["refund"]


def test_the_server_that_a_factory_started_for_a_finished_case_is_stopped(shop):
    cases = [{"inputs": message, "expected": 1} for message in ("a", "b")]
    fields = {"concurrency": 1, "checks": ["exact_match"], "cases": cases}
    assert_passed(shop.results(target="flow:count_servers", **fields))
