"""Reading CSV, TSV and xlsx files as people really save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from greenroom.project import workbooks
from greenroom.project.document import vet_size
from greenroom.spec.cells import Cell, CommaCell, PointCell, cell_type, fold
from greenroom.spec.errors import UsageError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".xlsx", ".xlsm", ".xls", ".ods")

# Guessing among more would read a lone £ as Ł. Other encodings can be named.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_SAMPLE_ROWS = 50

_Row = tuple[int, list[str]]  # its line number, and its cells
# Whether a row's folded cells are names that the header is known to hold.
IsHeader = Callable[[set[str]], bool]


class Table(NamedTuple):
    header: list[Cell]
    rows: Iterator[tuple[int, list[Cell]]]


def read_table(
    path: Path,
    name: str,
    is_header: IsHeader,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Return the header, and each row that is not blank with its line number."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        rows, default = _delimited(path, name, is_header, encoding)
    else:
        rows, default = _spreadsheet(path, name, is_header, sheet), PointCell
    if not rows:
        raise UsageError(f"{name}: the table is empty.")
    start = _find_header(rows[:_SAMPLE_ROWS], is_header)
    (line, header), body = rows[start], rows[start + 1 :]
    header = [title.strip().removeprefix("\ufeff") for title in header]
    named = [column for column, title in enumerate(header) if title]
    _check_shape(name, line, header, body)
    kinds = [(c, cell_type([cells[c] for _, cells in body], default)) for c in named]
    return Table(
        [Cell(header[column]) for column in named],
        ((line, [kind(cells[column]) for column, kind in kinds]) for line, cells in body),
    )


def read_list(
    path: Path,
    name: str,
    is_header: IsHeader,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[_Row] | None:
    """Return the rows of a table that is one column, perhaps of sentences with commas in them."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        text = re.sub(r"(?i)\Asep=.", "", _decoded(path, name, encoding))
        samples = [_sample(text[:200_000], separator) for separator in ",;\t|"]
        titles = (s[at][1] for s in samples if (at := _known_header(s, is_header)) is not None)
        # In prose a space follows each comma. In a table every row has the same cells.
        untitled = (list(dropwhile(lambda row: _filled(row[1]) < 2, s)) for s in samples)
        grids = (
            len(s) > 1
            and len({len(cells) for _, cells in s}) == 1
            and not any(cells[1].startswith(" ") for _, cells in s)
            and 2 * sum(_filled(cells) > 1 for _, cells in s) > len(s)
            for s in untitled
        )
        if any(_filled(cells) > 1 for cells in titles) or any(grids):
            return None
        # A quoted cell is whole however the row goes on, and a bare line is one cell.
        cells = re.finditer(r'(?m)^(?:"((?:[^"]|"")*+)"[,;\t]*$|([^\n]+))', _unix(text))
        rows, line, seen = [], 1, 0
        for cell in cells:
            line, seen = line + cell.string.count("\n", seen, cell.start()), cell.start()
            value = cell[2].rstrip(",;\t") if cell[2] else cell[1].replace('""', '"')
            rows.append((line, [value]))
        return [row for row in rows if _filled(row[1])]
    rows = _spreadsheet(path, name, is_header, sheet)
    filled = [(line, [cell for cell in cells if cell.strip()]) for line, cells in rows]
    return filled if all(len(cells) == 1 for _, cells in filled) else None


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_shape(name: str, line: int, header: list[str], body: list[_Row]) -> None:
    titles = [fold(title) for title in header]
    for title, count in Counter(filter(None, titles)).items():
        if count > 1:
            repeated = header[titles.index(title)]
            raise UsageError(f"{name}:{line}: the column '{repeated}' is repeated. Rename one.")
    width = _extent(header)
    # The first column may be nameless, as the row numbers that pandas writes are.
    unnamed = [column for column in range(1, width) if not header[column]]
    for row, cells in body:
        if len(cells) < width or (len(cells) > width and _extent(cells) > width):
            raise UsageError(
                f"{name}:{row}: this row has {len(cells)} cells, and the header on line {line} "
                f"has {width}. Quote any cell that holds the separator, or add what is missing."
            )
        if width > 1 and cells[:width] == header[:width] and _filled(header) > 1:
            raise UsageError(f"{name}:{row}: the header is repeated here. Remove this row.")
        for column in unnamed:
            if cells[column].strip():
                raise UsageError(f"{name}:{line}: column {column + 1} has data but no name.")
    if not header[0] and not all(cells[0].isdigit() or not cells[0] for _, cells in body):
        raise UsageError(f"{name}:{line}: column 1 has data but no name.")


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _extent(cells: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell.strip()), default=0)


def _known_header(sample: list[_Row], is_header: IsHeader) -> int | None:
    names = ({fold(cell.removeprefix("\ufeff")) for cell in cells} for _, cells in sample)
    return next((index for index, row in enumerate(names) if is_header(row)), None)


def _find_header(sample: list[_Row], is_header: IsHeader) -> int:
    """Skip titles: rows above the known names, or else lone cells above a wider table."""
    wide = [index for index, (_, cells) in enumerate(sample) if _filled(cells) > 1]
    guess = wide[0] if wide and 2 * len(wide) > len(sample) - wide[0] and len(wide) > 1 else 0
    known = _known_header(sample, is_header)
    # A row of data may happen to hold a known name. A title is narrower than its table.
    if known is None or (guess < known and _filled(sample[guess][1]) >= len(sample[known][1]) > 1):
        return guess
    return known


def _decoded(path: Path, name: str, encoding: str | None) -> str:
    import chardet

    vet_size(path, name)
    data = path.read_bytes()
    is_guessed = not encoding
    encoding = encoding or chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS
    ).get("encoding")
    try:
        text = data.decode(encoding or "utf-8")
    except (UnicodeError, LookupError):
        raise UsageError(
            f"{name}: cannot be read as {encoding or 'text'}. "
            "Save it as UTF-8, or name its `encoding:` beside `file:`."
        ) from None
    if is_guessed and not (encoding or "utf").lower().startswith("utf") and _is_mojibake(text):
        raise UsageError(
            f"{name}: this is neither Unicode nor Windows-1252 text. "
            "Save it as UTF-8, or name its `encoding:` beside `file:`."
        )
    if "\0" in text[:4]:
        raise UsageError(f"{name}: this is not a text table. Save it as CSV in UTF-8.")
    csv.field_size_limit(2**31 - 1)
    return text


def _is_mojibake(text: str) -> bool:
    """Return whether `text` has a run of accented letters, as other scripts give in cp1252."""
    for run in re.finditer(r"[^\x00-\x7f]{4,}", text):
        letters = [character for character in run[0] if character.isalpha()]
        if len(letters) >= 4 and len(set(letters)) >= 3:
            return True
    return False


def _delimited(
    path: Path, name: str, is_header: IsHeader, encoding: str | None
) -> tuple[list[_Row], type[Cell]]:
    text = _decoded(path, name, encoding)
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() :]
    else:
        candidates = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
        separator = max(candidates, key=lambda s: _fit_of(text[:200_000], s, is_header))
    # Spaces after the separators in the header are a style, so they are not part of the cells.
    sample = _sample(text[:200_000], separator)
    titles = sample[_find_header(sample, is_header)][1][1:] if sample else []
    padded = bool(titles) and all(title[:1] in " " for title in titles) and any(titles)
    rows: list[_Row] = []
    try:
        rows.extend(_rows(text, separator, strict=True, padded=padded))
    except _BadQuote as error:
        raise UsageError(
            f"{name}:{error.args[0]}: a quote is not closed, or text follows it. "
            'Put the whole cell in quotes, and double ("") each quote inside it.'
        ) from None
    return rows, CommaCell if separator == ";" else Cell


class _BadQuote(Exception):
    pass


def _rows(text: str, separator: str, strict: bool, padded: bool = False) -> Iterator[_Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=padded)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip(" \t\r\n\x1a\u00a0"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise _BadQuote(line) from None


def _sample(text: str, separator: str) -> list[_Row]:
    return list(islice(_rows(text, separator, strict=False), _SAMPLE_ROWS))


def _fit_of(text: str, separator: str, is_header: IsHeader) -> tuple[bool, int, int]:
    """Rank a separator by whether it finds the header, then by how many rows match that."""
    if not (sample := _sample(text, separator)):
        return False, 0, 0
    start = _find_header(sample, is_header)
    width = len(sample[start][1])
    matching = sum(len(cells) == width for _, cells in sample[start:])
    known = _known_header(sample, is_header) is not None
    # One column with commas in some of its cells is still one column.
    return known, matching if width > 1 or known else 0, width


def _spreadsheet(path: Path, name: str, is_header: IsHeader, sheet: str | None) -> list[_Row]:
    """Return the first sheet that has the header, or else the first with anything in it."""
    first: list[_Row] = []
    for _, cells in workbooks.sheets(path, name, sheet):
        rows = [(line, row) for line, row in enumerate(cells, 1) if _filled(row)]
        if _known_header(rows[:_SAMPLE_ROWS], is_header) is not None:
            return rows
        first = first or rows
    return first
