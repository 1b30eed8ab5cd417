"""A cache with a sliding window: some first tokens that stay for good, then a ring of the latest ones."""

from torch import Tensor

from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.rope import rotate
from worldloom_kernels.pages import stored_as


class WindowCache(Cache):
    """New tokens overwrite the ring's oldest. Keys carry their own positions, so attention does not mind the order."""

    def __init__(self, pool: PagePool, lasting: int, ring: int) -> None:
        super().__init__(pool, lasting + ring)
        self._lasting, self._end = lasting, lasting + ring
        self._next = 0  # where the next token goes

    def append(self, layer: int, keys: Tensor, values: Tensor) -> None:
        done = 0
        while done < len(keys):
            start = self._place(self._next + done)
            stop = min(len(keys), done + self._end - start)
            self.write(layer, start, keys[done:stop], values[done:stop])
            done = stop

    def advance(self, tokens: int) -> None:
        self.length, self._next = min(self.length + tokens, self._end), self._place(self._next + tokens)

    def empty_ring(self) -> None:
        self.length = self._next = self._lasting

    def rotate_ring(self, cos: Tensor, sin: Tensor) -> None:
        """Move every key in the ring by one rotation, of shape (1, head width / 2)."""
        rows = self.rows(self._lasting, self.length)
        for keys in self.pool.keys:
            keys[rows] = stored_as(self.pool.dtype, rotate(keys[rows], cos, sin))

    def _place(self, token: int) -> int:
        return token if token < self._end else self._lasting + (token - self._lasting) % (self._end - self._lasting)
