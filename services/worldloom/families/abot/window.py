"""The sliding window's arithmetic: where frames lie in time, and which chunks rebuild the window."""

import math

from worldloom.world.cost import Cost
from worldloom.world.settings import Settings

REFERENCES = ("head", "left", "right", "front", "back")
COST = Cost(token_side=32, caches=1, references=len(REFERENCES))
POSITIONS = 256  # No frame's time reaches this, so a world can run without end.


def time_base(settings: Settings, chunk: int) -> int:
    """The latent frame that is at time 0 during this chunk. It jumps to the window's start when time would run out."""
    length = settings.chunk_length
    first, period = POSITIONS // length, (POSITIONS - settings.window) // length + 1
    if chunk < first:
        return 0
    jumped = chunk - (chunk - first) % period
    return (jumped + 1) * length - settings.window


def reference_times(settings: Settings) -> list[int]:
    """The references lie before time 0, and stay there when the base jumps."""
    gap = max(POSITIONS, COST.reference_tokens(settings) // len(REFERENCES))
    return [slot * gap for slot in range(-len(REFERENCES), 0)]


def first_replayed(settings: Settings, layers: int, chunk: int) -> int:
    """The chunk from which a restore replays up to `chunk`. It also needs chunk 0, for the references."""
    past, length = settings.window - settings.chunk_length, settings.chunk_length
    in_window = math.ceil(past / length)
    if not settings.exact_restore:
        return max(0, chunk + 1 - in_window)
    # Each layer's keys depend on one more window. A start at the ring's first place also keeps the order of each sum.
    first = max(0, chunk + 1 - layers * in_window)
    return first - first % (math.lcm(past, length) // length)
