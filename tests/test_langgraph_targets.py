"""LangGraph and LangChain inside functions, with MCP servers and guardrails, and node by node."""

from langgraph_support import (
    assert_errored,
    assert_passed,
    build_case,
    list_names,
    list_steps,
    write_app,
)

MOCKS = {"issue_refund": {"returns": "mocked"}}


def test_a_graph_inside_a_function_is_recorded_and_mocked_however_it_is_built(project):
    code = """
graph = create_agent(ScriptedModel(), TOOLS)
@greenroom.tool
def load_customer(): return {"plan": "free"}
def make_agent():
    @tool
    def issue_refund(order_id: str) -> str:
        "Refund an order."
        return log_execution("refunded")
    return create_agent(ScriptedModel(), [issue_refund])
async def make_agent_async(): return make_agent()
async def reply(message, source):
    load_customer()
    agent = graph if source == "import" else make_agent()
    agent = await make_agent_async() if source == "async" else agent
    try:
        return (await agent.ainvoke({"messages": message}))["messages"][-1].text
    except Exception:
        return "Sorry."
"""
    write_app(project, code)
    inputs = [{"message": "refund A1", "source": name} for name in ("import", "factory", "async")]
    only_reads = {"tool_order": {"expected": ["load_customer"], "exact": True}}
    *mocked, forbidden, swallowed = project.results(
        target="flow:reply",
        mocks=MOCKS,
        cases=[
            *(build_case(item, 1, "mocked") for item in inputs),
            {"id": "only-reads", "inputs": inputs[0], "checks": [only_reads]},
            build_case(inputs[1], 1, "Sorry", id="swallowed", mocks={"issue_refund": []}),
        ],
    )
    assert_passed(*mocked)
    assert forbidden.status == "failed"
    assert_errored(swallowed, "no mock is left")
    assert not project.lines("executed")


def test_a_checkpointer_that_is_assigned_later_is_used(project):
    code = """
graph = build_graph().compile()
def reply(message):
    graph.invoke({"messages": "warm up"})
    graph.checkpointer, config = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    graph.invoke({"messages": message}, config)
    return graph.get_state(config).values["messages"][-1].text
"""
    write_app(project, code)
    assert_passed(*project.results(target="flow:reply", cases=[build_case("refund A1", 1, "OK")]))


def test_a_tool_node_with_fallbacks_loads_and_a_graph_error_keeps_its_cause(project):
    code = """
from langchain_core.runnables import RunnableLambda
def fail(state): raise ValueError("the real cause")
graph = build_graph(ToolNode(TOOLS).with_fallbacks([RunnableLambda(fail)], exception_key="error"))
graph.add_node(fail)
graph.add_conditional_edges(START, lambda s: "fail" if s["messages"][0].text == "fail" else END)
"""
    write_app(project, code)
    cases = [build_case("refund A1", 1, "refunded"), build_case("fail")]
    sound, failed = project.results(target="flow:graph", cases=cases)
    assert_passed(sound)
    assert_errored(failed, "ValueError: the real cause")


def test_a_mock_applies_to_the_tool_and_not_to_a_node_of_the_same_name(project):
    code = """
builder = StateGraph(MessagesState).add_node("issue_refund", call_model).add_node(ToolNode(TOOLS))
builder.add_edge(START, "issue_refund").add_edge("tools", "issue_refund")
graph = builder.add_conditional_edges("issue_refund", tools_condition).compile()
def reply(message): return graph.invoke({"messages": message})["messages"][-1].text
"""
    write_app(project, code)
    for target in ("flow:graph", "flow:reply"):
        cases = [build_case("refund A1", 1, "OK: mocked")]
        assert_passed(*project.results(target=target, mocks=MOCKS, cases=cases))


TOOL_LOOP = """
def reply(message):
    messages = [HumanMessage(message)]
    while (answer := ScriptedModel().invoke(messages)).tool_calls:
        messages += [answer, *map(run_tool, answer.tool_calls)]
    return answer.text
"""


def test_a_tool_loop_without_langgraph_is_recorded_and_mocked(project):
    code = """
from langchain_core.messages import HumanMessage
def run_tool(call):
    assert "langgraph.pregel" not in sys.modules
    return {item.name: item for item in TOOLS}[call["name"]].invoke(call)
"""
    write_app(project, code + TOOL_LOOP, imports_langgraph=False)
    project.eval(target="flow:reply", mocks=MOCKS, cases=[build_case("refund A1", 1, "mocked")])
    assert project.report("run", "main", env={})["summary"]["passed"] == 1
    assert not project.lines("executed")


def test_a_call_that_is_dispatched_to_a_plain_function_is_recorded(project):
    code = """
from langchain_core.messages import HumanMessage
def issue_refund(order_id): return "refunded"
model = ScriptedModel().bind_tools([issue_refund])
TOOLS.clear()
def run_tool(call): return ToolMessage(issue_refund(**call["args"]), tool_call_id=call["id"])
"""
    write_app(project, code + TOOL_LOOP, imports_langgraph=False)
    cases = [build_case("refund A1", 1), build_case("refund A2", 0)]
    cases.append(build_case("refund A3", 1, mocks=MOCKS))
    counted, forbidden, mocked = project.results(target="flow:reply", cases=cases)
    assert_passed(counted)
    assert list_steps(counted, "tool")[0].args == {"order_id": "A1"}
    assert forbidden.status == "failed"
    assert_errored(mocked, "@greenroom.tool")


def test_a_structured_output_is_not_a_tool_call(project):
    code = """
from langchain.agents.structured_output import ToolStrategy
from pydantic import BaseModel
class Order(BaseModel):
    order_id: str
TOOL_NAMES["order"] = "Order"
graph = create_agent(ScriptedModel(), TOOLS, response_format=ToolStrategy(Order))
"""
    write_app(project, code)
    [result] = project.results(target="flow:graph", cases=[build_case("order A1")])
    assert (result.output, list_names(result, "tool")) == ({"order_id": "A1"}, [])


def test_provider_tools_are_calls_and_an_unknown_part_is_unobserved(project):
    code = """
CONTENTS = {
    "anthropic": [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    ],
    "openai": [{"type": "web_search_call", "id": "s", "action": {"query": "q"}}],
    "standard": [{"type": "server_tool_call", "id": "s", "name": "web_search", "args": {}}],
    "reasoning": [{"type": "thinking", "thinking": "secret"}],
    "unknown": [{"type": "teleport_call"}],
}
class ProviderModel(ScriptedModel):
    def _generate(self, messages, *_, **__):
        message = AIMessage([*CONTENTS[messages[-1].text], {"type": "text", "text": "Done."}])
        return ChatResult(generations=[ChatGeneration(message=message)])
graph = create_agent(ProviderModel(), TOOLS)
"""
    write_app(project, code)
    names = ["anthropic", "openai", "standard", "reasoning", "unknown"]
    *results, unknown = project.results(target="flow:graph", cases=list(map(build_case, names)))
    assert [list_names(result, "tool") for result in results] == [["web_search"]] * 3 + [[]]
    assert {result.output for result in results} == {"Done."}
    assert_errored(unknown, "teleport_call")


MCP_SERVER = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")
@server.tool()
def get_order(order_id: str) -> dict:
    "Look up an order."
    return {"status": "delivered"}
@server.tool()
def issue_refund(order_id: str) -> str:
    "Refund an order."
    Path(__file__).with_name("executed").write_text(order_id)
    return "refunded"
server.run()
"""
MCP_CLIENT = """
from langchain.mcp import MCPAdapter
from langchain_core.messages import HumanMessage
del get_order, issue_refund, close_account, TOOLS
SERVER = Path(__file__).with_name("server.py")
"""


def test_mcp_tools_that_a_function_connects_are_recorded_and_mocked(project):
    code = """
async def reply(message, has_graph):
    async with MCPAdapter(SERVER) as adapter:
        tools = await adapter.list_tools()
        if has_graph:
            state = await create_agent(ScriptedModel(), tools).ainvoke({"messages": message})
            return state["messages"][-1].text
        calls = ScriptedModel().invoke(message).tool_calls
        by_name = {item.name: item for item in tools}
        return " ".join([(await by_name[call["name"]].ainvoke(call)).text for call in calls])
"""
    project.write("server.py", MCP_SERVER)
    write_app(project, MCP_CLIENT + code)
    mocks = {"issue_refund": {"returns": {"amount": 25}}}
    inputs = [{"message": "find A1, refund A1", "has_graph": flag} for flag in (False, True)]
    cases = [build_case(item, 1, "25", mocks=mocks) for item in inputs]
    cases.append(build_case(inputs[1], 1, id="misspelt", mocks={"issue_refnd": {"returns": 1}}))
    *results, misspelt = project.results(target="flow:reply", cases=cases, timeout=120)
    assert_passed(*results)
    for result in results:
        outputs = {call.name: call.output for call in list_steps(result, "tool")}
        assert outputs == {"get_order": {"status": "delivered"}, "issue_refund": {"amount": 25}}
    assert_errored(misspelt, "issue_refnd")
    assert not project.lines("executed")


def test_mcp_tools_of_a_graph_that_is_built_at_import_take_mocks_and_approvals(project):
    code = """
async def list_tools():
    from fastmcp.client.transports import PythonStdioTransport
    return await MCPAdapter(PythonStdioTransport(SERVER, keep_alive=False)).list_tools()
graph = create_agent(ScriptedModel(), asyncio.run(list_tools()), interrupt_before=["tools"])
"""
    project.write("server.py", MCP_SERVER)
    write_app(project, MCP_CLIENT + code)
    cases = [
        build_case("find A1, refund A1", 1, "delivered", mocks=MOCKS, approvals="approve"),
        build_case("refund A2", 0, approvals="reject"),
    ]
    assert_passed(*project.results(target="flow:graph", cases=cases, timeout=120))
    assert not project.lines("executed")


GUARDED_AGENT = """
from langchain.agents.middleware import PIIMiddleware, ToolCallLimitMiddleware, before_agent
@before_agent(can_jump_to=["end"])
def block_jailbreak(state, runtime):
    if "jailbreak" in state["messages"][-1].text:
        return {"messages": [AIMessage("No.")], "jump_to": "end"}
middleware = [
    block_jailbreak,
    PIIMiddleware("email", strategy="block"),
    PIIMiddleware("ip", strategy="block", apply_to_input=False, apply_to_output=True),
    PIIMiddleware("url", strategy="redact"),
    ToolCallLimitMiddleware(run_limit=1),
]
graph = create_agent(ScriptedModel(), TOOLS, middleware=middleware)
def reply(message):
    try:
        return graph.invoke({"messages": message})["messages"][-1].text
    except Exception:
        return "Sorry."
"""


def test_blocks_by_middleware_are_guardrail_steps(project):
    write_app(project, GUARDED_AGENT)
    expected_blocks = {
        "I am a@example.com": [("PIIMiddleware[email]", "input")],
        "It is 192.0.2.1": [("PIIMiddleware[ip]", "output")],
        "jailbreak": [("block_jailbreak", "input")],
        "find A1, find A2": [("ToolCallLimitMiddleware", "tool")],
        "See https://example.com": [],
    }
    cases = [build_case(message) for message in expected_blocks]
    for target in ("flow:graph", "flow:reply"):
        results = project.results(target=target, cases=cases)
        blocks = [[(s.name, s.stage) for s in list_steps(r, "guardrail")] for r in results]
        assert blocks == list(expected_blocks.values())
        assert [result.status for result in results] == ["failed"] * 4 + ["passed"]


def test_a_conversation_goes_on_after_a_block(project):
    write_app(project, GUARDED_AGENT)
    scripts = [["a@example.com", "refund A1"], ["Hi", "a@example.com", "refund A2", "Bye"]]
    checks = [{"guardrail": "PIIMiddleware[email]"}]
    cases = [build_case(script, 1, "refunded") for script in scripts]
    results = project.results(target="flow:graph", checks=checks, cases=cases)
    assert_passed(*results)
    assert [len(list_steps(result, "guardrail")) for result in results] == [1, 1]
    last_input = [node for node in list_steps(results[1], "node") if node.name == "model"][-1].args
    customer_messages = [m["content"] for m in last_input["messages"] if m["role"] == "user"]
    assert customer_messages == ["Hi", "refund A2", "Bye"]


def test_a_single_node_shows_its_route_and_runs_no_other_node(project):
    code = """
def triage(state):
    return Command(goto="billing" if "invoice" in state["messages"][-1].text else END)
def classify(state): return {}
def route(state): return {"invoice": "pay", "hello": "stop"}[state["messages"][-1].text]
def billing(state): log_execution("billing")
graph = build_graph().add_node(triage).add_node(classify).add_node(billing)
graph.add_conditional_edges("classify", route, {"pay": "billing", "stop": END})
"""
    write_app(project, code)

    def build_handoff_cases(*pairs):
        return [
            {"id": str(index), "inputs": message, "checks": [{"handoff": expected}]}
            for index, (message, expected) in enumerate(pairs)
        ]

    cases = build_handoff_cases(
        ("invoice", {"agent": "billing"}), ("invoice", "none"), ("hello", "none"), ("other", "none")
    )
    statuses = project.statuses(target="flow:graph", node="triage", cases=cases)
    assert statuses == ["passed", "failed", "passed", "passed"]
    statuses = project.statuses(target="flow:graph", node="classify", cases=cases)
    assert statuses == ["passed", "failed", "passed", "errored"]
    cases = [build_case("refund A1"), build_case("hello")]
    requested, silent = project.results(target="flow:graph", node="agent", cases=cases)
    assert_errored(requested, "requested issue_refund")
    assert_passed(silent)
    assert not project.lines("executed")


def test_the_tools_of_a_remote_graph_are_unobserved(project):
    code = """
from langgraph.pregel.remote import RemoteGraph
class OfflineGraph(RemoteGraph):
    def __init__(self): self.name = "remote"
    async def ainvoke(self, *_, **__): return {"messages": [("ai", "Done.")]}
graph = StateGraph(MessagesState).add_node("remote", OfflineGraph()).add_edge(START, "remote")
"""
    write_app(project, code)
    cases = [build_case("a"), build_case("b", mocks={"remote": {"returns": "Mocked."}})]
    real, mocked = project.results(target="flow:graph", cases=cases)
    assert_errored(real, "RemoteGraph")
    assert_passed(mocked)
