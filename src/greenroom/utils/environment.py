"""Observe the environment variables that this process sets, or reads from a `.env` file."""

import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from greenroom.spec.private import FOLDER

Variable = tuple[str, str]

MAX_ENV_FILE_BYTES = 2**20
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist", ".py", ".pyc")
_ASSIGNMENT_PATTERN = r"""(?mx)
    ^[ \t]*(?:export[ \t]+)?['"]?(?P<name>[\w.-]+)['"]?[ \t]*[=:][ \t]*
    (?: "(?P<double>(?:\\.|[^"\\])*)" | '(?P<single>[^']*)' | `(?P<backtick>[^`]*)` | (?P<bare>.*) )
"""

INITIAL_VARIABLES: list[Variable] = list(os.environ.items())
_observed_variables: list[Variable] = []
_observed_set: set[Variable] = set()
_thread_state = threading.local()


def get_observed_variables() -> list[Variable]:
    """Return the distinct assignments seen since start-up, oldest first.

    The list is live and append-only. Do not modify it.
    """
    return _observed_variables


def add_observed_variables(pairs: Iterable[Variable]) -> None:
    """Record `pairs` of name and value. Every `Secrets` instance then redacts the secret ones."""
    for name, value in pairs:
        variable = _replace_surrogates(name), _replace_surrogates(value)
        if variable not in _observed_set:
            _observed_set.add(variable)
            _observed_variables.append(variable)


def read_project_env_files(project_root: Path) -> Iterator[Variable]:
    """Yield the assignments in the `.env` files of `project_root` and its repository's parents.

    A release's checkout is inside the user's project, whose untracked files are read as well.
    """
    directories = [project_root]
    is_checkout = FOLDER in project_root.parts
    for directory in project_root.parents:
        if not is_checkout and os.path.lexists(directories[-1] / ".git"):
            break
        is_checkout = FOLDER in directory.parts
        directories.append(directory)
    for directory in directories:
        # Above the project, only the name that dotenv loaders search for is read.
        is_project = directory == project_root or os.path.lexists(directory / FOLDER)
        for name in _list_env_files(directory) if is_project else [".env"]:
            yield from _read_env_file(directory / name)


def _list_env_files(directory: Path) -> list[str]:
    """Return the relative paths of the `.env` files in `directory` and its subdirectories."""
    try:
        with os.scandir(directory) as iterator:
            entries = sorted(iterator, key=lambda entry: entry.name)
        names = [entry.name for entry in entries if _is_env_file_name(entry.name)]
        return names + [f"{entry.name}/.env" for entry in entries if entry.is_dir()]
    except OSError:
        return []


def _is_env_file_name(name: str) -> bool:
    if name.endswith(_TEMPLATE_SUFFIXES):
        return False
    return name.startswith((".env.", ".env-", ".env_", ".envrc")) or name.endswith(".env")


def _read_env_file(path: Path) -> Iterator[Variable]:
    _thread_state.is_reading = True
    try:
        # Reading a named pipe would block, or consume the program's input.
        if not path.is_file() or path.stat().st_size > MAX_ENV_FILE_BYTES:
            return
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return
    finally:
        _thread_state.is_reading = False
    for match in re.finditer(_ASSIGNMENT_PATTERN, text):
        # Loaders disagree on escapes and trailing comments, so both readings are yielded.
        value = match[match.lastgroup or "bare"]
        if match["double"]:
            yield match["name"], re.sub(r"\\(.)", _decode_escape, value)
        elif match["bare"]:
            yield match["name"], re.split(r"\s+#", value)[0]
        yield match["name"], value


def _decode_escape(match: re.Match[str]) -> str:
    return {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}.get(match[1], match[0])


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "os.putenv":
        add_observed_variables([(os.fsdecode(arguments[0]), os.fsdecode(arguments[1]))])
    elif event == "open" and ".env" in str(arguments[0]):
        with suppress(TypeError, ValueError):  # `open` itself reports an invalid path
            path = Path(os.fsdecode(arguments[0]))
            if _is_env_file_name(path.name) and not getattr(_thread_state, "is_reading", False):
                add_observed_variables(_read_env_file(path))


sys.addaudithook(_handle_audit_event)
