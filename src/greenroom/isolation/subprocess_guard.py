"""Make the Python processes that user code starts refuse calls to a framework's mocked tools."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

from greenroom.isolation.startup import sitecustomize
from greenroom.isolation.tool_guard import GUARD_VARIABLE, UNGUARDED


@contextmanager
def guard_python_subprocesses(functions: Iterable[CodeType], guard_path: str) -> Iterator[None]:
    """In the block, a subprocess that imports and calls one of `functions` records a refusal."""
    names_by_path: dict[str, list[str]] = {}
    for code in functions:
        names_by_path.setdefault(os.path.realpath(code.co_filename), []).append(code.co_name)
    settings = json.dumps({"guard": guard_path, "functions": names_by_path})
    startup_directory = str(Path(sitecustomize.__file__).parent)
    initialize_process: Any = subprocess.Popen.__init__

    def get_guard_variables(environment: Mapping[str, str]) -> dict[str, str]:
        entries = [startup_directory, *environment.get("PYTHONPATH", "").split(os.pathsep)]
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(entries))),
            sitecustomize.GUARDED_FUNCTIONS_VARIABLE: settings,
        }

    def initialize_guarded_process(process: Any, *args: Any, **kwargs: Any) -> None:
        environment = kwargs.get("env")
        if environment is not None and environment.get(GUARD_VARIABLE) != UNGUARDED:
            kwargs["env"] = {**environment, **get_guard_variables(environment)}
        initialize_process(process, *args, **kwargs)

    with ExitStack() as restore:
        for name, value in get_guard_variables(os.environ).items():
            restore.callback(_set_variable, name, os.environ.get(name))
            os.environ[name] = value
        restore.callback(setattr, subprocess.Popen, "__init__", initialize_process)
        setattr(subprocess.Popen, "__init__", initialize_guarded_process)  # noqa: B010
        yield


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
