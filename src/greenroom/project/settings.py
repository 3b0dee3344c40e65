"""Reading the team's settings from a commit, without checking it out."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from greenroom.project.document import Document
from greenroom.project.folder import CONFIG
from greenroom.project.git import GitError, git
from greenroom.spec.config import Config
from greenroom.spec.convert import build
from greenroom.spec.team import TEAM_KEYS


def team_settings(root: Path, commit: str) -> Config:
    """Other keys are left out, so that a branch which mends one of them can still run."""
    try:
        content = git(root, "cat-file", "blob", f"{commit}:./{CONFIG}", whole=True)
    except GitError:
        return Config()
    with TemporaryDirectory() as folder:
        (path := Path(folder, CONFIG)).write_bytes(os.fsencode(content))
        document = Document.read(path, f"main:{CONFIG}")
    data = document.data if isinstance(document.data, dict) else {}
    with document.blamed():
        return build(Config, {key: data[key] for key in TEAM_KEYS if key in data})
