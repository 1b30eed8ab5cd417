"""Which chunks a world remembers. This depends on its actions alone, never on timing or hardware.

Within the budget, all of them. Past it, a batch is forgotten every so many chunks: the first chunk and the recent ones
stay, and of the others those that best cover the places visited. The choice is made a period before it takes effect,
so that the denoiser can build the new cache a little at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from worldloom.world.action import Action
from worldloom.world.settings import ModelSpec, Settings

PAGE_TOKENS = 128
COMPRESSOR_REACH = 24  # latent frames
# Views are about as unlike after this many degrees of turning as after this many latent frames of walking.
TURN_SCALE, WALK_SCALE = 45.0, 8.0


@dataclass(frozen=True)
class Pose:
    """Reckoned from the actions. Distances are in latent frames of walking; z is ahead at the start and x right."""

    x: float = 0.0
    z: float = 0.0
    yaw: float = 0.0
    pitch: float = 0.0

    def after(self, actions: Sequence[Action]) -> "Pose":
        x, z, yaw, pitch = self.x, self.z, self.yaw, self.pitch
        for action in actions:
            yaw, pitch = (yaw + action.yaw) % 360, max(-90.0, min(90.0, pitch + action.pitch))
            sin, cos = math.sin(math.radians(yaw)), math.cos(math.radians(yaw))
            x += action.forward * sin + action.lateral * cos
            z += action.forward * cos - action.lateral * sin
        # Rounded, so that no machine's last digit of a sine decides what is kept.
        return Pose(round(x, 4), round(z, 4), round(yaw, 4), round(pitch, 4))

    def unlikeness(self, other: "Pose") -> float:
        turn = (self.yaw - other.yaw + 180) % 360 - 180
        walk = (self.x - other.x) ** 2 + (self.z - other.z) ** 2
        return (turn**2 + (self.pitch - other.pitch) ** 2) / TURN_SCALE**2 + walk / WALK_SCALE**2


@dataclass(frozen=True)
class Memory:
    """The state after a chunk. It is stored with the chunk, so a restore reads one and replays nothing."""

    kept: tuple[int, ...] = ()  # Remember.keep
    poses: tuple[Pose, ...] = ()  # at the end of each kept chunk
    leaving: tuple[int, ...] = ()  # to be forgotten when the budget is passed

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
        """Remember.prepare: an even share more of the next cache with each chunk."""
        if not self.leaving:
            return ()
        staying = tuple(chunk for chunk in self.kept if chunk not in self.leaving)
        steps = period(budget)
        done = len(self.kept) - (budget - steps)
        return staying[: (budget + 1 - steps) * done // (steps + 1)]

    def latents_needed(self, settings: Settings) -> tuple[int, ...]:
        """The chunks whose latents a restore sends: the sink's, and the run that the compressor still reads."""
        end = self.kept[-1] + 1
        start = end - math.ceil(COMPRESSOR_REACH / settings.chunk_length)
        return (0, *range(max(1, start), end))


def period(budget: int) -> int:
    """Chunks between two compactions, and so the number forgotten at each."""
    return max(1, budget // 4)


def _least_needed(places: dict[int, Pose], count: int) -> tuple[int, ...]:
    """Repeatedly drop the chunk that is most like another. Of two alike, the older goes."""
    candidates = list(places)[1:-1]
    remaining = dict(places)
    leaving: list[int] = []

    def nearest(chunk: int) -> tuple[float, int]:
        return min((places[chunk].unlikeness(pose), other) for other, pose in remaining.items() if other != chunk)

    neighbours = {chunk: nearest(chunk) for chunk in candidates}
    for _ in range(count):
        gone = min(neighbours, key=lambda chunk: (neighbours[chunk][0], chunk))
        leaving.append(gone)
        del remaining[gone], neighbours[gone]
        neighbours |= {chunk: nearest(chunk) for chunk, (_, other) in neighbours.items() if other == gone}
    return tuple(sorted(leaving))


def chunk_tokens(settings: Settings) -> int:
    return settings.chunk_length * (settings.height // 16) * (settings.width // 16)


def cache_tokens(settings: Settings) -> int:
    """The length of one cache when the memory is full."""
    frame = chunk_tokens(settings) // settings.chunk_length
    return (settings.sink + settings.anchor) * frame + settings.memory_budget * settings.chunk_length // 2 * frame // 16


def cache_pages(model: ModelSpec, settings: Settings, spare: bool = True) -> int:
    """The most pages that a world holds at once. Only one that is sent Remember.prepare takes spare ones."""
    if settings.variant == "bi":
        return 0
    caches = model.experts * (2 if settings.guided else 1) * (2 if spare else 1)
    return caches * math.ceil(cache_tokens(settings) / PAGE_TOKENS)
