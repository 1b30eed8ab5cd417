"""Who holds which pages of the attention cache. Plain bookkeeping, with no tensors."""

from collections.abc import Iterator
from itertools import groupby


class OutOfPagesError(MemoryError):
    """The pool has too few free pages for another cache."""


class PageAllocator:
    """Owns the set of free pages of one pool."""

    def __init__(self, pages: int) -> None:
        self.total = pages
        self._free = set(range(pages))

    @property
    def free(self) -> int:
        return len(self._free)

    @property
    def taken(self) -> list[int]:
        return [page for page in range(self.total) if page not in self._free]

    def take(self, count: int) -> list[int]:
        """Adjacent pages if there are any, since libraries can then read them in place, and otherwise any."""
        if count > self.free:
            raise OutOfPagesError(
                f"{count} pages of attention cache are needed and {self.free} of {self.total} are free"
            )
        free = sorted(self._free)
        pages = next((run for run in runs(free) if len(run) >= count), free)[:count]
        self._free.difference_update(pages)
        return pages

    def give_back(self, pages: list[int]) -> None:
        if not self._free.isdisjoint(pages):
            raise ValueError("a page was given back twice")
        self._free.update(pages)


def runs(pages: list[int]) -> Iterator[list[int]]:
    """Sorted pages, cut wherever they are not adjacent."""
    return ([page for _, page in run] for _, run in groupby(enumerate(pages), lambda pair: pair[1] - pair[0]))
