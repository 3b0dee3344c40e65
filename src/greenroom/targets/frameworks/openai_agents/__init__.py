"""An agent of the OpenAI Agents SDK as the target. Its nodes are the agents that it can reach."""

import dataclasses
import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, get_args, get_type_hints

from agents import RunConfig, Runner
from agents.tool_context import ToolContext

from greenroom.recording import Part
from greenroom.spec.errors import ApprovalError, Invalid, suggest
from greenroom.spec.values import as_text
from greenroom.targets.frameworks.base import AgentSession, FrameworkTarget, Messages
from greenroom.targets.frameworks.openai_agents import guardrails, parts
from greenroom.targets.frameworks.openai_agents.history import (
    build_input_items,
    get_history_after_block,
)
from greenroom.targets.frameworks.openai_agents.mcp_connections import ServerPool
from greenroom.targets.frameworks.openai_agents.mcp_tools import hook_server_classes
from greenroom.targets.frameworks.openai_agents.parts import (
    list_children,
    list_unmockable_tool_names,
)
from greenroom.targets.frameworks.openai_agents.runs import NodeLevelHooks
from greenroom.targets.frameworks.openai_agents.state import HandoffReached
from greenroom.targets.frameworks.openai_agents.tools import invoke_tool
from greenroom.targets.signatures import signature_of

__all__ = ["Adapter", "guardrails", "list_children", "list_parts", "list_unmockable_tool_names"]


def list_parts(value: Any) -> Iterable[tuple[Part, Any]]:
    hook_server_classes()  # discovery may have imported more since this module was
    return parts.list_parts(value)


class Adapter(FrameworkTarget):
    def context_class(self) -> Any:
        """Read it from Agent[Class], or else from a tool's RunContextWrapper[Class]."""
        declared = [getattr(self.agent, "__orig_class__", None)]
        for part, _ in self.parts:
            with suppress(NameError, TypeError):
                hints = get_type_hints(inspect.unwrap(part.function)).values()
                declared += [hint for hint in hints if str(hint).startswith("agents.")]
        classes = (cls for hint in declared for cls in get_args(hint) if cls is not Any)
        return next(classes, None)

    def vet_options(self) -> None:
        super().vet_options()
        known = ["max_turns", *(field.name for field in dataclasses.fields(RunConfig))]
        for name in self.config.keys() - set(known):
            raise Invalid(f"`config` has no '{name}'. {suggest(name, known)}", "target")
        settings: dict[str, Any] = dict(self.config) | {"tracing_disabled": True}
        self._run_options: dict[str, Any] = {}
        if "max_turns" in settings:
            self._run_options["max_turns"] = settings.pop("max_turns")
        try:
            self._run_options["run_config"] = RunConfig(**settings)
        except (TypeError, ValueError) as error:
            raise Invalid(f"`config`: {error}", "target") from None
        self._starting_agent = self.agent
        if self.pinned and not self.is_tool:
            self._starting_agent = self.pinned[1]
            self._run_options["hooks"] = NodeLevelHooks()
        self._servers = self.catalog.cache[ServerPool] = ServerPool()

    async def chat(self, session: AgentSession, messages: Messages) -> Any:
        memory, play = session.memory, session.play
        # After a handoff the conversation stays with the agent that took it.
        agent, history = memory.kept or (self._starting_agent, [])
        items = [*history, *build_input_items(messages)]
        for reachable_agent in parts.list_reachable_agents(agent, not self.pinned):
            if not play.is_mocked(reachable_agent.name):
                await self._servers.connect_servers(reachable_agent.mcp_servers)
        try:
            result = await Runner.run(agent, items, context=memory.context, **self._run_options)
        except HandoffReached as handoff:
            memory.kept = agent, items
            return handoff.reply
        except Exception as error:
            if play.is_guardrail_error(error):
                memory.kept = get_history_after_block(agent, items, error)
            raise
        if result.interruptions:
            names = ", ".join(str(item.name) for item in result.interruptions)
            unanswered_error = play.get_approvals().get_unanswered_error()
            raise unanswered_error or ApprovalError(f"`approvals` cannot answer for {names}.")
        if play.trace.conversation:
            memory.kept = result.last_agent, result.to_input_list()
        return result.final_output

    async def use(self, session: AgentSession, tool: Any, arguments: dict[str, Any]) -> Any:
        text = as_text(signature_of(parts.build_tool_part(tool).function).fit(arguments))
        context = ToolContext(
            session.memory.context, tool_name=tool.name, tool_call_id="call", tool_arguments=text
        )
        # Past the handler that would turn an error into a reply to the model.
        invoker = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
        return await invoke_tool(session.play, tool, None, invoker, context, text)

    async def close(self) -> None:
        await self._servers.close()
