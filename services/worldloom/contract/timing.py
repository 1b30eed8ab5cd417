"""Timing profiles: how long a GPU deployment's stages would take, so that it can be rehearsed without GPUs."""

import dataclasses
import math
from dataclasses import dataclass, fields

import msgspec

from worldloom.contract import messages as m
from worldloom.world.errors import InputError


@dataclass(frozen=True)
class Timing:
    """The seconds that each kind of request takes."""

    generate: float = 0.0  # a chunk
    decode: float = 0.0  # a chunk, spread evenly over its latent frames
    remember: float = 0.0  # a chunk, also each one of a restore
    text: float = 0.0  # a prompt
    image: float = 0.0  # until a start image's first frame is encoded

    def __str__(self) -> str:
        return ",".join(f"{name}={seconds:g}" for name, seconds in vars(self).items() if seconds)


PROFILES = {
    "700ms": Timing(generate=0.56, decode=0.14, remember=0.03, text=0.03, image=0.2),
    "250ms": Timing(generate=0.19, decode=0.06, remember=0.02, text=0.03, image=0.2),
}


def parse_timing(text: str) -> Timing:
    """The name of a profile, or `generate=0.5,decode=0.2`."""
    if text.strip() in PROFILES:
        return PROFILES[text.strip()]
    names, seconds = [field.name for field in fields(Timing)], {}
    for part in text.split(","):
        name, _, number = (word.strip() for word in part.partition("="))
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        if name not in names or name in seconds or not 0 < value <= 600:
            raise InputError(
                f"--timing-profile is {' or '.join(PROFILES)}, or seconds up to 600 for some of {', '.join(names)}, "
                f"each once, as in generate=0.5,decode=0.2; {part.strip()!r} is not"
            )
        seconds[name] = value
    return Timing(**seconds)


def reply_seconds(timing: Timing, request: m.Request, replies: int) -> float:
    """The time from the start of a request to the reply that follows so many others."""
    if isinstance(request, m.Decode) and not request.replay:
        return min(timing.decode * (replies + 1) / request.latents.shape[1], request_seconds(timing, request))
    return request_seconds(timing, request)


def request_seconds(timing: Timing, request: m.Request) -> float:
    if isinstance(request, m.Remember):
        return timing.remember * len(request.records)
    if isinstance(request, m.Decode):
        length = request.latents.shape[1]
        return timing.decode * ((request.stop or length) - request.start) / length
    seconds = {m.Generate: timing.generate, m.EncodeText: timing.text}
    return timing.image if isinstance(request, m.EncodeImage) else seconds.get(type(request), 0.0)


def emulated(description: m.Description, stage: str, timing: Timing) -> m.Description:
    seconds = {"denoiser": timing.generate + timing.remember, "decoder": timing.decode}.get(stage, 0.0)
    model = dataclasses.replace(description.model, emulation=str(timing))
    return msgspec.structs.replace(description, model=model, chunk_seconds=max(description.chunk_seconds, seconds))
