"""Writing a new project."""

from pathlib import Path

import msgspec

from greenroom.project.evals import CheckClasses
from greenroom.project.schema import eval_schema
from greenroom.spec.errors import UsageError
from greenroom.spec.values import dump

_STARTER = Path(__file__).parent / "starter"
_FILES = ("flow.py", "evals/triage.yaml", "evals/more-emails.csv")


def schema_text(classes: CheckClasses) -> bytes:
    return msgspec.json.format(dump(eval_schema(classes))) + b"\n"


def scaffold(root: Path, classes: CheckClasses) -> list[str]:
    """Write the starter project, and return its files' names. Nothing of the user's is replaced."""
    files = {name: (_STARTER / name).read_bytes() for name in _FILES}
    for name, content in files.items():
        if (root / name).exists() and (root / name).read_bytes() != content:
            raise UsageError(f"{root / name} already exists. Try `greenroom init NEW_FOLDER`.")
    files["greenroom.schema.json"] = schema_text(classes)
    try:
        (root / "evals").mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (root / name).write_bytes(content)
    except OSError as error:
        raise UsageError(f"cannot write to {root}: {error.strerror}.") from None
    return list(files)
