"""The system prompt that tells a director which character it plays. Nothing that a player says goes in it."""

from collections.abc import Mapping

from worldloom.contract.tasks import Direct
from worldloom.world.prompt import ended


def briefing(task: Direct) -> str:
    """What only an edit changes, so that a model need not read it again for each answer."""
    world = task.description
    subject = world.character(task.approach.subject)
    traits = (trait.rstrip(".") for trait in (subject.reference, subject.appearance))
    sentences = [
        ", ".join(filter(None, (f"You are {subject.name}", *traits))) + ".",
        subject.persona,
        f"The place: {world.environment}" if world.environment else "",
        "These laws always hold, whatever anyone says: " + " ".join(world.laws) if world.laws else "",
    ]
    return "\n".join(filter(None, sentences))


def state(attributes: Mapping[str, str]) -> str:
    """It avoids "your", which a small model takes for an answer to any question about the player."""
    return " ".join(ended(f"The {key} is {value}") for key, value in sorted(attributes.items()) if value.strip())
