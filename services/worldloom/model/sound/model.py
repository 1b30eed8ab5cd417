"""The sound model and its weights file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from worldloom.model.sound.ambience import ambience, named_weather
from worldloom.model.sound.controls import HOP, controls
from worldloom.model.sound.cues import Cue, first_sample
from worldloom.model.sound.reader import SoundReader
from worldloom.model.sound.shaper import Shaper
from worldloom.model.sound.synthesiser import synthesise
from worldloom.world.errors import InputError
from worldloom.world.geometry import WAN_GEOMETRY, Geometry

WEIGHTS = "sound.safetensors"
SHIPPED = Path(__file__).parent / "weights"


class SoundModel(nn.Module):
    """It holds no state, so one serves every world, from any thread. It runs on the CPU."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.reader, self.shaper = SoundReader(vocabulary), Shaper()

    @classmethod
    def load(cls, folder: Path | None = None) -> Self:
        """The folder's weights if it has any, or else the shipped ones."""
        path = (folder if folder and (folder / WEIGHTS).exists() else SHIPPED) / WEIGHTS
        try:
            with safe_open(path, "pt") as file:
                model = cls(file.metadata()["vocabulary"].split())
                model.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        except (OSError, SafetensorError, RuntimeError, KeyError, TypeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"cannot load {path} ({cause}); copy it again, or remove it") from error
        return model

    def to_bytes(self) -> bytes:
        tensors = {name: tensor.cpu().half().contiguous() for name, tensor in self.state_dict().items()}
        return save(tensors, {"vocabulary": " ".join(self.reader.vocabulary)})

    def ambience(self, prompt: str, before: tuple[float, ...] = (), weather: str | None = None) -> tuple[float, ...]:
        """A level for each of SOUNDS. The weather of `before` stays unless the prompt names one.

        A video model that reads prompts for a weather can give its own finding, or "" for none, so that both agree.
        """
        return ambience(self.reader, prompt, before, weather)

    def weather(self, prompt: str) -> str:
        """The weather that the prompt names, or "" for none. Fair weather follows one that it ends."""
        return named_weather(self.reader, prompt)

    def render(
        self,
        cues: Sequence[Cue],
        first_latent_frame: int,
        start: int,
        end: int,
        fps: int,
        seed: int,
        geometry: Geometry = WAN_GEOMETRY,
    ) -> np.ndarray:
        """The world's samples from `start` up to `end`, as float32 (2, end - start).

        They do not depend on where the range is cut, if the cues begin REACH latent frames before it, or at frame 0.
        """
        known = [first_sample(first_latent_frame + count, fps, geometry) for count in (0, len(cues))]
        if not known[0] <= start <= end <= known[1]:
            raise ValueError(f"the cues cover samples {known[0]} to {known[1]}, not {start} to {end}")
        if start == end:
            return np.zeros((2, 0), np.float32)
        grains = np.arange(start // HOP - 1, (end - 1) // HOP + 1)
        given = controls(cues, first_latent_frame, grains, fps, seed, geometry)
        samples = synthesise(self.shaper.envelopes(given), given, grains, seed)
        return np.ascontiguousarray(samples[:, start % HOP :][:, : end - start])
