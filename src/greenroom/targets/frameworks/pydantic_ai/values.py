"""Pydantic AI's arguments and results as JSON values."""

from typing import Any

from pydantic_ai import AgentRunResult, ToolReturn

from greenroom.spec.cells import from_json
from greenroom.spec.values import snapshot


def decode_arguments(call: Any) -> Any:
    return snapshot(from_json(call.args or {}))


def convert_result(result: Any) -> Any:
    """Return the value in a tool's or a run's result."""
    if isinstance(result, ToolReturn):
        return snapshot(result.return_value)
    return snapshot(result.output if isinstance(result, AgentRunResult) else result)
