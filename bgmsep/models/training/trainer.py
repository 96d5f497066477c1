"""Fit the network's weights with torch, in a run that resumes exactly."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from bgmsep.errors import InputError
from bgmsep.models.training.loss import loss
from bgmsep.models.training.mixtures import Mixer
from bgmsep.models.training.muon import Muon
from bgmsep.models.training.sources import FRAMES
from bgmsep.models.unet import Architecture, UNet
from bgmsep.support.files import atomic
from bgmsep.support.threads import prefetch

CHECKPOINT_FORMAT = 1
_SHAPES = ((8, FRAMES),) * 7 + ((20, 64),)  # (clips, frames), in turn
_WEIGHT_DECAY = 0.04
_WARM_UP = 100  # steps
_FRAMES_IN_CACHE = 2 * FRAMES  # a CPU learns a float32 batch a fifth faster in pieces of this size
_SAVE_EVERY, _AVERAGE_EVERY, _AVERAGE_OF = 250, 10, 100  # steps; steps; and about how many such snapshots


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    cool_down: float  # the last share of the steps, over which the rate falls to zero

    def rate(self, step: int) -> float:
        cooling = (self.steps + 1 - step) / max(self.cool_down * self.steps, 1)
        return self.learning_rate * min(1, step / _WARM_UP, cooling)


class Progress(NamedTuple):
    step: int
    error_db: float  # the mean since the last report, relative to the mixture
    weights: dict[str, np.ndarray]  # a moving average, which is better than the latest until the rate has fallen


class TorchUNet(UNet):
    """The same network, with its primitives swapped for torch's own, which train twice as fast."""

    def _relu(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x)

    def _swap(self, patches: torch.Tensor) -> torch.Tensor:
        return patches.transpose(2, 3)

    def _normalise(self, x: torch.Tensor) -> torch.Tensor:
        return x * (x.square().mean(-1, keepdim=True) + 1e-3).rsqrt()

    def _three_taps(self, x: torch.Tensor, kernel: torch.Tensor, axis: int, dilation: int) -> torch.Tensor:
        if _is_plain_cpu(x):  # where one matrix product beats torch's convolution
            padded, size = torch.nn.functional.pad(x, (0, 0) * (3 - axis) + (dilation, dilation)), x.shape[axis]
            return torch.cat([padded.narrow(axis, 0, size), x, padded.narrow(axis, 2 * dilation, size)], -1) @ kernel
        taps = kernel.reshape(3, x.shape[-1], -1).permute(2, 1, 0).unsqueeze(4 - axis)
        padding = (dilation, 0) if axis == 1 else (0, dilation)
        return torch.conv2d(x.permute(0, 3, 1, 2), taps, padding=padding, dilation=dilation).permute(0, 2, 3, 1)


def _is_plain_cpu(x: torch.Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32


def initial_weights(architecture: Architecture, seed: int) -> dict[str, np.ndarray]:
    rng, weights = np.random.default_rng(seed), {}
    for name, shape in architecture.weight_shapes().items():
        scale = 0.0 if name.endswith(".bias") else 0.2 if name.endswith((".out", ".context", "mask")) else 1.0
        weights[name] = rng.standard_normal(shape, np.float32) * scale * shape[0] ** -0.5
    return weights


class Trainer:
    """One run, on a GPU if torch finds one. `recipe` names all that decides it, other than its length."""

    def __init__(
        self, architecture: Architecture, start: Mapping[str, np.ndarray], recipe: dict[str, object], *, bfloat16: bool
    ) -> None:
        self.architecture, self.recipe, self.step, self._error_db = architecture, recipe, 0, 0.0
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.weights = {name: torch.tensor(w, device=self._device, requires_grad=True) for name, w in start.items()}
        matrices = {name for name, w in start.items() if min(w.shape) >= 32 and not name.endswith(".bias")}
        large, small = ([w for n, w in self.weights.items() if (n in matrices) == wanted] for wanted in (True, False))
        self._optimisers = [
            Muon([{"params": large}], weight_decay=_WEIGHT_DECAY, dtype=self._dtype),
            torch.optim.AdamW(small, betas=(0.9, 0.98), weight_decay=0, fused=True),
        ]

    def fit(self, mixer: Mixer, schedule: Schedule, checkpoint: Path) -> Iterator[Progress]:
        """Train to the end, saving and yielding now and then. The next batch is mixed while this one is learned."""
        steps = schedule.steps

        def mix(step: int) -> list[np.ndarray]:
            return mixer.batch(step, *_SHAPES[step % len(_SHAPES)])

        average, snapshots, errors = {name: w.detach().clone() for name, w in self.weights.items()}, 0, []
        for batch in prefetch(mix, range(self.step, steps), ahead=3, threads=1):
            self.step += 1
            errors.append(self._learn(batch, schedule.rate(self.step)))
            if self.step % _AVERAGE_EVERY == 0:
                snapshots += 1
                for name, weight in self.weights.items():
                    average[name].lerp_(weight.detach(), max(8 / (snapshots + 7), 1 / _AVERAGE_OF))
            if self.step % _SAVE_EVERY == 0 or self.step == steps:
                self._error_db, errors = float(np.mean(errors)), []
                self.save(checkpoint)
                if self.step < steps:
                    yield self._progress(average)
        yield self._progress(self.weights)

    def _progress(self, weights: Mapping[str, torch.Tensor]) -> Progress:
        return Progress(self.step, self._error_db, {n: w.detach().cpu().numpy().copy() for n, w in weights.items()})

    def _learn(self, batch: list[np.ndarray], learning_rate: float) -> float:
        planes, *targets = (torch.from_numpy(field).to(self._device) for field in batch)
        planes = planes[..., : self.architecture.planes].to(self._dtype)
        network = TorchUNet(self.architecture, {n: w.to(self._dtype) for n, w in self.weights.items()}, torch)
        (clips, frames), mean_error_db = planes.shape[:2], 0.0
        at_once = _FRAMES_IN_CACHE // frames if _is_plain_cpu(planes) else clips
        for piece, *wanted in zip(*(field.split(at_once) for field in (planes, *targets)), strict=True):
            total, error_db = (mean * (len(piece) / clips) for mean in loss(*network(piece), *wanted))
            total.backward()
            mean_error_db += error_db.item()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), 5.0, error_if_nonfinite=True)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
            optimiser.zero_grad()
        return mean_error_db

    def save(self, checkpoint: Path) -> None:
        state = {
            "format_version": CHECKPOINT_FORMAT,
            "recipe": self.recipe,
            "step": self.step,
            "error_db": self._error_db,
            "weights": {name: weight.detach() for name, weight in self.weights.items()},
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }
        with atomic(checkpoint) as draft, draft.open("wb") as file:
            torch.save(state, file)

    def resume(self, checkpoint: Path, steps: int) -> None:
        try:
            state = torch.load(checkpoint, map_location=self._device, weights_only=True)
            if state["format_version"] > CHECKPOINT_FORMAT:
                raise InputError(f"{checkpoint} is of format {state['format_version']}; upgrade bgmsep to resume it")
            if changed := [name for name, value in self.recipe.items() if state["recipe"][name] != value]:
                raise InputError(
                    f"{checkpoint} is of a run that differs in its {changed[0]}; restore that, or choose another output"
                )
            if state["step"] > steps:
                raise InputError(f"{checkpoint} is already at step {state['step']}; ask for more steps than that")
            for name, weight in self.weights.items():
                weight.detach().copy_(state["weights"][name])
            for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
                optimiser.load_state_dict(saved)
            self.step, self._error_db = state["step"], state["error_db"]
        except (RuntimeError, EOFError, KeyError, TypeError, pickle.UnpicklingError) as error:
            raise InputError(f"{checkpoint} is damaged; remove it, and carry on with --start-from") from error
