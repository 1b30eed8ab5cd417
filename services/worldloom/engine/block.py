"""One transformer block, as the token-wise segments on either side of its self-attention.

The running state x is float32 (..., tokens, dim), and matrix products take the dtype of the weights.
`modulation` is (..., 6, dim), and its leading dimensions broadcast against the tokens.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.engine.config import ExpertConfig
from worldloom.engine.rope import rotate


class RMSNorm(nn.Module):
    """Over all channels, before they are cut into heads. The result is float32."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(config.dim))
        self.eps = config.eps

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x.float(), self.weight.shape, self.weight.float(), self.eps)


class SelfAttention(nn.Module):
    """The weights of a block's self-attention. The attention itself runs outside the block."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        self.qkv = nn.Linear(config.dim, 3 * config.dim)
        self.o = nn.Linear(config.dim, config.dim)
        self.norm_q, self.norm_k = RMSNorm(config), RMSNorm(config)


class CrossAttention(nn.Module):
    """The weights with which a block attends to the prompt."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(config.dim, config.dim) for _ in range(4))
        self.norm_q, self.norm_k = RMSNorm(config), RMSNorm(config)


class Block(nn.Module):
    """One block's weights, and the plain PyTorch form of its segments."""

    def __init__(self, config: ExpertConfig) -> None:
        super().__init__()
        self.config = config
        dim = config.dim
        self.modulation = nn.Parameter(nn.init.normal_(torch.empty(6, dim), std=dim**-0.5))
        self.self_attn = SelfAttention(config)
        self.norm3 = nn.LayerNorm(dim, config.eps)
        self.cross_attn = CrossAttention(config)
        if config.action_widths:
            # One layer over x and the action, cut in two so that the action's half runs for each frame, not each token.
            self.action_from_x = nn.Linear(dim, dim, bias=False)
            self.action_from_action = nn.Linear(dim, dim)
            self.action_out = nn.Linear(dim, dim)
        self.ffn = nn.Sequential(
            nn.Linear(dim, config.ffn_dim), nn.GELU(approximate="tanh"), nn.Linear(config.ffn_dim, dim)
        )

    def project(self, x: Tensor, modulation: Tensor) -> Tensor:
        """Queries, keys and values side by side, before their norms and RoPE."""
        return self.self_attn.qkv(self.modulated(x, modulation, 0))

    def before_attention(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each (..., tokens, heads, head width)."""
        attention = self.self_attn
        q, k, v = self.project(x, modulation).chunk(3, -1)
        return self._placed(attention.norm_q(q), cos, sin), self._placed(attention.norm_k(k), cos, sin), self._cut(v)

    def keys_values(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        """All that the last block of a prefill has to compute."""
        qkv, dim = self.self_attn.qkv, self.config.dim
        if not isinstance(qkv, nn.Linear):  # A quantised layer cannot be cut.
            return self.before_attention(x, modulation, cos, sin)[1:]
        k, v = F.linear(self.modulated(x, modulation, 0), qkv.weight[dim:], qkv.bias[dim:]).chunk(2, -1)
        return self._placed(self.self_attn.norm_k(k), cos, sin), self._cut(v)

    def after_attention(
        self,
        x: Tensor,
        attended: Tensor,  # (..., tokens, heads, head width)
        modulation: Tensor,
        text_keys: Tensor,  # (..., heads, rows, head width)
        text_values: Tensor,
        text_bias: Tensor,  # (..., rows), added to the logits
        actions: Tensor,  # (frames, dim)
        action_index: Tensor,  # (..., tokens): each token's row of `actions`
    ) -> Tensor:
        x = x.addcmul(self._gain(modulation, 2), self.self_attn.o(attended.flatten(-2)))
        x = x + self._read_text(x, text_keys, text_values, text_bias)
        if self.config.action_widths:
            action_bias = F.embedding(action_index, self.action_from_action(actions))
            x = x + self.action_out(F.silu(self.action_from_x(self._lowered(x)) + action_bias))
        return x.addcmul(self._gain(modulation, 5), self.ffn(self.modulated(x, modulation, 3)))

    def text_keys_values(self, text: Tensor) -> tuple[Tensor, Tensor]:
        cross = self.cross_attn
        keys = self._lowered(cross.norm_k(cross.k(text)))
        return self._cut(keys).transpose(-3, -2).contiguous(), self._cut(cross.v(text)).transpose(-3, -2).contiguous()

    def modulated(self, x: Tensor, modulation: Tensor, first: int) -> Tensor:
        """Normalise, then shift by row `first` of the modulation and scale by the next."""
        normal = F.layer_norm(x, (self.config.dim,), eps=self.config.eps)
        return self._lowered(self._gain(modulation, first).addcmul(normal, 1 + self._gain(modulation, first + 1)))

    def _read_text(self, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        cross, norm = self.cross_attn, self.norm3
        if self.config.text_len == 1:  # A softmax over one row is 1, whatever the query.
            return cross.o(values.transpose(-3, -2).flatten(-2))
        u = self._lowered(F.layer_norm(x, norm.normalized_shape, norm.weight.float(), norm.bias.float(), norm.eps))
        q = self._cut(self._lowered(cross.norm_q(cross.q(u)))).transpose(-3, -2)
        bias = bias[..., None, None, :]
        if q.ndim == 3:  # The fused kernels want a batch dimension.
            read = F.scaled_dot_product_attention(q[None], keys[None], values[None], bias[None])[0]
        else:
            read = F.scaled_dot_product_attention(q, keys, values, bias)
        return cross.o(read.transpose(-3, -2).flatten(-2))

    def _gain(self, modulation: Tensor, row: int) -> Tensor:
        return modulation[..., row, :] + self.modulation[row].float()

    def _placed(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return self._lowered(rotate(self._cut(x), cos, sin))

    def _cut(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.config.heads, self.config.head_width))

    def _lowered(self, x: Tensor) -> Tensor:
        return x.to(self.modulation.dtype)
