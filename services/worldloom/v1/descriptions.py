"""A world description as a message and back, for both ends of a connection."""

import dataclasses

from worldloom import v1
from worldloom.world.description import Subject, WorldDescription


def description_message(description: WorldDescription) -> v1.WorldDescription:
    return v1.WorldDescription(**dataclasses.asdict(description))


def description_from(message: v1.WorldDescription) -> WorldDescription:
    """Its limits are not checked."""
    subjects = (
        Subject(
            each.name, each.appearance, dict(each.attributes), each.persona, each.voice, each.player, each.reference
        )
        for each in message.subjects
    )
    return WorldDescription(
        message.environment, tuple(subjects), tuple(message.laws), message.ambience, message.camera, message.reference
    )
