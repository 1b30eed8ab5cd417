"""A world description as a message and back, for both ends of a connection."""

import dataclasses

from worldloom import v1
from worldloom.world.description import Subject, Trigger, WorldDescription


def description_message(description: WorldDescription) -> v1.WorldDescription:
    return v1.WorldDescription(**dataclasses.asdict(description))


def description_from(message: v1.WorldDescription) -> WorldDescription:
    """Its limits are not checked."""
    subjects = map(_subject_from, message.subjects)
    return WorldDescription(
        message.environment, tuple(subjects), tuple(message.laws), message.ambience, message.camera, message.reference
    )


def _subject_from(message: v1.Subject) -> Subject:
    triggers = tuple(Trigger(each.when, each.attribute, each.value) for each in message.triggers)
    looks = message.name, message.appearance, dict(message.attributes)
    return Subject(*looks, message.persona, message.voice, message.player, message.reference, triggers)
