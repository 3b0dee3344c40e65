"""What a prompt and an OpenAI-compatible endpoint share: a case as chat messages."""

from typing import Any

from greenroom.spec.errors import Invalid
from greenroom.spec.eval import Case
from greenroom.spec.messages import read_transcript
from greenroom.spec.values import as_text
from greenroom.targets.remote.base import RemoteTarget, values_of
from greenroom.targets.remote.templates import Values, fill_text, names_in

Messages = list[dict[str, Any]]


class ChatTarget(RemoteTarget):
    def templates(self, request: Values) -> tuple[str, str]:
        """Return those of the system's message and of the user's. Either may be empty."""
        raise NotImplementedError

    def vet(self, case: Case) -> None:
        self.refuse_pins("it has none.")
        request = self.sample(case)
        system, user = self.templates(request)
        if user:
            self.vet_template([system, user], case)
        self.messages(request)

    def messages(self, request: Values) -> Messages:
        values = values_of(request)
        system, user = self.templates(request)
        messages = values["messages"]
        if not isinstance(messages, list) or not messages:
            raise Invalid("'messages' must be a list of OpenAI chat messages.", "inputs")
        if "messages" not in request:
            read_transcript(messages, "inputs")
            inputs = request["inputs"]
            if isinstance(inputs, dict) and len(inputs) > 1 and "messages" not in inputs:
                messages = [{"role": "user", "content": as_text(inputs)}]
        if user:
            earlier = [] if "messages" in names_in(user) else messages[:-1]
            messages = [*earlier, {"role": "user", "content": fill_text(user, values)}]
        first = [{"role": "system", "content": fill_text(system, values)}] if system else []
        return [*first, *messages]
