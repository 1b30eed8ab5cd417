"""Attention by PyTorch's own kernels, with no mask and no copy of the cache."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.engine.attention import Group
from worldloom.engine.cache import Cache


class LibraryAttention:
    """Attends with PyTorch's kernels. It is the choice that works on every device."""

    name = "library"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache | None, layer: int) -> Tensor:
        if cache is None or cache.length == 0:
            return self.unmasked(q, k, v)
        return merged(_attention_and_log_sum(q, k, v), _attention_and_log_sum(q, *cache.read(layer, cache.length)))

    def append(self, k: Tensor, v: Tensor, cache: Cache, layer: int) -> None:
        cache.append(layer, k, v)

    def prefill(self, q: Tensor, k: Tensor, v: Tensor, cache: Cache, layer: int, groups: Sequence[Group]) -> Tensor:
        self.append(k, v, cache, layer)
        keys, values = cache.read(layer, cache.length + len(k))
        parts = [
            self.unmasked(queries, keys[: group.visible], values[: group.visible])
            for queries, group in zip(q.split([group.queries for group in groups]), groups, strict=True)
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def unmasked(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = _by_head(q, k, v)
        return F.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1)


def merged(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]) -> Tensor:
    """Two softmaxes merge exactly, each weighted by its sum. Each is a result with the logarithm of that sum."""
    (one, one_sum), (other, other_sum) = first, second
    return one.lerp(other, torch.sigmoid(other_sum - one_sum).to(one.dtype))


def _by_head(*tensors: Tensor) -> list[Tensor]:
    return [tensor.transpose(0, 1)[None] for tensor in tensors]


def _attention_and_log_sum(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The public function drops the logarithm of the softmax's sum, so this calls the operators under it."""
    tokens, heads, _ = q.shape
    operators, inputs = torch.ops.aten, _by_head(q, k, v)
    if not q.is_cuda:
        result = operators._scaled_dot_product_flash_attention_for_cpu(*inputs)
    elif q.dtype == torch.float32:
        result = operators._scaled_dot_product_efficient_attention(*inputs, None, True)
    else:
        result = operators._scaled_dot_product_flash_attention(*inputs)
    return result[0][0].transpose(0, 1), result[1].reshape(heads, -1)[:, :tokens].T[..., None]
