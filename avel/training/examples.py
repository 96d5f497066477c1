"""Batches of cached features. Only a few batches are ever in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from avel.data import cache
from bgmsep.support import prefetch


class Batch(NamedTuple):
    audio: torch.Tensor
    visual: torch.Tensor
    clip: torch.Tensor
    segments: torch.Tensor


@dataclass(frozen=True)
class Examples:
    audio: Sequence[Sequence[Path]]  # for each clip, files to set side by side
    visual: Sequence[Path]
    classes: np.ndarray  # (clips,)
    segments: np.ndarray  # (clips, seconds)
    by_second: bool = True  # if not, `segments` are unknown, and all background

    def __len__(self) -> int:
        return len(self.visual)

    @property
    def files(self) -> list[Path]:
        return [*(path for sounds in self.audio for path in sounds), *self.visual]

    @property
    def key(self) -> str:
        names = [
            [path.parts[-2:] for path in (*sounds, visual)]
            for sounds, visual in zip(self.audio, self.visual, strict=True)
        ]
        return cache.key_of(names, self.classes.tolist(), self.segments.tolist())

    def accuracy(self, predictions: np.ndarray) -> np.ndarray:
        """In percent, from (..., clips, seconds) to (..., clips)."""
        if self.by_second:
            return clip_accuracy(predictions, self.segments)
        votes = np.sum(predictions[..., None] == np.arange(self.segments.max()), axis=-2)
        return 100.0 * (votes.any(-1) & (votes.argmax(-1) == self.classes))

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[Batch]:
        """In order; or with `rng`, shuffled and each with one of its cached crops."""
        order = rng.permutation(len(self)) if rng else np.arange(len(self))
        draws = rng.integers(1 << 30, size=len(self)) if rng else 0 * order
        return prefetch(lambda start: self._load(order[start : start + size], draws), range(0, len(self), size))

    def audio_statistics(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Each feature's mean and deviation."""
        moments = sum(
            np.stack([row, row**2]).mean(1) for row in (self._audio(i).astype(float) for i in range(len(self)))
        )
        mean, square = torch.from_numpy(np.asarray(moments) / len(self))
        deviation = (square - mean**2).clamp(min=0).sqrt()
        return mean.float(), (deviation + 0.01 * deviation.mean() + 1e-6).float()

    def _audio(self, index: int) -> np.ndarray:
        return np.concatenate([cache.mapped(path) for path in self.audio[index]], axis=-1)

    def _load(self, indices: np.ndarray, draws: np.ndarray) -> Batch:
        cached = ((cache.mapped(self.visual[i]), draws[i]) for i in indices)
        visual = np.stack([crops[draw % len(crops)] for crops, draw in cached])
        audio = np.stack([self._audio(i) for i in indices])
        return Batch(*map(torch.from_numpy, (audio, visual, self.classes[indices], self.segments[indices])))


def clip_accuracy(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The percentage of each clip's seconds labelled correctly, background included: (..., clips)."""
    return 100 * np.mean(predictions == labels, axis=-1)
