"""Finding the output and the steps in a reply: by the protocol's keys, or by the user's paths."""

from typing import Any

from msgspec import UNSET

from greenroom.spec.config import HttpConfig
from greenroom.spec.messages import (
    FailedReplyError,
    get_reply_text,
    is_chunk,
    is_message,
    read_messages,
    read_stream,
    strip_reasoning,
)
from greenroom.spec.messages.builder import describe_error
from greenroom.spec.messages.decoders import find_message_decoder
from greenroom.spec.paths import parse_path, select
from greenroom.spec.trace import Step, ToolCall
from greenroom.targets.play import Play
from greenroom.targets.remote.steps import read_handoff, read_step, read_tool_call
from greenroom.targets.remote.streams import Events, Unreadable
from greenroom.targets.reported_steps import record_reported_steps

_DELTA_KEYS = ("delta", "text", "content", "textDelta")


class Reply:
    def __init__(self, events: Events, paths: HttpConfig, has_steps: bool) -> None:
        self._events, self._paths, self._has_steps = events, paths, has_steps
        self._shown = events.items if events.streamed else events.items[0]
        self.has_vendor_shape = not self.field("steps") and _has_vendor_shape(events)
        # Any other reply is the output as it stands, whatever its keys are called.
        self._is_protocol = not self.has_vendor_shape and (
            has_steps or (not paths.reply and bool(self.field("output")))
        )

    def field(self, key: str) -> list[Any]:
        """Return the value of one of the protocol's keys from each event that has it."""
        return [e[key] for e in self._events.items if isinstance(e, dict) and key in e]

    def listed(self, key: str) -> list[Any]:
        values = [value for value in self.field(key) if value is not None]
        if not all(isinstance(value, list) for value in values):
            raise Unreadable(f"sent '{key}' that are not a list", self._shown)
        return [item for value in values for item in value]

    def vet(self) -> None:
        """Refuse a reply that says that it failed."""
        paths = self._paths
        reads_error = paths.reply and parse_path(paths.reply)[:1] in ((), ("error",))
        if reads_error:
            return
        if errors := list(filter(None, self.field("error"))):
            raise Unreadable("reported an error", errors[0])
        for event in self._events.items if self._events.streamed else ():
            if isinstance(event, dict) and event.get("type") == "error":
                raise Unreadable("reported an error", describe_error(event))

    def read_output(self, play: Play) -> Any:
        """Return the output, and record the steps in any messages that the reply has."""
        path = self._paths.reply
        if self.has_vendor_shape:
            steps = self._read_vendor_steps(self._events)
            record_reported_steps(steps, play, shows_all_tools=False)
            # In a vendor's stream, a path to the deltas also leads to reasoning and arguments.
            is_delta_path = self._events.streamed and (path or "").rstrip("?").endswith(_DELTA_KEYS)
            if not path or (is_delta_path and not self._paths.cumulative):
                if not self._events.streamed:
                    play.trace.raw_output = self._shown
                return get_reply_text(steps)
        output = self._select_output()
        if isinstance(output, str):
            return strip_reasoning(output, think_only=True)
        if not is_message(output):
            return output
        steps = self._read_vendor_steps(Events([output], streamed=False))
        if not self.has_vendor_shape:
            record_reported_steps(steps, play, shows_all_tools=False)
        play.trace.raw_output = output
        return get_reply_text(steps)

    def _read_vendor_steps(self, events: Events) -> list[Step]:
        try:
            if self._paths.cumulative or not events.streamed:
                value = events.items[-1]
                if isinstance(value, list) and any(map(is_chunk, value)):  # Gemini without SSE
                    return read_stream(value)
                return read_messages(value, raise_on_failure=True)
            return read_stream(events.list_chunks())
        except FailedReplyError as error:
            raise Unreadable(error.reason) from None

    def _select_output(self) -> Any:
        events, path = self._events, self._paths.reply
        if path:
            pieces = self._at(path, "reply")
        elif events.streamed:
            found = (e.get("output", UNSET) if isinstance(e, dict) else e for e in events.items)
            pieces = [piece for piece in found if piece is not UNSET]
        else:
            pieces = self.field("output") if self._is_protocol else events.items
        if not pieces and not path:
            raise Unreadable("sent no 'output'", self._shown)
        pieces = [piece for piece in pieces if piece is not None] or [None]
        if len(pieces) == 1 or self._paths.cumulative:
            return pieces[-1]
        return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces

    def steps(self) -> list[Step]:
        if (
            self._is_protocol
            and self._has_steps
            and all(value is None for value in self.field("steps"))
        ):
            fault = "sent no 'steps', so what it did is not known. Have it send \"steps\": []"
            fix = "when there are none, or name it in greenroom.yaml without `reports`. It sent"
            raise Unreadable(f"{fault} {fix}", self._shown)
        entries = self.listed("steps") if self._is_protocol else []
        steps = [read_step(entry) for entry in entries]
        if any(step.kind in ("node", "procedure") for step in steps):
            for step, entry in zip(steps, entries, strict=True):
                # A check on one node's calls would otherwise find none, and could pass.
                if isinstance(step, ToolCall) and "within" not in entry:
                    fault = "reports nodes or procedures, so each tool call needs 'within'"
                    raise Unreadable(f"{fault}, be it []", entry)
        if path := self._paths.tool_calls:
            for found in filter(None, self._at(path, "tool_calls")):
                steps += map(read_tool_call, found if isinstance(found, list) else [found])
        if path := self._paths.handoff:
            steps += [step for v in self._at(path, "handoff") for step in read_handoff(v)][-1:]
        return steps

    def _at(self, path: str, key: str) -> list[Any]:
        found = (select(event, path.removesuffix("?")) for event in self._events.items)
        values = [value for value in found if value is not UNSET]
        if not values and not path.endswith("?"):
            fix = f"Correct `{key}`, or end it with ? if the agent may leave that out. It sent"
            raise Unreadable(f"sent nothing at '{path}'. {fix}", self._shown)
        return values


def _has_vendor_shape(events: Events) -> bool:
    for event in events.items:
        if isinstance(event, dict) and "output" in event and not find_message_decoder(event, event):
            return False  # the protocol's reply, whose output may be a message
    return is_message(events.items if events.streamed else events.items[0])
