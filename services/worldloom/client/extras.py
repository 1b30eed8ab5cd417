"""The client-only distribution has NumPy, PyAV and Pillow only with its `video` extra, so they are imported late."""

import contextlib
from collections.abc import Iterator

from worldloom.world.errors import WorldloomError


class MissingExtraError(WorldloomError, ImportError):
    """The call needs an optional part of the package that is not installed."""


@contextlib.contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the extra."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{what} needs the `{extra}` extra ({error}); install the package again with [{extra}] after its path"
        ) from error
