"""What the sound model is told about each latent frame, and the clock that it shares with the picture."""

from dataclasses import dataclass

from worldloom.world.action import Action
from worldloom.world.clock import SAMPLE_RATE
from worldloom.world.geometry import WAN_GEOMETRY, Geometry

# Journals hold levels in this order, so a new sound goes at the end.
SOUNDS = ("rain", "wind", "night", "water", "fire", "snow", "day")
REACH = 16  # earlier latent frames that a sample can depend on


@dataclass(frozen=True)
class Cue:
    """The action and the ambience of one latent frame."""

    action: Action
    ambience: tuple[float, ...]  # a level from 0 to 1 for each of SOUNDS; those left off the end are 0


def first_sample(latent_frame: int, fps: int, geometry: Geometry = WAN_GEOMETRY) -> int:
    return geometry.frames(latent_frame) * SAMPLE_RATE // fps
