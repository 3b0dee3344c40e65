"""What every long-lived worker does between runs."""

from collections.abc import Callable

from greenroom.workspace.base import Workspace
from greenroom.workspace.delivery import deliver
from greenroom.workspace.routines import fire_due

EVERY = 2.0  # seconds

# Called in turn on a thread of their own, with a fresh served workspace. Every worker calls each,
# so a chore settles in the history who acts. What it raises is logged.
CHORES: list[Callable[[Workspace], object]] = [fire_due, deliver]
