"""The support agent in LangGraph."""

import json
from typing import Annotated
from uuid import uuid4

import shop
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command


class Rules(BaseChatModel):
    """Put a real chat model in its place."""

    @property
    def _llm_type(self):
        return "rules"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        said, results = [], []
        for message in messages:
            if message.type == "human":
                said, results = [*said, message.text], []
            elif message.type == "tool":
                results.append(json.loads(message.text))
        used = {
            "input_tokens": len(messages),
            "output_tokens": 1,
            "total_tokens": len(messages) + 1,
        }
        match shop.decide(said, results):
            case name, arguments:
                call = {"name": name, "args": arguments, "id": str(uuid4())}
                reply = AIMessage("", tool_calls=[call], usage_metadata=used)
            case text:
                reply = AIMessage(text, usage_metadata=used)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def transfer_to_billing(call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Hand the conversation to billing."""
    return Command(goto="billing", update={"messages": [ToolMessage("{}", tool_call_id=call_id)]})


TOOLS = [tool(shop.get_order), tool(shop.issue_refund), transfer_to_billing]
model = Rules().bind_tools(TOOLS)


def support(state: MessagesState):
    return {"messages": [model.invoke(state["messages"])]}


def billing(state: MessagesState):
    return {"messages": [AIMessage(shop.HANDED_OVER)]}


def after_tools(state: MessagesState):
    return END if state["messages"][-1].name == transfer_to_billing.name else "support"


builder = StateGraph(MessagesState)
builder.add_node(support)
builder.add_node(billing)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "support")
builder.add_conditional_edges("support", tools_condition)
builder.add_conditional_edges("tools", after_tools)
graph = builder.compile()
