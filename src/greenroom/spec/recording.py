"""A trace that belongs to no case yet: a debug run, a real run, or one that was imported."""

from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from greenroom.spec.trace import Sight, Step, Trace


class Recording(Struct, kw_only=True):
    id: str  # of an import, the same each time, so that importing twice adds nothing
    source: Literal["try", "record", "otlp", "conversation"]
    name: str = ""
    started: datetime | None = None
    inputs: Any = UNSET  # UNSET, here and below, is unknown and not empty
    output: Any = UNSET
    raw_output: Any = UNSET  # the message or envelope from which the output was taken
    trace: list[Step] = []
    error: str | None = None
    latency: float | None = None
    state: Any = UNSET
    data: dict[str, Any] = {}  # the customer's attributes
    now: datetime | UnsetType = UNSET  # the simulated time of a debug run
    tags: list[str] = []
    sight: Sight = Sight()  # the kinds of step that its source would have shown
    target: str | None = None
    node: str | None = None
    redactions: dict[str, str] | UnsetType = UNSET  # each redacted secret's fingerprint, by marker

    @property
    def is_conversation(self) -> bool:
        turns = len(self.as_trace().said_by("user"))
        return turns > 1 or (turns == 1 and (self.source != "otlp" or self.inputs is UNSET))

    @property
    def opening(self) -> Any:
        """What the target was first asked, as far as that is known."""
        asked = self.as_trace().said_by("user")
        return asked[0] if asked else "" if self.inputs is UNSET else self.inputs

    def as_trace(self) -> Trace:
        trace = Trace(self.output, self.trace, self.state, self.latency, self.sight)
        trace.raw_output = self.raw_output
        return trace
