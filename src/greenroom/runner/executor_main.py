"""The entry point of an executor process."""

import asyncio
import atexit
import gc
import io
import os
from contextlib import suppress

from greenroom.isolation.child_process import Channel
from greenroom.isolation.loops import create_event_loop, drive_task
from greenroom.isolation.process_tree import adopt_orphans, has_child_processes, kill_descendants
from greenroom.isolation.rpc import RpcConnection
from greenroom.isolation.timeouts import create_timed_task, hide_task
from greenroom.isolation.tool_guard import guard_process_tree
from greenroom.runner.executor_service import ExecutorService


def run_executor(channel: Channel) -> None:
    """Serve the supervisor's calls until it closes the connection."""
    atexit._clear()  # a forked process has its parent's handlers
    gc.freeze()
    loop = create_event_loop()
    loop.set_task_factory(create_timed_task)
    task = hide_task(loop.create_task(_serve_supervisor(channel)))
    adopt_orphans()
    with guard_process_tree():  # also for exit handlers
        drive_task(task)
        task.result()
        _finalize_user_code()


async def _serve_supervisor(channel: Channel) -> None:
    connection = RpcConnection()
    service = ExecutorService(connection, is_separate_process=True)
    await connection.connect(channel, service)
    await connection.closed
    for task in connection.handler_tasks:
        task.cancel()
    await asyncio.sleep(0)
    await service.close()


def _finalize_user_code() -> None:
    """Do what a normal interpreter exit does for user code, without waiting for its threads."""
    atexit._run_exitfuncs()
    for value in gc.get_objects():
        if issubclass(type(value), io.BufferedIOBase | io.TextIOBase):
            with suppress(OSError, ValueError):
                value.flush()
    if has_child_processes():
        kill_descendants(os.getpid())
