"""An OpenAI-compatible endpoint. Its tool calls are recorded, and answered from mocks."""

from typing import Any
from weakref import WeakKeyDictionary

from greenroom.models.base import Json
from greenroom.project.folder import Project
from greenroom.recording import Part
from greenroom.spec.cells import from_json
from greenroom.spec.config import OpenAIConfig, TargetConfig
from greenroom.spec.errors import Invalid, MockError, suggest
from greenroom.spec.eval import Case, Eval
from greenroom.spec.trace import Handoff, Sight, ToolCall
from greenroom.spec.values import as_text, plain
from greenroom.targets.base import OpenNames
from greenroom.targets.play import Play
from greenroom.targets.remote.base import values_of
from greenroom.targets.remote.chat import ChatTarget, Messages
from greenroom.targets.remote.openai_client import OpenAIClient
from greenroom.targets.remote.openai_turns import ModelTurn
from greenroom.targets.remote.steps import record
from greenroom.targets.remote.streams import Unreadable
from greenroom.targets.remote.templates import Values, fill, names_in


class OpenAITarget(ChatTarget):
    def __init__(
        self, openai: OpenAIConfig, config: TargetConfig, eval: Eval, project: Project
    ) -> None:
        super().__init__(config, eval, project)
        self.refuse_pins("a chat endpoint has none.")
        self._openai = openai
        self._client = OpenAIClient(openai, config, project.root)
        self.title = self._client.display_name
        self._params = plain(openai.params)
        tools = [*plain(openai.tools), *self._params.pop("tools", ())]
        self._provider_tools = [tool for tool in tools if _is_provider_tool(tool)]
        if self._provider_tools and not self._client.uses_responses_api:
            raise Invalid("each of the target's `tools` needs a `name`, unless `api: responses`.")
        self._tools = self._offer([tool for tool in tools if not _is_provider_tool(tool)])
        self._earlier = WeakKeyDictionary[Play, Messages]()

    def _offer(self, tools: list[Json]) -> dict[str, Json]:
        """Return the function of each tool by name, and work out what can be seen and mocked."""
        functions = [tool.get("function", tool) for tool in tools]
        if not all(isinstance(f, dict) and isinstance(f.get("name"), str) for f in functions):
            raise Invalid("each of the target's `tools` needs a `name`.")
        if self.sight.kinds - {"tool", "model"}:
            raise Invalid("a chat endpoint reports only tools. For handoffs, set its `handoff`.")
        names = [*(f["name"] for f in functions), *(self.sight.names or {}).get("tool", ())]
        handoff = self._openai.handoff
        if handoff and names and handoff not in names:
            raise Invalid(f"the target's `handoff` is not a tool. {suggest(handoff, names)}")
        names = [name for name in names if name != handoff]
        # With no tools on offer, it may be an agent that runs its own out of sight.
        sees_tools = bool(names or self._provider_tools) or "tool" in self.sight.kinds
        kinds = {kind for kind, is_seen in (("tool", sees_tools), ("handoff", handoff)) if is_seen}
        knows_names = bool(names) and not self._provider_tools
        self.sight = Sight(frozenset(kinds), {"tool": sorted(names)} if knows_names else None)
        self.mockable = names if names or self._provider_tools or not sees_tools else OpenNames()
        if not sees_tools:
            self.mock_advice = "List the endpoint's `tools`."
        return {f["name"]: {k: v for k, v in f.items() if k != "type"} for f in functions}

    def vet(self, case: Case) -> None:
        super().vet(case)
        fill([self._params, self._openai.headers], values_of(self.sample(case)))

    def templates(self, request: Values) -> tuple[str, str]:
        return self._openai.system, self._openai.user

    async def ask(self, request: Values, play: Play) -> Any:
        messages = self.messages(request)
        if (earlier := self._earlier.get(play)) and "messages" not in names_in(self._openai.user):
            # The endpoint keeps nothing, so it is shown its own calls of earlier turns again.
            first = bool(self._openai.system)
            messages = [*messages[:first], *earlier[first:], messages[-1]]
        self._earlier[play] = messages
        said: list[str] = []
        rounds = self._openai.tool_rounds
        while True:
            turn = await self._request_turn(messages, request, play)
            text, calls = turn.text, turn.calls
            said.append(text)
            ends = any(call["function"]["name"] == self._openai.handoff for call in calls)
            if not calls or ends or len(said) > rounds:
                break
            messages.append(turn.build_message(includes_calls=True))
            for call in calls:
                result = await self._answer(_step(call), play)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        for step in map(_step, calls):
            record(_handoff(step) if step.name == self._openai.handoff else step, play)
            if step.name != self._openai.handoff:
                play.require_tool_allowed(step.name)
        if calls and rounds and not ends:
            raise self.error(f"was still calling tools after {rounds} rounds (`tool_rounds`).")
        messages.append(turn.build_message(includes_calls=False))
        # A customer reads all that is said. A data point's output is the final answer.
        return "\n\n".join(filter(None, said)) if "message" in request else text

    async def close(self) -> None:
        await self._client.close()

    async def _request_turn(self, messages: Messages, request: Values, play: Play) -> ModelTurn:
        tools, values = [*self._tools.values(), *self._provider_tools], values_of(request)
        try:
            turn = await self._client.request_turn(messages, tools, self._params, values)
        except Unreadable as fault:
            raise self.error(*fault.args) from None
        for step in turn.steps:
            record(step, play)
            if isinstance(step, ToolCall):
                play.require_tool_allowed(step.name)
        return turn

    async def _answer(self, call: ToolCall, play: Play) -> str:
        """Return what the model is told of its call."""
        if play.is_tool_forbidden(call.name):
            play.begin("tool", call.name, call.args)  # records the call, and raises
        if not isinstance(call.args, dict):
            call.error = "its arguments are not a JSON object"
        elif self._tools and call.name not in self.mockable:
            call.error = "there is no such tool"
        if call.error:
            record(call, play)
            return f"Error: {call.error}."
        if call.name not in play.mocks.table:
            record(call, play)
            fix = "Add one, or set `tool_rounds: 0` to stop at the first calls."
            raise MockError(f"there is no mock to answer {call.name}. {fix}")

        async def tool(**arguments: Any) -> Any:
            """Never run: it shows a simulator what the tool is."""

        tool.__doc__ = as_text(self._tools.get(call.name, call.name))
        try:
            return as_text(await play.call(Part("tool", call.name, tool), (), call.args))
        except Exception as error:
            if play.fault:
                raise
            return f"Error: {error}"  # the mock's own `raises`


def _is_provider_tool(tool: Json) -> bool:
    """Return whether the provider runs `tool` itself, as it does {type: web_search}."""
    return tool.get("type", "function") != "function" and "name" not in tool


def _step(call: Json) -> ToolCall:
    return ToolCall(call["function"]["name"], plain(from_json(call["function"]["arguments"])))


def _handoff(call: ToolCall) -> Handoff:
    given = call.args if isinstance(call.args, dict) else {}
    return Handoff(**{key: as_text(given[key]) for key in ("team", "workflow") if given.get(key)})
