"""Mocking an agent by replacing its model, so that the user's Agent objects keep their identity."""

from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

from agents import Agent, Model
from agents.run_internal.turn_preparation import get_output_schema

from greenroom.spec.messages import read_messages
from greenroom.spec.trace import Message
from greenroom.spec.values import as_text, snapshot
from greenroom.targets.frameworks.openai_agents.parts import build_agent_part
from greenroom.targets.frameworks.session import Session, hook
from greenroom.targets.play import Play


def build_node_arguments(items: Any) -> dict[str, Any]:
    """Return an agent's arguments in the trace: the last user message among the input `items`."""
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    messages = (i for i in reversed(items) if isinstance(i, dict) and i.get("role") == "user")
    content = next(messages, {}).get("content") or ""
    if not isinstance(content, str):
        steps = read_messages({"role": "user", "content": content})
        content = "\n\n".join(step.content for step in steps if isinstance(step, Message))
    return {"message": content}


class MockModel(Model):
    def __init__(self, play: Play, agent: Any) -> None:
        self._play, self._agent = play, agent

    async def get_response(self, *args: Any, **kwargs: Any) -> Any:
        model = await self._build_scripted_model(*args, **kwargs)
        return await model.get_response(*args, **kwargs)

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        model = await self._build_scripted_model(*args, **kwargs)
        async for event in model.stream_response(*args, **kwargs):
            yield event

    async def _build_scripted_model(
        self, system_instructions: Any, input: Any, *_: Any, **__: Any
    ) -> Model:
        from agents.testing import ScriptedModel, assistant_message

        part, arguments = build_agent_part(self._agent), build_node_arguments(input)
        reply = await self._play.perform_async(part, arguments, lambda: None)
        if getattr(get_output_schema(self._agent), "_is_wrapped", False):
            reply = {"response": reply}  # as the SDK asks of a model
        message = assistant_message(as_text(snapshot(reply)), item_id=f"msg_{uuid4().hex}")
        return ScriptedModel([[message]])


@hook(Agent, "get_system_prompt")
async def _get_system_prompt(session: Session, original: Any, agent: Any, *a: Any, **k: Any) -> Any:
    return None if session.play.is_mocked(agent.name) else await original(agent, *a, **k)
