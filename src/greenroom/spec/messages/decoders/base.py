"""What the decoders share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from greenroom.spec.messages.fields import Fields

if TYPE_CHECKING:
    from greenroom.spec.messages.reader import MessageReader

# Takes the reader, the fields of a message or part, and the role of content that has none.
Decode = Callable[["MessageReader", Fields, str], None]

_TRUNCATION_REASONS = frozenset(
    {
        *("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"),
        *("content_filter", "content_filtered", "content-filter", "error"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
        *("malformed_function_call", "unexpected_tool_call"),
        *("malformed_model_output", "malformed_tool_use"),
        *("pause_turn", "refusal", "language", "image_safety", "too_many_tool_calls"),
    }
)


def ignore(reader: "MessageReader", fields: Fields, role: str) -> None:
    """Decode a known part that is neither visible text nor a call, such as reasoning."""


def check_finish_reason(reader: "MessageReader", finish_reason: str) -> None:
    """Record a failure if `finish_reason` says that the reply is incomplete."""
    # Gemini's OTHER is a failure. The AI SDK's `other` is any reason that it does not know.
    if finish_reason.lower() in _TRUNCATION_REASONS or finish_reason == "OTHER":
        reader.record_truncation(finish_reason)


class StreamDecoder:
    """Reads one vendor's chunks, and keeps their state for the length of a stream."""

    end_marker: ClassVar[str] = "final event"

    def __init__(self, reader: "MessageReader") -> None:
        self.reader = reader
        self.has_start = False  # the vendor's first event was seen
        self.is_open = False  # its final event is still to come

    @classmethod
    def accepts(cls, fields: Fields) -> bool:
        """Return whether `fields` is one of this vendor's chunks."""
        raise NotImplementedError

    @classmethod
    def is_delta(cls, fields: Fields) -> bool:
        """Return whether `fields` is a chunk that could be nothing else outside a stream."""
        return cls.accepts(fields)

    @classmethod
    def continues(cls, fields: Fields) -> bool:
        """Return whether `fields` is a chunk, given that earlier chunks were this vendor's."""
        return False

    def read_chunk(self, fields: Fields) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Read whatever was held back until the end of the stream."""
