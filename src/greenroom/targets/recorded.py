"""The target of an eval that names none: what its cases recorded."""

from typing import Any

from msgspec import UNSET

from greenroom.spec.eval import Case
from greenroom.spec.messages import (
    get_reply_text,
    is_message,
    read_messages,
    read_transcript,
)
from greenroom.spec.trace import Sight, Step
from greenroom.targets.base import Target
from greenroom.targets.play import Play
from greenroom.targets.reported_steps import record_reported_steps

_CALLS_SHOWN = Sight(frozenset({"tool"}))


class RecordedTarget(Target):
    def vet(self, case: Case) -> None:
        _read_recorded_steps(case.transcript or [])

    async def answer(self, case: Case, play: Play) -> Any:
        if case.transcript:
            play.trace.steps = _read_recorded_steps(case.transcript)
            play.trace.sight = _CALLS_SHOWN
        if case.output is not UNSET and is_message(case.output):
            steps = read_messages(case.output)
            record_reported_steps(steps, play, shows_all_tools=True)
            play.trace.raw_output = case.output
            return get_reply_text(steps)
        if case.output is not UNSET:
            return case.output
        return replies[-1] if (replies := play.trace.said_by("assistant")) else ""


def _read_recorded_steps(transcript: list[dict[str, Any]]) -> list[Step]:
    return read_transcript(transcript, require_known_roles=True)
