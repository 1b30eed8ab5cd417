"""Reading the files that a caller hands to the SDK: by path, as bytes, or already open."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

FileSource = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


@contextlib.contextmanager
def opened(source: FileSource) -> Iterator[IO[bytes]]:
    """Give a binary file, at its start if it can seek. A file that the caller opened stays open."""
    if isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(bytes(source))
        return
    is_path = isinstance(source, str | os.PathLike)
    try:
        with _open_path(source) if is_path else contextlib.nullcontext(_rewound(source)) as file:
            yield file
    except OSError as error:
        name = str(source)[:300] if is_path else "the file"
        raise InputError(f"{name} cannot be read: {error.strerror or error}") from error


def read_at_most(file: IO[bytes], limit: int) -> bytes:
    """Read up to `limit` bytes. One read is not enough, since a pipe or a socket may give less before its end."""
    pieces = []
    while limit > 0 and (piece := file.read(limit)):
        pieces.append(piece)
        limit -= len(piece)
    return b"".join(pieces)


def _open_path(path: object) -> IO[bytes]:
    try:
        return Path(os.fsdecode(path)).expanduser().open("rb")  # type: ignore[arg-type]
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{quoted(path)} is not a file's path: {error}") from error


def _rewound(file: object) -> IO[bytes]:
    """Check an open file and seek to its start, since a BytesIO that has just been written stands at its end."""
    if not hasattr(file, "read"):
        raise InputError(f"a file must be given as a path, as bytes or as an open binary file, not {quoted(file)}")
    if getattr(file, "closed", False):
        raise InputError("the file is closed; pass it while it is open, or pass its path")
    if not isinstance(file.read(0), bytes):
        raise InputError('the file does not give bytes; open it with the mode "rb"')
    with contextlib.suppress(AttributeError, OSError):
        file.seek(0)  # type: ignore[attr-defined]
    return file  # type: ignore[return-value]
