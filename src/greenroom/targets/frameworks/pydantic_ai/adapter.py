"""A Pydantic AI agent as the target. Its nodes are itself and the agents that its code runs."""

from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext, Tool
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RunUsage, UsageLimits

from greenroom.spec.convert import converter, untyped
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.messages import read_transcript
from greenroom.spec.trace import Message, ToolCall
from greenroom.spec.values import snapshot
from greenroom.targets.frameworks.base import AgentSession, FrameworkTarget, Messages
from greenroom.targets.signatures import signature_of

_SETTINGS = ("model", "model_settings", "usage_limits", "instructions", "retries", "metadata")


class Adapter(FrameworkTarget):
    def context_class(self) -> Any:
        return self._first.deps_type

    @property
    def _first(self) -> Any:
        return self.pinned[1] if self.pinned and not self.is_tool else self.agent

    def vet_options(self) -> None:
        super().vet_options()
        if self.pinned and self.is_tool and not isinstance(self.pinned[1], Tool):
            name = self.pinned[0].name
            raise Invalid(f"'{name}' is an external tool, so it has no code to run alone.", "node")
        for name in self.config.keys() - set(_SETTINGS):
            raise Invalid(f"`config` has no '{name}'. {suggest(name, _SETTINGS)}", "target")
        self._settings = untyped(self.config)
        if isinstance(limits := self._settings.get("usage_limits"), dict):
            self._settings["usage_limits"] = converter(UsageLimits)(limits)

    async def chat(self, session: AgentSession, messages: Messages) -> Any:
        memory = session.memory
        *earlier, last = _build_history(messages)
        is_prompt = isinstance(last.parts[0], parts.UserPromptPart)
        # Saved before the run, since a guardrail may end it and the conversation still go on.
        memory.kept = [*(memory.kept or ()), *earlier, *([] if is_prompt else [last])]
        result = await self._first.run(
            last.parts[0].content if is_prompt else None,
            message_history=memory.kept,
            deps=self._deps(session),
            # Given a history, an agent takes its system prompt to be in it.
            capabilities=[ReinjectSystemPrompt()] if memory.kept else [],
            infer_name=False,
            **self._settings,
        )
        memory.kept = result.all_messages()
        if isinstance(result.output, DeferredToolRequests):
            error = session.play.get_approvals().get_unanswered_error()
            assert error, "the run's hooks record each request that it ends with"
            raise error
        return result.output

    async def use(self, session: AgentSession, tool: Any, arguments: dict[str, Any]) -> Any:
        assert self.pinned
        part, schema = self.pinned[0], tool.function_schema
        arguments = signature_of(part.function).fit(arguments)
        context = RunContext(deps=self._deps(session), model=TestModel(), usage=RunUsage())
        context.tool_call_approved = True  # the case itself asks for the call
        real = partial(schema.call, schema.validator.validate_python(arguments), context)
        return await session.play.perform_async(part, snapshot(arguments), real)

    def _deps(self, session: AgentSession) -> Any:
        context = session.memory.context
        return None if context == {} and self._first.deps_type is type(None) else context


def _build_history(messages: Messages) -> list[Any]:
    history: list[Any] = []
    for index, step in enumerate(read_transcript(messages)):
        if isinstance(step, ToolCall):
            call = parts.ToolCallPart(step.name, step.args, f"call_{index}")
            result = parts.ToolReturnPart(step.name, step.output or "", call.tool_call_id)
            history += parts.ModelResponse([call]), parts.ModelRequest([result])
        elif isinstance(step, Message) and step.role == "assistant":
            history.append(parts.ModelResponse([parts.TextPart(step.content)]))
        elif isinstance(step, Message):
            part = parts.UserPromptPart if step.role == "user" else parts.SystemPromptPart
            history.append(parts.ModelRequest([part(step.content)]))
    return history or [parts.ModelRequest([parts.UserPromptPart("")])]
