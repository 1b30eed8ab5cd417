"""One reference rollout, played through the stages that serve users."""

import dataclasses
import io
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldloom.contract import messages as m
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.worker import Workers, ask, tell
from worldloom.inputs.script import field, parse_script
from worldloom.verification.vectors import Vectors
from worldloom.world.errors import InputError
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings

FIRST_ROW, FIRST_COLUMN = 3, 5  # of the pixels that the vectors sample


class Compared(NamedTuple):
    result: NDArray[Any]
    expected: NDArray[Any]


async def play(workers: Workers, vectors: Vectors, name: str) -> dict[str, Compared]:
    encoder, denoiser, decoder = workers.encoders[0], workers.denoisers[0], workers.decoders[0]
    case, model = vectors.index.rollouts[name], (await ask(denoiser, m.Describe(), m.Description)).model
    with field(f"rollout {name}"):
        settings = model.settings(_chosen(vectors, name))
        script = parse_script(vectors.index.prompts | case.job, settings)
        chunks = len(script.chunk_prompts)
        settings = model.settings(vars(settings) | {"memory_budget": max(MIN_MEMORY_BUDGET, chunks - 1)})
    compared = {}

    async def text(label: str, prompt: str) -> m.Tensor:
        embedding = (await ask(encoder, m.EncodeText(prompt), m.Text)).embedding
        if (expected := vectors.tensors.get(f"text.{label}.embedding")) is not None:
            compared[f"text.{label}"] = Compared(as_array(embedding), expected)
        return embedding

    texts = {label: await text(label, prompt) for label, prompt in script.prompts.items()}
    negative = await text(f"{name}_negative", settings.negative_prompt) if settings.guided else None
    image = m.EncodeImage(_png(vectors["image"]), "stretch", settings.height, settings.width)
    feed, noise = ConditioningFeed(encoder, image, settings.chunk_length), vectors[f"{name}.noise_x32"]
    await tell(denoiser, m.OpenDenoiser(name, 0, settings, negative))
    await tell(decoder, m.OpenDecoder(name, 0, settings, "float"))
    latents, low_res, pixels = [], [], []
    for chunk, label in enumerate(script.chunk_prompt_names):
        actions = script.actions[chunk * settings.chunk_length :][: settings.chunk_length]
        y, draws = await feed.y(chunk), as_tensor(noise[chunk % len(noise)] / 32)
        made = (await ask(denoiser, m.Generate(name, 0, chunk, actions, y, texts[label], draws), m.Latents)).latents
        *frames, small = await tell(decoder, m.Decode(name, 0, chunk, made))
        assert isinstance(small, m.LowRes)
        latents.append(as_array(made)[:: case.channel_step])
        for reply in frames:
            assert isinstance(reply, m.Frames)
            pixels += [_sampled(packet, settings, case.pixel_step) for packet in reply.packets]
        if chunk < chunks - 1:
            low_res.append(as_array(small.latents))
            record = m.Record(chunk, actions, small.latents, y, await feed.y_low(chunk), made)
            await tell(denoiser, m.Remember(name, 0, (record,)))
    feed.close()
    for worker in (denoiser, decoder):
        await tell(worker, m.Close(name, 0))

    results = {
        "actions": np.array([action.row() for action in script.actions], np.float32),
        "latents": np.concatenate(latents, 1),
        "pixels": np.stack(pixels, 1),
    } | ({"low_res": np.concatenate(low_res, 1)} if low_res else {})
    return {part: Compared(result, vectors[f"{name}.{part}"]) for part, result in results.items()} | compared


def as_array(tensor: m.Tensor) -> NDArray[np.float32]:
    if tensor.dtype == "bfloat16":  # the high half of a float32
        return (np.frombuffer(tensor.data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
    return np.frombuffer(tensor.data, np.float32).reshape(tensor.shape)


def as_tensor(array: NDArray[Any]) -> m.Tensor:
    return m.Tensor("float32", array.shape, array.astype(np.float32).tobytes())


def _chosen(vectors: Vectors, name: str) -> dict[str, Any]:
    case = vectors.index.rollouts[name]
    names = {setting.name for setting in dataclasses.fields(Settings)}
    return {setting: value for setting, value in msgspec.structs.asdict(case).items() if setting in names} | {
        "variant": case.variant,
        "solver": "dpm++" if case.solver == "dpm" else case.solver,
        "negative_prompt": case.negative_prompt or vectors.index.default_negative_prompt,
    }


def _png(rgb: NDArray[Any]) -> bytes:
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise InputError(f"the vectors' image must be bytes (row, column, RGB), not {rgb.dtype} {rgb.shape}")
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "PNG")
    return file.getvalue()


def _sampled(packet: m.EncodedFrame, settings: Settings, step: tuple[int, int]) -> NDArray[np.float32]:
    frame = np.frombuffer(packet.data, np.float32).reshape(3, settings.height, settings.width)
    return frame[:, FIRST_ROW :: step[0], FIRST_COLUMN :: step[1]].copy()
