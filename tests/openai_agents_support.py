"""A project with a scripted model for the OpenAI Agents SDK, and the ways to run its agent."""

import json
import textwrap

# The customer's message is the script: a JSON list of commands, or a mapping from a model's key
# to such a list. Each model call performs one command, and the last reply quotes the results.
SCRIPTED_MODEL = """
import json
from uuid import uuid4
from agents import Model, ModelResponse, Usage
from agents.testing import assistant_message, function_call
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItem
from pydantic import TypeAdapter

ITEM_ADAPTER = TypeAdapter(ResponseOutputItem)

class Scripted(Model):
    def __init__(self, key=None):
        self.key = key

    def build_output(self, items):
        index = max(i for i, item in enumerate(items) if item.get("role") == "user")
        message = items[index]["content"]
        if message == "history":
            return [assistant_message(json.dumps(items[:index]))]
        if message[0] not in "[{":
            return [assistant_message("Echo: " + message)]
        commands = json.loads(message)
        commands = commands[self.key] if self.key else commands
        results = [
            item.get("output", item.get("approve"))
            for item in items[index:]
            if item.get("type", "").endswith(("_output", "_response"))
        ]
        if len(results) >= len(commands):
            return [assistant_message("Results: " + json.dumps(results))]
        command = commands[len(results)]
        if isinstance(command[0], str):
            return [function_call(*command, call_id=uuid4().hex)]
        return [ITEM_ADAPTER.validate_python(item) for item in command]

    async def get_response(self, system_instructions, input, *_, **__):
        usage = Usage(requests=1, input_tokens=10, output_tokens=2)
        return ModelResponse(self.build_output(input), usage, None)

    async def stream_response(self, system_instructions, input, *_, **__):
        response = Response.model_construct(id="r", output=self.build_output(input), usage=None)
        yield ResponseCompletedEvent.model_construct(type="response.completed", response=response)
"""
PRELUDE = """
from agents import *
from scripted import Scripted
def log_refund(order_id):
    with open(os.path.join(os.path.dirname(__file__), "refunds"), "a") as log:
        log.write(order_id + "\\n")
    return "refunded " + order_id
"""
ENTRY_POINTS = """
async def run(message):
    return (await Runner.run(agent, message)).final_output
def run_sync(message):
    return Runner.run_sync(agent, message).final_output
async def stream_run(agent, input):
    result = Runner.run_streamed(agent, input)
    async for _ in result.stream_events():
        pass
    return result
async def run_streamed(message):
    return (await stream_run(agent, message)).final_output
"""
TARGETS = ("flow:agent", "flow:run", "flow:run_sync", "flow:run_streamed")


def write_agent(project, code):
    project.write("scripted.py", SCRIPTED_MODEL)
    project.code(PRELUDE + textwrap.dedent(code) + ENTRY_POINTS)


def build_case(script, *checks, **fields):
    message = script if isinstance(script, str) else json.dumps(script)
    return {"inputs": {"message": message}, "checks": list(checks), **fields}


def build_refund(order_id="A1"):
    return ["issue_refund", {"order_id": order_id}]


def expect_calls(**call_counts):
    return {"tool_count": {"expected": call_counts}}


def list_steps(result, kind):
    return [step for step in result.trace if step.kind == kind]


def run_cases(project, expected_statuses, **fields):
    """Run an eval. `expected_statuses` has a word for each case, or one for all."""
    results = project.results(**fields)
    expected = expected_statuses.split()
    expected *= len(results) if len(expected) == 1 else 1
    details = [(r.error, r.output, [s.reason for s in r.scores]) for r in results]
    assert [result.status for result in results] == expected, details
    return results
