"""What the sound model is told about each latent frame, and the clock that it shares with the picture."""

from collections.abc import Iterable
from dataclasses import dataclass

from worldloom.world.action import Action
from worldloom.world.settings import pixel_frames

SAMPLE_RATE = 48_000
# Journals hold levels in this order, so a new sound goes at the end.
SOUNDS = ("rain", "wind", "night", "water", "fire", "snow", "day")
REACH = 16  # earlier latent frames that a sample can depend on
JUMP_FRAMES = 4  # latent frames from one take-off to the next, at least


@dataclass(frozen=True)
class Cue:
    action: Action
    ambience: tuple[float, ...]  # a level from 0 to 1 for each of SOUNDS; those left off the end are 0


def first_sample(latent_frame: int, fps: int) -> int:
    return pixel_frames(latent_frame) * SAMPLE_RATE // fps


def take_offs(jump_keys: Iterable[bool]) -> list[bool]:
    """The latent frames in which a jump starts, for one who begins on the ground. The key does nothing in the air."""
    starts: list[bool] = []
    for held in jump_keys:
        starts.append(held and not any(starts[1 - JUMP_FRAMES :]))
    return starts
