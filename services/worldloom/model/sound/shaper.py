"""The network that gives each layer its sound: controls in, envelopes out, with a small perceptron for each layer."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.model.sound.controls import SoundControls
from worldloom.model.sound.layers import LAYERS, WARBLE_RATE
from worldloom.model.sound.synthesiser import BANDS, Envelopes

DECAYS = np.geomspace(0.005, 2.5, 10, dtype=np.float32)  # seconds; how the network is told a pulse's age
RHYTHMS = np.array([WARBLE_RATE, 32], np.float32)  # hertz; likewise, for songs and trills
FEATURES = 1 + len(DECAYS) + 2 * len(RHYTHMS) + 3 + 4 + 2
WIDTH = 64
# Outputs are square roots of amplitudes, in this unit, so that errors weigh about as they are heard.
UNIT = 0.1


class Shaper(nn.Module):
    """Owns every layer's perceptron, stacked so that one batched product runs them all."""

    def __init__(self) -> None:
        super().__init__()
        sizes = list(zip((FEATURES, WIDTH, WIDTH, WIDTH), (WIDTH, WIDTH, WIDTH, len(BANDS) + 2), strict=True))
        self.weights = nn.ParameterList(torch.randn(len(LAYERS), ins, outs) / ins**0.5 for ins, outs in sizes)
        self.biases = nn.ParameterList(torch.zeros(len(LAYERS), 1, outs) for _, outs in sizes)

    def forward(self, x: Tensor, layers: Tensor | slice = slice(None)) -> Tensor:
        """From (layer, grain, FEATURES) to the bands, the partial and the pan. Below zero is silent."""
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias[layers], F.silu(x) if depth else x, weight[layers])
        return x

    @torch.inference_mode()
    def envelopes(self, controls: SoundControls) -> Envelopes:
        outputs = self(features(controls), torch.from_numpy(controls.layers)).numpy()
        amplitudes = (UNIT * outputs[..., :-1].clip(0)) ** 2
        return Envelopes(amplitudes[..., :-1], amplitudes[..., -1], outputs[..., -1])


def features(controls: SoundControls) -> Tensor:
    age = controls.age[..., None].astype(np.float32)
    beats = 2 * np.pi * RHYTHMS * age
    # The floor keeps clear of denormal numbers, which are slow.
    decays = 2 * np.exp(-np.minimum(age / DECAYS, 30))
    rhythms = np.concatenate([np.sin(beats), np.cos(beats)], -1) * (age < 1)
    parts = [2 * controls.level[..., None] - 1, decays, rhythms, controls.traits, controls.drifts, controls.ground]
    return torch.from_numpy(np.concatenate(parts, -1, dtype=np.float32))
