"""A world played in your own process, with no server and no journal."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from worldloom.client.pictures import ImageSource, image_bytes, reference_bytes
from worldloom.contract import messages as m
from worldloom.inputs.pictures import normalised
from worldloom.inputs.shots import check_reference_names, pack_shot, stored_reference
from worldloom.stage_options import StageOptions
from worldloom.world.action import Action
from worldloom.world.errors import InputError
from worldloom.world.keys import parse_keys
from worldloom.world.prompt import check_prompt
from worldloom.world.settings import Settings

Call = Callable[[str, m.Request], Iterable[Any]]  # runs a request on the named stage, and gives its replies


class PlayedChunk(NamedTuple):
    """What a journal would store of one chunk, and the packets that a client would get."""

    record: m.Record
    memory: bytes
    packets: list[m.EncodedFrame]


class LocalWorld:
    """One world that goes through the three stages, a chunk at a time. It gives the frames that a server would.

    `open` loads a model into this process. The constructor takes stages that are already running, wherever they are.
    """

    def __init__(
        self,
        call: Call,
        settings: Settings,
        image: bytes,
        fit: m.Fit = "crop",
        name: str = "local",
        codec: m.Codec = "float",
    ) -> None:
        self.call, self.settings, self.name = call, settings, name
        self.chunk = 0  # the next one
        self.prompt = ""  # that `step` uses
        self.latents = np.zeros(0, np.float32)  # of the last `step`, as (channel, latent frame, row, column)
        self.images: list[m.Conditioning] = list(call("encoder", m.EncodeImage(image, fit, settings)))
        negative = self.encode_text(settings.negative_prompt) if settings.guided else None
        list(call("denoiser", m.OpenDenoiser(name, 0, settings, negative)))
        list(call("decoder", m.OpenDecoder(name, 0, settings, codec)))

    @classmethod
    def open(
        cls,
        model: str | Path | StageOptions,
        image: ImageSource,
        prompt: str,
        fit: m.Fit = "crop",
        references: Mapping[str, ImageSource] | None = None,
        **settings: Any,
    ) -> Self:
        """Load `model`, which is what `--model` takes, and start a world from a picture and a prompt.

        The stages run on the calling thread, and set its number of torch threads as they would in a server.
        """
        picture, files = image_bytes(image), reference_bytes(references)
        check_prompt(prompt)
        options = model if isinstance(model, StageOptions) else StageOptions(str(model))
        if variant := settings.get("variant"):
            options = dataclasses.replace(options, variant=(variant,))
        stages = load_stages(options)
        chosen = stages["denoiser"].model.settings(settings)
        check_reference_names(files, stages["denoiser"].model.references)
        files = {name: stored_reference(file, chosen) for name, file in files.items()}
        picture = pack_shot(normalised(picture, chosen.width, chosen.height, fit), files)
        world = cls(lambda stage, request: stages[stage].handle(request), chosen, picture, fit)
        world.prompt = prompt
        return world

    def step(self, actions: str | Sequence[Action] = "none", prompt: str | None = None) -> NDArray[np.uint8]:
        """Play one chunk, and return its frames as (frame, row, column, RGB). A new `prompt` stays from here on.

        `actions` are keys such as "w+right", held for the whole chunk, or one Action for each latent frame.
        """
        settings = self.settings
        (description,) = self.call("encoder", m.Describe())
        controls, prompt = description.model.controls, self.prompt if prompt is None else prompt
        if isinstance(actions, str):
            held = parse_keys(actions, controls.perspectives[0], settings.yaw_speed, settings.pitch_speed, controls)
            actions = [held] * settings.chunk_length
        if len(actions) != settings.chunk_length:
            raise InputError(f"a chunk needs {settings.chunk_length} actions, not {len(actions)}")
        for action in actions:
            controls.check(action)
        check_prompt(prompt)
        actions = [action if self.chunk or frame else action.idle() for frame, action in enumerate(actions)]
        played = self.play(actions, self.encode_text(prompt))
        assert played.record.latents
        self.prompt, self.latents = prompt, as_array(played.record.latents).copy()
        return ((self.pixels(played) + 1) * 127.5).astype(np.uint8).transpose(0, 2, 3, 1).copy()

    def play(
        self, actions: Sequence[Action], text: m.Tensor, noise: m.Tensor | None = None, **decode: Any
    ) -> PlayedChunk:
        """Generate, decode and remember the next chunk. `decode` holds further fields of the Decode request."""
        chunk, actions, image = self.chunk, tuple(actions), self.images[min(self.chunk, len(self.images) - 1)]
        (made,) = self.call("denoiser", m.Generate(self.name, 0, chunk, actions, image, text, noise))
        decoded = list(self.call("decoder", m.Decode(self.name, 0, chunk, made.latents, **decode)))
        feedback = next((reply.feedback for reply in decoded if isinstance(reply, m.Feedback)), None)
        record = m.Record(chunk, actions, feedback=feedback, as_generated=True)
        remember = m.Remember(self.name, 0, (record,), made.memory)
        features = [reply.features for reply in self.call("denoiser", remember)]
        self.chunk += 1
        record = m.Record(chunk, actions, made.latents, feedback, features[0] if features else None, image, text)
        packets = [packet for reply in decoded if isinstance(reply, m.Frames) for packet in reply.packets]
        return PlayedChunk(record, made.memory, packets)

    def encode_text(self, prompt: str) -> m.Tensor:
        (reply,) = self.call("encoder", m.EncodeText(prompt))
        return reply.embedding

    def pixels(self, played: PlayedChunk) -> NDArray[np.float32]:
        """A chunk's frames before rounding, as (frame, RGB, row, column) in [-1, 1]. The codec must be "float"."""
        frames = np.stack([np.frombuffer(packet.data, np.float32) for packet in played.packets])
        return frames.reshape(-1, 3, self.settings.height, self.settings.width)

    def close(self) -> None:
        """Free this world's state, for stages that serve others too."""
        for stage in ("denoiser", "decoder"):
            list(self.call(stage, m.Close(self.name, 0)))


def load_stages(options: StageOptions) -> dict[str, Any]:
    """Load the three stages on this thread. The denoiser is last, because it sizes its cache from what is left."""
    from worldloom.stages.decoder.stage import DecoderStage  # Only a world in this process needs torch.
    from worldloom.stages.denoiser.stage import DenoiserStage
    from worldloom.stages.encoder.stage import EncoderStage

    return {stage.name: stage(options) for stage in (EncoderStage, DecoderStage, DenoiserStage)}


def as_array(tensor: m.Tensor) -> NDArray[np.float32]:
    if tensor.dtype == "bfloat16":  # the high half of a float32
        return (np.frombuffer(tensor.data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
    return np.frombuffer(tensor.data, np.float32).reshape(tensor.shape)
