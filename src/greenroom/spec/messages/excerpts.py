"""Part of a conversation, such as one span's, whose calls and results may pair with others."""

from typing import Any, NamedTuple

from greenroom.spec.messages.builder import CallDraft
from greenroom.spec.messages.decoders.base import check_finish_reason
from greenroom.spec.messages.reader import MessageReader
from greenroom.spec.trace import Step, ToolCall
from greenroom.spec.values import as_text

IdentifiedCall = tuple[str, ToolCall]  # with the id that the model gave it, which may be blank


class Excerpt(NamedTuple):
    steps: list[Step]
    calls: list[IdentifiedCall]  # the tool calls among `steps`
    results: list[IdentifiedCall]  # of calls outside the excerpt, whose names may be blank


def read_excerpt(value: Any, default_role: str, finish_reason: str = "") -> Excerpt:
    """Like `read_messages`. `finish_reason` is one that was recorded outside `value`."""
    reader = _ExcerptReader()
    reader.read_value(value, default_role)
    if finish_reason:
        check_finish_reason(reader, finish_reason)
    steps = reader.build_steps()
    return Excerpt(steps, [(c.id, c.step) for c in reader.calls if c.step], reader.results)


class _ExcerptReader(MessageReader):
    def __init__(self) -> None:
        super().__init__()
        self.results: list[IdentifiedCall] = []

    def add_result(self, call_id: Any, name: Any, output: Any, error: Any = None) -> None:
        result_id = "" if call_id is None else as_text(call_id)
        for call in reversed(self.calls):
            if not call.has_result and (call.id == result_id or not (call.id and result_id)):
                super().add_result(call_id, name, output, error)
                return
        draft = CallDraft(result_id, as_text(name or ""))
        draft.set_result(output, error)
        self.results.append(
            (result_id, ToolCall(draft.name, output=draft.output, error=draft.error))
        )
