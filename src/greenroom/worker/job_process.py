"""A worker's handle on a job process, which supervises the worker's part in one run."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct

from greenroom.isolation.child_process import ChildProcess, describe_exit
from greenroom.jobs.roster import Worker

SHUTDOWN_TIMEOUT_SECONDS = 3  # for a job process to save its results


class Assignment(Struct):
    worker: Worker
    order: str
    shift: str


class Outcome(Struct):
    """`unfit`: this worker cannot execute the run. `crashed`: another attempt may succeed."""

    kind: Literal["left", "unfit", "crashed"] = "left"
    reason: str = ""


class JobProcess:
    """A process that imports Greenroom and waits for an assignment."""

    def __init__(self) -> None:
        self._process = ChildProcess(
            "greenroom.worker.job_main:run_job_process", "spawn", exits_with_parent=False
        )

    def assign(self, assignment: Assignment) -> None:
        self._process.channel.send_message(assignment)

    def request_shutdown(self) -> None:
        self._process.channel.close_sending()

    def kill(self) -> None:
        """Kill the process. Its executor exits with it."""
        self._process.kill(includes_detached=False)

    def wait(self) -> Outcome:
        outcome: Outcome | None = None
        with suppress(EOFError):
            outcome = self._process.channel.receive_message()
        exit_status = self._process.wait()
        self._process.close()
        reason = f"the process that supervised it {describe_exit(exit_status)}."
        return outcome or Outcome("crashed", reason)
