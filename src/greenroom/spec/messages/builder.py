"""Collects text, tool calls and results as decoders find them, and builds the steps."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import UNSET

from greenroom.spec.cells import from_json
from greenroom.spec.messages.errors import FailedReplyError
from greenroom.spec.messages.fields import get_fields, get_string
from greenroom.spec.messages.reasoning import strip_reasoning
from greenroom.spec.trace import Approval, Message, Step, ToolCall, Unobserved
from greenroom.spec.values import as_text, brief, snapshot

_MAX_ERROR_LENGTH = 1000


@dataclass(eq=False, slots=True)
class TextDraft:
    role: str
    fragments: list[str] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class CallDraft:
    id: str
    name: str
    arguments: Any = None  # None if they were not recorded
    fragments: list[str] = field(default_factory=list)  # of streamed arguments
    output: Any = UNSET
    error: str | None = None
    has_result: bool = False
    extra_fields: dict[str, Any] = field(
        default_factory=dict
    )  # of a chat call, such as a signature
    approval: Approval | None = None  # without an approving decision, the call did not run
    step: ToolCall | None = None  # once it is built, if the call ran

    def set_result(self, output: Any, error: Any = None) -> None:
        self.has_result = True
        if error is None:
            self.output = output if output is UNSET else _decode_output(output)
        else:
            self.error = describe_error(error) or "an error"

    def add_fragment(self, fragment: Any) -> None:
        if isinstance(fragment, str):
            self.fragments.append(fragment)
        elif fragment is not None:
            self.arguments = fragment

    def decode_arguments(self) -> Any:
        arguments = "".join(self.fragments) or self.arguments
        if arguments is None:
            return {} if self.fragments else UNSET
        if isinstance(arguments, str) and not arguments.strip():
            return {}
        return snapshot(from_json(arguments))


class StepBuilder:
    def __init__(self) -> None:
        self.entries: list[TextDraft | CallDraft | Step] = []
        self.calls: list[CallDraft] = []
        self.malformations: list[str] = []  # what a transcript is refused for
        self._calls_by_id: dict[str, list[CallDraft]] = {}
        self._open_text: TextDraft | None = None
        self._failure: str | None = None

    def add_text(self, role: str, text: Any) -> None:
        """Add a text part. As in vendors' SDKs, an assistant's parts are concatenated."""
        if text is None or not (text := as_text(text)):
            return
        if self._open_text is None or self._open_text.role != role:
            self._open_text = TextDraft(role)
            self.entries.append(self._open_text)
        elif role != "assistant":
            self._open_text.fragments.append("\n")
        self._open_text.fragments.append(text)

    def add_media(self, role: str, media_type: str) -> None:
        """Add a placeholder, except to a reply, where a check would take it for words."""
        if role != "assistant":
            self.add_text(role, f"[{media_type}]")

    def has_text(self, role: str, text: Any, start_index: int) -> bool:
        """Return whether `role` said `text` in an entry from `start_index` on."""
        drafts = (entry for entry in self.entries[start_index:] if isinstance(entry, TextDraft))
        return any(draft.role == role and "".join(draft.fragments) == text for draft in drafts)

    def end_message(self) -> None:
        self._open_text = None

    def add_step(self, step: Step) -> None:
        self.end_message()
        self.entries.append(step)

    def add_call(self, call_id: Any, name: Any, arguments: Any = None) -> CallDraft:
        call = CallDraft(_format_id(call_id), as_text(name or ""), arguments)
        self.end_message()
        self.entries.append(call)
        self.calls.append(call)
        self._calls_by_id.setdefault(call.id, []).append(call)
        return call

    def set_call_id(self, call: CallDraft, call_id: Any) -> None:
        self._calls_by_id[call.id].remove(call)
        call.id = _format_id(call_id)
        self._calls_by_id.setdefault(call.id, []).append(call)

    def find_call(self, call_id: Any) -> CallDraft | None:
        """Return the latest call with `call_id`, if that is not blank."""
        calls = self._calls_by_id.get(_format_id(call_id)) if _format_id(call_id) else None
        return calls[-1] if calls else None

    def add_result(self, call_id: Any, name: Any, output: Any, error: Any = None) -> None:
        """Give a result to its call. Ids may repeat or be missing, so the oldest match is taken."""
        call_id = _format_id(call_id)
        candidates = self._calls_by_id.get(call_id) if call_id else self.calls
        if candidates is None:
            candidates = self._calls_by_id.get("", [])
        waiting = [call for call in candidates if not call.has_result]
        call = next((call for call in waiting if not name or call.name == name), None)
        if call is None and waiting and call_id and waiting[0].id:
            call = waiting[0]
        if call is None and not name:
            self.add_malformation("a tool result answers no earlier call", "tool")
            return
        (call or self.add_call(call_id, name)).set_result(output, error)

    def set_approval(self, call: CallDraft, is_approved: bool | None) -> None:
        decisions: dict[bool, Literal["approve", "reject"]] = {True: "approve", False: "reject"}
        decision = None if is_approved is None else decisions[bool(is_approved)]
        call.approval = Approval(call.name, decision=decision)

    def add_unknown(self, noun: str, type_name: Any) -> None:
        """Record a part or event that no decoder reads. It may hold a step of any kind."""
        self.entries.append(Unobserved(f"{noun} has the unknown type {brief(type_name, 60)}"))

    def add_malformation(self, reason: str, *kinds: str) -> None:
        self.malformations.append(reason)
        self.entries.append(Unobserved(reason, kinds))

    def record_error(self, error: Any) -> None:
        self._failure = self._failure or f"reported an error: {describe_error(error)}"

    def record_truncation(self, cause: str) -> None:
        self._failure = self._failure or f"was cut off or withheld ({cause})"

    def build_steps(self, raise_on_failure: bool = False) -> list[Step]:
        steps: list[Step] = []
        for entry in self.entries:
            if isinstance(entry, TextDraft):
                text = snapshot("".join(entry.fragments))
                if text := strip_reasoning(text) if entry.role == "assistant" else text:
                    steps.append(Message(entry.role, text))
            elif isinstance(entry, CallDraft):
                steps += _build_call_steps(entry)
            elif not (isinstance(entry, Unobserved) and steps[-1:] == [entry]):
                steps.append(entry)
        if self._failure and raise_on_failure:
            raise FailedReplyError(self._failure, steps)
        if self._failure:
            steps.append(Unobserved(f"the reply {self._failure.rstrip('.')}"))
        return steps


def describe_error(error: Any) -> str:
    """Return the message of an error that is text or an object."""
    fields = get_fields(error)
    fields = get_fields(fields.get("error")) or fields
    message = get_string(fields, "message", "errorText", "error", "error_code", "errorMessage")
    return (message or as_text(snapshot(error)))[:_MAX_ERROR_LENGTH]


def _build_call_steps(call: CallDraft) -> list[Step]:
    if not call.name:
        return [Unobserved("a tool call has no name", ("tool",))]
    name, arguments = snapshot(call.name), call.decode_arguments()
    if name.startswith("mcp_server:"):  # Pydantic AI names a provider-run call after its server
        fields = get_fields(arguments)
        if fields.get("action") == "list_tools":
            return []
        if not (name := get_string(fields, "tool_name")):
            return [Unobserved("a call to an MCP server does not name its tool", ("tool",))]
        arguments, result = fields.get("tool_args", UNSET), get_fields(call.output)
        if result.keys() == {"output", "error"}:
            call.output = UNSET
            call.set_result(result["output"], result["error"])
    step = ToolCall(name, arguments, call.output, call.error)
    if call.approval is None:
        call.step = step
        return [step]
    decision = call.approval.decision or ("approve" if call.has_result else None)
    approval = Approval(name, arguments, decision)
    call.step = step if decision == "approve" else None
    return [approval, step] if call.step else [approval]


def _format_id(call_id: Any) -> str:
    return "" if call_id is None else as_text(call_id)


def _decode_output(output: Any) -> Any:
    """Return a tool's result without the content parts or JSON text that carried it."""
    output = snapshot(output)
    if isinstance(output, list) and output and all(map(_is_text_part, output)):
        output = "\n".join(part["text"] for part in output)
    if isinstance(output, str) and output.lstrip()[:1] in ("{", "["):
        return snapshot(from_json(output))
    return output


def _is_text_part(part: Any) -> bool:
    if not isinstance(part, dict) or not isinstance(part.get("text"), str):
        return False
    return part.get("type") in ("text", "input_text", "output_text") or len(part) == 1
