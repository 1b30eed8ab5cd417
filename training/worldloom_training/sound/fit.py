"""Training the sound model: the reader on random clauses, and the shaper on the simulator's envelopes."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.media.files import whole_file
from worldloom.model.sound.controls import DRIFT_GRAINS, GRAIN_RATE, SoundControls
from worldloom.model.sound.layers import BODY, LAYERS
from worldloom.model.sound.model import WEIGHTS, SoundModel
from worldloom.model.sound.reader import KINDS, MANNERS, TOPICS, SoundMention, SoundReader
from worldloom.model.sound.shaper import UNIT, Shaper, features
from worldloom.world.errors import InputError
from worldloom_training.sound.clauses import VOCABULARY, random_clause
from worldloom_training.sound.simulator import simulate

log = logging.getLogger(__name__)

Losses = Callable[[], dict[str, Tensor]]  # draws its own batch; "loss" is minimised and the others are only shown
RATE, WARM_UP_STEPS, REPORT_SECONDS = 0.006, 20, 15
READER_SHARE = 0.75  # of the time
CLAUSES, GRAINS = 96, 192  # in a batch; the grains for each layer
LONGEST_CLAUSE = 15  # words
EXAMPLES_A_SECOND = 2000, 200  # clauses and grains made for each second of training
MOST_EXAMPLES = 500_000, 60_000
_NOTHING = SoundMention("", "plain")


def fit_sound(out: Path, seconds: float, device: torch.device, seed: int) -> None:
    """Writes `out/sound.safetensors` as it goes, and trains further what is already there."""
    start = time.monotonic()
    torch.manual_seed(seed)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write in {out}: {error.strerror}") from error
    model = (SoundModel.load(out) if (out / WEIGHTS).exists() else SoundModel(VOCABULARY)).to(device)
    clauses, grains = (
        min(int(rate * (seconds + 1)), most) for rate, most in zip(EXAMPLES_A_SECOND, MOST_EXAMPLES, strict=True)
    )

    def save() -> None:
        with whole_file(out / WEIGHTS) as partial:
            partial.write_bytes(model.to_bytes())

    reading = _reading(model.reader, clauses, random.Random(seed), device)
    _descend(model.reader, reading, paces_until(start + READER_SHARE * seconds), save)
    shaping = _shaping(model.shaper, grains, np.random.default_rng(seed), device)
    _descend(model.shaper, shaping, paces_until(start + seconds), save)


def paces_until(deadline: float) -> Iterator[float]:
    """Each step's share of the rate, which falls to zero at `deadline`. There is at least one step."""
    whole, left = max(deadline - time.monotonic(), 1e-9), 1.0
    while left > 0:
        yield min(1.0, left / 0.7)
        left = (deadline - time.monotonic()) / whole


def _descend(network: nn.Module, losses: Losses, paces: Iterator[float], save: Callable[[], None]) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    reported = time.monotonic()
    for step, pace in enumerate(paces, 1):
        optimiser.param_groups[0]["lr"] = RATE * pace * min(1, step / WARM_UP_STEPS)
        values = losses()
        optimiser.zero_grad()
        values["loss"].backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        optimiser.step()
        if time.monotonic() - reported > REPORT_SECONDS:
            shown = ", ".join(f"{key} {value.item():.4f}" for key, value in values.items())
            log.info("sound %s: step %d, %s", type(network).__name__.lower(), step, shown)
            save()
            reported = time.monotonic()
    save()


def _reading(reader: SoundReader, count: int, chance: random.Random, device: torch.device) -> Losses:
    texts, answers = np.zeros((count, LONGEST_CLAUSE), np.int64), np.zeros((count, len(TOPICS), 2), np.int64)
    for row in range(count):
        while len(numbers := reader.numbered((clause := random_clause(chance))[0])) > LONGEST_CLAUSE:
            pass
        texts[row, : len(numbers)] = numbers
        mentions = [clause[1].get(topic, _NOTHING) for topic in TOPICS]
        answers[row] = [(KINDS.index(each.kind), MANNERS.index(each.manner)) for each in mentions]
    draw = _batches(CLAUSES, device, torch.from_numpy(texts), torch.from_numpy(answers))

    def losses() -> dict[str, Tensor]:
        text, answer = draw()
        (kinds, manners), (kind, manner) = reader(text), answer.unbind(-1)
        loss = F.cross_entropy(kinds.mT, kind, reduction="none")
        loss = loss + F.cross_entropy(manners.mT, manner, reduction="none") * (kind > 0)
        return {"loss": loss.mean(), "kinds right": (kinds.argmax(-1) == kind).all(1).float().mean()}

    return losses


def _shaping(shaper: Shaper, count: int, chance: np.random.Generator, device: torch.device) -> Losses:
    controls = _random_controls(count, chance)
    truth = simulate(controls)
    amplitudes = np.concatenate([truth.bands, truth.partial[..., None]], -1, dtype=np.float32)
    examples = features(controls), torch.from_numpy(np.sqrt(amplitudes) / UNIT), torch.from_numpy(truth.pan).float()
    draw = _batches(GRAINS, device, *(each.transpose(0, 1).contiguous() for each in examples))

    def losses() -> dict[str, Tensor]:
        given, wanted, pan = (each.transpose(0, 1) for each in draw())
        output = shaper(given).float()
        # Where there should be silence, anything below zero is right.
        miss = torch.where(wanted < 0.01, output[..., :-1].relu(), output[..., :-1] - wanted)
        error = F.smooth_l1_loss(miss, torch.zeros_like(miss), reduction="none", beta=0.1)
        bands, partial, side = error[..., :-1].mean(), error[..., -1].mean(), F.mse_loss(output[..., -1], pan)
        return {"loss": bands + 0.4 * partial + 0.2 * side, "bands": bands, "partial": partial, "pan": side}

    return losses


def _batches(size: int, device: torch.device, *examples: Tensor) -> Callable[[], list[Tensor]]:
    placed = [each.to(device) for each in examples]

    def draw() -> list[Tensor]:
        chosen = torch.randint(len(placed[0]), (size,), device=device)
        return [each[chosen] for each in placed]

    return draw


def _random_controls(count: int, chance: np.random.Generator) -> SoundControls:
    """Unrelated grains. Young pulses, where most happens, come up far more often than in play."""
    shape = (len(LAYERS), count)
    body = np.array([[layer.sound == BODY] for layer in LAYERS])
    oldest = np.where(body, 8, [[2 * layer.period] for layer in LAYERS])
    horizon = np.minimum(oldest, chance.choice([0.04, 0.25, 1, 1, 30], shape))
    return SoundControls(
        layers=np.arange(len(LAYERS)),
        level=np.where(body, 1, chance.uniform(0, 1.3, shape).clip(max=1)),
        age=np.floor(chance.random(shape) * horizon * GRAIN_RATE) / GRAIN_RATE,
        traits=chance.uniform(-1, 1, (*shape, 3)),
        drifts=chance.uniform(-1, 1, (*shape, len(DRIFT_GRAINS))),
        ground=chance.uniform(-0.7, 1, (*shape, 2)).clip(0),
    )
