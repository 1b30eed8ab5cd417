"""Muon for hidden matrices and AdamW for the rest, with no step that waits for the host, so a CUDA graph can hold it.

torch.optim.Muon takes only 2D parameters, one at a time, and always iterates in bfloat16, which is slow on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from worldloom_training import team
from worldloom_training.precision import fast_dtype

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients


class Optimiser:
    """Owns the moments of every parameter, and steps matrices of one shape together."""

    def __init__(
        self, matrices: Iterable[Tensor], others: Mapping[float, Sequence[Tensor]], rate: float, decay: float
    ) -> None:
        """`others` are grouped by the factor on their rate."""
        self._groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in matrices:
            self._groups[matrix.shape].append(matrix)
        self._parameters = [each for group in (*others.values(), *self._groups.values()) for each in group]
        self.device = self._parameters[0].device
        team.copy_leaders(self._parameters)
        self._momenta = [torch.zeros_like(torch.stack(group).flatten(2)) for group in self._groups.values()]
        self._peak, self._decay = rate, decay
        self._rate = torch.zeros((), device=self.device)
        self._adam_rates = {factor: torch.zeros_like(self._rate) for factor in others}
        groups = [{"params": group, "lr": self._adam_rates[factor]} for factor, group in others.items()]
        on_gpu = self.device.type == "cuda"
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True, capturable=on_gpu)

    def set_pace(self, share: float) -> None:
        self._rate.fill_(share * self._peak)
        for factor, rate in self._adam_rates.items():
            rate.fill_(factor * share * self._peak / 4)

    def step(self, loss: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        with torch.no_grad():
            team.average([each.grad for each in self._parameters if each.grad is not None])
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
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(fast_dtype(x.device))
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT * (rows / columns) ** 0.5 if rows > columns else x).float()
