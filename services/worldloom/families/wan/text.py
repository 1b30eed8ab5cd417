"""The umT5 text encoder."""

import copy
import html
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ftfy
import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedTokenizerFast, UMT5Config, UMT5EncoderModel

from worldloom.engine.devices import dtype_name
from worldloom.engine.meta import without_weights
from worldloom.families.base import Encoder
from worldloom.families.wan.weights import Slots, Weights
from worldloom.model.autoencoder import Autoencoder
from worldloom.world.errors import InputError

# From transformers' names to the file's.
_RENAMES = {
    "shared": "token_embedding",
    "encoder.final_layer_norm": "norm",
    "encoder.block": "blocks",
    "layer.0.layer_norm": "norm1",
    "layer.1.layer_norm": "norm2",
    "layer.0.SelfAttention.relative_attention_bias": "pos_embedding.embedding",
    "layer.0.SelfAttention": "attn",
    "layer.1.DenseReluDense.wi_0": "ffn.gate.0",
    "layer.1.DenseReluDense.wi_1": "ffn.fc1",
    "layer.1.DenseReluDense.wo": "ffn.fc2",
}


class T5Encoder(Encoder):
    """The text's half of an encoder. It owns umT5 and its tokenizer, which may wait on another device than the VAE."""

    def __init__(
        self, vae: Autoencoder, weights: Weights, tokenizer: Path, rows: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.autoencoder, self.backend, self.precision = vae, vae.backend, dtype_name(vae.dtype)
        self.max_rows, self.device, self._folder = rows, device, tokenizer
        try:
            # AutoTokenizer would rebuild a T5Tokenizer from the vocabulary, with <unk> at 2 where umT5 has it at 3.
            self.tokenizer = PreTrainedTokenizerFast.from_pretrained(tokenizer, local_files_only=True)
        except Exception as error:  # Each of the tokenizer's libraries has its own errors.
            raise InputError(f"{tokenizer} does not hold a whole tokenizer; download its files again") from error
        self.model = empty_t5(weights).to(dtype)
        weights.check(t5_slots(self.model))
        self.model.encoder.to_empty(device=device)
        self.model.shared = self.model.encoder.embed_tokens
        weights.copy_into(t5_slots(self.model))

    def with_rebuilt_tokenizer(self) -> "T5Encoder":
        """The same network behind AutoTokenizer, which made the tokens of worlds that began in revision 0."""
        twin = copy.copy(self)
        twin.tokenizer = AutoTokenizer.from_pretrained(self._folder, local_files_only=True, trust_remote_code=False)
        return twin

    def ids(self, text: str) -> list[int]:
        return self.tokenizer(_cleaned(text), truncation=True, max_length=self.max_rows)["input_ids"]

    def count_tokens(self, words: Sequence[str]) -> list[int]:
        return [len(ids) for ids in self.tokenizer(list(map(_cleaned, words)), add_special_tokens=False)["input_ids"]]

    def encode_text(self, text: str) -> Tensor:
        return self.model(input_ids=torch.tensor([self.ids(text)], device=self.device)).last_hidden_state[0]


def _cleaned(text: str) -> str:
    return re.sub(r"\s+", " ", html.unescape(html.unescape(ftfy.fix_text(text)))).strip()


def empty_t5(weights: Weights) -> Any:
    vocabulary, width = weights.shape("token_embedding.weight", 2)
    buckets, heads = weights.shape("blocks.0.pos_embedding.embedding.weight", 2)
    config = UMT5Config(
        vocab_size=vocabulary,
        d_model=width,
        d_kv=weights.shape("blocks.0.attn.q.weight", 2)[0] // heads,
        d_ff=weights.shape("blocks.0.ffn.fc1.weight", 2)[0],
        num_layers=len({name.split(".")[1] for name in weights.tensors if name.startswith("blocks.")}),
        num_heads=heads,
        relative_attention_num_buckets=buckets,
        relative_attention_max_distance=128,
        layer_norm_epsilon=1e-6,
        feed_forward_proj="gated-gelu",
    )
    with without_weights():
        model = UMT5EncoderModel(config)
    model.shared = model.encoder.embed_tokens
    return model.eval().requires_grad_(False)


def t5_slots(model: Any) -> Slots:
    slots = Slots()
    for name, tensor in model.named_parameters():
        for theirs, ours in _RENAMES.items():
            name = name.replace(theirs, ours)
        slots[name] = (tensor,)
    return slots
