"""The support agent in the OpenAI Agents SDK."""

import ast
import json
from uuid import uuid4

import shop
from agents import Agent, Model, ModelResponse, Usage, function_tool
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)


class Rules(Model):
    """Put a real model's name in its place."""

    def __init__(self, decide):
        self.decide = decide

    async def get_response(self, system_instructions, input, *_, **__):
        said, results = [], []
        for item in input:
            if item.get("role") == "user":
                said, results = [*said, item["content"]], []
            elif item.get("type") == "function_call_output":
                output = item["output"]  # a mapping as Python prints it, or an error in words
                results.append(ast.literal_eval(output) if output.startswith("{") else {})
        match self.decide(said, results):
            case name, arguments:
                reply = ResponseFunctionToolCall(
                    type="function_call",
                    call_id=str(uuid4()),
                    name=name,
                    arguments=json.dumps(arguments),
                )
            case text:
                reply = ResponseOutputMessage(
                    type="message",
                    id=str(uuid4()),
                    role="assistant",
                    status="completed",
                    content=[ResponseOutputText(type="output_text", text=text, annotations=[])],
                )
        used = Usage(requests=1, input_tokens=len(input), output_tokens=1)
        return ModelResponse(output=[reply], usage=used, response_id=None)

    def stream_response(self, *_, **__):
        raise NotImplementedError("rules do not stream")


billing = Agent("billing", model=Rules(lambda said, results: shop.HANDED_OVER))
support = Agent(
    "support",
    model=Rules(shop.decide),
    tools=[function_tool(shop.get_order), function_tool(shop.issue_refund)],
    handoffs=[billing],
)
