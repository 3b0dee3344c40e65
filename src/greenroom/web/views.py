"""What each page shows. A view is named as its template, and the address gives its arguments."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast, get_args

from greenroom.services.reviews import calibration as calibration_service
from greenroom.services.reviews.queue import review_queue
from greenroom.services.runs.latest import get_latest_runs
from greenroom.spec.errors import UsageError
from greenroom.spec.result import Status
from greenroom.spec.team import channels
from greenroom.web.rendering import run_status
from greenroom.workspace import (
    authoring,
    background,
    browsing,
    comparing,
    connections,
    edits,
    explaining,
    merging,
    notifying,
    overviews,
    progress,
    quota,
    routines,
    team,
    trends,
)
from greenroom.workspace import runs as history
from greenroom.workspace import traces as archive
from greenroom.workspace.base import Workspace

Context = dict[str, Any]
PAGES: dict[str, Callable[..., Context]] = {}
PAGE_SIZE = 50


def at(path: str) -> Callable[[Callable[..., Context]], Callable[..., Context]]:
    return lambda view: PAGES.setdefault(path, view)


def _paging(start: str) -> tuple[int, int]:
    return int(start) if start.isascii() and start.isdecimal() and len(start) < 10 else 0, PAGE_SIZE


def release_names(workspace: Workspace) -> list[str] | None:
    """Return None outside git."""
    with suppress(UsageError):
        workspace.branches.get(None)
        return [name for name in workspace.branches.all if workspace.branches.release(name)]
    return None


def _eval_ids(workspace: Workspace) -> list[str]:
    return [workspace.project.id_of(path) for path in workspace.project.paths()]


@at("/")
def evals(workspace: Workspace, q: str = "", tag: str = "", status: str = "") -> Context:
    every = overviews.eval_overview(workspace)
    rows = [
        row
        for row in every
        if q.casefold() in " ".join([row.id, row.name, *row.tags]).casefold()
        and tag in ("", *row.tags)
        and status in ("", run_status(row.last), "stale" if row.last and row.last.stale else "")
    ]
    return {"rows": rows, "is_empty": not every, "tags": sorted({t for r in every for t in r.tags})}


@at("/new")
def new(workspace: Workspace) -> Context:
    targets = connections.list_connections(workspace).declared
    return {"templates": authoring.list_templates(workspace), "targets": targets}


@at("/evals/{id:path}")
def eval(workspace: Workspace, id: str, q: str = "", start: str = "") -> Context:
    return {
        "eval": edits.get_eval(workspace, id),
        "cases": overviews.list_cases(workspace, id, q, None, *_paging(start)),
        "latest": get_latest_runs(workspace, [id])[id],
        "paging": _paging(start),
    }


@at("/setup/{id:path}")
def setup(workspace: Workspace, id: str) -> Context:
    return {
        "eval": edits.get_eval(workspace, id),
        "targets": connections.list_connections(workspace).declared,
        "cards": [card.id for card in edits.list_scorecards(workspace)],
    }


@at("/cases/{id:path}")
def case(workspace: Workspace, id: str, case: str = "", kind: str = "") -> Context:
    eval = edits.get_eval(workspace, id)
    rows = overviews.list_cases(workspace, id, case=case).rows if case else []
    if case and not rows:
        raise UsageError(f"{id} has no case '{case}'.")
    row = rows[0] if rows else None
    return {"eval": eval, "row": row, "talks": row.is_simulation if row else kind == "simulation"}


@at("/history/{id:path}")
def trend(workspace: Workspace, id: str) -> Context:
    found = []
    with suppress(UsageError):  # it has no complete run
        found = trends.trends(workspace, id, 15, every_case=False)
    return {"id": id, "trend": next(iter(found), None)}


@at("/runs")
def runs(workspace: Workspace, start: str = "") -> Context:
    offset, size = _paging(start)
    found = history.list_runs(workspace, None, offset + size + 1, workspace.release_name)
    workers = background.list_workers(workspace)
    return {
        "runs": found[offset : offset + size],
        "total": len(found),
        "paging": (offset, size),
        "workers": workers,
    }


@at("/runs/{id}")
def run(workspace: Workspace, id: str, status: str = "", q: str = "", start: str = "") -> Context:
    wanted = cast(Status, status) if status in get_args(Status) else None
    found = history.get_run(workspace, id)
    grid = overviews.result_grid(workspace, found.id, wanted, q, *_paging(start))
    return {"run": found, "grid": grid, "paging": _paging(start)}


@at("/runs/{id}/{position:int}")
def result(workspace: Workspace, id: str, position: int) -> Context:
    run = history.get_run(workspace, id)
    found = overviews.get_result(workspace, run.id, min(position, 10**9))
    earlier = overviews.case_history(workspace.view(), run.eval, found.case)
    return {"run": run, "result": found, "earlier": earlier}


@at("/explain/{id}")
def explain(workspace: Workspace, id: str) -> Context:
    return {"told": explaining.explain_run(workspace, id, advise=False)}


@at("/review/{id}")
def review(workspace: Workspace, id: str, case: str = "", start: str = "") -> Context:
    skipped, _ = _paging(start)
    items = review_queue(workspace, id, (case,) if case else (), limit=skipped + 21)
    run = history.get_run(workspace, id)
    return {"run": run, "items": items[skipped:], "skipped": skipped, "case": case}


@at("/calibration")
def calibration(workspace: Workspace) -> Context:
    return {"found": calibration_service.calibration(workspace)}


@at("/compare")
def compare(workspace: Workspace, a: str = "", b: str = "") -> Context:
    runs = workspace.history.runs(limit=100)
    if b and not a:
        a, b = comparing.choose_run_pair(workspace, history.get_run(workspace, b))
    return {
        "runs": runs,
        "a": a,
        "b": b,
        "found": comparing.compare(workspace, a, b) if a and b else None,
    }


@at("/traces")
def traces(workspace: Workspace, source: str = "", start: str = "") -> Context:
    offset, size = _paging(start)
    found = browsing.list_traces(workspace, source or None, offset, size + 1)
    paging = {"total": offset + len(found), "paging": (offset, size)}
    return {"traces": found[:size], "evals": _eval_ids(workspace)} | paging


@at("/traces/{id:path}")
def trace(workspace: Workspace, id: str) -> Context:
    targets = connections.list_connections(workspace).declared
    return {
        "trace": archive.get_trace(workspace, id),
        "evals": _eval_ids(workspace),
        "targets": targets,
    }


@at("/releases")
def releases(workspace: Workspace) -> Context:
    in_git = release_names(workspace) is not None
    return {"releases": merging.list_releases(workspace) if in_git else []}


@at("/releases/{name:path}")
def release(workspace: Workspace, name: str, tab: str = "evals") -> Context:
    return {"status": progress.release_status(workspace, name), "tab": tab}


@at("/scorecards")
def scorecards(workspace: Workspace, name: str | None = None) -> Context:
    cards = edits.list_scorecards(workspace)
    return {"cards": cards, "name": name, "card": next((c for c in cards if c.id == name), None)}


@at("/settings")
def settings(workspace: Workspace) -> Context:
    main = workspace.view()
    return {
        "connections": connections.list_connections(workspace),
        "routines": routines.list_routines(main),
        "channels": list(channels(main.settings.notifications)),
        "notifications": notifying.list_notifications(main, 10),
        "quota": quota.get_quota(main),
        "users": team.list_users(main),
        "tokens": team.list_tokens(main),
    }
