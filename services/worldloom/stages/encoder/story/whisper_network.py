"""Whisper's two passes, made cheap for short speech, over the layers that transformers loads.

Whisper always hears 30 s, and mishears if the silence that fills them is cut off. Here every few silent positions are
stood for by one, which attention counts that many times.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

SILENCE_STRIDE = 5
KeysAndValues = tuple[Tensor, Tensor]


class UtteranceDecoding:
    """One utterance, encoded, and the tokens read out of it so far. Layers are `Any`, being transformers' own."""

    def __init__(self, model: Any, spectrogram: Tensor, positions: int) -> None:
        """Encode the spectrogram. Its first `positions` are all kept, and the silence after them is thinned."""
        encoder, self._decoder = model.model.encoder, model.model.decoder
        x = F.gelu(encoder.conv2(F.gelu(encoder.conv1(spectrogram)))).mT + encoder.embed_positions.weight
        silent = torch.arange(x.shape[1], device=x.device)[positions + SILENCE_STRIDE // 2 :: SILENCE_STRIDE]
        x = torch.cat([x[:, :positions], x[:, silent]], 1)
        self._bias = x.new_zeros(1, x.shape[1])
        self._bias[:, positions:] = math.log(SILENCE_STRIDE)
        for layer in encoder.layers:
            normed = layer.self_attn_layer_norm(x)
            x = x + _attend(layer.self_attn, normed, _project(layer.self_attn, normed), self._bias)
            x = x + _feed_forward(layer, x)
        x = encoder.layer_norm(x)
        self._heard = [_project(layer.encoder_attn, x) for layer in self._decoder.layers]
        self._said: list[KeysAndValues] = []

    def begin(self, tokens: list[int]) -> Tensor:
        """Forget the tokens so far, and then `follow` these."""
        self._said = [(keys[:, :, :0], values[:, :, :0]) for keys, values in self._heard]
        return self.follow(tokens)

    def follow(self, tokens: list[int]) -> Tensor:
        """Append tokens, and return the logits of the next one."""
        decoder, before, device = self._decoder, self._said[0][0].shape[2], self._bias.device
        places = torch.arange(before + len(tokens), device=device)
        x = decoder.embed_tokens(torch.tensor([tokens], device=device))
        x = x + decoder.embed_positions.weight[places[before:]]
        for index, layer in enumerate(decoder.layers):
            normed = layer.self_attn_layer_norm(x)
            (keys, values), (new_keys, new_values) = self._said[index], _project(layer.self_attn, normed)
            self._said[index] = torch.cat([keys, new_keys], 2), torch.cat([values, new_values], 2)
            x = x + _attend(layer.self_attn, normed, self._said[index], places <= places[before:, None])
            x = x + _attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), self._heard[index], self._bias)
            x = x + _feed_forward(layer, x)
        return F.linear(decoder.layer_norm(x[0, -1]), decoder.embed_tokens.weight)


def _heads(attention: Any, x: Tensor) -> Tensor:
    return x.unflatten(2, (attention.num_heads, attention.head_dim)).transpose(1, 2)


def _project(attention: Any, x: Tensor) -> KeysAndValues:
    return _heads(attention, attention.k_proj(x)), _heads(attention, attention.v_proj(x))


def _attend(attention: Any, x: Tensor, memory: KeysAndValues, mask: Tensor) -> Tensor:
    mixed = F.scaled_dot_product_attention(_heads(attention, attention.q_proj(x)), *memory, mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    return layer.fc2(F.gelu(layer.fc1(layer.final_layer_norm(x))))
