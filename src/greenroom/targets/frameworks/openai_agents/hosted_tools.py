"""The tools that the model's provider runs: they are recorded, and a mock of one is refused."""

from typing import Any

from agents import (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ShellTool,
    ToolApprovalItem,
    WebSearchTool,
)

from greenroom.spec.errors import MockError
from greenroom.spec.messages import read_messages
from greenroom.spec.trace import ToolCall, Unobserved
from greenroom.targets.frameworks.openai_agents.approvals import request_approval
from greenroom.targets.frameworks.openai_agents.declarations import (
    declare_unmockable_tools,
    list_unknown_mocks,
)
from greenroom.targets.frameworks.openai_agents.parts import list_tool_names
from greenroom.targets.frameworks.session import Session
from greenroom.targets.play import Play, under

_HOSTED_CLASSES = (
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    WebSearchTool,
)
# The response items that are no call, or whose call is recorded when the SDK executes it.
_LOCAL_ITEM_TYPES = frozenset(
    {
        "message",
        "reasoning",
        "compaction",
        "function_call",
        "custom_tool_call",
        "computer_call",
        "local_shell_call",
        "apply_patch_call",
    }
)


def is_hosted(tool: Any) -> bool:
    return (
        tool.executor is None if isinstance(tool, ShellTool) else isinstance(tool, _HOSTED_CLASSES)
    )


def require_no_hosted_mock(session: Session, tools: list[Any]) -> None:
    """Raise MockError if a mock may be meant for a hosted MCP server's tool of unknown name."""
    play = session.play
    for tool in tools:
        if not isinstance(tool, HostedMCPTool) or list_tool_names(tool):
            continue
        for name in list_unknown_mocks(session):
            error = MockError(
                f"cannot mock '{name}': it may be a tool of the hosted MCP server "
                f"'{tool.tool_config['server_label']}', which the provider runs. Remove the mock, "
                "or list that server's tools in its `allowed_tools`."
            )
            raise play.broken(error)


def record_hosted_items(play: Play, context: Any, agent: Any, items: list[Any]) -> None:
    """Record the provider's calls among the response items `items`, and answer its approvals."""
    has_local_shell = any(isinstance(t, ShellTool) and t.executor for t in agent.tools)
    call_items = []
    for item in items:
        item_type = item.get("type") if isinstance(item, dict) else item.type
        if item_type == "mcp_list_tools":
            declare_unmockable_tools(play, [tool.name for tool in item.tools])
        elif item_type == "mcp_approval_request":
            _request_hosted_approval(play, context, agent, item)
        elif item_type not in _LOCAL_ITEM_TYPES and not (
            item_type == "shell_call" and has_local_shell
        ):
            call_items.append(item)
    for step in read_messages(call_items) if call_items else ():
        if isinstance(step, ToolCall):
            with under(agent.name):
                call = play.begin("tool", step.name, step.args)
            call.output, call.error = step.output, step.error
            declare_unmockable_tools(play, [step.name])
        elif isinstance(step, Unobserved):
            play.record_unobserved(step.reason, *step.kinds)


def _request_hosted_approval(play: Play, context: Any, agent: Any, item: Any) -> None:
    declare_unmockable_tools(play, [item.name])
    approval_item = ToolApprovalItem(agent=agent, raw_item=item, tool_name=item.name)
    if play.get_approvals().get_decision([item.name, agent.name]) != "reject":
        play.require_tool_allowed(item.name)  # the last chance to keep it from running
    request_approval(play, context, approval_item)
