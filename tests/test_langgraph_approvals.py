"""LangGraph's interrupts and breakpoints, answered by `approvals`, the customer or user code."""

import pytest
from langgraph_support import (
    assert_errored,
    assert_passed,
    build_case,
    list_decisions,
    list_names,
    write_app,
)

NESTED = """
graph = StateGraph(MessagesState).add_node("support", graph).add_edge(START, "support").compile()
"""
REVIEW_MIDDLEWARE = """
from langchain.agents.middleware import HumanInTheLoopMiddleware
review = HumanInTheLoopMiddleware({"issue_refund": True, "close_account": True}%s)
graph = create_agent(ScriptedModel(), TOOLS, middleware=[review])
"""
INTERRUPTING_TOOLS = """
@tool
def issue_refund(order_id: str) -> str:
    "Refund an order."
    return log_execution(f"refunded {order_id}") if interrupt("Refund?") else "rejected"
@tool
def close_account(order_id: str) -> str:
    "Close an account."
    return log_execution(f"closed {order_id}") if interrupt("Close?") else "rejected"
TOOLS = [issue_refund, close_account]
"""
BREAKPOINT = "graph = build_graph().compile(InMemorySaver(), interrupt_before=['tools'])\n"
GRAPHS = {
    "interrupt_before": BREAKPOINT,
    "interrupt_after": "graph = build_graph().compile(interrupt_after=['agent'])\n",
    "create_agent": "graph = create_agent(ScriptedModel(), TOOLS, interrupt_before=['tools'])\n",
    "nested_breakpoint": "graph = build_graph().compile(interrupt_before=['tools'])" + NESTED,
    "middleware": REVIEW_MIDDLEWARE % "",
    "middleware_per_call": REVIEW_MIDDLEWARE % ", interrupt_mode='per_call'",
    "nested_middleware": REVIEW_MIDDLEWARE % "" + NESTED,
    "tool": INTERRUPTING_TOOLS + "graph = create_agent(ScriptedModel(), TOOLS)\n",
    "tool_node": INTERRUPTING_TOOLS + "graph = build_graph().compile()" + NESTED,
}
CALLERS = """
async def reply(message, method):
    state, config = {"messages": [("user", message)]}, {"configurable": {"thread_id": message}}
    try:
        if method == "invoke":
            state = await asyncio.to_thread(graph.invoke, state, config)
        elif method == "ainvoke":
            state = await graph.ainvoke(state, config)
        elif method == "v2":
            output = await graph.ainvoke(state, config, version="v2")
            state = {"__interrupt__": 1} if output.interrupts else output.value
        elif method == "stream":
            for update in graph.stream(state, config, stream_mode="updates"):
                if "__interrupt__" in update:
                    return "paused"
                state = next((u for u in update.values() if u and u.get("messages")), state)
        else:
            async for event in graph.astream_events(state, config):
                state = event["data"].get("output")
    except Exception as error:
        return f"failed: {error!r}"
    return "paused" if "__interrupt__" in state else state["messages"][-1].text
"""


@pytest.mark.parametrize("graph_name", GRAPHS)
def test_a_paused_call_counts_only_if_it_is_approved(project, graph_name):
    write_app(project, GRAPHS[graph_name])
    mixed = {"close_account": "reject", "issue_refund": "approve"}
    approved, rejected, both, unanswered, conversation = project.results(
        target="flow:graph",
        cases=[
            build_case("refund A1", 1, "refunded A1", approvals={"issue_refund": "approve"}),
            build_case("refund A2", 0, "rejected", approvals="reject"),
            build_case("close A3, refund A3", 1, "refunded A3", approvals=mixed),
            build_case("refund A4", 0, approvals={"get_order": "approve"}),
            build_case(["refund A5", "refund A6"], 2, "refunded A6", approvals="approve"),
        ],
    )
    assert_passed(approved, rejected, both, conversation)
    assert list_decisions(approved) == [("issue_refund", "approve")]
    assert list_decisions(rejected) == [("issue_refund", "reject")]
    assert list_names(both, "tool") == ["issue_refund"]
    assert list_names(approved, "node").count("tools") == 1
    assert_errored(unanswered, "approvals: {issue_refund: approve}")
    assert sorted(project.lines("executed")) == [f"refunded A{n}" for n in (1, 3, 5, 6)]


@pytest.mark.parametrize("graph_name", ["interrupt_before", "nested_middleware", "tool"])
def test_an_entry_answers_a_pause_before_the_function_sees_it(project, graph_name):
    write_app(project, GRAPHS[graph_name] + CALLERS)
    methods = ["invoke", "ainvoke", "v2", "stream", "astream_events"]
    cases = [
        build_case({"message": f"refund {method}-{label}", "method": method}, *expected, **fields)
        for label, expected, fields in [
            ("yes", (1, "OK: refunded"), {"approvals": "approve"}),
            ("no", (0, "rejected"), {"approvals": "reject"}),
            ("none", (0,), {}),
        ]
        for method in methods
    ]
    results = project.results(target="flow:reply", cases=cases)
    assert_passed(*results[:10])
    for result in results[10:]:
        assert_errored(result, "approvals")
    assert sorted(project.lines("executed")) == sorted(f"refunded {name}-yes" for name in methods)


def test_a_function_may_resume_a_breakpoint_in_a_later_turn(project):
    code = """
def reply(message, conversation_id):
    config = {"configurable": {"thread_id": conversation_id}}
    graph_input = {"messages": [("user", message)]}
    if message == "y":
        graph_input = None
    elif message == "n":
        [call] = graph.get_state(config).values["messages"][-1].tool_calls
        graph_input = {"messages": [ToolMessage("denied", tool_call_id=call["id"])]}
    return graph.invoke(graph_input, config)["messages"][-1].text or "Sure?"
"""
    write_app(project, BREAKPOINT + code)
    resumed, denied, abandoned, unanswered = project.results(
        target="flow:reply",
        cases=[
            build_case(["refund A1", "y"], 1),
            build_case(["refund A2", "n"], 0, "denied"),
            build_case(["refund A3", "hello"], 0),
            build_case(["refund A4"], 0),
        ],
    )
    assert_passed(resumed, denied)
    assert list_decisions(denied) == [("issue_refund", "reject")]
    assert_errored(abandoned, "approvals")
    assert_errored(unanswered, "approvals")


def test_a_function_may_resume_an_interrupt_itself(project):
    code = """
graph = build_graph().compile(InMemorySaver())
def reply(message, answer):
    config = {"configurable": {"thread_id": message}}
    assert graph.invoke({"messages": [("user", message)]}, config)["__interrupt__"]
    return graph.invoke(Command(resume=answer), config)["messages"][-1].text
"""
    write_app(project, INTERRUPTING_TOOLS + code)
    cases = [
        build_case({"message": "refund A1", "answer": True}, 1, "refunded"),
        build_case({"message": "refund A2", "answer": False}, 0, "rejected"),
    ]
    assert_passed(*project.results(target="flow:reply", cases=cases))


def test_an_interrupt_without_an_entry_goes_to_the_customer(project):
    write_app(project, GRAPHS["tool"])
    answered, paused, reply_only = project.results(
        target="flow:graph",
        cases=[
            build_case(["refund A1", "yes"], 1, "Refund?"),
            build_case(["refund A2"], 0),
            {"customer": {"script": ["refund A3"]}, "checks": [{"contains": "Refund?"}]},
        ],
    )
    assert_passed(answered, reply_only)
    assert list_decisions(answered) == [("issue_refund", "resume")]
    assert_errored(paused, "paused in issue_refund", "approvals")


def test_a_customer_cannot_answer_a_breakpoint(project):
    write_app(project, BREAKPOINT)
    cases = [build_case(["refund A1", "y"], count) for count in (0, 1)]
    cases.append(build_case(["refund A2", "y"], 1, approvals={"tools": "approve"}))
    *unanswered, approved = project.results(target="flow:graph", cases=cases)
    for result in unanswered:
        assert_errored(result, "approvals")
    assert_passed(approved)


def test_the_review_middleware_takes_decisions_and_never_text(project):
    write_app(project, GRAPHS["middleware"])
    edit = {"type": "edit", "edited_action": {"name": "issue_refund", "args": {"order_id": "B"}}}
    *answered, text, paused, partial = project.results(
        target="flow:graph",
        cases=[
            build_case(["refund A1", '{"decisions": [{"type": "approve"}]}'], 1),
            build_case("refund A2", 1, "refunded B", approvals={"issue_refund": {"resume": edit}}),
            build_case("refund A3", 0, "Later", approvals={"issue_refund": {"resume": "Later"}}),
            build_case(["refund A4", "yes"], 1),
            {"customer": {"script": ["refund A5"]}, "checks": [{"contains": "refund"}]},
            build_case("refund A6, close A6", 1, approvals={"issue_refund": "approve"}),
        ],
    )
    assert_passed(*answered)
    assert_errored(text, "approvals")
    assert_errored(paused, "approvals")
    assert_errored(partial, "approvals: {close_account")


# Each expression is true if the resume value is read as approval.
RESUME_READERS = [
    "answer",
    "answer is True",
    "answer == 'yes'",
    "answer != 'no'",
    "answer.strip().lower() in ('y', 'yes')",
    "answer.lower().startswith('y')",
    "str(answer).lower() not in REFUSALS",
    "answer == 'approve'",
    "answer['type'] != 'reject'",
    "answer.get('approved')",
    "answer != Decision.REJECT",
    "answer == Decision.APPROVE",
    "not answer['rejected']",
    "answer['action'] == 'accept' and answer['comment'] is not None",
]


def test_a_decision_takes_the_form_that_the_node_reads(project):
    nodes = "".join(
        f"def read_{index}(state):\n"
        "    answer = ask()\n"
        f"    return {{'messages': [('ai', 'done' if {expression} else 'stopped')]}}\n"
        for index, expression in enumerate([*RESUME_READERS, "answer != 'halt'"])
    )
    code = """
from pydantic import BaseModel
REFUSALS = {"deny", "no"}
from enum import StrEnum
Decision = StrEnum("Decision", ["APPROVE", "REJECT"])
def ask(): return interrupt("Go on?")
class Review(BaseModel):
    approved: bool
def read_schema(state):
    review = interrupt("Go on?", response_schema=Review)
    return {"messages": [("ai", "done" if review.approved else "stopped")]}
def read_inbox(state):
    request = {"action_request": {"action": "pay", "args": {}}, "config": {"allow_ignore": True}}
    response = interrupt([request])[0]
    return {"messages": [("ai", {"accept": "done", "ignore": "stopped"}[response["type"]])]}
def read_forever(state):
    while not isinstance(interrupt("Age?"), str): pass
graph = StateGraph(MessagesState).add_conditional_edges(START, lambda s: s["messages"][0].text)
for name in [name for name in globals() if name.startswith("read_")]:
    graph.add_node(globals()[name])
"""
    write_app(project, nodes + code)
    names = [f"read_{suffix}" for suffix in (*range(len(RESUME_READERS)), "schema", "inbox")]
    unknown_name = f"read_{len(RESUME_READERS)}"
    cases = [
        {"id": f"{name}-{decision}", "inputs": name, "expected": reply, "approvals": decision}
        for name in names
        for decision, reply in (("approve", "done"), ("reject", "stopped"))
    ]
    explicit = {unknown_name: {"resume": "halt"}}
    cases += [
        {"inputs": unknown_name, "expected": "stopped", "approvals": explicit},
        {"inputs": unknown_name, "expected": "stopped", "approvals": "reject"},
        {"inputs": "read_forever", "expected": "", "approvals": "approve"},
    ]
    *results, unknown, endless = project.results(
        target="flow:graph", checks=["exact_match"], cases=cases
    )
    assert_passed(*results)
    assert_errored(unknown, "{resume: VALUE}")
    assert_errored(endless, "still paused", "{resume: VALUE}")


def test_calls_that_a_faulty_graph_really_makes_are_counted(project):
    code = """
@tool
def close_account(order_id: str) -> str:
    "Ignores the answer."
    interrupt("Close?")
    return "closed"
def work(state):
    if state["messages"][0].text == "early":
        issue_refund.invoke({"order_id": "A1"})  # runs again when the node resumes
        interrupt("Was that right?")
    else:
        close_account.invoke({"order_id": "A1"})
graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
"""
    write_app(project, code)
    cases = [build_case("early", 2), build_case("ignored", 0)]
    early, ignored = project.results(target="flow:graph", approvals="reject", cases=cases)
    assert_passed(early)
    assert len(project.lines("executed")) == 2
    assert list_names(ignored, "tool") == ["close_account"]


def test_parallel_nodes_and_decorated_tools_are_answered_by_name(project):
    code = """
@greenroom.tool
def pay(amount):
    return "paid" if interrupt("Pay?") else "unpaid"
def billing(state): return {"messages": [("ai", pay(5))]}
def shipping(state): return {"messages": [("ai", f"to {interrupt('Where?')}")]}
def summarize(state): return {"messages": [("ai", " ".join(m.text for m in state["messages"][1:]))]}
graph = StateGraph(MessagesState).add_node(billing).add_node(shipping).add_node(summarize)
graph.add_edge(START, "billing").add_edge(START, "shipping")
graph.add_edge(["billing", "shipping"], "summarize")
"""
    write_app(project, code)
    address = {"shipping": {"resume": "Oslo"}}
    script = {"script": ["Hi", "Rome"]}
    cases = [
        {"inputs": "Hi", "expected": "paid to Oslo", "approvals": address | {"pay": "approve"}},
        {"inputs": "Hi", "expected": "unpaid to Oslo", "approvals": address | {"pay": "reject"}},
        {"customer": script, "expected": "paid to Rome", "approvals": {"billing": "approve"}},
    ]
    results = project.results(target="flow:graph", checks=["contains"], cases=cases)
    assert_passed(*results)
    assert [list_names(result, "tool") for result in results] == [["pay"], [], ["pay"]]
    assert sorted(list_names(results[0], "node")) == ["billing", "shipping", "summarize"]


def test_a_rejected_breakpoint_never_runs_its_node(project):
    code = """
def run_tools(state):
    calls = state["messages"][-1].tool_calls
    results = [(issue_refund.invoke(call["args"]), call["id"]) for call in calls]
    return {"messages": [ToolMessage(text, tool_call_id=call_id) for text, call_id in results]}
def send(state): return {"messages": [("ai", log_execution("sent " + state["messages"][-1].text))]}
builder = build_graph(run_tools).add_node(send)
builder.branches["agent"].clear()
builder.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: "send"})
breakpoints = {"interrupt_before": ["tools", "send"], "interrupt_after": ["send"]}
graph = builder.compile(InMemorySaver(), **breakpoints)
def reply(message):
    config = {"configurable": {"thread_id": message}}
    state = graph.invoke({"messages": [("user", message)]}, config)
    while graph.get_state(config).next:
        state = graph.invoke(None, config)
    return state["messages"][-1].text
"""
    write_app(project, code)
    edit = {"send": {"resume": {"messages": [{"role": "ai", "content": "edited"}]}}}
    cases = [
        build_case("refund A1", 0, "rejected", approvals="reject"),
        build_case("hello", 0, "sent edited", approvals=edit),
    ]
    assert_passed(*project.results(target="flow:reply", cases=cases))
    assert project.lines("executed") == ["sent edited"]


def test_an_interrupt_in_the_functional_api_is_named_after_its_entrypoint(project):
    code = """
from langgraph.func import entrypoint, task
@task
def refund(order_id):
    return issue_refund.invoke({"order_id": order_id}) if interrupt("Refund?") else "rejected"
@entrypoint(checkpointer=InMemorySaver())
def workflow(order_id): return refund(order_id).result()
"""
    write_app(project, code)
    cases = [
        build_case("A1", 1, "refunded A1", approvals={"workflow": "approve"}),
        build_case("A2", 0, "rejected", approvals="reject"),
        build_case("A3", 0),
    ]
    *answered, unanswered = project.results(target="flow:workflow", cases=cases)
    assert_passed(*answered)
    assert_errored(unanswered, "approvals: {workflow")


def test_an_interrupt_in_an_agent_behind_a_tool_suspends_both_calls(project):
    code = """
clerk = create_agent(ScriptedModel(), TOOLS)
@tool
def get_order(order_id: str) -> str:
    "Ask the clerk."
    return clerk.invoke({"messages": f"refund {order_id}"})["messages"][-1].text
graph = create_agent(ScriptedModel(), [get_order])
def reply(message):
    chunks = list(graph.stream({"messages": message}, stream_mode="values", subgraphs=True))
    assert not any("__interrupt__" in state for _, state in chunks)
    return chunks[-1][1]["messages"][-1].text
"""
    write_app(project, INTERRUPTING_TOOLS + code)
    cases = [
        build_case("find A1", 1, "refunded A1", approvals={"get_order": "approve"}),
        build_case("find A2", 0, "rejected", approvals={"issue_refund": "reject"}),
    ]
    results = project.results(target="flow:reply", cases=cases)
    assert_passed(*results)
    names = [list_names(result, "tool") for result in results]
    assert names == [["get_order", "issue_refund"], ["get_order"]]


def test_an_mcp_elicitation_is_accepted_or_declined(project):
    code = """
def work(state):
    schema = {"type": "object", "properties": {"confirm": {"type": "boolean"}}}
    request = {"key": "k", "message": "Sure?", "mode": "form", "requested_schema": schema}
    answer = interrupt({"type": "mcp_elicitation", "tool_name": "pay", "requests": [request]})
    return {"messages": [("ai", json.dumps(answer["responses"]["k"]))]}
graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
"""
    write_app(project, code)
    accepted = '{"action": "accept", "content": {"confirm": true}}'
    cases = [
        {"inputs": "a", "approvals": "approve", "expected": accepted},
        {"inputs": "b", "approvals": "reject", "expected": '{"action": "decline"}'},
    ]
    assert_passed(*project.results(target="flow:graph", checks=["exact_match"], cases=cases))


def test_a_mock_that_hides_an_interrupt_cannot_be_rejected(project):
    write_app(project, GRAPHS["tool"])
    mocks = {"issue_refund": {"returns": "mocked"}}
    cases = [
        build_case("refund A1", 1, "mocked", approvals="approve"),
        build_case("refund A2", 0, approvals="reject"),
    ]
    approved, rejected = project.results(target="flow:graph", mocks=mocks, cases=cases)
    assert_passed(approved)
    assert_errored(rejected, "replaces its interrupt()")


def test_a_decision_that_a_function_interprets_is_not_guessed(project):
    code = """
def is_denied(answer): return answer == "nope"
def review(state):
    if not is_denied(interrupt("Refund?")):
        issue_refund.invoke({"order_id": "A1"})
graph = StateGraph(MessagesState).add_node(review).add_edge(START, "review")
"""
    write_app(project, code)
    [result] = project.results(target="flow:graph", cases=[build_case("Hi", approvals="reject")])
    assert_errored(result, "resume: VALUE")
    assert project.lines("executed") == []


def test_a_call_rejected_in_a_later_turn_is_not_counted_from_the_returned_state(project):
    code = """
from langchain.agents.middleware import HumanInTheLoopMiddleware
middleware = [HumanInTheLoopMiddleware({"issue_refund": True})]
graph = create_agent(ScriptedModel(), TOOLS, middleware=middleware, checkpointer=InMemorySaver())
def reply(message, conversation_id):
    config = {"configurable": {"thread_id": conversation_id}}
    if message in ("approve", "reject"):
        return graph.invoke(Command(resume={"decisions": [{"type": message}]}), config)
    graph.invoke({"messages": [("user", message)]}, config)
    return "Sure?"
"""
    write_app(project, code)
    cases = [build_case(["refund A1", "reject"], 0), build_case(["refund A2", "approve"], 1)]
    assert_passed(*project.results(target="flow:reply", cases=cases))
