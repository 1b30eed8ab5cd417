"""What a director is told of its part. Nothing that a player says goes in here."""

from worldloom.contract.tasks import Direct


def part(task: Direct) -> str:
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
