"""An eval's cases in brief. A server reads them again only when their files have been touched."""

from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec import Struct

from greenroom.project.access import stamp
from greenroom.project.evals import EvalFile
from greenroom.project.folder import Project
from greenroom.spec.eval import Case
from greenroom.spec.values import as_text, leaves, plain


class CaseRow(Struct):
    id: str
    is_simulation: bool
    tags: list[str]
    opening: str
    file: str | None  # the data file that it comes from
    data: dict[str, Any] | None  # as it is written in the eval


def case_rows(project: Project, file: EvalFile) -> list[CaseRow]:
    return _case_rows(_Stamped(project, file))


def ids_in(project: Project, file: EvalFile) -> list[str]:
    return _ids(_Stamped(project, file))


class _Stamped:
    """An eval, equal to another as long as neither its file nor its data has been touched."""

    def __init__(self, project: Project, file: EvalFile) -> None:
        paths = [
            project.root / file.document.name,
            *(source.path for source in file.sources.values()),
        ]
        self.file, self._key = file, (*((p, stamp(p)) for p in paths),)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Stamped) and self._key == other._key


@lru_cache(maxsize=256)
def _case_rows(stamped: _Stamped) -> list[CaseRow]:
    file, rows = stamped.file, []
    for case, index in file.entries():
        source = file.sources.get(index)
        origin = (source.name, None) if source else (None, file.eval.cases[index])
        rows.append(CaseRow(case.id, bool(case.customer), case.tags, _opening(case)[:300], *origin))
    return rows


@lru_cache(maxsize=256)
def _ids(stamped: _Stamped) -> list[str]:
    return [row.id for row in _case_rows(stamped)]


def _opening(case: Case) -> str:
    if customer := case.customer:
        return customer.says or next(iter(customer.script), customer.goal)
    given = case.inputs or case.transcript or case.output or ""
    return " · ".join(as_text(leaf) for _, leaf in islice(leaves(plain(given)), 6))
