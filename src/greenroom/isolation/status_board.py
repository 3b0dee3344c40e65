"""Shared memory in which an executor shows its progress, even if it later crashes or hangs."""

import mmap
import tempfile
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Self

_HEARTBEAT_INDEX, _BLOCKED_LOOP_INDEX, _LOADING_MODEL_INDEX, _CLOSED_INDEX = range(4)
_FIRST_TRIAL_INDEX = 4


class TrialPhase(IntEnum):
    NOT_STARTED = 0
    CALLING_TARGET = 1
    SCORING = 2


class StatusBoard:
    """Liveness flags and the phase of each trial, in the memory-mapped file at `path`."""

    def __init__(self, path: str) -> None:
        self.path = path
        with Path(path).open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)

    @classmethod
    def create(cls, trial_count: int) -> Self:
        with tempfile.NamedTemporaryFile(prefix="greenroom-status-", delete=False) as file:
            file.write(bytes(_FIRST_TRIAL_INDEX + trial_count))
        return cls(file.name)

    def remove_file(self) -> None:
        """Delete the file. Processes that have mapped it still share the memory."""
        with suppress(OSError):
            Path(self.path).unlink()

    def record_heartbeat(self) -> None:
        self._memory[_HEARTBEAT_INDEX] = 1

    def consume_heartbeat(self) -> bool:
        """Return whether a heartbeat was recorded since the last call."""
        has_heartbeat = bool(self._memory[_HEARTBEAT_INDEX])
        self._memory[_HEARTBEAT_INDEX] = 0
        return has_heartbeat

    def record_blocked_loop(self) -> None:
        self._memory[_BLOCKED_LOOP_INDEX] = 1

    @property
    def is_loop_blocked(self) -> bool:
        return bool(self._memory[_BLOCKED_LOOP_INDEX])

    @property
    def is_loading_model(self) -> bool:
        return bool(self._memory[_LOADING_MODEL_INDEX])

    @is_loading_model.setter
    def is_loading_model(self, value: bool) -> None:
        self._memory[_LOADING_MODEL_INDEX] = value

    def close_queue(self) -> None:
        """Make the executor return its queued trials without starting them."""
        self._memory[_CLOSED_INDEX] = 1

    @property
    def is_queue_closed(self) -> bool:
        return bool(self._memory[_CLOSED_INDEX])

    def set_phase(self, position: int, phase: TrialPhase) -> None:
        self._memory[_FIRST_TRIAL_INDEX + position] = phase

    def get_phase(self, position: int) -> TrialPhase:
        return TrialPhase(self._memory[_FIRST_TRIAL_INDEX + position])
