"""Self-attention over the cache. Queries, keys and values are (tokens, heads, head width)."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from worldloom.engine.cache import Cache


class Group(NamedTuple):
    """Consecutive queries of a prefill that see the same start of the cache."""

    queries: int
    visible: int


class Attention(Protocol):
    """One way to attend over a cache and to write it. It holds nothing of any world."""

    name: str  # its value of --attention

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        """Every query sees the whole cache and all of k and v. Nothing is written."""

    def append(self, k: Tensor, v: Tensor, cache: Cache, layer: int) -> None:
        """Write after the cache's last token. The caller raises its length once every layer is written."""

    def prefill(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache, layer: int, groups: Sequence[Group]) -> Tensor:
        """Append, then let each group of queries see its start of the cache."""
