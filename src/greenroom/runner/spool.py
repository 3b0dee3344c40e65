"""A list that moves to disk when it grows large."""

import os
import pickle
import tempfile
from array import array
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

T = TypeVar("T")

_MOST_IN_MEMORY = 32 * 2**20


class Spool(Generic[T]):
    def __init__(self) -> None:
        self._head: list[T] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._offsets = array("q")  # of the items in the file

    def append(self, item: T, size: int) -> None:
        self._size += size
        if self._size <= _MOST_IN_MEMORY:
            self._head.append(item)
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (see close)
        self._offsets.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file)

    def __getitem__(self, index: int) -> T:
        if index < len(self._head):
            return self._head[index]
        assert self._file
        self._file.seek(self._offsets[index - len(self._head)])
        item: T = pickle.load(self._file)
        return item

    def __iter__(self) -> Iterator[T]:
        yield from self._head
        for index in range(len(self._offsets)):
            yield self[len(self._head) + index]

    def close(self) -> None:
        if self._file:
            self._file.close()
