"""Declaring to the trial every agent and tool that a run can reach, before any is called."""

from contextlib import suppress
from typing import Any

from agents import FunctionTool, Handoff

from greenroom.spec.errors import MockError
from greenroom.targets.frameworks.openai_agents.parts import list_reachable_agents, list_tool_names
from greenroom.targets.frameworks.openai_agents.state import get_trial_state
from greenroom.targets.frameworks.session import Session
from greenroom.targets.play import Play


def declare_agents(play: Play, starting_agent: Any) -> None:
    """Declare the parts that `starting_agent` reaches. MCP tools wait for `declare_mcp_tools`."""
    state = get_trial_state(play)
    if id(starting_agent) in state.declared_agents:
        return
    agents = list_reachable_agents(starting_agent)
    state.declared_agents.update((id(agent), agent) for agent in agents)
    state.undeclared_mcp_agents += (agent for agent in agents if agent.mcp_servers)
    handoffs = (entry for agent in agents for entry in agent.handoffs)
    names = [agent.name for agent in agents]
    names += (entry.agent_name for entry in handoffs if isinstance(entry, Handoff))
    declare_local_parts(play, "node", names)
    declare_tools(play, [tool for agent in agents for tool in agent.tools])


def declare_tools(play: Play, tools: list[Any]) -> None:
    declare_local_parts(play, "tool", [t.name for t in tools if isinstance(t, FunctionTool)])
    for tool in tools:
        if not isinstance(tool, FunctionTool):
            declare_unmockable_tools(play, list_tool_names(tool))


def declare_local_parts(play: Play, kind: str, names: list[str]) -> None:
    get_trial_state(play).local_names.update(names)
    play.declare_parts(kind, names)


def declare_unmockable_tools(play: Play, names: list[str]) -> None:
    """Declare tools that are not function tools. Raises MockError if one has a mock."""
    for name in filter(play.is_mocked, names):
        error = MockError(
            f"cannot mock '{name}': the provider or the SDK runs that tool, and only function "
            "tools and the tools of `mcp_servers` can be mocked. Remove the mock."
        )
        raise play.broken(error)
    play.declare_parts("tool", names)


async def declare_mcp_tools(play: Play, context: Any) -> None:
    """Declare the tools on the MCP servers of the declared agents."""
    agents = get_trial_state(play).undeclared_mcp_agents
    # An agent stays listed until it is done, so that a concurrent caller cannot get ahead.
    for agent in list(agents):
        with suppress(Exception):  # the SDK raises it again if the run reaches this agent
            declare_local_parts(play, "tool", await _list_mcp_tool_names(agent, context))
        agents[:] = [other for other in agents if other is not agent]


async def _list_mcp_tool_names(agent: Any, context: Any) -> list[str]:
    if agent.mcp_config.get("include_server_in_tool_names"):
        return [tool.name for tool in await agent.get_mcp_tools(context)]
    names = []
    for server in agent.mcp_servers:
        names += await list_server_tool_names(server, context, agent)
    return names


async def list_server_tool_names(server: Any, context: Any = None, agent: Any = None) -> list[str]:
    # `cached_tools` includes those that a filter hides in this trial and shows in another.
    tools = server.cached_tools
    if tools is None:
        filtered_tools = await server.list_tools(context, agent)
        tools = server.cached_tools or filtered_tools
    return [tool.name for tool in tools]


def list_unknown_mocks(session: Session) -> list[str]:
    """Return the mocked names that belong to no part that a mock can replace, so far."""
    play, catalog = session.play, session.catalog
    names = play.mocks.table.keys() - get_trial_state(play).local_names
    if names:
        names -= {part.name for part, _ in (*catalog.framework_parts, *catalog.decorated_parts)}
    return sorted(names)
