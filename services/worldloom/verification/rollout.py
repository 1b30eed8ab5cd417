"""One reference rollout, played through the stages that serve users."""

import asyncio
import dataclasses
import io
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldloom.contract import messages as m
from worldloom.contract.worker import Workers, tell
from worldloom.inputs.script import field, parse_script
from worldloom.local import Call, LocalWorld, as_array
from worldloom.verification.vectors import Vectors
from worldloom.world.errors import InputError
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings

FIRST_ROW, FIRST_COLUMN = 3, 5  # of the pixels that the vectors sample


class Compared(NamedTuple):
    """One result, with the reference that it should match."""

    result: NDArray[Any]
    expected: NDArray[Any]


async def play(workers: Workers, vectors: Vectors, name: str) -> dict[str, Compared]:
    """Play the named rollout on the first worker of each stage, and pair each result with its vector."""
    return await asyncio.to_thread(_play, blocking_call(workers), vectors, name)


def blocking_call(workers: Workers) -> Call:
    """Let a LocalWorld on another thread use workers that belong to the running event loop."""
    loop = asyncio.get_running_loop()
    first = {"encoder": workers.encoders[0], "denoiser": workers.denoisers[0], "decoder": workers.decoders[0]}
    return lambda stage, request: asyncio.run_coroutine_threadsafe(tell(first[stage], request), loop).result()


def _play(call: Call, vectors: Vectors, name: str) -> dict[str, Compared]:
    (description,) = call("denoiser", m.Describe())
    case, model = vectors.index.rollouts[name], description.model
    with field(f"rollout {name}"):
        settings = model.settings(_chosen(vectors, name))
        script = parse_script(vectors.index.prompts | case.job, settings)
        chunks = len(script.chunk_prompts)
        settings = model.settings(vars(settings) | {"memory_budget": max(MIN_MEMORY_BUDGET, chunks - 1)})
    world, noise = LocalWorld(call, settings, _png(vectors["image"]), "stretch", name), vectors[f"{name}.noise_x32"]
    prompts = {**script.prompts, **({f"{name}_negative": settings.negative_prompt} if settings.guided else {})}
    texts = {label: world.encode_text(prompt) for label, prompt in prompts.items()}
    latents, low_res, pixels = [], [], []
    for chunk, label in enumerate(script.chunk_prompt_names):
        actions = script.actions[chunk * settings.chunk_length :][: settings.chunk_length]
        draws = (noise[chunk % len(noise)] / 32).astype(np.float32)
        played = world.play(actions, texts[label], m.Tensor("float32", draws.shape, draws.tobytes()))
        assert played.record.latents
        latents.append(as_array(played.record.latents)[:: case.channel_step])
        row_step, column_step = case.pixel_step
        pixels.append(world.pixels(played)[..., FIRST_ROW::row_step, FIRST_COLUMN::column_step].copy())
        if chunk < chunks - 1 and played.record.feedback:
            low_res.append(as_array(played.record.feedback))
    world.close()

    results = {
        "actions": np.array([action.row() for action in script.actions], np.float32),
        "latents": np.concatenate(latents, 1),
        "pixels": np.concatenate(pixels).swapaxes(0, 1),
    } | ({"low_res": np.concatenate(low_res, 1)} if low_res else {})
    compared = {part: Compared(result, vectors[f"{name}.{part}"]) for part, result in results.items()}
    for label, text in texts.items():
        if (expected := vectors.tensors.get(f"text.{label}.embedding")) is not None:
            compared[f"text.{label}"] = Compared(as_array(text), expected)
    return compared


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
