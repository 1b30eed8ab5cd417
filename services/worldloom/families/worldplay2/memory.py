"""Which chunks a world remembers. This depends on its actions alone, never on timing or hardware.

Within the budget, all of them. Past it, a batch is forgotten every so many chunks: the first chunk and the recent ones
stay, and of the others those that best cover the places visited. The choice is made a period before it takes effect,
so that the denoiser can build the new cache a little at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from worldloom.world.action import Action
from worldloom.world.cost import Cost
from worldloom.world.errors import InputError
from worldloom.world.pose import Pose
from worldloom.world.settings import Settings

COST = Cost(token_side=16, history_compression=32, caches=2, spare_cache=True)
COMPRESSOR_REACH = 24  # latent frames
# Views are about as unlike after this many degrees of turning as after this many latent frames of walking.
TURN_SCALE, WALK_SCALE = 45.0, 8.0


def unlikeness(one: Pose, other: Pose) -> float:
    turn = (one.yaw - other.yaw + 180) % 360 - 180
    walk = (one.x - other.x) ** 2 + (one.z - other.z) ** 2
    return (turn**2 + (one.pitch - other.pitch) ** 2) / TURN_SCALE**2 + walk / WALK_SCALE**2


@dataclass(frozen=True)
class Memory:
    """What a world remembers after a chunk. It is stored with that chunk, so these fields keep their names."""

    kept: tuple[int, ...] = ()
    poses: tuple[Pose, ...] = ()  # at the end of each kept chunk
    leaving: tuple[int, ...] = ()  # to be forgotten when the budget is passed

    @classmethod
    def at_rest(cls, chunk: int, budget: int) -> "Memory":
        """The state of a world that has not moved and has forgotten nothing yet. Its oldest chunks will go."""
        leaving = range(1, 1 + period(budget)) if chunk >= budget - period(budget) else ()
        return cls(tuple(range(chunk + 1)), (Pose(),) * (chunk + 1), tuple(leaving))

    @property
    def pose(self) -> Pose:
        return self.poses[-1] if self.poses else Pose()

    def after(self, actions: Sequence[Action], budget: int) -> "Memory":
        """The state once the next chunk, with these actions, is finished."""
        chunk = self.kept[-1] + 1 if self.kept else 0
        places = dict(zip(self.kept, self.poses, strict=True)) | {chunk: self.pose.after(actions)}
        leaving = self.leaving
        if len(places) > budget:
            places = {index: pose for index, pose in places.items() if index not in leaving}
            leaving = ()
        if not leaving and len(places) > budget - period(budget):
            leaving = _least_needed(places, period(budget))
        return Memory(tuple(places), tuple(places.values()), leaving)

    def prepare(self, budget: int) -> tuple[int, ...]:
        """The chunks of the next cache that should be built by now. Each chunk adds an even share."""
        if not self.leaving:
            return ()
        staying = tuple(chunk for chunk in self.kept if chunk not in self.leaving)
        steps = period(budget)
        done = len(self.kept) - (budget - steps)
        return staying[: (budget + 1 - steps) * done // (steps + 1)]

    def check(self, chunk: int, budget: int) -> None:
        """Refuse a state that cannot follow this chunk. Another release may have forgotten by other rules."""
        kept = self.kept
        if not 0 < len(kept) == len(self.poses) <= budget:
            raise InputError(f"it must keep from 1 to {budget} chunks, with one pose for each")
        if (kept[0], kept[-1]) != (0, chunk) or any(earlier >= later for earlier, later in pairwise(kept)):
            raise InputError(f"the chunks that it keeps must rise from 0 to {chunk}")
        if not all(abs(pose.x) + abs(pose.z) + abs(pose.yaw) + abs(pose.pitch) < 1e100 for pose in self.poses):
            raise InputError("its poses must be finite")  # Their squares must be, too.
        if not set(self.leaving) <= set(kept[1:]) or (len(kept) == budget and not self.leaving):
            raise InputError(
                "it must plan to forget only chunks that it keeps, never the first, and some if it is full"
            )


def compressor_reach(settings: Settings) -> int:
    """The number of earlier chunks that affect a chunk's features."""
    return math.ceil(COMPRESSOR_REACH / settings.chunk_length)


def period(budget: int) -> int:
    """Chunks between two compactions, and so the number forgotten at each."""
    return max(1, budget // 4)


def _least_needed(places: dict[int, Pose], count: int) -> tuple[int, ...]:
    """Repeatedly drop the chunk that is most like another. Of two alike, the older goes."""
    candidates = list(places)[1:-1]
    remaining = dict(places)
    leaving: list[int] = []

    def nearest(chunk: int) -> tuple[float, int]:
        return min((unlikeness(places[chunk], pose), other) for other, pose in remaining.items() if other != chunk)

    neighbours = {chunk: nearest(chunk) for chunk in candidates}
    for _ in range(count):
        gone = min(neighbours, key=lambda chunk: (neighbours[chunk][0], chunk))
        leaving.append(gone)
        del remaining[gone], neighbours[gone]
        neighbours |= {chunk: nearest(chunk) for chunk, (_, other) in neighbours.items() if other == gone}
    return tuple(sorted(leaving))
