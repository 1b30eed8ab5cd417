"""A lighthouse keeper is told a name, and is asked for it twenty exchanges later."""

import argparse
import tempfile
from pathlib import Path

from local_server import local_server, show

from worldloom.client import Client

HERE = Path(__file__).parent
NAMES = ("Mirabel", "Tobias", "Yuki", "Oluwaseun", "Greta")
SMALL_TALK = (
    "Is the pond deep?",
    "I come from the north.",
    "How tall is the tower?",
    "My boots are wet.",
    "Do you get lonely?",
    "I like your lamp.",
    "Will it rain tonight?",
    "I have a dog at home.",
    "What do you eat here?",
    "The mountains look cold.",
    "Do ships ever come?",
    "I am a little tired.",
    "How old are you?",
    "My brother is a sailor.",
    "Where does the path go?",
    "I saw three balloons.",
    "Do you have tea?",
    "The sun is setting.",
    "Is the hut yours?",
    "I must go soon.",
)


def converse(client: Client, seed: int, sound: bool, verbose: bool) -> tuple[bool, bool]:
    """Whether the name was recalled for the director, and whether the keeper used it."""
    name = NAMES[seed % len(NAMES)]
    world = client.create_session(
        HERE.parent / "sunset.png", description=HERE / "keeper.yaml", mode="stepped", seed=seed, sound=sound
    )
    with client.play(world, on_event=show) as stream:
        for line in (f"Hello, my name is {name}.", *SMALL_TALK, "Do you remember my name?"):
            reaction = stream.reaction(stream.say("Keeper", line))
            stream.step()
            if verbose:
                print(f"{line}\n    {reaction.line}")
    print(f"Seed {seed}, {name}: {reaction.line!r}", flush=True)
    return f'The player says: "Hello, my name is {name}."' in reaction.recalled, name.lower() in reaction.line.lower()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--silent", action="store_true", help="no sound and no voice, which is quicker")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as data, local_server(data) as client:
        results = [converse(client, seed, not flags.silent, flags.seeds == 1) for seed in range(flags.seeds)]
    print(f"Name recalled: {sum(recalled for recalled, _ in results)} of {flags.seeds} seeds")
    print(f"Name used: {sum(used for _, used in results)} of {flags.seeds} seeds")


if __name__ == "__main__":
    main()
