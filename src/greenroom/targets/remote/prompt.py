"""A bare prompt on a model."""

from typing import Any

from greenroom.models import Request, open_model
from greenroom.models.base import ask
from greenroom.models.metered import Metered
from greenroom.models.prices import Prices
from greenroom.project.folder import Project
from greenroom.spec.config import PromptConfig, TargetConfig
from greenroom.spec.errors import ModelError, TargetError, TooLarge
from greenroom.spec.eval import Eval
from greenroom.spec.trace import Usage
from greenroom.spec.values import plain
from greenroom.targets.play import Play
from greenroom.targets.remote.base import HEARD, quotes_inputs
from greenroom.targets.remote.chat import ChatTarget
from greenroom.targets.remote.templates import Values, names_in

_NO_LIMIT = 86_400  # the case's time-out comes first


class PromptTarget(ChatTarget):
    mock_advice = "A prompt has none. Give it tools as an `openai:` target."

    def __init__(
        self, prompt: PromptConfig, config: TargetConfig, eval: Eval, project: Project
    ) -> None:
        super().__init__(config, eval, project)
        self.refuse_pins("a prompt has none.")
        self._prompt, self._used = prompt, names_in(prompt.text)
        model = open_model(
            prompt.model,
            config.timeout or _NO_LIMIT,
            config.max_bytes,
            working_directory=project.root,
        )
        price = None if isinstance(prompt.model, str) else prompt.model.price
        self._model = Metered(model, price, Prices(project.config.prices))
        self.title = self._model.name

    def templates(self, request: Values) -> tuple[str, str]:
        prompt, used = self._prompt, self._used
        if used & HEARD if "message" in request else quotes_inputs(used, request["inputs"]):
            return prompt.system, prompt.text
        return "\n\n".join(filter(None, (prompt.system, prompt.text))), ""

    async def ask(self, request: Values, play: Play) -> Any:
        schema = plain(self._prompt.schema)
        calls: list[Usage] = []
        try:
            reply = await ask(self._model, Request(self.messages(request), schema), None, calls)
            if len(reply.text.encode()) > self.config.max_bytes:
                raise self.error(str(TooLarge(self.config.max_bytes)))
            return reply.json() if schema else reply.text
        except ModelError as error:  # here it is the target that failed, not the judge
            raise TargetError(self.secrets.scrub(str(error))) from error
        finally:
            play.trace.steps += calls

    async def close(self) -> None:
        await self._model.close()
