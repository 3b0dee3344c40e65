"""Handle the calls to tools that user code makes while it is being imported."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from greenroom.isolation.startup.sitecustomize import install_function_guards
from greenroom.project.code import is_inside
from greenroom.project.evals import EvalFile
from greenroom.project.git import repository
from greenroom.recording import Part, get_recorder, recorder
from greenroom.spec.errors import MockError, NoCaseError


class ImportRecorder:
    """Refuses a function that any of `files` mocks, and calls any other without recording it."""

    def __init__(self, files: Sequence[EvalFile]) -> None:
        self._files = files
        self.refusal: MockError | None = None  # kept in case the module catches it

    @property
    def state(self) -> Any:
        raise NoCaseError("greenroom.state() works only inside a run of an eval with a fixture.")

    @property
    def now(self) -> datetime:
        return datetime.now(UTC)

    def note(self, kind: str, **fields: Any) -> None:
        """Ignore the event, which belongs to no case."""

    def call(self, part: Part, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if part.name in self._mocked_names:
            self.refuse_call(part.name)
        return part.function(*args, **kwargs)

    def refuse_call(self, name: str) -> NoReturn:
        self.refusal = MockError(
            f"{name} is mocked, but was called during import, where no mock can apply. "
            "It did not run. Move the call into the target."
        )
        raise self.refusal

    @cached_property
    def _mocked_names(self) -> set[str]:
        names: set[str] = set()
        for file in self._files:
            names.update(file.eval.mocks)
            for case, _ in file.cases():
                names.update(case.mocks)
        return names


@contextmanager
def record_imports(files: Sequence[EvalFile], root: Path) -> Iterator[ImportRecorder]:
    """Apply an ImportRecorder in the block, also to undecorated functions with a mock's name.

    Those may be a framework's tools, which are not known until the import has finished.
    """
    names = {name for file in files for name in _list_inline_mock_names(file)}
    top = str(repository(root) or root)
    import_recorder = ImportRecorder(files)
    with ExitStack() as stack:
        stack.callback(recorder.reset, recorder.set(import_recorder))
        if names:
            stack.callback(
                install_function_guards(
                    lambda path: names if is_inside(path, top) else (), _require_case
                )
            )
        yield import_recorder


def _require_case(function_name: str) -> None:
    current = get_recorder(function_name)
    if isinstance(current, ImportRecorder):
        current.refuse_call(function_name)


def _list_inline_mock_names(file: EvalFile) -> Iterator[str]:
    yield from file.eval.mocks
    for entry in (file.eval.defaults, *file.eval.cases):
        mocks = entry.get("mocks") if isinstance(entry, dict) else None
        if isinstance(mocks, dict):
            yield from mocks
