"""What runs the token-wise segments of the blocks. A plain Block is the reference for every other back end."""

from typing import Protocol

from torch import Tensor


class Segments(Protocol):
    """One block's segments, with the arguments of Block's methods and no batch dimension."""

    def before_attention(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]: ...

    def keys_values(self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]: ...

    def after_attention(
        self,
        x: Tensor,
        attended: Tensor,
        modulation: Tensor,
        text_keys: Tensor,
        text_values: Tensor,
        text_bias: Tensor,
        actions: Tensor,
        action_index: Tensor,
    ) -> Tensor: ...
