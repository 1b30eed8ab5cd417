"""How many workers each pool needs. It is a function of the journal, so every router gives the same answer."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from worldloom.contract.roster import Pool


@dataclass
class Demand:
    """What one pool is asked for, in slots. A slot is one world with default settings."""

    pool: Pool
    slots_per_worker: int | None  # unknown until a worker of the pool has answered
    closed_workers: int = 0  # cordoned or drained, yet counted by an autoscaler
    playing: int = 0
    queued: int = 0

    @property
    def spare(self) -> int:
        asleep = not (self.pool.min_workers or self.playing or self.queued)
        return 0 if asleep else self.pool.spare_slots

    @property
    def slots(self) -> int:
        return self.playing + self.queued + self.spare

    @property
    def workers(self) -> int:
        if not self.slots:
            return 0
        return self.closed_workers + (math.ceil(self.slots / self.slots_per_worker) if self.slots_per_worker else 1)

    def has_room(self, slots: int) -> bool:
        """Whether the pool has so many more slots, once it has grown as far as it may."""
        if self.pool.max_workers is None:
            return True
        open_workers = self.pool.max_workers - self.closed_workers
        return self.playing + self.queued + slots <= open_workers * (self.slots_per_worker or math.inf)


def add_queue(demands: Sequence[Demand], waiting: Iterable[Mapping[str, int]]) -> None:
    """Count each waiting world once, given the slots that it needs in each of one stage's pools that could take it."""
    preferred = sorted(demands, key=lambda demand: (-demand.pool.priority, demand.pool.name))
    for needs in waiting:
        if possible := [demand for demand in preferred if demand.pool.name in needs]:
            chosen = next((demand for demand in possible if demand.has_room(needs[demand.pool.name])), possible[0])
            chosen.queued += needs[chosen.pool.name]
