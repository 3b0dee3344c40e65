"""The files that lie in a project, any of which its agent may read unseen."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from greenroom.project.folder import CONFIG
from greenroom.project.provenance import compute_link_digest
from greenroom.spec.fingerprints import compute_content_digest
from greenroom.spec.private import FOLDER, locked, private_folder

LARGE = 200_000  # bytes
_MOST_ENTRIES, _MOST_FILES, _MOST_BYTES = 400, 60, 400_000
_OUTPUTS = "outputs.json"
_PASSED_OVER = re.compile(
    r"(?:^|/)(?:\.[^/]*|__pycache__|node_modules|site-packages|[^/]*\.egg-info)(?:/|$)"
    r"|(?:^|/)(?:evals|scorecards|logs?|reports|exports)/"
    r"|\.(?:log(?:\.[\d-]+)?|pyc|tmp|swp|bak)$|(?:~|-wal|-shm|-journal)$"
    rf"|^(?:(?:README|LICENSE|CHANGELOG)[^/]*|{re.escape(CONFIG)})$"
)
# How Greenroom's reports and exports begin.
_REPORT = re.compile(
    rb'\{\s*"(?:runs|traces)":\s*\[|<\?xml[^>]*>\s*<testsuite|\xef\xbb\xbfcase,repeat,'
    rb"|#+ Greenroom|.* \| run [0-9a-f]{10}\b"
)


def may_matter(name: str) -> bool:
    return not _PASSED_OVER.search(name)


def walk(root: Path, most: int | None = None) -> Iterator[str | None]:
    """Yield names, the shallowest first, and None on giving up after `most` entries."""
    folders, seen = deque([""]), 0
    while folders:
        folder = folders.popleft()
        with suppress(OSError), os.scandir(root / folder) as listing:
            entries = {entry.name: entry for entry in islice(listing, most)}
            if folder and "pyvenv.cfg" in entries:
                continue
            for _, entry in sorted(entries.items()):
                name = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders += [f"{name}/"] * may_matter(f"{name}/")
                elif (entry.is_file() or entry.is_dir()) and may_matter(name):
                    yield name
            if most and (seen := seen + len(entries) + 5) >= most:
                yield None
                return


def survey(root: Path) -> tuple[dict[str, str], bool]:
    """Glance at as many files as a few milliseconds allow. Say whether that told all."""
    found: dict[str, str] = {}
    room, is_whole = _MOST_BYTES, True
    for name in walk(root, _MOST_ENTRIES):
        if name is None or len(found) == _MOST_FILES or room < 0:
            return found, False
        found[name], size = _glance(f"{root}/{name}")
        room -= size * (size <= LARGE)
        is_whole &= size <= LARGE
    return found, is_whole


def glance(path: Path) -> str:
    """Return a digest, or a large file's size, or nothing if it is gone, empty or a report."""
    return _glance(str(path))[0]


def _glance(path: str) -> tuple[str, int]:
    with suppress(OSError):
        size = os.stat(path).st_size  # noqa: PTH116
        if size:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                data = file.read(size if size <= LARGE else 300)
            if not _REPORT.match(data[:300]):
                return compute_content_digest(data) if size <= LARGE else f"{size} bytes", size
    return compute_link_digest(Path(path)), 0


def outputs(home: Path) -> dict[str, str]:
    """Return the files that runs have written, each as it was left."""
    with suppress(OSError, ValueError):
        return dict(json.loads((home / FOLDER / _OUTPUTS).read_bytes()))
    return {}


def note_outputs(home: Path, files: dict[str, str]) -> None:
    with locked(path := private_folder(home) / _OUTPUTS):
        spare = path.with_suffix(".new")
        spare.write_text(json.dumps(outputs(home) | files))
        spare.replace(path)
