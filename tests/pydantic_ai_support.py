"""A scripted Pydantic AI model, and the ways in which a user's function can run an agent."""

from textwrap import dedent

# The message is the script: steps such as `refund {"amount": 5}`, separated by semicolons. Once
# the steps are done, the model replies with the results.
SCRIPTED_MODEL = """
from pathlib import Path
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

def choose_part(messages):
    script, results = "", []
    for part in (part for message in messages for part in message.parts):
        if part.part_kind == "user-prompt":
            script, results = part.content, []
        elif part.part_kind in ("tool-return", "retry-prompt"):
            results.append(str(part.content))
    steps = [step.strip() for step in script.split(";") if "{" in step]
    if len(results) >= len(steps):
        return TextPart(" | ".join(results) or "Hello")
    name, _, arguments = steps[len(results)].partition(" ")
    return ToolCallPart(name, arguments)

async def respond(messages, info):
    usage = RequestUsage(input_tokens=10 * len(messages), output_tokens=3)
    return ModelResponse([choose_part(messages)], usage=usage)

async def stream(messages, info):
    part = choose_part(messages)
    if isinstance(part, TextPart):
        yield part.content
    else:
        yield {0: DeltaToolCall(part.tool_name, part.args)}

model = FunctionModel(respond, stream_function=stream, model_name="scripted")

def record_effect(name):
    with open(Path(__file__).with_name("effects.txt"), "a") as file:
        file.write(name + "\\n")
"""

# It needs `get_agent()`. The input `method` chooses how the agent is run.
ENTRY_POINT = """
async def reply(message, method="run"):
    agent = get_agent()
    if method == "run":
        return (await agent.run(message)).output
    if method == "run_sync":
        return await asyncio.to_thread(lambda: agent.run_sync(message).output)
    if method == "run_stream":
        async with agent.run_stream(message) as stream:
            return await stream.get_output()
    if method == "run_stream_events":
        async with agent.run_stream_events(message) as events:
            return [event async for event in events][-1].result.output
    async with agent.iter(message) as run:
        async for _ in run:
            pass
    return run.result.output

async def reply_safely(message, method="run"):
    try:
        return await reply(message, method)
    except Exception:
        return "Sorry."
"""

METHODS = ("run", "run_sync", "run_stream", "run_stream_events", "iter")


def write_agent(project, code):
    """Write flow.py with `code`, which defines `agent` or `get_agent`, and the entry points."""
    project.write("scripted.py", SCRIPTED_MODEL)
    header = "from pydantic_ai import *\nfrom scripted import model, record_effect\n"
    project.code(f"{header}def get_agent(): return agent\n{dedent(code)}{ENTRY_POINT}")


def build_cases(message, **fields):
    """Return one case for each way to run an agent."""
    return [{"inputs": {"message": message, "method": method}, **fields} for method in METHODS]


def list_steps(result, kind):
    return [step for step in result.trace if step.kind == kind]


def list_statuses(results):
    return [result.status for result in results]


def assert_passed(results):
    assert results
    for result in results:
        assert result.status == "passed", (result.inputs, result.error, result.scores, result.trace)
