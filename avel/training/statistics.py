"""Accuracy over seeds, and the paired gain of one audio condition over another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 10_000
_FEWEST_SOURCES = 5


class Gain(NamedTuple):
    mean: float
    low: float | None  # None with too few sources to resample
    high: float | None


def clip_accuracy(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The percentage of each clip's seconds labelled correctly, background included: (..., clips)."""
    return 100 * np.mean(predictions == labels, axis=-1)


def mean_and_sem(accuracy: np.ndarray) -> tuple[float, float | None]:
    """Over the seeds of (seeds, clips). One seed has no standard error."""
    by_seed = accuracy.mean(1)
    return float(by_seed.mean()), float(by_seed.std(ddof=1) / np.sqrt(len(by_seed))) if len(by_seed) > 1 else None


def paired_gain(accuracy: np.ndarray, baseline: np.ndarray, sources: Sequence[str]) -> Gain:
    """The mean difference, with a 95% bootstrap interval. Whole sources are resampled, as their clips are alike."""
    difference, source = (accuracy - baseline).mean(0), np.unique(sources, return_inverse=True)[1]
    sums, counts, rng = np.bincount(source, difference), np.bincount(source), np.random.default_rng(0)
    if len(sums) < _FEWEST_SOURCES:
        return Gain(float(difference.mean()), None, None)
    picks = (rng.integers(len(sums), size=(100, len(sums))) for _ in range(_RESAMPLES // 100))
    means = np.concatenate([sums[pick].sum(1) / counts[pick].sum(1) for pick in picks])
    return Gain(float(difference.mean()), *np.percentile(means, [2.5, 97.5]).tolist())
