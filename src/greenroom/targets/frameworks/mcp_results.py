"""Converting between an MCP tool's result and a JSON value."""

from typing import Any

from greenroom.spec.cells import from_json
from greenroom.spec.values import as_text, snapshot


def read_mcp_output(output: Any) -> Any:
    """Return a tool's result without MCP's content blocks, with JSON objects and arrays decoded."""
    content = snapshot(getattr(output, "content", output))
    blocks = content if isinstance(content, list) else [content]
    values = [b["text"] if isinstance(b, dict) and b.get("type") == "text" else b for b in blocks]
    values = [v if isinstance(v := from_json(value), dict | list) else value for value in values]
    return values[0] if len(values) == 1 else values


def build_mcp_result(output: Any) -> Any:
    """Return the CallToolResult that a server would send for a mock's `output`."""
    from mcp.types import CallToolResult

    content = [{"type": "text", "text": as_text(output)}]
    structured_content = output if isinstance(output, dict) else {"result": output}
    return CallToolResult.model_validate(
        {"content": content, "structuredContent": structured_content}
    )
