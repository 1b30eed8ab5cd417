"""Files that appear whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from worldloom.world.errors import InputError


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, which takes the place of `path` only if the block succeeds."""
    partial = path.parent / f".worldloom-{uuid.uuid4().hex}.partial"
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        partial.touch()
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}; check its folder and the free space") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
