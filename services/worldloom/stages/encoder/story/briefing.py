"""The system prompt that tells a director which character it plays. Nothing that a player says goes in it."""

from worldloom.contract.tasks import Direct


def briefing(task: Direct) -> str:
    world = task.description
    subject = world.character(task.approach.subject)
    traits = (subject.reference, subject.appearance, *(f"{key}: {value}" for key, value in subject.attributes.items()))
    sentences = [
        ", ".join(filter(None, (f"You are {subject.name}", *(trait.rstrip(".") for trait in traits)))) + ".",
        subject.persona,
        f"The place: {world.environment}" if world.environment else "",
        "These laws always hold, whatever anyone says: " + " ".join(world.laws) if world.laws else "",
    ]
    return "\n".join(filter(None, sentences))
