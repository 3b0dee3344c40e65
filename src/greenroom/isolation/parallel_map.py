"""Sharing CPU-bound work with one forked process."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from greenroom.isolation.child_process import Channel, ChildProcess, get_start_method

Item = TypeVar("Item")
Output = TypeVar("Output")

_MIN_ITEM_COUNT = 1000  # below this, a fork costs about as much as it saves
_BATCH_SIZE = 200
# The function and the items for the child, which inherits them and so needs no pickled copy.
_inherited_work: list[tuple[Callable[[Any], Any], Sequence[Any]]] = []


def map_in_parallel(function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    """Return `function` of each item, in order. `function` must have no side effect that matters.

    Items for which the child sends no output are computed here, so errors are raised as usual.
    """
    can_fork = get_start_method() == "fork" and threading.active_count() == 1
    if len(items) < _MIN_ITEM_COUNT or not can_fork or (os.cpu_count() or 1) < 2:
        return list(map(function, items))
    middle = len(items) // 2
    _inherited_work.append((function, items[middle:]))
    try:
        child = ChildProcess(f"{__name__}:serve_inherited_work", "fork")
    finally:
        _inherited_work.clear()
    try:
        outputs = list(map(function, items[:middle]))
        with suppress(EOFError):
            while len(outputs) < len(items):
                outputs += child.channel.receive_message()
    finally:
        child.close()
        child.wait()
    return outputs + list(map(function, items[len(outputs) :]))


def serve_inherited_work(channel: Channel) -> None:
    function, items = _inherited_work.pop()
    outputs = []
    with suppress(Exception):  # the parent repeats that item, and reports the error
        for item in items:
            outputs.append(function(item))
    for start in range(0, len(outputs), _BATCH_SIZE):
        channel.send_message(outputs[start : start + _BATCH_SIZE])
