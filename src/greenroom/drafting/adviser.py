"""The assistant's model: narrow questions with a schema each, within limits on calls and cost."""

from collections.abc import Callable
from typing import Any, TypeVar

from greenroom.isolation.loops import run_sync
from greenroom.models import Reply, Request, open_model
from greenroom.models.base import Json, ask, object_schema
from greenroom.models.metered import Metered
from greenroom.models.prices import Prices
from greenroom.project.folder import Project
from greenroom.spec.config import ModelConfig
from greenroom.spec.errors import ModelError, Unusable
from greenroom.spec.spending import dollars
from greenroom.spec.trace import Usage

T = TypeVar("T")
TEXT: Json = {"type": "string"}
MOST_DOLLARS = 1.0


class Refused(Exception):
    """What is wrong with a reply that has the right shape. The model is told, and tries again."""


def one_of(names: list[str]) -> Json:
    return {"type": "string", "enum": list(dict.fromkeys(names))}


class Adviser:
    def __init__(self, project: Project, model: str | None, most_calls: int) -> None:
        choice = model or project.config.models.assistant
        config = ModelConfig(model=choice) if isinstance(choice, str) else choice
        self._config, self._prices = project.expand(config), Prices(project.config.prices)
        self._most_calls, self._project_root = most_calls, project.root
        self._usage: list[Usage] = []
        opened = open_model(self._config)
        self.name, self.is_small = opened.name, opened.gives_odds

    @property
    def calls(self) -> int:
        return len(self._usage)

    def ask(self, system: str, prompt: str, fields: Json, read: Callable[[Json], T]) -> T:
        """Return what `read` makes of the reply. An unusable one is asked for once more."""
        schema, note = object_schema(fields), ""
        for attempt in range(2):
            messages = [
                {"role": "system", "content": system},
                {"role": "user", "content": prompt + note},
            ]
            try:
                reply = run_sync(self._complete(Request(messages, schema, seed=attempt)))
                return read(_fitting(reply.json(), schema))
            except (Unusable, Refused) as error:
                fault = str(error)
                told = fault if isinstance(error, Refused) else "it is not the JSON asked for"
                note = f"\n(Your last try was refused: {told}. Write another.)"
        raise Unusable(f"{self.name} gave no usable reply in two tries: {fault}")

    async def _complete(self, request: Request) -> Reply:
        if self.calls >= self._most_calls:
            raise ModelError(f"the limit of {self._most_calls} calls to the model is reached.")
        if sum(call.cost or 0 for call in self._usage) >= MOST_DOLLARS:
            raise ModelError(f"the limit of {dollars(MOST_DOLLARS)} for one request is reached.")
        opened = open_model(self._config, working_directory=self._project_root)
        model = Metered(opened, self._config.price, self._prices)
        try:
            return await ask(model, request, "assistant", self._usage)
        finally:
            await model.close()


def _fitting(reply: Any, schema: Json) -> Json:
    from jsonschema import Draft202012Validator

    for error in Draft202012Validator(schema).iter_errors(reply):
        raise Refused(error.message[:200])
    return dict(reply)
