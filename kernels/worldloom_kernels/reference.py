"""What each kernel computes, in plain PyTorch and float32. The arguments are the kernel's own."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom_kernels.pages import PagedKeys, stored_as


def attend(q: Tensor, k: Tensor, v: Tensor, cache: PagedKeys | None) -> Tensor:
    if cache is not None:
        keys, values = _gathered(cache)
        k, v = torch.cat([keys, k.float()]), torch.cat([values, v.float()])
    return _attention(q, k, v, torch.full([len(q)], len(k), device=q.device))


def attend_prefixes(q: Tensor, cache: PagedKeys, visible: Tensor) -> Tensor:
    return _attention(q, *_gathered(cache), visible)


def norm_rope(
    qkv: Tensor, gains: Sequence[Tensor], cos: Tensor, sin: Tensor, eps: float, cache: PagedKeys | None = None
) -> None:
    x = qkv[:, :2].float()
    x = x * (x.square().mean((2, 3), keepdim=True) + eps).rsqrt() * torch.stack([*gains]).view(x.shape[1:])
    rotated = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.complex(cos, sin)[:, None, None]
    qkv[:, :2] = placed = torch.view_as_real(rotated).flatten(-2)
    if cache is not None:
        rows = cache.rows(cache.length, cache.length + len(qkv))
        cache.keys[rows] = stored_as(cache.keys.dtype, placed[:, 1])
        cache.values[rows] = stored_as(cache.values.dtype, qkv[:, 2])


def norm_silu(x: Tensor, bias: Tensor | None, gain: Tensor, out: Tensor) -> None:
    x = x.float() if bias is None else x.float() + bias
    out.copy_(F.silu(F.normalize(x, dim=-1) * x.shape[-1] ** 0.5 * gain))


def add(x: Tensor, bias: Tensor, other: Tensor) -> None:
    x.copy_(x.float() + bias + other)


def _gathered(cache: PagedKeys) -> tuple[Tensor, Tensor]:
    rows = cache.rows(0, cache.length)
    return cache.keys[rows].float(), cache.values[rows].float()


def _attention(q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
    hidden = torch.arange(len(k), device=q.device) >= visible[:, None]
    heads = []
    for head in range(q.shape[1]):  # At full size the scores of one head take a gigabyte.
        scores = q[:, head].float() @ k[:, head].float().T * q.shape[2] ** -0.5
        heads.append(scores.masked_fill(hidden, -torch.inf).softmax(-1) @ v[:, head].float())
    return torch.stack(heads, 1)
