"""Entries of the form `name-count`, of which actions and prompt events are both made."""

import re

from worldloom.world.errors import InputError

MAX_LATENT_FRAMES = 100_000  # of one script, whatever the model: about seven hours


def parse_run(entry: str, example: str) -> tuple[str, int]:
    """Return an entry's name and its count of latent frames. The name may itself hold a `-`."""
    name, dash, count = (part.strip() for part in entry.rpartition("-"))
    if not dash or not name:
        raise InputError(f"{quoted(entry.strip())} is not a name, '-' and a count; write it like {example!r}")
    if not re.fullmatch("[1-9][0-9]*", count):
        raise InputError(
            f"{quoted(entry.strip())} must end in a count of latent frames: a whole number from 1, with no sign or "
            f"leading zero, like {example!r} (commas separate entries)"
        )
    if len(count) > len(str(MAX_LATENT_FRAMES)) or int(count) > MAX_LATENT_FRAMES:
        raise InputError(f"{quoted(entry.strip())} is over the limit of {MAX_LATENT_FRAMES} latent frames; shorten it")
    return name, int(count)


def quoted(value: object) -> str:
    """Format a user's value for a message: short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:45]}...{text[-12:]}"
