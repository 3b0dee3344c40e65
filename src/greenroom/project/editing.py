"""Changing an eval's file as a person would: by a few lines, with its comments and layout kept."""

import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from greenroom.project.credentials import reject_new_credentials
from greenroom.project.document import Document, open_text
from greenroom.project.dumping import to_yaml
from greenroom.project.folder import CONFIG, Project
from greenroom.project.splicing import spliced
from greenroom.spec.errors import UsageError
from greenroom.spec.fingerprints import compute_content_digest
from greenroom.spec.values import plain

__all__ = ["Draft", "to_yaml"]


class Draft:
    """A file's text, edited in memory until it is saved. A file that does not exist is empty."""

    def __init__(self, path: Path, name: str, compact: bool = False) -> None:
        self.path, self.name, self._compact = path, name, compact
        self.text, self._encoding, self._newline = "", "utf-8", "\n"
        self._saved = self._on_disk()
        if self._saved is not None:
            with open_text(path, name) as stream:
                self.text, self._encoding = stream.read(), stream.encoding
                self._newline = "\r\n" if getattr(stream, "newlines", "") == "\r\n" else "\n"
        self.document = Document.parse(self.text, name)
        if not isinstance(self.document.data, dict):
            raise UsageError(f"{name}:1: expected a mapping, with keys such as `cases:`.")
        self.original_data = self.document.data  # credentials that it has already may stay

    def append(self, key: str, items: list[Any]) -> None:
        """Add to the list under a top-level key."""
        data = self.document.data
        self.change(data | {key: [*(data.get(key) or []), *plain(items)]})

    def change(self, data: dict[str, Any]) -> None:
        """Make the file hold `data`. What is the same stays as it was written."""
        old = self.document.data
        self.replace_text(spliced(self.text, self.document.nodes(), old, data, self._compact), data)

    @property
    def version(self) -> str:
        """A digest of the file as it was last read or saved."""
        return compute_content_digest(self._saved or b"")

    def preface(self, paragraphs: Iterable[str]) -> None:
        """Put comments at the top, unless all are there. JSON has no place for them."""
        blocks = [f"{_commented(paragraph)}\n" for paragraph in paragraphs]
        if any(block not in self.text for block in blocks) and self.path.suffix.lower() != ".json":
            self.replace_text("".join(blocks) + self.text, self.document.data)

    def replace_text(self, text: str, wanted: Any) -> None:
        """Take `text`, provided that it reads back as `wanted`."""
        try:
            document: Document | None = Document.parse(text, self.name)
        except UsageError:
            document = None
        if document is None or document.data != wanted:
            raise UsageError(
                f"{self.name} cannot be edited safely in its present layout, so nothing was "
                "changed. End it with a line break, and use no anchor in the part to change."
            )
        self.text, self.document = text, document

    def save(self) -> None:
        """Write the whole file or none of it, and never over someone else's edit."""
        root, is_config = Project.find_root(self.path.parent), self.name == CONFIG
        reject_new_credentials(self.name, self.original_data, self.document.data, root, is_config)
        if self._on_disk() != self._saved:
            raise UsageError(f"{self.name} was changed meanwhile, so it was left alone. Try again.")
        path = self.path.resolve()
        spare = path.with_name(f".{path.name}.{os.getpid()}")
        data = self.text.replace("\n", self._newline).encode(self._encoding)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            spare.write_bytes(data)
            if self._saved is not None:
                spare.chmod(path.stat().st_mode)
            spare.replace(path)
        except OSError as error:
            spare.unlink(missing_ok=True)
            raise UsageError(f"cannot write {self.name}: {error.strerror}.") from None
        self._saved = data

    def _on_disk(self) -> bytes | None:
        return self.path.read_bytes() if self.path.is_file() else None


def _commented(paragraph: str) -> str:
    line = "".join(c if c.isprintable() else " " for c in paragraph)  # nothing may end the comment
    return textwrap.fill(
        line,
        100,
        initial_indent="# ",
        subsequent_indent="#   ",
        break_on_hyphens=False,
        break_long_words=False,
    )
