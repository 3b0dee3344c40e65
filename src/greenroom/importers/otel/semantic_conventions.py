"""What one span says, in OpenTelemetry's GenAI conventions, OpenInference's and their relatives."""

import re
from typing import Any, Literal

from msgspec import UNSET, Struct

from greenroom.importers.otel.attribute_values import (
    ADK_PREFIX,
    decode_arguments,
    decode_value,
    read_input,
    read_output,
)
from greenroom.importers.otel.guardrails import is_guardrail_triggered
from greenroom.importers.otel.otlp import Span
from greenroom.importers.otel.span_messages import (
    find_prompt,
    find_reply,
    read_model_reply,
    read_prompt,
    unflatten,
)
from greenroom.spec.messages import is_message
from greenroom.spec.messages.excerpts import Excerpt, read_excerpt
from greenroom.spec.messages.fields import get_fields, get_first
from greenroom.spec.trace import Usage
from greenroom.spec.values import as_number, as_text

Kind = Literal["tool", "model", "node", "handoff", "guardrail", "plumbing"]
_DECLARED = (
    *("openinference.span.kind", "langsmith.span.kind"),
    *("gen_ai.operation.name", "traceloop.span.kind"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "completion"), "model"),
    **dict.fromkeys(("agent", "invoke_agent", "workflow", "invoke_workflow", "task"), "node"),
    **dict.fromkeys(("chain", "retriever", "retrieval", "reranker"), "node"),
    **dict.fromkeys(("guardrail", "guardrail_check", "apply_guardrail"), "guardrail"),
    **dict.fromkeys(("agent_handoff", "handoff"), "handoff"),
    **dict.fromkeys(("prompt", "parser"), "plumbing"),
}
# Logfire marks the Agents SDK's spans only by the templates of their messages.
_KINDS_BY_TEMPLATE: dict[str, Kind] = {
    "Function: {name}": "tool",
    "Agent run: {name!r}": "node",
    "OpenAI Agents trace: {name}": "node",
    "Handoff: {from_agent} → {to_agent}": "handoff",
    "Guardrail {name!r} {triggered=}": "guardrail",
}
_PLUMBING = re.compile(
    r"Runnable\w*(<.*)?|Channel\w+(<.*)?|\w*(OutputParser|PromptTemplate)|__\w+__|turn"
    r"|\(merged( tools)?\)"
)
_ADK_SUMMARIES = ("(merged)", "(merged tools)")  # tool spans that repeat parallel calls
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_NODE_NAME = ("gen_ai.agent.name", "agent_name", "gen_ai.workflow.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_TOKENS_IN = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_TOKENS_OUT = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "llm.token_count.completion",
)
_TOKENS_CACHED = (
    *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "llm.token_count.prompt_details.cache_read",
)
_TOKENS_CACHE_WRITE = (
    *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
    "llm.token_count.prompt_details.cache_write",
)
_COST = ("operation.cost", "llm.cost.total", "gen_ai.usage.cost")
_METADATA_KEY = re.compile(
    r"[._](role|type|system|provider|reasons?|parameters|schema|description|definitions)$"
    r"|token|cost|\.(agent|function|provider)\.name$"
)


class Activity(Struct, gc=False):
    """What a span, or several spans of the same call, did."""

    span: Span
    kind: Kind
    name: str
    call_id: str | None = None
    input: Any = UNSET
    output: Any = UNSET
    error: str | None = None
    prompt: list[Any] | None = None  # undecoded, as most of it repeats an earlier prompt
    raw_reply: Any = None
    reply: Excerpt | None = None  # of a model, unless it was not recorded
    usage: Usage | None = None
    is_triggered: bool | None = None  # of a guardrail, unless it was not recorded
    is_internal: bool = False  # it ran inside a tool or a guardrail
    parent: "Activity | None" = None


def is_agent_span(span: Span) -> bool:
    """Return whether `read_activity` could read anything from `span`."""
    if _get_kind(span) is not None:
        return True
    return bool(span.events) and any(name == _DETAILS_EVENT for name, _ in span.events)


def list_content_values(span: Span) -> list[Any]:
    """Return the attribute values of `span`, without counts and the conventions' fixed terms."""
    attributes = [span.attributes, *(fields for _, fields in span.events)]
    return [
        value
        for fields in attributes
        for key, value in fields.items()
        if not _METADATA_KEY.search(key) and key not in (*_DECLARED, *_TOOL_NAME, *_MODEL)
    ]


def read_activity(span: Span) -> Activity | None:
    """Return None for a span that has nothing to do with agents, such as an HTTP request."""
    for name, attributes in span.events:
        if name == _DETAILS_EVENT:
            span.attributes = attributes | span.attributes
    if (kind := _get_kind(span)) is None:
        return None
    activity = Activity(span, kind, span.name, error=failure_of(span))
    if kind == "model":
        _read_model(activity)
        return activity
    if kind == "tool":
        _read_tool(activity)
    elif kind == "handoff":
        agent = get_first(span.attributes, "gen_ai.handoff.to_agent", "to_agent")
        activity.name = as_text(agent or span.name.partition("handoff to ")[2])
    elif kind != "plumbing":
        _read_node(activity)
    if _PLUMBING.fullmatch(activity.name) and (kind == "node" or activity.name in _ADK_SUMMARIES):
        activity.kind = "plumbing"
    return activity


def failure_of(span: Span) -> str | None:
    if span.failure is None and "error.type" not in span.attributes:
        return None
    raised = next((fields for name, fields in span.events if name == "exception"), {})
    named = ": ".join(
        as_text(raised[k]) for k in ("exception.type", "exception.message") if k in raised
    )
    return span.failure or named or as_text(span.attributes.get("error.type") or "an error")


def _get_kind(span: Span) -> Kind | None:
    attributes, is_declared = span.attributes, False
    for key in _DECLARED:
        if key in attributes:
            if kind := _KINDS.get(str(attributes[key]).lower()):
                is_handoff = span.name.startswith("handoff to ") and "tool.name" not in attributes
                return "handoff" if is_handoff else kind
            is_declared = True
    if "gen_ai.tool.name" in attributes or "ai.toolCall.name" in attributes:
        return "tool"
    if is_declared or not (attributes or span.name.startswith("execute_tool ")):
        return None
    if "embed" in str(attributes.get("llm.request.type")):
        return None
    if "gen_ai.request.model" in attributes or "gen_ai.output.messages" in attributes:
        return "model"
    if kind := _get_logfire_kind(span):
        return kind
    if span.name == "agent run" and "agent_name" in attributes:  # Pydantic AI's older spans
        return "node"
    if span.dropped_count and any(key.startswith("llm.") for key in attributes):
        return "model"
    return "tool" if span.name.startswith("execute_tool ") else None


def _get_logfire_kind(span: Span) -> Kind | None:
    return _KINDS_BY_TEMPLATE.get(str(span.attributes.get("logfire.msg_template", span.name)))


def _read_model(model: Activity) -> None:
    span, attributes = model.span, model.span.attributes
    model.prompt, model.raw_reply = find_prompt(span, is_model=True), find_reply(span)
    model.reply = read_model_reply(span, model.raw_reply)
    model.usage = Usage(
        as_text(get_first(attributes, *_MODEL, default=span.name)),
        _parse_count(get_first(attributes, *_TOKENS_IN)),
        _parse_count(get_first(attributes, *_TOKENS_OUT)),
        (cost := get_first(attributes, *_COST)) and as_number(cost),
        cached_input_tokens=_parse_count(get_first(attributes, *_TOKENS_CACHED)) or None,
        cache_write_tokens=_parse_count(get_first(attributes, *_TOKENS_CACHE_WRITE)) or None,
    )


def _parse_count(value: Any) -> int | None:
    if value is None or type(value) is int:
        return value
    return None if (number := as_number(value)) is None else int(number)


def _read_tool(tool: Activity) -> None:
    span, attributes = tool.span, tool.span.attributes
    name = get_first(attributes, *_TOOL_NAME) or (
        _get_logfire_kind(span) and attributes.get("name")
    )
    tool.name = as_text(name or span.name.removeprefix("execute_tool "))
    tool.call_id = as_text(get_first(attributes, *_CALL_ID, default="")) or None
    adk_keys = f"{ADK_PREFIX}tool_call_args", f"{ADK_PREFIX}tool_response"
    if attributes.get(adk_keys[0]) == "{}" == attributes.get(adk_keys[1]):  # ADK's "not recorded"
        attributes = {key: value for key, value in attributes.items() if key not in adk_keys}
    tool.input, tool.output = read_input(attributes), read_output(attributes)
    for event_name, fields in span.events:  # Strands
        if event_name == "gen_ai.tool.message" and tool.input is UNSET:
            tool.input = decode_arguments(fields.get("content"))
        elif event_name == "gen_ai.choice" and tool.output is UNSET:
            content = decode_value(fields.get("message"))
            tool.output = {"role": "tool", "tool_call_id": "", "content": content}
    if tool.input is UNSET and (prompt := find_prompt(span, is_model=False)):
        tool.input = next((call.args for _, call in read_prompt(prompt).calls), UNSET)
    is_langchain = span.scope == "openinference.instrumentation.langchain"
    if is_langchain and isinstance(tool.output, dict) and tool.output.keys() == {"output"}:
        tool.output = decode_value(tool.output["output"])
    if isinstance(tool.output, dict):
        _unwrap_tool_message(tool)


def _unwrap_tool_message(tool: Activity) -> None:
    """Replace an output that is the message to the model with the result in that message."""
    message = get_fields(get_first(tool.output, "data", "kwargs", default=tool.output))
    if "tool_call_id" in message and "content" in message:
        for call_id, result in read_excerpt(message | {"role": "tool"}, "tool").results:
            tool.call_id = tool.call_id or call_id or None
            tool.output, tool.error = result.output, tool.error or result.error


def _read_node(node: Activity) -> None:
    span, attributes = node.span, node.span.attributes
    name = span.name
    if node.kind == "guardrail":
        name = get_first(attributes, "gen_ai.guardrail.name", "guardrail.name", "name") or name
        node.is_triggered = is_guardrail_triggered(span)
    elif _get_logfire_kind(span):
        name = attributes.get("name", name)
    elif "openinference.span.kind" not in attributes or name.startswith("invoke_"):
        name = get_first(attributes, *_NODE_NAME) or name.removeprefix("invoke_agent ")
    node.name = as_text(name)
    node.input, node.output = read_input(attributes), read_output(attributes)
    if documents := unflatten(attributes, "retrieval.documents."):
        node.output = [item.get("document", item) for item in documents if isinstance(item, dict)]


def read_node_messages(node: Activity) -> tuple[list[Any], Any]:
    """Return the undecoded prompt and reply of `node`, for a trace whose models lack them."""
    messages = get_fields(node.input).get("messages")
    prompt = messages if isinstance(messages, list) else find_prompt(node.span, is_model=False)
    if is_message(node.output):
        return prompt, node.output
    is_langsmith = "langsmith.span.kind" in node.span.attributes  # its completion is any output
    return prompt, None if is_langsmith else find_reply(node.span)
