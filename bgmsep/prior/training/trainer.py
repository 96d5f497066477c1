"""Fit the prior's weights with torch."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from bgmsep.prior.network import Network, weight_shapes
from bgmsep.prior.training.mixtures import LONGEST_FRAMES, Mixer

Weights = Mapping[str, torch.Tensor]

_SHAPES = ((8, LONGEST_FRAMES),) * 7 + ((24, 56),)  # (clips, frames), in turn
_LEARNING_RATE = 2.5e-3
_BEST_ERROR = 10**-2.6  # of the mixture; the loss stops rewarding errors below this
_COMPRESSION = 0.15  # of power, so 0.3 of magnitude: near what ears and log-mel encoders weigh


class Progress(NamedTuple):
    step: int
    error_db: float  # the mean, relative to the mixture
    weights: Weights


class TorchNetwork(Network):
    """The same network, with two of its primitives swapped for torch's own, which train twice as fast."""

    def _relu(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x)

    def _three_taps(self, x: torch.Tensor, kernel: torch.Tensor, axis: int, dilation: int) -> torch.Tensor:
        taps = kernel.reshape(3, x.shape[-1], -1).permute(2, 1, 0).unsqueeze(4 - axis)
        padding = (dilation, 0) if axis == 1 else (0, dilation)
        return torch.conv2d(x.permute(0, 3, 1, 2), taps, padding=padding, dilation=dilation).permute(0, 2, 3, 1)


def initial_weights(seed: int) -> dict[str, torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, shape in weight_shapes().items():
        scale = 0.0 if name.endswith(".bias") else 0.2 if name.endswith((".out", ".context", "mask")) else 1.0
        weights[name] = torch.randn(shape, generator=generator) * scale * shape[0] ** -0.5
    return weights


def loss(weights: Weights, dtype: torch.dtype, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The training loss, and its SDR term alone."""
    planes, mixture, cross, event, playing = batch
    logits, presence = TorchNetwork({name: w.to(dtype) for name, w in weights.items()}, torch)(planes.to(dtype))
    mask = torch.sigmoid(logits.float())
    kept = mask * mask * mixture
    error_db = 10 * torch.log10((kept - 2 * mask * cross + event).mean((1, 2)).clamp(min=0) + _BEST_ERROR)
    heard, wanted, whole = (
        ((cells + 1e-6).log() * _COMPRESSION).exp() for cells in (kept, event.minimum(mixture), mixture)
    )
    scale = whole.square().mean((1, 2))
    residue_db = 10 * torch.log10((heard - wanted).square().mean((1, 2)) / scale + 0.01)
    # Clips with one source alone are easy to win decibels on; keep them from taking over.
    share = torch.where((playing.amax(1) > 0) & (event.amax((1, 2)) > 0), 1.0, 0.4)
    detection = torch.nn.functional.binary_cross_entropy_with_logits(presence.float(), playing)
    return (share * (error_db + 0.3 * residue_db)).mean() + 2 * detection, error_db.mean()


def fit(
    mixer: Mixer, start: Weights, *, steps: int, bfloat16: bool = False, report_every: int = 250
) -> Iterator[Progress]:
    """Train from `start`, yielding now and then. The next batch is mixed while this one is learned."""
    weights = {name: w.clone().requires_grad_() for name, w in start.items()}
    matrices = {name for name, w in weights.items() if min(w.shape) >= 32 and not name.endswith(".bias")}
    large, small = ([w for name, w in weights.items() if (name in matrices) == wanted] for wanted in (True, False))
    optimisers = [
        torch.optim.Muon(large, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(small, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    errors = []
    with ThreadPoolExecutor(1) as background:
        upcoming = background.submit(mixer.batch, *_SHAPES[0])
        for step in range(1, steps + 1):
            batch = map(torch.from_numpy, upcoming.result())
            upcoming = background.submit(mixer.batch, *_SHAPES[step % len(_SHAPES)])
            total, error_db = loss(weights, torch.bfloat16 if bfloat16 else torch.float32, *batch)
            total.backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 5.0, error_if_nonfinite=True)
            warm_up, cool_down = step / 100, (steps + 1 - step) / (0.8 * steps)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, warm_up, cool_down)
                optimiser.step()
                optimiser.zero_grad()
            errors.append(error_db.item())
            if step % report_every == 0 or step == steps:
                yield Progress(step, float(np.mean(errors)), {name: w.detach() for name, w in weights.items()})
                errors.clear()
