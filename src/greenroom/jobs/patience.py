"""Waiting out a database that is restarting."""

import time
from collections.abc import Callable
from typing import TypeVar

from greenroom.spec.errors import HistoryError

T = TypeVar("T")

PAUSE = 0.25


def patiently(action: Callable[[], T]) -> T:
    """Repeat `action` for as long as the database is away. It must be safe to repeat."""
    while True:
        try:
            return action()
        except HistoryError as error:
            if not error.is_passing:
                raise
        time.sleep(PAUSE)
