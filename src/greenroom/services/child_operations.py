"""Call an operation in a child process, which may import the user's code."""

import importlib
import os
from typing import Any

import msgspec

from greenroom.isolation.child_process import call_in_child, get_start_method
from greenroom.spec.errors import GreenroomError
from greenroom.spec.people import Caller
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import Operation, registered

_TIMEOUT_SECONDS = 900


class _OperationCall(msgspec.Struct):
    root: str
    release: str | None
    caller: Caller
    working_directory: str
    module_name: str
    operation_name: str
    arguments: dict[str, Any]


def call_operation_in_child(
    workspace: Workspace, operation: Operation, arguments: dict[str, Any]
) -> Any:
    call = _OperationCall(
        root=str(workspace.home.root),
        release=workspace.release_name if workspace.is_named else None,
        caller=workspace.caller,
        working_directory=str(workspace.project.root) if workspace.served else ".",
        module_name=operation.function.__module__,
        operation_name=operation.name,
        arguments=arguments,
    )
    # The child opens the history, which SQLite forbids after a fork with a connection open.
    can_fork = not workspace.served and "history" not in vars(workspace)
    start_method = get_start_method() if can_fork else "spawn"
    result_json = call_in_child(
        _run_operation, call, start_method=start_method, timeout_seconds=_TIMEOUT_SECONDS
    )
    return msgspec.json.decode(result_json, type=operation.returns)


def _run_operation(call: _OperationCall) -> bytes:
    os.chdir(call.working_directory)
    importlib.import_module(call.module_name)
    operation = registered(call.operation_name)
    with Workspace(call.root, call.release, call.caller) as workspace:
        secrets = workspace.home.secrets
        try:
            return secrets.dump(operation.function(workspace, **call.arguments))
        except GreenroomError as error:
            error.args = (secrets.mask(str(error)),)  # only this process may know the secrets
            raise
