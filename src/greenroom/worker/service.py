"""A worker: it takes up orders, keeps its heartbeat, and takes over from the dead."""

import logging
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self

from greenroom.jobs.orders import Order, Orders, Standing
from greenroom.jobs.patience import patiently
from greenroom.jobs.roster import HEARTBEAT, Roster, Worker
from greenroom.jobs.shifts import Shift
from greenroom.spec.errors import HistoryError, describe
from greenroom.spec.extras import require_extra
from greenroom.spec.people import OWNER
from greenroom.worker import chores
from greenroom.worker.job_process import SHUTDOWN_TIMEOUT_SECONDS, Assignment, JobProcess, Outcome
from greenroom.workspace.base import Workspace
from greenroom.workspace.closing import close_order

if TYPE_CHECKING:
    from greenroom.worker.engine import Engine

log = logging.getLogger("greenroom.worker")

_POLL = 0.1
_MOST_RUNS = 4
_MOST_CRASHES = 3
_TIDY_EVERY = 60
_WARMING = 10  # seconds in which a new child has the processor to itself
_LONGEST_OUTAGE = 300  # after which a temporary worker gives up


class _Turn(NamedTuple):
    order: Order
    child: JobProcess | None  # None when the run only needs ending


class Service:
    """With an `errand` it is temporary: it plays the runs of that one command, and is done."""

    def __init__(
        self,
        workspace: Workspace,
        concurrency: int | None = None,
        errand: str | None = None,
        first: JobProcess | None = None,
    ) -> None:
        require_extra("server", "dbos", "a worker")
        self.closing = threading.Event()
        self._workspace, self._database = workspace, workspace.history.database
        self._orders, self._roster = Orders(workspace.history), Roster(self._database)
        place = socket.gethostname(), os.getpid(), str(workspace.home.root)
        self.me = Worker(errand or os.urandom(8).hex(), *place, concurrency, errand)
        self._spare: JobProcess | None = first
        self._began = self._beaten = time.monotonic()
        self._turns: dict[str, _Turn] = {}  # by shift
        self._unplayed: set[str] = set()
        self._refused: set[str] = set()
        self._crashes: Counter[str] = Counter()
        self._faults: dict[object, str] = {}  # by chore
        self._beats = 0  # in a row
        self._has_left = threading.Event()

    def __enter__(self) -> Self:
        if self.me.errand:
            self._roster.beat(self.me)
            self._every(HEARTBEAT, self._beat, self._has_left)
            self._look()  # its child gets going while DBOS loads
        self._engine  # noqa: B018
        if not self.me.errand:
            self._roster.beat(self.me)
            self._every(HEARTBEAT, self._beat, self._has_left)
            self._every(chores.EVERY, self._do_chores, self.closing)
        self._every(HEARTBEAT, self._take_over, self.closing)
        self._every(_TIDY_EVERY, self._tidy, self.closing)
        return self

    def serve(self) -> None:
        self._repeat(_POLL, self._look, self.closing)

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        if self._spare:
            self._spare.kill()
            self._spare.wait()
        children = [turn.child for turn in list(self._turns.values()) if turn.child]
        for child in children:
            child.request_shutdown()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS + 1
        while self._turns and time.monotonic() < deadline:
            time.sleep(_POLL)
        for turn in list(self._turns.values()):
            if turn.child:
                turn.child.kill()
        self._has_left.set()
        self._engine.close()
        with suppress(HistoryError):
            self._roster.retire(self.me.id)

    @cached_property
    def _engine(self) -> "Engine":
        from greenroom.worker.engine import Engine

        steps = self._play, self._leave, self._settle
        return Engine(self._database, self.me.id, *steps, self._forget)

    def _look(self) -> None:
        mine = [s for s in self._orders.standing() if s.order.origin.admits(self.me)]
        for standing in mine:
            turns = list(self._turns.values())
            if any(turn.order.id == standing.order.id for turn in turns):
                continue
            if self._is_finished(standing):
                self._begin(standing.order, None)
            elif standing.is_wanting and self._has_room(standing.order, turns):
                child, self._spare = self._spare or JobProcess(), None
                self._begin(standing.order, child)
        if self.me.errand and not mine and not self._turns:
            self.closing.set()
        is_quiet = not self._turns or time.monotonic() - self._began > _WARMING
        if not self._spare and is_quiet and (not self.me.errand or len(mine) > 1):
            self._spare = JobProcess()

    def _has_room(self, order: Order, turns: list[_Turn]) -> bool:
        playing = [turn.order for turn in turns if turn.child]
        # A command's runs take turns, as in the foreground. So do those with the embedded model.
        clashes = (
            other.origin.errand == order.origin.errand or (other.is_heavy and order.is_heavy)
            for other in playing
        )
        most = min(_MOST_RUNS, self.me.concurrency or _MOST_RUNS)
        return order.id not in self._refused and len(playing) < most and not any(clashes)

    def _is_finished(self, standing: Standing) -> bool:
        if standing.order.run and standing.refused and not standing.playing:
            return standing.is_over or not self._orders.attendants(standing.order)
        return standing.is_over

    def _begin(self, order: Order, child: JobProcess | None) -> None:
        id = f"{time.time_ns():x}-{self.me.id}"  # the oldest sorts first
        if child:
            child.assign(Assignment(self.me, order.id, id))
            self._began = time.monotonic()
        self._turns[id] = _Turn(order, child)
        self._unplayed.add(id)
        try:
            self._engine.start(id, order.id)
        except Exception:
            del self._turns[id]
            if child:
                child.kill()
                child.wait()
            raise

    # The three steps of a shift's workflow. After a takeover they run on another worker.

    def _play(self, id: str) -> str | None:
        """See a child through its shift, and return why this worker refuses the run, if it does."""
        if id not in self._unplayed:
            return None
        self._unplayed.remove(id)
        order, child = self._turns[id]
        if not child:
            return None
        shift = Shift(self._database, id, order.id, self.me.id)
        if not patiently(partial(shift.begin, order.is_solo)):
            child.kill()
            child.wait()
            return None
        return self._refusal(order, child.wait())

    def _leave(self, id: str, order: str, worker: str, refusal: str | None) -> None:
        patiently(partial(Shift(self._database, id, order, worker).end, refusal))

    def _settle(self, order: str) -> None:
        def settle() -> None:
            for standing in self._orders.standing(order):
                if self._is_finished(standing) and (run := close_order(self._fresh(), standing)):
                    log.info("Run %s of %s is %s.", run.id, run.eval, run.state)

        try:
            patiently(settle)
        except Exception as error:
            self._complain(error)
            self.closing.wait(HEARTBEAT)  # before it is tried again

    def _forget(self, id: str) -> None:
        self._turns.pop(id, None)

    def _refusal(self, order: Order, outcome: Outcome) -> str | None:
        if outcome.kind == "left" or self.closing.is_set():
            return None
        reason = self._workspace.history.secrets.mask(outcome.reason)
        log.warning("Cannot play %s: %s", order.file, reason)
        self._crashes[order.id] += 1
        if outcome.kind == "crashed" and self._crashes[order.id] < _MOST_CRASHES:
            return None
        self._refused.add(order.id)
        return f"on {self.me.host}, {reason}"

    def _beat(self) -> None:
        beats, self._beats = self._beats, 0
        if self.me.errand and time.monotonic() - self._beaten > _LONGEST_OUTAGE and not beats:
            self.closing.set()
        self._roster.beat(self.me)
        self._beats, self._beaten = beats + 1, time.monotonic()

    def _take_over(self) -> None:
        # When the database comes back, the others need a moment to show that they are alive.
        for worker in self._roster.dead() if self._beats > 2 else ():
            self._engine.take_over(worker.id)
            self._roster.forget(worker.id)

    def _tidy(self) -> None:
        self._orders.drop_old_notices()
        self._engine.prune()

    def _do_chores(self) -> None:
        for chore in chores.CHORES:
            try:
                chore(self._fresh())
                self._faults.pop(chore, None)
            except Exception as error:
                if self._faults.get(chore) != str(error):  # a wrong setting is logged once
                    self._complain(error)
                self._faults[chore] = str(error)

    def _fresh(self) -> Workspace:
        view = self._workspace.view(caller=OWNER)
        view.served = True
        return view

    def _every(self, seconds: float, action: Callable[[], None], until: threading.Event) -> None:
        threading.Thread(target=self._repeat, args=(seconds, action, until), daemon=True).start()

    def _repeat(self, seconds: float, action: Callable[[], None], until: threading.Event) -> None:
        has_failed = False
        while not until.is_set():
            try:
                action()
                has_failed = False
            except Exception as error:
                if not has_failed and not until.is_set():
                    self._complain(error)
                has_failed = True
            until.wait(seconds)

    def _complain(self, error: Exception) -> None:
        log.warning("%s", self._workspace.history.secrets.mask(describe(error)))
