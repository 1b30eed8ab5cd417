"""Workers that come and go, as a cluster lists them."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from worldloom.contract.worker import StageClient

StageName = Literal["encoder", "denoiser", "decoder"]


@dataclass(frozen=True)
class Pool:
    """Like workers, which are scaled together. It may have none for now."""

    name: str
    stage: StageName
    weights: str = ""  # pools with one name here have the same, so an empty pool's are known from another's workers
    default_weights: bool = False  # new worlds get them
    slots: int | None = None  # of each worker, in place of the router's choice
    spare_slots: int = 0  # kept warm beyond what worlds need
    min_workers: int = 1
    max_workers: int | None = None
    priority: int = 0  # the highest pool grows first, and wins among equally full workers


@dataclass(frozen=True)
class Member:
    """One worker of a pool."""

    name: str
    address: str
    pool: Pool
    leaving: bool = False  # it will stop soon, and serves until then


@dataclass(frozen=True)
class Roster:
    """All of a cluster's pools and workers at one moment."""

    pools: tuple[Pool, ...]
    members: tuple[Member, ...]


class Directory(Protocol):
    """A cluster's list of workers, through which a router finds them and connects to them."""

    def rosters(self) -> AsyncIterator[Roster]:
        """The whole list, at once and after each change. It never ends, and is silent while the cluster is away."""

    def connect(self, member: Member) -> AbstractAsyncContextManager[StageClient]: ...

    async def rank(self, costs: Mapping[str, int]) -> None:
        """Say which members to stop first when a pool shrinks: those that cost least."""
