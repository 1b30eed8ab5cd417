"""A file that is read again when it changes."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from worldloom.world.errors import InputError

log = logging.getLogger(__name__)
Value = TypeVar("Value")


class Watched(Generic[Value]):
    """The parsed contents of a file. Calling it returns them, after reading the file again if it has changed.

    A fault in the first version is an error. After a fault in a later one, the last good version stays in force.
    """

    def __init__(self, path: Path, read: Callable[[Path], Value]) -> None:
        self._path = path
        self._read = read
        self._seen = self._version()
        self._value = read(path)

    def __call__(self) -> Value:
        if (version := self._version()) != self._seen:
            self._seen = version
            try:
                self._value = self._read(self._path)
            except InputError as error:
                log.error("%s; its last good version stays in force", error)
        return self._value

    def _version(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
