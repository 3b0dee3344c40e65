"""The protocols of an `interrupt()`: what it asks for, and the value that resumes it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from greenroom.spec.errors import ApprovalError
from greenroom.spec.eval import Decision, Resume
from greenroom.targets.frameworks.langgraph.resume_usage import KeyPath, ResumeUsage, ValueUsage

# How source code spells a boolean decision, as a constant or as the name of a key.
_DECISION_CONSTANTS = {
    **dict.fromkeys(("true", "yes", "y", "approve", "approved", "accept", "accepted"), True),
    **dict.fromkeys(("confirm", "confirmed"), True),
    **dict.fromkeys(("false", "no", "n", "reject", "rejected", "deny", "denied"), False),
    **dict.fromkeys(("decline", "declined"), False),
}


class Request(NamedTuple):
    """One thing that an interrupt asks about."""

    tool_name: str | None  # where the interrupt's value names one
    arguments: Any
    prompt: Any  # what a simulated customer is shown


class Protocol:
    """A plain `interrupt()`, which may be a question for the customer or an approval."""

    is_approval = False

    def __init__(self, value: Any, schema: Any, usage: ResumeUsage) -> None:
        self.value, self._schema, self._usage = value, schema, usage

    def list_requests(self) -> list[Request]:
        return [Request(None, self.value, self.value)]

    def encode_decisions(self, decisions: Sequence[Decision]) -> Any:
        """Return the resume value for `decisions`, which has one for each request."""
        if isinstance(decision := decisions[0], Resume):
            return decision.resume
        is_approved = decision == "approve"
        usages = dict(_iter_schema_usages(self._schema)) or self._usage.by_key_path
        # A value that is compared with a constant says the most, and a key more than its parent.
        for path in sorted(usages, key=lambda path: (not usages[path].literals, -len(path))):
            if (value := _choose_value(path, usages[path], is_approved)) is not None:
                # Other keys, such as a comment's, must exist if they are read by subscript.
                siblings = {} if self._schema else {p[0]: "" for p in usages if len(p) == 1}
                for key in reversed(path):
                    value = {key: value}
                return siblings | value if path else value
            if usages[path].literals or (path and len(usages) == 1):
                break
        else:
            if not any(usages) and not self._schema:
                return is_approved
        raise ApprovalError(f"cannot tell which resume value means `{decision}`")

    def encode_message(self, text: str) -> Any:
        """Return the resume value for a customer's message."""
        if not self.is_approval and not self._schema and not any(self._usage.by_key_path):
            return text
        with suppress(msgspec.DecodeError):
            if isinstance(value := msgspec.json.decode(text), dict | list | bool):
                return value
        if self.is_approval:
            raise ApprovalError("it takes a decision, and the customer's message is only text")
        return text

    @property
    def is_decision_read(self) -> bool:
        """Whether it is known how the code reads a decision."""
        return bool(self.is_approval or self._schema or self._usage.by_key_path)

    @property
    def is_decision_ignored(self) -> bool:
        return self._usage.is_ignored


class _BatchedReview(Protocol):
    """HumanInTheLoopMiddleware, which asks about all the calls of a model message at once."""

    is_approval = True

    def list_requests(self) -> list[Request]:
        return [
            Request(action["name"], action.get("args"), action.get("description", action["name"]))
            for action in self.value["action_requests"]
        ]

    def encode_decisions(self, decisions: Sequence[Decision]) -> Any:
        return {"decisions": [_encode_review(item, index) for index, item in enumerate(decisions)]}


class _SingleReview(Protocol):
    """HumanInTheLoopMiddleware with `interrupt_mode="per_call"`."""

    is_approval = True

    def list_requests(self) -> list[Request]:
        name = self.value["name"]
        return [Request(name, self.value.get("args"), self.value.get("description") or name)]

    def encode_decisions(self, decisions: Sequence[Decision]) -> Any:
        return _encode_review(decisions[0], 0)


class _AgentInbox(Protocol):
    """One HumanInterrupt or a list of them, which a list of HumanResponse resumes."""

    is_approval = True

    def list_requests(self) -> list[Request]:
        actions = [(item["action_request"], item) for item in _as_list(self.value)]
        return [
            Request(action["action"], action.get("args"), item.get("description") or action)
            for action, item in actions
        ]

    def encode_decisions(self, decisions: Sequence[Decision]) -> Any:
        responses = []
        for decision, item in zip(decisions, _as_list(self.value), strict=True):
            if isinstance(decision, Resume):
                responses.append(self._encode_response(decision.resume))
            elif decision == "approve":
                responses.append({"type": "accept", "args": item["action_request"]})
            elif item.get("config", {}).get("allow_ignore"):
                responses.append({"type": "ignore", "args": None})
            else:
                responses.append({"type": "response", "args": "The user rejected this action."})
        return responses[0] if ("type",) in self._usage.by_key_path else responses

    def encode_message(self, text: str) -> Any:
        with suppress(ApprovalError):
            return super().encode_message(text)
        if not all(item.get("config", {}).get("allow_respond") for item in _as_list(self.value)):
            return super().encode_message(text)
        return self.encode_decisions([Resume(resume=text)] * len(_as_list(self.value)))

    @staticmethod
    def _encode_response(value: Any) -> Any:
        value = value[0] if isinstance(value, list) and value else value
        return value if isinstance(value, dict) else {"type": "response", "args": value}


class _Elicitation(Protocol):
    """An MCP server's request for input during a tool call."""

    is_approval = True

    def list_requests(self) -> list[Request]:
        prompt = "\n".join(request["message"] for request in self.value["requests"])
        return [Request(None, prompt, prompt)]

    def encode_decisions(self, decisions: Sequence[Decision]) -> Any:
        decision = decisions[0]
        responses: dict[str, Any] = {}
        for request in self.value["requests"]:
            schema = request.get("requested_schema") or {}
            if isinstance(decision, Resume):
                content = decision.resume
            elif decision == "approve" and schema.get("properties"):
                content = Protocol(None, schema, ResumeUsage()).encode_decisions(decisions)
            else:
                content = {}
            response = {"action": "accept", "content": content}
            responses[request["key"]] = {"action": "decline"} if decision == "reject" else response
        return {"responses": responses}


def detect_protocol(interrupt: Any, usage: ResumeUsage) -> Protocol:
    value = interrupt.value
    items = _as_list(value)
    protocol_class = Protocol
    if items and all(_has_keys(item, "action_request", "config") for item in items):
        protocol_class = _AgentInbox
    elif _has_keys(value, "action_requests", "review_configs"):
        protocol_class = _BatchedReview
    elif _has_keys(value, "type", "name", "tool_call_id") and value["type"] == "tool_approval":
        protocol_class = _SingleReview
    elif _has_keys(value, "type", "requests") and value["type"] == "mcp_elicitation":
        protocol_class = _Elicitation
    return protocol_class(value, getattr(interrupt, "response_schema", None), usage)


def _has_keys(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _encode_review(decision: Decision, index: int) -> Any:
    """Return HumanInTheLoopMiddleware's decision for the request at `index`."""
    if not isinstance(decision, Resume):
        return {"type": decision}
    value = decision.resume
    if _has_keys(value, "decisions") and value["decisions"]:
        return value["decisions"][min(index, len(value["decisions"]) - 1)]
    if _has_keys(value, "type"):
        return value
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return {"type": "respond", "message": text}


def _iter_schema_usages(schema: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, ValueUsage]]:
    if not isinstance(schema, dict):
        return
    if schema.get("type") == "boolean":
        yield path, ValueUsage(is_truth_tested=True)
    elif "enum" in schema:
        yield path, ValueUsage(literals=schema["enum"])
    for key, property_schema in schema.get("properties", {}).items():
        yield from _iter_schema_usages(property_schema, (*path, key))


def _parse_decision(constant: Any) -> bool | None:
    return _DECISION_CONSTANTS.get(str(constant).strip().lower())


def _choose_value(path: KeyPath, usage: ValueUsage, is_approved: bool) -> Any:
    """Return the value at `path` that `usage` reads as the decision, or None if that is unknown."""
    constants = [item for item in usage.literals if not (usage.is_text and type(item) is bool)]
    decisions = [_parse_decision(constant) for constant in constants]
    is_boolean = all(type(constant) is bool for constant in constants)
    if is_boolean and not usage.is_text:
        if not constants and not usage.is_truth_tested:
            return None
        polarity = _parse_decision(path[-1].removeprefix("is_")) if path else True
        return None if polarity is None else polarity == is_approved
    if is_approved in decisions:
        return constants[decisions.index(is_approved)]
    if is_approved:  # "yes" is safe only if every constant is a way to refuse
        return "yes" if None not in decisions else None
    if constants and True not in decisions:
        return None
    return "" if usage.is_truth_tested else "no"
