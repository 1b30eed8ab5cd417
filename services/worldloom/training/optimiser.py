"""Muon for hidden matrices and AdamW for the rest, with no step that waits for the host, so a CUDA graph can hold it.

torch.optim.Muon takes only 2D parameters, one at a time, and always iterates in bfloat16, which is slow on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients


class Optimiser:
    def __init__(self, matrices: Iterable[Tensor], others: Iterable[Tensor], rate: float, decay: float) -> None:
        self._groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in matrices:
            self._groups[matrix.shape].append(matrix)
        others = list(others)
        self.device = others[0].device
        self._parameters = [*others, *(matrix for group in self._groups.values() for matrix in group)]
        self._momenta = [torch.zeros_like(torch.stack(group).flatten(2)) for group in self._groups.values()]
        self._peak, self._decay = rate, decay
        self._rate, self._adam_rate = torch.zeros((), device=self.device), torch.zeros((), device=self.device)
        self._adam = torch.optim.AdamW(
            others, self._adam_rate, (0.9, 0.98), weight_decay=0, fused=True, capturable=self.device.type == "cuda"
        )

    def set_pace(self, share: float) -> None:
        self._rate.fill_(share * self._peak)
        self._adam_rate.fill_(share * self._peak / 4)

    def step(self, loss: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        with torch.no_grad():
            torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
            self._adam.step()
            for group, momentum in zip(self._groups.values(), self._momenta, strict=True):
                gradient = torch.stack([matrix.grad for matrix in group]).flatten(2)  # type: ignore[misc]
                update = _orthogonalised(gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
                weights = torch.stack(group)
                weights -= self._rate * (update.reshape(weights.shape) + self._decay * weights)
                torch._foreach_copy_(group, weights.unbind())


def _orthogonalised(matrices: Tensor) -> Tensor:
    rows, columns = matrices.shape[1:]
    x = matrices.mT if rows > columns else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(torch.bfloat16 if x.is_cuda else torch.float32)
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT * (rows / columns) ** 0.5 if rows > columns else x).float()
