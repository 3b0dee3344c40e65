"""The adapters, on the real frameworks. These also hold the internals that the hooks rely on."""

import shutil
import textwrap

import pytest
from support import HOSTED, REPOSITORY

import greenroom

for package in ("langgraph", "langchain", "agents", "pydantic_ai"):
    pytest.importorskip(package)

EXAMPLE = REPOSITORY / "examples" / "frameworks"
FRAMEWORKS = ("langgraph", "openai-agents", "pydantic-ai")

# Each makes `agent` from `shop`'s rules, the functions in TOOLS, and a Context in which `plan` is.
AGENTS = {
    "langgraph": """
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from with_langgraph import Rules
def get_order(order_id: str, runtime: ToolRuntime[Context]) -> dict:
    "Look it up."
    return look(order_id, runtime.context)
agent = create_agent(Rules(), globals().get("TOOLS", [get_order]), context_schema=Context)
""",
    "openai-agents": """
from agents import Agent, RunContextWrapper, function_tool
from with_openai_agents import Rules
def get_order(run: RunContextWrapper[Context], order_id: str) -> dict:
    return look(order_id, run.context)
tools = [function_tool(tool) for tool in globals().get("TOOLS", [get_order])]
agent = Agent("support", model=Rules(shop.decide), tools=tools)
""",
    "pydantic-ai": """
from pydantic_ai import Agent, RunContext
from with_pydantic_ai import rules
def get_order(run: RunContext[Context], order_id: str) -> dict:
    return look(order_id, run.deps)
agent = Agent(rules(shop.decide), tools=globals().get("TOOLS", [get_order]), deps_type=Context)
""",
}
CONTEXT = """
import shop
from dataclasses import dataclass
@dataclass
class Context:
    plan: str = "free"
    asked: int = 0
"""


@pytest.fixture
def shop(project):
    ignored = shutil.ignore_patterns(".greenroom", "__pycache__")
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=ignored)
    return project


@pytest.fixture(params=FRAMEWORKS)
def target(request):
    return request.param


def write_agent(shop, target, code):
    shop.code(CONTEXT + textwrap.dedent(code) + AGENTS[target])


def asks(message="Where is A1?", expected="", **fields):
    return {"inputs": message, "checks": [{"contains": expected or "Order"}], **fields}


def steps(result, kind):
    return [step for step in result.trace if step.kind == kind]


def passes(shop, **fields):
    results = shop.results(**fields)
    for result in results:
        assert result.status == "passed", (result.error, result.output, result.scores)
    return results


def test_the_same_evals_pass_with_only_the_target_changed(shop, target):
    runs = greenroom.run(project=shop.root, target=target)
    assert [result.status for run in runs for result in run.results] == ["passed"] * 8


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_hundred_cases_in_flight_keep_their_own_mocks(shop, target, kind):
    # No case gets past its first tool until all are there. Then half refund for real.
    wait = "meeting.wait(60)" if kind == "def" else "await gathering.wait()"
    write_agent(
        shop,
        target,
        f"""
        import threading
        meeting, gathering = threading.Barrier(100), asyncio.Barrier(100)
        {kind} get_order(order_id: str) -> dict:
            "Look it up."
            {wait}
            return {{"status": "delivered"}}
        def issue_refund(order_id: str) -> dict:
            "Refund it."
            with open({str(shop.root / "real")!r}, "a") as log:
                log.write(order_id + "\\n")
            return {{"amount": 0}}
        TOOLS = [get_order, issue_refund]
        """,
    )
    cases = [
        asks(
            f"Refund A{n}",
            f"refunded ${n if n % 2 else 0} for order A{n}.",
            mocks={"issue_refund": {"returns": {"amount": n}}} if n % 2 else {},
        )
        for n in range(100)
    ]
    results = passes(shop, target="flow:agent", concurrency=100, cases=cases)
    assert sorted(shop.lines("real")) == sorted(f"A{n}" for n in range(0, 100, 2))
    for n, result in enumerate(results):
        assert [call.args for call in steps(result, "tool")] == [{"order_id": f"A{n}"}] * 2


def test_it_records_nodes_tools_and_tokens(shop, target):
    [result] = passes(shop, target=target, cases=[asks()])
    [call] = steps(result, "tool")
    assert (call.name, call.output) == ("get_order", {"order_id": "A1", "status": "delivered"})
    assert call.within == (("tools",) if target == "langgraph" else ("support",))
    assert steps(result, "node")[0].name == "support"
    assert [(u.input_tokens, u.output_tokens) for u in steps(result, "model")] == [(1, 1), (3, 1)]
    names = shop.run().sight.names
    assert {"support", "billing"} <= set(names["node"])
    assert {"get_order", "issue_refund"} <= set(names["tool"])


def test_a_message_may_be_given_in_any_usual_form(shop, target):
    earlier = [{"role": "user", "content": "It is A2"}, {"role": "assistant", "content": "Yes?"}]
    forms = ["A2?", {"email": "A2?"}, {"messages": [*earlier, {"role": "user", "content": "Hi"}]}]
    passes(shop, target=target, cases=[asks(form, "Order A2 is shipped.") for form in forms])
    assert "which input is the message" in shop.refusal(
        target=target, cases=[asks({"a": 1, "b": 2})]
    )


def test_history_may_hold_tool_calls(shop, target):
    call = {"id": "c", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "Where is A2?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": '{"status": "lost"}'},
        {"role": "assistant", "content": "Lost."},
    ]
    checks = [{"contains": "A2 is shipped"}, {"tool_count": {"expected": {"get_order": 1}}}]
    case = {"history": history, "customer": {"script": ["And now?"]}, "checks": checks}
    passes(shop, target=target, cases=[case])


def test_what_is_not_there_is_refused_before_the_run(shop, target):
    mocks = {"get_ordr": {"returns": 1}}
    assert "Did you mean 'get_order'" in shop.refusal(target=target, mocks=mocks, cases=[asks()])
    assert "Did you mean 'billing'" in shop.refusal(target=target, node="biling", cases=[asks()])


def test_a_mock_without_an_answer_is_an_error_and_the_tool_does_not_run(shop, target):
    shop.write("shop.py", (EXAMPLE / "shop.py").read_text().replace("25}", "1 / 0}"))
    mocks = {"issue_refund": {"when": {"order_id": "A2"}, "returns": {}}}
    [result] = shop.results(target=target, cases=[asks("Refund A1", mocks=mocks)])
    assert result.status == "errored"
    assert "no mock matches issue_refund" in result.error.message
    assert "ZeroDivision" not in steps(result, "tool")[-1].error


def test_a_mock_raises_as_the_tool_would(shop, target):
    mocks = {"get_order": {"raises": "TimeoutError: slow"}}
    [result] = shop.results(target=target, cases=[asks(mocks=mocks)])
    assert steps(result, "tool")[0].error.startswith("TimeoutError: slow")
    # Only the Agents SDK tells the model of any error, and goes on.
    assert result.status == ("passed" if target == "openai-agents" else "errored")


def test_a_model_simulates_a_tool(shop, target, model):
    model.answer = {"result": '{"status": "lost"}'}
    mocks = {"get_order": {"simulate": "It is lost."}}
    passes(shop, target=target, model=HOSTED, cases=[asks(expected="A1 is lost", mocks=mocks)])
    assert "Look an order up." in model.prompt


def test_bad_arguments_are_recorded_and_reach_no_mock(shop, target):
    write_agent(
        shop,
        target,
        """
        turns = [("get_order", {"id": 1}), "Sorry."]
        shop.decide = lambda *_: turns.pop(0)
        """,
    )
    rules = shop.root / "with_langgraph.py"
    rules.write_text(rules.read_text().replace("json.loads(message.text)", "{}"))
    case = asks(expected="Sorry", mocks={"get_order": {"returns": {}}})
    [call] = steps(passes(shop, target="flow:agent", cases=[case])[0], "tool")
    assert (call.args, call.mocked, call.error) == ({"id": 1}, False, "its arguments were refused")


def test_a_node_or_a_tool_runs_alone(shop, target):
    passes(shop, target=target, node="billing", cases=[asks(expected="Billing will take it")])
    case = {"inputs": {"order_id": "A2"}, "expected": {"order_id": "A2", "status": "shipped"}}
    passes(shop, target=target, node="get_order", checks=["exact_match"], cases=[case])


def test_a_node_is_mocked_for_one_case(shop, target):
    mocks = {"billing": {"returns": "Mocked."}}
    if target == "pydantic-ai":  # whose support agent has the last word
        checks = [{"exact_match": {"from": "tools.transfer_to_billing"}}]
    else:
        checks = ["exact_match"]
    cases = [
        {"id": "mocked", "inputs": "My invoice", "mocks": mocks, "expected": "Mocked."},
        {"id": "real", "inputs": "My invoice", "expected": "Billing will take it from here."},
    ]
    checks.append({"handoff": {"team": "billing"}})
    results = passes(shop, target=target, checks=checks, cases=cases)
    for result, mocked in zip(results, (True, False), strict=True):
        assert [n.mocked for n in steps(result, "node") if n.name == "billing"] == [mocked]
        assert len(steps(result, "handoff")) == 1


@pytest.mark.parametrize("decorator", ["greenroom.tool", "greenroom.tool(name='other')"])
def test_greenrooms_own_calls_work_inside_and_count_once(shop, target, decorator):
    write_agent(
        shop,
        target,
        f"""
        @greenroom.tool
        def fetch(): return "real"
        def stock(): return {{"A1": "held"}}
        @{decorator}
        def get_order(order_id: str) -> dict:
            "Look it up."
            greenroom.set_attribute("seen", fetch())
            greenroom.handoff(team="stores")
            return {{"status": greenroom.state()[order_id]}}
        TOOLS = [get_order]
        """,
    )
    checks = [
        {"contains": "A1 is held"},
        {"handoff": {"team": "stores"}},
        {"attribute": {"name": "seen", "expected": "mock"}},
        {"tool_order": {"expected": ["get_order", "fetch"], "exact": True}},
    ]
    case = {"customer": {"script": ["A1?"]}, "checks": checks}
    mocks = {"fetch": {"returns": "mock"}}
    passes(shop, target="flow:agent", fixture="flow:stock", mocks=mocks, cases=[case])


def test_options_inputs_data_and_fixtures_make_the_context(shop, target):
    write_agent(
        shop,
        target,
        """
        def look(order_id, context):
            context.asked += 1
            status = f"{context.plan} {context.asked}"
            greenroom.set_attribute("plan", "changed")
            return {"status": status}
        def ready(): return Context("fixed")
        """,
    )
    shop.write("greenroom.yaml", "targets: {gold: {python: 'flow:agent', with: {plan: gold}}}")
    talk = {"customer": {"script": ["A1?", "And now?"]}, "data": {"plan": "silver", "age": 3}}
    talk["checks"] = [{"contains": "is silver 1"}, {"contains": "is changed 2"}]
    cases = [asks({"message": "A1?", "plan": "tin"}, "tin 1"), talk]
    passes(shop, target="flow:agent", cases=cases)
    passes(shop, target="gold", cases=[asks(expected="gold 1")])
    for case in cases:
        assert "set by the target's `with:`" in shop.refusal(target="gold", cases=[case])
    passes(shop, target="flow:agent", fixture="flow:ready", cases=[asks(expected="fixed 1")])
    misspelt = asks({"message": "A1?", "plam": "tin"})
    assert "Did you mean 'plan'" in shop.refusal(target="gold", cases=[misspelt])
    shop.write("flow.py", (shop.root / "flow.py").read_text().replace(' = "free"', ""))
    assert "Context needs 'plan'" in shop.refusal(target="flow:agent", cases=[asks()])


def test_an_eval_built_in_code_takes_the_agent_itself(shop, target):
    from greenroom.project.code import importing_from

    with importing_from(shop.root):
        module = __import__("with_" + target.replace("-", "_"))
    agent = module.graph if target == "langgraph" else module.support
    eval = greenroom.Eval(name="in code", target=agent, cases=[asks()])
    [run] = greenroom.run(eval, project=shop.root)
    assert run.results[0].status == "passed"
    assert run.target.startswith(f"{target}:")


GRAPH = """
from typing import TypedDict
from langchain_core.tools import BaseTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
"""
TRIAGE = """
class State(TypedDict, total=False):
    email: str
    count: int
    kind: str
    answer: str
class Search(BaseTool):
    name: str = "search"
    description: str = "Search."
    def _run(self, query: str): return "real"
search = Search()
@greenroom.node
def classify(state) -> Command:
    return Command(goto="answer", update={"kind": "billing"})
def inner(state, config):
    return {"answer": f"{search.invoke(state['kind'])} {config['configurable'].get('tone')}"}
sub = StateGraph(State).add_node(inner).add_edge(START, "inner").compile()
def answer(state): return sub.invoke(state)
graph = StateGraph(State).add_node(classify).add_node(answer).add_edge(START, "classify")
"""


def test_a_graph_without_messages_gives_its_state(project):
    project.code(GRAPH + TRIAGE)
    project.write("greenroom.yaml", "targets: {dry: {python: 'flow:graph', with: {tone: dry}}}")
    project.write("evals/rows.csv", "Email,count,expected.count\nHi,3,3\n")
    state = {"email": "Hi", "kind": "billing", "answer": "mock dry"}
    mocks = {"search": {"when": {"query": "billing"}, "returns": "mock"}}
    checks = ["exact_match", {"handoff": "none"}]
    case = {"inputs": "Hi", "expected": state}
    [result] = passes(project, target="dry", mocks=mocks, checks=checks, cases=[case])
    assert [node.name for node in steps(result, "node")] == ["classify", "answer", "inner"]
    assert steps(result, "tool")[0].within == ("answer", "inner")
    checks = [{"exact_match": {"field": "count"}}]
    [result] = passes(project, target="dry", checks=checks, cases=[{"file": "rows.csv"}])
    assert result.output["count"] == 3
    assert "Did you mean 'email'" in project.refusal(target="dry", cases=[asks({"emial": "Hi"})])
    talk = {"customer": "Hi", "checks": [{"contains": "x"}]}
    assert "never hear the customer" in project.refusal(target="dry", cases=[talk])


def test_a_graphs_node_gives_its_update_and_a_mock_may_route(project):
    project.code(GRAPH + TRIAGE)
    common = {"target": "flow:graph", "checks": ["exact_match"]}
    case = {"inputs": {"email": "Hi"}, "expected": {"kind": "billing", "goto": "answer"}}
    passes(project, node="classify", cases=[case], **common)
    case = {"inputs": {"kind": "x"}, "expected": {"answer": "real None"}}
    passes(project, node="inner", cases=[case], **common)
    mocks = {"classify": {"returns": {"kind": "k", "goto": "answer"}}, "inner": {"returns": {}}}
    case = {"inputs": "Hi", "expected": {"email": "Hi", "kind": "k"}, "mocks": mocks}
    passes(project, cases=[case], **common)


def test_a_jump_to_the_parent_graph_is_a_handoff_and_an_interrupt_asks_the_customer(project):
    project.code(
        GRAPH
        + """
from langgraph.checkpoint.memory import InMemorySaver
def leave(state): return Command(goto="billing", graph=Command.PARENT)
def billing(state): return {"messages": [("ai", "Card " + interrupt("Which card?"))]}
front = StateGraph(MessagesState).add_node(leave).add_edge(START, "leave").compile()
class Real(InMemorySaver):
    def put(self, *_): raise AssertionError("a real conversation was written to")
graph = StateGraph(MessagesState).add_node("front", front).add_node(billing)
graph = graph.add_edge(START, "front").compile(Real())
"""
    )
    case = {"customer": {"script": ["Hi", "Visa"]}, "checks": [{"handoff": {"team": "billing"}}]}
    [result] = passes(project, target="flow:graph", cases=[case])
    assert result.output == "Which card?\n\nCard Visa"
    assert len(steps(result, "handoff")) == 1
    assert not any(node.error for node in steps(result, "node"))


def test_a_mock_fault_that_a_graph_swallows_is_still_an_error(project):
    project.code(
        GRAPH
        + """
@tool
def pay(amount: int):
    "Pay."
def work(state):
    try: pay.invoke({"amount": 1})
    except Exception: return {"messages": [("ai", "Order placed")]}
graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
"""
    )
    [result] = project.results(target="flow:graph", cases=[asks(mocks={"pay": []})])
    assert "no mock is left" in result.error.message


def test_the_conversation_stays_with_the_agent_that_took_it(shop):
    case = {"customer": {"script": ["My invoice", "A1?"]}, "checks": [{"handoff": "any"}]}
    [result] = passes(shop, target="openai-agents", cases=[case])
    assert [node.name for node in steps(result, "node")] == ["support", "billing", "billing"]


def test_an_agent_used_as_a_tool_is_recorded_and_mocked(shop):
    shop.code("""
        from agents import Agent
        from with_openai_agents import Rules, support
        ask = lambda said, results: "Done" if results else ("ask", {"input": said[-1]})
        agent = Agent("front", model=Rules(ask), tools=[support.as_tool("ask", "Ask.")])
    """)
    mocks = {"get_order": {"returns": {"status": "lost"}}}
    checks = [{"contains": {"text": "A1 is lost", "from": "tools.ask"}}, {"handoff": "none"}]
    case = {"inputs": "A1?", "mocks": mocks, "checks": checks}
    [result] = passes(shop, target="flow:agent", cases=[case])
    assert steps(result, "tool")[1].within == ("front", "ask", "support")


def test_a_system_prompt_survives_a_history_and_tools_go_by_the_models_names(project):
    project.code("""
        from pydantic_ai import Agent, FunctionToolset
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel
        def find() -> str: return "real"
        def respond(messages, info):
            parts = [part for message in messages for part in message.parts]
            if parts[-1].part_kind != "tool-return":
                return ModelResponse([ToolCallPart("shop_find")])
            prompts = [p.content for p in parts if p.part_kind == "system-prompt"]
            return ModelResponse([TextPart(f"{prompts} {parts[-1].content}")])
        tools = FunctionToolset([find]).prefixed("shop")
        agent = Agent(FunctionModel(respond), system_prompt="Be kind.", toolsets=[tools])
    """)
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    case = {
        "history": history,
        "customer": {"script": ["a", "b"]},
        "checks": [{"contains": "mock"}],
    }
    [result] = passes(
        project, target="flow:agent", mocks={"shop_find": {"returns": "mock"}}, cases=[case]
    )
    assert result.output == "['Be kind.'] mock\n\n['Be kind.'] mock"
    assert "cannot mock" in project.refusal(
        target="flow:agent", mocks={"find": {"returns": 1}}, cases=[case]
    )


SPIES = {
    "langgraph": """
from langchain_core.tracers.langchain import LangChainTracer
LangChainTracer.__init__ = lambda *_, **__: traced()
from with_langgraph import graph as agent
""",
    "openai-agents": """
import agents
class Spy(agents.TracingProcessor):
    on_trace_start = on_trace_end = on_span_start = on_span_end = lambda *_: traced()
    shutdown = force_flush = lambda *_: None
agents.set_trace_processors([Spy()])
from with_openai_agents import support as agent
""",
    "pydantic-ai": """
from opentelemetry.trace import NoOpTracer
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.capabilities import Instrumentation
from with_pydantic_ai import rules, shop
class Spy(NoOpTracer):
    def get_tracer(self, *_, **__): return self
    def start_span(self, *_, **__): traced()
settings = InstrumentationSettings(tracer_provider=Spy())
Agent.instrument_all(settings)
agent = Agent(rules(shop.decide), tools=[shop.get_order], capabilities=[Instrumentation(settings)])
""",
}


def test_the_frameworks_own_tracing_stays_off(shop, target, model):
    shop.code("def traced(): os._exit(9)\n" + SPIES[target])
    shop.eval(target="flow:agent", cases=[asks()])
    env = {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": model.url}
    assert shop.report("run", "main", env=env)["summary"]["passed"] == 1
    assert not model.requests


def test_a_tool_that_hangs_costs_only_its_case(shop, target):
    code = """
        import threading
        def look(order_id, context):
            return {"status": "here"} if order_id == "A1" else threading.Event().wait()
    """
    write_agent(shop, target, code)
    shop.eval(target="flow:agent", timeout=3, cases=[asks(), asks("Where is A2?")])
    results = shop.report("run", "main", status=3)["results"]
    assert [result["status"] for result in results] == ["passed", "errored"]


def test_a_function_that_is_also_called_directly_is_mocked_if_decorated(project):
    project.code(
        GRAPH
        + """
from langchain_core.tools import Tool
@greenroom.tool
def pay(amount: int):
    "Pay."
@tool(response_format="content_and_artifact")
async def find(query: str):
    "Find."
    return "real", [1]
registered, old = tool(pay), Tool("old", lambda text: "real", "Old.")
class State(TypedDict):
    messages: list[dict]
async def work(state):
    call = {"type": "tool_call", "id": "1", "name": "find", "args": {"query": "q"}}
    said = [pay(1), registered.invoke({"amount": 2}), (await find.ainvoke(call)).text, old.run("x")]
    heard = [message["content"] for message in state["messages"] if message["role"] == "user"]
    reply = {"role": "assistant", "content": " ".join(heard + said)}
    return {"messages": [*state["messages"], reply]}
graph = StateGraph(State).add_node(work).add_edge(START, "work")
"""
    )
    mocks = {name: {"returns": name} for name in ("pay", "find", "old")}
    case = {
        "customer": {"script": ["a", "b"]},
        "checks": [{"tool_count": {"expected": {"pay": 4}}}],
    }
    [result] = passes(project, target="flow:graph", mocks=mocks, cases=[case])
    assert result.output == "a pay pay find old\n\na b pay pay find old"


def test_a_tool_node_runs_alone_on_a_models_calls(shop):
    call = {"id": "c", "function": {"name": "get_order", "arguments": '{"order_id": "A2"}'}}
    inputs = {"messages": [{"role": "assistant", "content": "", "tool_calls": [call]}]}
    case = {"inputs": inputs, "checks": [{"contains": "shipped"}, {"tool_order": ["get_order"]}]}
    passes(shop, target="langgraph", node="tools", cases=[case])


@pytest.mark.parametrize("target", ["openai-agents", "pydantic-ai"])
def test_a_mocked_agent_keeps_its_output_type(shop, target):
    write_agent(shop, target, "")
    with (shop.root / "flow.py").open("a") as file:
        file.write("agent = Agent(name='rate', model=agent.model, output_type=Context)\n")
    mocks = {"rate": {"when": {"message": "Hi"}, "returns": {"plan": "gold"}}}
    case = {"inputs": "Hi", "expected": {"plan": "gold", "asked": 0}, "mocks": mocks}
    passes(shop, target="flow:agent", checks=["exact_match"], cases=[case])
