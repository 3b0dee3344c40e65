"""The support agent in Pydantic AI."""

import shop
from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage


def rules(decide):
    """Put a real model's name in its place."""

    async def respond(messages, info):
        said, results = [], []
        for part in (part for message in messages for part in message.parts):
            if part.part_kind == "user-prompt":
                said, results = [*said, part.content], []
            elif part.part_kind == "tool-return":
                results.append(part.content)
        match decide(said, results):
            case name, arguments:
                reply = ToolCallPart(name, arguments)
            case text:
                reply = TextPart(text)
        used = RequestUsage(input_tokens=len(messages), output_tokens=1)
        return ModelResponse([reply], usage=used)

    return FunctionModel(respond, model_name="rules")


billing = Agent(rules(lambda said, results: shop.HANDED_OVER))
support = Agent(rules(shop.decide), tools=[shop.get_order, shop.issue_refund])


@support.tool
async def transfer_to_billing(context: RunContext) -> str:
    """Hand the conversation to billing."""
    return (await billing.run(context.prompt, usage=context.usage)).output
