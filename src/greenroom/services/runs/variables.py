"""Detecting a changed `${VARIABLE}` in the settings that a run used.

A value is stored as an HMAC whose key stays in the project's private directory, so neither a
history nor an export lets anyone test a guess. Credentials do not count: rotating one changes no
verdict.
"""

import hmac
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from greenroom.project.folder import VARIABLE_PATTERN, Project
from greenroom.spec.private import FOLDER, locked, private_folder
from greenroom.spec.run import Run
from greenroom.spec.values import leaves, plain
from greenroom.utils.environment import read_project_env_files
from greenroom.utils.secret_detection import find_variable_credentials, is_credential_name

_KEY_FILE_NAME = "variables.key"
_KEY_BYTES = 32


def compute_variable_digests(project: Project, home: Path, run: Run) -> dict[str, str]:
    """Return `run.basis.variables`."""
    usages = _list_variable_usages(project, run)
    if not usages:
        return {}
    # The agent may load these files itself, before its settings are expanded.
    environment = dict(read_project_env_files(project.root)) | dict(os.environ)
    return _compute_digests(_read_key(home) or _create_key(home), usages, environment)


def list_changed_variables(project: Project, home: Path, run: Run) -> list[str]:
    """Return the variables that are set to another value than in `run`.

    One that is unset here, or that was recorded with another machine's key, is not listed.
    """
    key = _read_key(home)
    if not key:
        return []
    digests = _compute_digests(key, _list_variable_usages(project, run), os.environ)
    return [
        f"${{{name}}}"
        for name, recorded in run.basis.variables.items()
        if recorded.startswith(_get_key_id(key)) and digests.get(name, recorded) != recorded
    ]


def _list_variable_usages(project: Project, run: Run) -> dict[str, set[str]]:
    """Return the setting keys under which each variable is used, except in credential headers."""
    config = project.config
    settings: list[object] = []
    if run.target:
        settings += [config.targets.get(run.target), config.workflows]
    if not run.options.model:
        models = config.models
        settings += [models.customer if role == "customer" else models.judge for role in run.models]
    usages: dict[str, set[str]] = {}
    for key_path, value in leaves(plain(settings)):
        setting_key = str(key_path[-1]) if key_path else ""
        is_credential_header = "headers" in key_path and is_credential_name(setting_key)
        if isinstance(value, str) and not is_credential_header:
            for name in VARIABLE_PATTERN.findall(value):
                usages.setdefault(name, set()).add(setting_key)
    return usages


def _compute_digests(
    key: bytes, usages: Mapping[str, set[str]], environment: Mapping[str, str]
) -> dict[str, str]:
    digests = {}
    for name in sorted(usages.keys() & environment.keys()):
        value = _remove_credentials(environment[name], [name, *sorted(usages[name])])
        digests[name] = _get_key_id(key) + _compute_hmac(key, f"{name}={value}")
    return digests


def _remove_credentials(value: str, labels: Iterable[str]) -> str:
    credentials = [
        text for label in labels for _, text in find_variable_credentials(label, value, False)
    ]
    for text in sorted(credentials, key=len, reverse=True):
        value = value.replace(text, "")
    return value


def _get_key_id(key: bytes) -> str:
    return f"{_compute_hmac(key, '')[:8]}:"


def _compute_hmac(key: bytes, text: str) -> str:
    return hmac.digest(key, os.fsencode(text), "sha256").hex()[:16]


def _read_key(home: Path) -> bytes | None:
    with suppress(OSError):
        key = (home / FOLDER / _KEY_FILE_NAME).read_bytes()
        return key if len(key) == _KEY_BYTES else None
    return None


def _create_key(home: Path) -> bytes:
    path = private_folder(home) / _KEY_FILE_NAME
    with locked(path):
        key = _read_key(home)
        if key is None:
            key = os.urandom(_KEY_BYTES)
            path.touch(mode=0o600)
            path.write_bytes(key)
    return key
