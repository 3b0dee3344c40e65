"""Large JSON exports: one document, one on each line, or several in a row, perhaps gzipped."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from greenroom.project.document import json_fault, vet_size
from greenroom.spec.errors import UsageError
from greenroom.spec.values import dump, plain

MOST_UNZIPPED = 512 * 2**20
_LARGEST = 2048 * 2**20
_MAY_START = re.compile(rb"\n(?:\xef\xbb\xbf|[ \t])?[{\[]")
_LEAD = re.compile(rb"(?:\xef\xbb\xbf|\s)*+")
T = TypeVar("T")


def read_bytes(path: Path) -> bytes:
    try:
        vet_size(path, str(path), _LARGEST)
        return unzipped(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None


def unzipped(data: bytes, name: str, most: int | None = None) -> bytes:
    most = most or MOST_UNZIPPED
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            # Seeking measures it without keeping it.
            if (size := stream.seek(most + 1)) > most:
                raise UsageError(
                    f"{name}: this unpacks to more than {most // 2**20} MB. "
                    "If that is right, unpack it yourself."
                )
            stream.seek(0)
            return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{name}: this gzip file is damaged or cut short.") from None


def documents(data: bytes, name: str) -> Iterator[tuple[int, memoryview]]:
    """Yield each JSON document, unread, with the line on which it starts."""
    if not (encoding := json.detect_encoding(data[:4])).startswith("utf-8"):
        data = data.decode(encoding, errors="replace").encode()
    if _LEAD.fullmatch(data):
        raise UsageError(f"{name}: the file is empty.")
    line, counted, start = 1, 0, 0
    for end in (*_breaks(data), len(data)):
        lead = _LEAD.match(data, start, end)
        if lead and (start := lead.end()) < end:
            line, counted = line + data.count(b"\n", counted, start), start
            yield line, memoryview(data)[start:end]
        start = end


def _breaks(data: bytes) -> Iterator[int]:
    for found in _MAY_START.finditer(data):
        at = found.start()
        if data[max(0, at - 200) : at].rstrip()[-1:] not in (b",", b"[", b":"):
            yield at


def decode(document: Any, decoder: "msgspec.json.Decoder[T]", name: str, line: int) -> T:
    """Read a document. One that is JSON but of another shape raises ValidationError."""
    try:
        try:
            return decoder.decode(document)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):
            # Python's parser knows the line, and allows NaN and the half emoji that a cut leaves.
            text = str(document, "utf-8").rstrip()
            json.loads(text, object_pairs_hook=lambda _: None)
            return decoder.decode(dump(plain(json.loads(text))))
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}:{line + error.lineno - 1}: {json_fault(error)}") from None
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise UsageError(f"{name}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{name}:{line}: this is nested too deeply.") from None


def moment(value: Any) -> datetime | None:
    """Read an ISO time, Unix seconds or milliseconds, or Excel's days. UTC is the default zone."""
    try:
        if isinstance(value, str) and re.fullmatch(r"\s*[3-6]\d{4}([.,]\d+)?\s*", value):
            seconds = round(float(value.replace(",", ".")) * 86_400)
            return datetime(1899, 12, 30, tzinfo=UTC) + timedelta(seconds=seconds)
        if isinstance(value, str) and not re.fullmatch(r"\s*\d{9,}(\.\d*)?\s*", value):
            time = datetime.fromisoformat(value.strip())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        number = float(value)
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return None
