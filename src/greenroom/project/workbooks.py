"""A workbook's cells as text, so that it gives the same result as the CSV that it would save."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path

from greenroom.project.document import vet_size
from greenroom.spec.errors import UsageError, suggest

_MOST_UNPACKED = 512 * 2**20
_MOST_CELLS = 10_000_000
_FILLED_COLUMN = re.compile(rb'<c r="([A-Z]+)[^>/]*+>(?!</c)')
_FILLED_ROW = re.compile(rb'<c r="[A-Z]+(\d{1,9})[^>/]*+>(?!</c)')
# Calamine gives both of these as empty, which would drop an expectation or a whole row.
_ERROR = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>]*>(?:<f[^v]*?>[^<]*(?:</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]* t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def sheets(
    path: Path, name: str, sheet: str | None = None
) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield the title and rows of one sheet, or of each that is visible."""
    import python_calamine as calamine

    try:
        _vet_packing(path, name)
        book = calamine.CalamineWorkbook.from_path(path)
        if sheet and sheet not in book.sheet_names:
            raise UsageError(f"{name}: no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
        shown = [
            s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible
        ]
        for title in [sheet] if sheet else shown:
            _vet_extent(source := _source(path, title), name)
            read = book.get_sheet_by_name(title, load_merged_cells=path.suffix.lower() != ".ods")
            if found := b"<f" in source and _UNCALCULATED.search(source):
                fix = "Open the file in a spreadsheet program, and save it."
                raise UsageError(f"{name}: the formula in {found[1].decode()} has no value. {fix}")
            rows = [list(map(_text, row)) for row in read.to_python(skip_empty_area=False)]
            for letters, line, error in _ERROR.findall(source) if b't="e"' in source else ():
                rows[int(line) - 1][_column(letters) - 1] = error.decode()
            for (top, left), (bottom, _) in read.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1]:  # a cell over several rows is in each
                    row[left : left + 1] = rows[top][left : left + 1]
            yield title, rows
    except (calamine.CalamineError, zipfile.BadZipFile, LookupError, SyntaxError) as error:
        raise UsageError(f"{name}: this is not a readable workbook ({error}).") from None


def _vet_packing(path: Path, name: str) -> None:
    vet_size(path, name)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
                limit = f"{_MOST_UNPACKED // 2**20} MB"
                raise UsageError(f"{name}: this unpacks to more than {limit}. Save it as CSV.")


def _vet_extent(source: bytes, name: str) -> None:
    """Every cell up to the furthest one takes memory, filled or not."""
    width = max(map(_column, set(_FILLED_COLUMN.findall(source))), default=0)
    height = max(map(int, _FILLED_ROW.findall(source)), default=0)
    if width * height > _MOST_CELLS:
        raise UsageError(
            f"{name}: a sheet spans {height:,} rows and {width:,} columns, over the limit of "
            f"{_MOST_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
        )


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))


def _source(path: Path, title: str) -> bytes:
    """Return the XML of an xlsx sheet."""
    from xml.etree.ElementTree import fromstring

    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return b""
    with zipfile.ZipFile(path) as archive:
        entries = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = {
            v for e in entries if e.get("name") == title for k, v in e.items() if k.endswith("}id")
        }
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
        return archive.read(posixpath.join("xl", targets[0]).lstrip("/"))


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return value.isoformat() if isinstance(value, datetime | date | time) else str(value)
