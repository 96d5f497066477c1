"""The Muon optimiser (Jordan et al., 2024): momentum, with each matrix's update made orthogonal."""

from collections.abc import Iterable

import torch

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """torch's Muon always computes in bfloat16, which makes training four times slower on a CPU without it."""

    def __init__(self, groups: Iterable[dict], *, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self._weight_decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        for matrix in self.param_groups[0]["params"]:
            last = self.state[matrix].get("momentum")
            momentum = matrix.grad if last is None else matrix.grad.add(last, alpha=_MOMENTUM)
            self.state[matrix]["momentum"] = momentum.bfloat16()  # halves the checkpoint's share
            update = _orthogonalise(matrix.grad.add(momentum, alpha=_MOMENTUM).to(self._dtype))
            # This scale gives the update the size of AdamW's, so that both take one learning rate.
            matrix.mul_(1 - rate * self._weight_decay).add_(update, alpha=-rate * 0.2 * max(matrix.shape) ** 0.5)


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """About U Vᵀ of U S Vᵀ, by five Newton-Schulz steps X ← aX + (bG + cG²)X with G = X Xᵀ."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    (a, b, c), x = _NEWTON_SCHULZ, matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
