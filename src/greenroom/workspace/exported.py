"""Reading the runs that `export` and `--json` wrote, and adding them to a history."""

import json
import re
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict

from greenroom.spec.errors import UsageError
from greenroom.spec.result import Result, Status
from greenroom.spec.run import Run
from greenroom.stats.tally import Tally
from greenroom.store.history import Stored, Whole
from greenroom.utils.redaction import Secrets
from greenroom.workspace.base import Workspace
from greenroom.workspace.runs import get_run

T = TypeVar("T")

_FIX = "Write the file with `greenroom export RUN -o FILE.json` or `greenroom run --json`."

_DIGESTS = re.compile("[0-9a-f/]*")


class Head(Struct, gc=False):
    """As much of a result as places it in its run, and as a comparison reads."""

    case: str
    status: Status
    repeat: int = 1
    language: str | None = None
    played: str = ""
    judged: str = ""


class Exported(Run, kw_only=True):
    results: list[Head]  # one for every play, in order


class _Bodies(Struct):
    results: list[Raw]
    definition: Any = None


class _File(Struct, Generic[T]):
    runs: list[T]


class Import(Struct):
    runs: list[Run]
    added: list[str]
    present: list[str]
    notes: list[str]


def read_runs(path: Path) -> list[Exported]:
    """Return the runs in a file, each of them whole."""
    return _runs_in(_read(path), path)


def _read(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        if (encoding := json.detect_encoding(data)) != "utf-8":  # as PowerShell's `>` writes
            data = data.decode(encoding).encode()
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path}: this is not UTF-8 text. {_FIX}") from None
    return data


def _runs_in(data: bytes, path: Path) -> list[Exported]:
    found: dict[str, Exported] = {}
    runs = _decode(data, _File[Exported], str(path)).runs
    for number, run in enumerate(runs):
        _vet(run, place := f"{path}: runs[{number}]")
        if found.setdefault(run.id, run) != run:
            raise UsageError(f"{place}: another run in the file has the id {run.id}. Keep one.")
    if not found:
        raise UsageError(f"{path}: it holds no runs. {_FIX}")
    return runs


def import_runs(workspace: Workspace, path: Path) -> Import:
    """Add the runs in a file, all or none. One that the history has is left as it is."""
    found = _runs_in(data := _read(path), path)
    pairs = zip(found, _decode(data, _File[_Bodies], str(path)).runs, strict=True)
    wholes = [
        _whole(run, rest, f"{path}: runs[{number}]", workspace.project.secrets)
        for number, (run, rest) in enumerate(pairs)
    ]
    added = workspace.history.adopt(wholes)
    runs = [get_run(workspace, one.id) for one in found]
    notes = [
        f"Run {run.id} has other results in the file than here. Those here were kept."
        for run, one in zip(runs, found, strict=True)
        if (run.finished, run.summary.passed) != (one.finished, one.summary.passed)
    ]
    return Import(runs, added, [run.id for run in runs if run.id not in added], notes)


def _decode(data: bytes | Raw, shape: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place}: not a whole exported run: {error}. {_FIX}") from None


def _vet(run: Exported, place: str) -> None:
    heads, takes = run.results, run.options.takes
    if not re.fullmatch(r"[0-9a-zA-Z][\w-]{0,63}", run.id) or run.id == "last":
        raise UsageError(f"{place}: {run.id!r} cannot be a run's id. {_FIX}")
    if run.state == "running":
        raise UsageError(f"{place}: it was still running. Export it again once it has ended.")
    if not heads or len(heads) != run.summary.total or len(heads) % len(takes):
        raise UsageError(
            f"{place}: it holds {len(heads):,} of {run.summary.total:,} results. {_FIX}"
        )
    seen: set[str] = set()
    for position, head in enumerate(heads):
        take = position % len(takes)
        fits = head.case == heads[position - 1].case if take else head.case not in seen
        if not fits or (head.language, head.repeat) != takes[take]:
            fault = f"case {head.case!r} is there twice, or out of order"
            raise UsageError(f"{place}.results[{position}]: {fault}. {_FIX}")
        seen.add(head.case)


def _whole(exported: Exported, rest: _Bodies, place: str, secrets: Secrets) -> Whole:
    heads = (fields := asdict(exported)).pop("results")
    run = Run(**fields)

    def played() -> Iterator[tuple[int, Head, Result]]:
        for position, (head, body) in enumerate(zip(heads, rest.results, strict=True)):
            if not _DIGESTS.fullmatch(head.played + head.judged):
                raise UsageError(f"{place}.results[{position}]: its digests are damaged. {_FIX}")
            if head.status != "skipped":
                yield position, head, _decode(body, Result, f"{place}.results[{position}]")

    case_ids = [head.case for head in heads[:: len(run.options.takes)]]
    # Adding up again finds any bad result before the first is written.
    tally = Tally(len(case_ids), run.options.repeat, run.options.languages)
    for _, _, result in played():
        tally.add(result)
    # The file's own summary also knows what was spent on results that `resume` replaced.
    counts = attrgetter("passed", "failed", "errored", "pending", "skipped", "pass_rate")
    if counts(summary := tally.summary()) != counts(run.summary):
        run.summary = summary
    rows = (
        Stored(at, secrets.mask(h.case), h.status, h.played, h.judged, secrets.dump(result))
        for at, h, result in played()
    )
    return Whole(run, rest.definition, case_ids, rows)
