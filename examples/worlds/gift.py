"""A troll asks for a gift. One fork gives a dragon and one a leaf, and much later each asks what it was."""

import argparse
import tempfile
from pathlib import Path

from local_server import local_server, show

from worldloom.client import Client, Session

HERE = Path(__file__).parent
GIFTS = ("dragon", "leaf")


def give(client: Client, world: Session, gift: str, chunks: int) -> tuple[Session, str]:
    fork = client.fork_session(world)
    with client.play(fork, on_event=show) as stream:
        reaction = stream.reaction(stream.act("Troll", f"gives the troll a {gift}"))
        print(f"  Given a {gift}: {reaction.line!r}, and {reaction.event}")
        for chunk in range(chunks):
            stream.step("w" if chunk % 4 else "w+right")
    return fork, reaction.line


def begin(client: Client, seed: int, sound: bool) -> Session:
    world = client.create_session(
        HERE.parent / "day.png", description=HERE / "troll.yaml", mode="stepped", seed=seed, sound=sound
    )
    with client.play(world, on_event=show) as stream:
        stream.step("w")
        print(f"Seed {seed}: {stream.reaction(stream.say('Troll', 'What must I do to pass?')).line!r}")
        stream.step("none-12")
    return world


def ask(client: Client, fork: Session, gift: str) -> tuple[bool, bool]:
    """Whether the gift was recalled for the director, and whether the troll named it."""
    with client.play(fork, on_event=show) as stream:
        reaction = stream.reaction(stream.say("Troll", "What gift did I give you?"))
    print(f"At chunk {stream.session.chunk_count}, of the {gift}: {reaction.line!r}")
    return f"The player gives the troll a {gift}" in reaction.recalled, gift in reaction.line.lower()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--chunks", type=int, default=500, help="between the gift and the question")
    parser.add_argument("--silent", action="store_true", help="no sound and no voice, which is quicker")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as data:
        with local_server(data) as client:
            worlds = (begin(client, seed, not flags.silent) for seed in range(flags.seeds))
            pairs = [[give(client, world, gift, flags.chunks) for gift in GIFTS] for world in worlds]
        print("The server is killed, and starts again.")
        with local_server(data) as client:
            asked = [[ask(client, fork, gift) for (fork, _), gift in zip(pair, GIFTS, strict=True)] for pair in pairs]
    differ = [dragon[1] != leaf[1] for dragon, leaf in pairs]
    answers = [answer for pair in asked for answer in pair]
    whole = sum(differs and all(named for _, named in pair) for differs, pair in zip(differ, asked, strict=True))
    print(f"Different reactions: {sum(differ)} of {flags.seeds} seeds")
    print(f"Gift recalled: {sum(recalled for recalled, _ in answers)} of {len(answers)} forks")
    print(f"Gift named: {sum(named for _, named in answers)} of {len(answers)} forks")
    print(f"All of it: {whole} of {flags.seeds} seeds")


if __name__ == "__main__":
    main()
