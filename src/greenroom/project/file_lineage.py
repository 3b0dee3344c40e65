"""Telling a person's edits from the agent's own, in a file that the agent reads and writes.

A version's origin is the last version before it that no agent wrote. However often runs modify
the file, its origin stays the same, and an edit by anyone else starts a new one.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from greenroom.spec.private import FOLDER, locked, private_folder

_FILE_NAME = "lineage.json"
_MAX_VERSIONS_PER_FILE = 100

# For each file name, the origin's digest by the digest of each version that a run left.
Lineage = dict[str, dict[str, str]]


def read_lineage(home: Path) -> Lineage:
    with suppress(OSError, ValueError):
        return dict(json.loads((home / FOLDER / _FILE_NAME).read_bytes()))
    return {}


def get_origin(lineage: Lineage, name: str, digest: str) -> str:
    return lineage.get(name, {}).get(digest, digest)


def record_versions(home: Path, digests: Mapping[str, str], origins: Mapping[str, str]) -> None:
    """Record the `digests` that a run left. A file not in `origins` keeps its latest origin."""
    path = private_folder(home) / _FILE_NAME
    with locked(path):
        lineage = read_lineage(home)
        for name, digest in digests.items():
            versions = lineage.get(name, {})
            origin = origins.get(name) or next(reversed(versions.values()), digest)
            versions.pop(digest, None)
            versions[digest] = origin
            lineage[name] = dict(list(versions.items())[-_MAX_VERSIONS_PER_FILE:])
        temporary_path = path.with_suffix(".new")
        temporary_path.write_text(json.dumps(lineage))
        temporary_path.replace(path)
