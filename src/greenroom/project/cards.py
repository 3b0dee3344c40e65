"""Loading scorecards."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from greenroom.project.document import Document
from greenroom.project.sources import relative_name
from greenroom.spec.convert import build
from greenroom.spec.errors import Invalid, suggest
from greenroom.spec.scorecard import Card

_SHIPPED = Path(__file__).parent / "scorecards"


def card_paths(root: Path) -> dict[str, Path]:
    """Return every card's file by name. The project's own take the place of those shipped."""
    files = (
        file for folder in (_SHIPPED, root / "scorecards") for file in sorted(folder.glob("*"))
    )
    return {file.stem: file for file in files if file.suffix.lower() in (".yaml", ".yml", ".json")}


def load_card(name: str, root: Path, unsaved: Document | None = None) -> tuple[Card, list[Path]]:
    """Return a card, and the project's files that it rests on."""
    paths = card_paths(root)
    files: list[Path] = []

    def read(name: str) -> Document:
        if name not in paths:
            raise Invalid(f"there is no scorecards/{name}.yaml. {suggest(name, paths)}")
        files.append(root / "scorecards" / paths[name].name)
        return Document.read(paths[name], relative_name(paths[name], root))

    def complete(criterion: Any, chain: tuple[str, ...] = ()) -> Any:
        if not isinstance(criterion, dict) or "use" not in criterion:
            return criterion
        own = dict(criterion)
        if (source := str(own.pop("use"))) in chain:
            raise Invalid(f"'{source}' uses itself.")
        card, _, wanted = source.partition(".")
        named = {
            str(other.get("name") or other.get("use", "").partition(".")[2]): other
            for other in _criteria(read(card))
            if isinstance(other, dict)
        }
        if wanted not in named:
            raise Invalid(f"the card {card} has no criterion '{wanted}'. {suggest(wanted, named)}")
        return complete(named[wanted], (*chain, source)) | own

    document = deepcopy(unsaved) or read(name)
    criteria = _criteria(document)
    for index, criterion in enumerate(criteria):
        with document.blamed("criteria", index):
            criteria[index] = complete(criterion)
    with document.blamed():
        return build(Card, document.data), files


def _criteria(document: Document) -> list[Any]:
    criteria = document.data.get("criteria") if isinstance(document.data, dict) else None
    return criteria if isinstance(criteria, list) else []
