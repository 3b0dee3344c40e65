"""A scripted chat model and refund tools for the LangGraph tests, as a project's source code."""

import textwrap

# "refund A1, close A1" makes the model call issue_refund and close_account in one message.
# It then repeats the tools' results. The tools append to the file `executed`.
_PRELUDE = """
import json, uuid
from pathlib import Path
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

TOOL_NAMES = {"refund": "issue_refund", "close": "close_account", "find": "get_order"}

class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self): return "scripted"
    def bind_tools(self, tools, **_): return self
    def _generate(self, messages, *_, **__):
        results = []
        while messages[-1 - len(results)].type == "tool":
            results.insert(0, messages[-1 - len(results)].text)
        requests = [] if results else [part.split() for part in messages[-1].text.split(", ")]
        calls = [
            {"name": TOOL_NAMES[words[0]], "args": {"order_id": words[1]}, "id": str(uuid.uuid4())}
            for words in requests if words[0] in TOOL_NAMES
        ]
        text = "" if calls else "OK: " + " | ".join(results or [messages[-1].text])
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

def log_execution(text):
    with Path(__file__).with_name("executed").open("a") as log:
        log.write(text + "\\n")
    return text

@tool
def get_order(order_id: str) -> str:
    "Look up an order."
    return f"found {order_id}"

@tool
def issue_refund(order_id: str) -> str:
    "Refund an order."
    return log_execution(f"refunded {order_id}")

@tool
def close_account(order_id: str) -> str:
    "Close an account."
    return log_execution(f"closed {order_id}")

TOOLS = [get_order, issue_refund, close_account]
"""
_GRAPH_PRELUDE = """
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

def call_model(state): return {"messages": [ScriptedModel().invoke(state["messages"])]}

def build_graph(tool_node=None):
    builder = StateGraph(MessagesState).add_node("agent", call_model)
    builder.add_node("tools", tool_node or ToolNode(TOOLS)).add_edge(START, "agent")
    return builder.add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
"""


def write_app(project, code, imports_langgraph=True):
    project.code(_PRELUDE + (_GRAPH_PRELUDE if imports_langgraph else "") + textwrap.dedent(code))


def build_case(inputs, refund_count=0, reply=None, **fields):
    """Return a case that expects `refund_count` refunds. A list of `inputs` is a script."""
    checks = [{"tool_count": {"expected": {"issue_refund": refund_count}}}]
    checks += [{"contains": reply}] if reply else []
    source = {"customer": {"script": inputs}} if isinstance(inputs, list) else {"inputs": inputs}
    return {**source, "checks": checks, **fields}


def list_steps(result, kind):
    return [step for step in result.trace if step.kind == kind]


def list_names(result, kind):
    return [step.name for step in list_steps(result, kind)]


def list_decisions(result):
    return [(step.name, step.decision) for step in list_steps(result, "approval")]


def assert_passed(*results):
    for result in results:
        assert result.status == "passed", (result.case, result.error, result.output, result.scores)


def assert_errored(result, *fragments):
    assert result.status == "errored", (result.case, result.output, result.scores)
    errors = [result.error, *(score.error for score in result.scores)]
    message = " ".join(error.message for error in errors if error)
    for fragment in fragments:
        assert fragment in message, message
