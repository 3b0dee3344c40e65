"""Read the cases in a CSV file or workbook of customers' questions."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from greenroom.importers import questions
from greenroom.project import tables, workbooks
from greenroom.spec.cells import fold
from greenroom.spec.errors import Invalid, UsageError

_MAX_HEADER_ROW = 50
_MAX_LIST_HEADER_ROW = 5


class QuestionTable(NamedTuple):
    rows: list[tuple[str, dict[str, Any]]]  # each case's `file:line` and fields
    columns: dict[str, str]  # the field that each column fills
    notes: list[str]


def read_questions(path: Path, sheet: str | None, encoding: str | None) -> QuestionTable:
    """Read `sheet`, or else every visible sheet that has a column of questions."""
    if path.suffix.lower() not in tables.SUFFIXES or not path.is_file():
        raise UsageError(f"{path} is not a CSV or xlsx file that exists.")
    table = QuestionTable([], {}, [])
    if sheet or path.suffix.lower() in tables.TEXT_SUFFIXES:
        _read_sheet(table, path, path.name, sheet, encoding)
    else:
        _read_workbook(table, path)
    if not table.rows:
        raise UsageError(f"{path.name} holds no questions.")
    ignored_titles = [title for title, field in table.columns.items() if field == questions.IGNORED]
    if ignored_titles:
        table.notes.append(f"These columns were not read: {', '.join(ignored_titles)}.")
    return table


def _read_workbook(table: QuestionTable, path: Path) -> None:
    has_header = {
        title: any(questions.is_header(set(map(fold, row))) for row in rows[:_MAX_HEADER_ROW])
        for title, all_rows in workbooks.sheets(path, path.name)
        if (rows := [row for row in all_rows if "".join(row).strip()])
    }
    if len(has_header) < 2:
        _read_sheet(table, path, path.name, None, None)
        return
    if not any(has_header.values()):
        raise UsageError(
            f"{path.name} has several sheets ({', '.join(has_header)}), and none has a column "
            "called Question. Add that title, or name the sheet to read. Nothing was added."
        )
    for title in has_header:
        if has_header[title]:
            _read_sheet(table, path, f"{path.name}[{title}]", title, None)
        else:
            table.notes.append(
                f"The sheet {title} has no column called Question, so it was not read. "
                "To import it, name that sheet."
            )


def _read_sheet(
    table: QuestionTable, path: Path, name: str, sheet: str | None, encoding: str | None
) -> None:
    """Add the rows and columns of one sheet or CSV file to `table`. Errors call it `name`."""
    titles, rows = _read_rows(path, name, sheet, encoding)
    try:
        columns = questions.read_columns(titles) if titles else {"(the only column)": "says"}
    except Invalid as error:
        raise UsageError(
            f"{name}: {error} For data points, name the table in a `file:` entry. "
            "Nothing was added."
        ) from None
    table.columns.update(columns)
    for line_number, cells in rows:
        location = f"{name}:{line_number}"
        try:
            if not questions.is_total(cells):
                table.rows.append((location, questions.read_row(columns, cells)))
        except Invalid as error:
            raise UsageError(f"{location}: {error} Nothing was added.") from None


def _read_rows(
    path: Path, name: str, sheet: str | None, encoding: str | None
) -> tuple[list[str], Iterator[tuple[int, list[Any]]]]:
    """Return the column titles, which a single column may lack, and the rows below them."""
    lines = tables.read_list(path, name, questions.is_header, sheet, encoding)
    if lines is None:
        header, rows = tables.read_table(path, name, questions.is_header, sheet, encoding)
        return [str(title) for title in header], rows
    lines = [line for line in lines if not re.fullmatch(r"```\w*", line[1][0].strip())]  # Markdown
    for index, (_, [cell]) in enumerate(lines[:_MAX_LIST_HEADER_ROW]):
        if questions.is_header({fold(cell)}):
            return [cell], iter(lines[index + 1 :])
    return [], iter(lines)
