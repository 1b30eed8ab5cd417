"""A rollout of ABot-World's vectors. Their jobs name the model's own keys, and go beyond what a player can do."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from worldloom.contract import messages as m
from worldloom.families.abot.keys import KEYS, key_row
from worldloom.inputs.script import field
from worldloom.inputs.shots import pack_shot
from worldloom.local import Call, LocalWorld
from worldloom.verification.sampling import Compared, compared_texts, from_array, picture_file, play_chunks
from worldloom.verification.vectors import Vectors, WindowCase
from worldloom.world.action import Action
from worldloom.world.errors import InputError
from worldloom.world.runs import MAX_LATENT_FRAMES, parse_run, quoted

VAE_FLAGS = {"tae": "tiny", "vae": "wan"}


def setups(case: WindowCase, flags: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"vae": vae} for vae in map(VAE_FLAGS.get, case.decoders) if flags["vae"] in ("auto", vae)]


def play(call: Call, vectors: Vectors, name: str) -> dict[str, Compared]:
    (decoder,) = call("decoder", m.Describe())
    case: WindowCase = vectors.index.rollouts[name]
    with field(f"rollout {name}"):
        settings = decoder.model.settings(
            {key: getattr(case, key) for key in ("height", "width", "window", "reference_size")}
        )
        actions, labels = list(map(_action, _frames(case, "action"))), _frames(case, "prompt_event")
        if unknown := set(labels) - vectors.index.prompts.keys():
            raise InputError(f"there is no prompt {quoted(min(unknown))}")
        if len(labels) != len(actions) or len(actions) % settings.chunk_length:
            raise InputError("its actions and its prompts must cover the same whole chunks")
        references = {slot: picture_file(vectors, f"reference.{slot}") for slot in case.references}
    world = LocalWorld(call, settings, pack_shot(picture_file(vectors, "image"), references), "crop", name)
    image, _, *rest = world.images[0].tensors
    world.images = [m.Conditioning((image, from_array(np.array([case.image])), *rest))]
    texts = {label: world.encode_text(vectors.index.prompts[label]) for label in dict.fromkeys(labels)}
    results = play_chunks(world, vectors, actions, labels[:: settings.chunk_length], texts)

    # Our Wan VAE opens a stream as diffusers' class does, which the vectors call stock.
    pixels = "pixels_tae" if decoder.runtime.backend == "tiny" else "pixels_vae_stock"
    results = {"actions": np.array(list(map(key_row, actions))), pixels: results.pop("pixels"), **results}
    compared = {part: Compared(result, vectors[f"{name}.{part}"]) for part, result in results.items()}
    return compared | compared_texts(vectors, texts)


def _frames(case: WindowCase, part: str) -> list[str]:
    """A job's runs, as one name for each latent frame."""
    runs = [parse_run(entry, "w-3") for entry in case.job.get(part, "").split(",")]
    if sum(count for _, count in runs) > MAX_LATENT_FRAMES:
        raise InputError(f"its {part} is over the limit of {MAX_LATENT_FRAMES} latent frames")
    return [name for name, count in runs for _ in range(count)]


def _action(keys: str) -> Action:
    """Opposite keys cancel on their axis, and so travel as buttons."""
    down = set() if keys == "none" else set(keys)
    if down - KEYS.keys():
        raise InputError(f"{quoted(keys)} is not 'none' or some of the keys {''.join(KEYS)}")
    axes: dict[str, Any] = {
        axis: sum(KEYS[key][1] for key in down if KEYS[key][0] == axis) for axis, _ in KEYS.values()
    }
    return Action(**axes, buttons=tuple(sorted(key for key in down if not axes[KEYS[key][0]])))
