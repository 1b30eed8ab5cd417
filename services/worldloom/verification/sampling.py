"""Playing a rollout's chunks, and sampling the results as reference vectors do."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worldloom.contract import messages as m
from worldloom.local import LocalWorld, as_array
from worldloom.verification.vectors import Vectors
from worldloom.world.action import Action
from worldloom.world.errors import InputError

FIRST_ROW, FIRST_COLUMN = 3, 5  # of the pixels that the vectors sample


class Compared(NamedTuple):
    """One result, with the reference that it should match."""

    result: NDArray[Any]
    expected: NDArray[Any]


def play_chunks(
    world: LocalWorld, vectors: Vectors, actions: Sequence[Action], labels: Sequence[str], texts: Mapping[str, m.Tensor]
) -> dict[str, NDArray[Any]]:
    """Play the rollout that the world is named for, with a prompt's label for each chunk, and close the world."""
    case, noise, length = (
        vectors.index.rollouts[world.name],
        vectors[f"{world.name}.noise_x32"],
        world.settings.chunk_length,
    )
    latents, low_res, pixels = [], [], []
    for chunk, label in enumerate(labels):
        draws = from_array(noise[chunk % len(noise)] / 32)
        played = world.play(actions[chunk * length :][:length], texts[label], draws)
        assert played.record.latents
        latents.append(as_array(played.record.latents)[:: case.channel_step])
        row_step, column_step = case.pixel_step
        pixels.append(world.pixels(played)[..., FIRST_ROW::row_step, FIRST_COLUMN::column_step].copy())
        if chunk < len(labels) - 1 and played.record.feedback:
            low_res.append(as_array(played.record.feedback))
    world.close()
    results = {"latents": np.concatenate(latents, 1), "pixels": np.concatenate(pixels).swapaxes(0, 1)}
    return results | ({"low_res": np.concatenate(low_res, 1)} if low_res else {})


def compared_texts(vectors: Vectors, texts: Mapping[str, m.Tensor]) -> dict[str, Compared]:
    known = {label: vectors.tensors.get(f"text.{label}.embedding") for label in texts}
    return {
        f"text.{label}": Compared(as_array(texts[label]), rows) for label, rows in known.items() if rows is not None
    }


def from_array(values: NDArray[Any]) -> m.Tensor:
    return m.Tensor("float32", values.shape, values.astype(np.float32).tobytes())


def picture_file(vectors: Vectors, name: str) -> bytes:
    rgb = vectors[name]
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise InputError(f"the vectors' {name} must be bytes (row, column, RGB), not {rgb.dtype} {rgb.shape}")
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "PNG")
    return file.getvalue()
