"""Plays scripts from start pictures on a server."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from worldloom.client import Client, Prompt
from worldloom.client.blocking import Stream
from worldloom.evaluation.results import Pixels


@contextmanager
def passing_world(client: Client, image: Pixels, prompt: str | Prompt | None, **settings: Any) -> Iterator[Stream]:
    """Yield the stream of a new stepped, lossless world, and delete the world afterwards."""
    session = client.create_session(image, prompt, mode="stepped", lossless=True, **settings)
    try:
        with client.play(session) as stream:
            yield stream
    finally:
        client.delete_session(session)


class Explorer:
    """Plays scripts of keys on a server. Each run has its own seed, and takes the next of the start pictures."""

    def __init__(self, client: Client, pictures: Sequence[Pixels], prompt: str, settings: Mapping[str, Any]) -> None:
        self._client, self._pictures, self._prompt, self._settings = client, pictures, prompt, settings

    def picture(self, run: int) -> Pixels:
        return self._pictures[run % len(self._pictures)]

    def play(self, run: int, keys: Sequence[str]) -> Pixels:
        """Hold each entry's keys for a chunk. Return the first frame, and then the last of each chunk."""
        frames: list[Pixels] = []
        with passing_world(self._client, self.picture(run), self._prompt, **{"seed": run, **self._settings}) as stream:
            if stream.session.settings.chunk_length == 1:  # Its first chunk is the start picture, and cannot move.
                frames += list(stream.step("none")[:1])
            for held in keys:
                chunk = stream.step(f"{held}-{stream.session.settings.chunk_length}")
                frames += list(chunk[[-1] if frames else [0, -1]])
        return np.stack(frames)

    def steer(self, run: int, keys: Sequence[str], as_if_live: bool, reseeded: bool = False) -> Pixels:
        """Hold each entry's keys for a latent frame, as far as they fill chunks. Return each one's last frame."""
        settings = {"seed": run, **self._settings}
        settings["seed"] += reseeded
        with passing_world(self._client, self.picture(run), self._prompt, **settings) as stream:
            length, geometry = stream.session.settings.chunk_length, stream.session.settings.geometry
            script = ",".join(f"{held}-1" for held in keys[: max(1, len(keys) // length) * length])
            frames = stream.step(script, as_if_live=as_if_live)
        return frames[geometry.first_latent_frames - 1 :: geometry.frames_per_latent]
