"""Whether a guardrail blocked, according to spans."""

from greenroom.importers.otel.attribute_values import parse_python_literal, read_output
from greenroom.importers.otel.otlp import Span
from greenroom.spec.cells import from_json
from greenroom.spec.messages.fields import get_fields, get_first

_FLAG_KEYS = (
    *("gen_ai.guardrail.triggered", "guardrail.triggered", "guardrail.tripwire_triggered"),
    *("tripwire_triggered", "triggered", "blocked"),
)


def is_guardrail_triggered(span: Span) -> bool | None:
    """Return whether the guardrail of `span` blocked, or None if that is not recorded."""
    output = get_fields(read_output(span.attributes))
    for fields in (span.attributes, output):
        flag = get_first(fields, *_FLAG_KEYS)
        if isinstance(flag := from_json(flag.lower()) if isinstance(flag, str) else flag, bool):
            return flag
    if output.get("action") in ("GUARDRAIL_INTERVENED", "INTERVENED", "NONE"):  # Bedrock
        return bool(output["action"] != "NONE")
    if span.failure is not None:  # with an exception, the guardrail may have crashed instead
        return None if any(name == "exception" for name, _ in span.events) else True
    # For the Agents SDK, a block is in the status of an enclosing span.
    return False if span.scope.endswith("openai_agents") else None


def find_tripwire_name(span: Span) -> str | None:
    """Return NAME from a status that ends in the Agents SDK's error data, {'guardrail': NAME}."""
    if not span.failure or (index := span.failure.find("{'guardrail'")) < 0:
        return None
    name = get_fields(parse_python_literal(span.failure[index:])).get("guardrail")
    return name if isinstance(name, str) else None
