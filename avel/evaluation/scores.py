"""Compare audio conditions: every model and seed, overall and by subset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from avel.data.dataset import Dataset
from avel.training.conditions import CEILING, ORIGINAL, prepare
from avel.training.experiment import Experiment

EVERY_CLIP = "all clips"
_RESAMPLES = 10_000
_FEWEST_SOURCES = 5


class Gain(NamedTuple):
    mean: float
    low: float | None  # None with too few sources to resample
    high: float | None


@dataclass(frozen=True)
class Score:
    """In percent, or percentage points. The gain is over the original audio."""

    subset: str
    model: str
    audio: str
    clips: int
    accuracy: float
    sem: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    by_seed: list[float]
    paper: float | None = None  # the paper's own figure


@dataclass(frozen=True)
class Results:
    split: str
    seeds: int
    supervision: str
    protocol: str
    notes: list[str]
    scores: list[Score]
    varied: str = "audio"  # what each score's `audio` names


def evaluate(
    experiment: Experiment, audios: Sequence[str], *, protocol: str, split: str, say: Callable[[str], object]
) -> Results:
    config, dataset = experiment.config, experiment.dataset
    wants_ceiling = config.data.music_free_audio and set(audios) != {ORIGINAL}
    names = dict.fromkeys([ORIGINAL, *audios, *([CEILING] if wants_ceiling else [])])
    conditions = [prepare(name, dataset, config, protocol) for name in names]
    accuracy, shown = {}, _shown_names(list(names))
    for model in config.training.models:
        for condition in conditions:
            accuracy[model, shown[condition.name]] = values = experiment.accuracy(model, condition, split)
            say(f"{model} on {condition.name} audio: {values.mean():.1f}%")
    caveats = (f"{shown[c.name]}: {c.caveat}" for c in conditions if c.caveat)
    notes = [*filter(None, [config.data.note]), *dataset.notes, *caveats]
    scores = compare(accuracy, dataset, split)
    return Results(split, config.training.seeds, config.training.supervision, protocol, notes, scores)


def _shown_names(audios: Sequence[str]) -> dict[str, str]:
    """Results are passed on, so a folder given by its absolute path goes by its own name, numbered if that is taken."""
    shown: dict[str, str] = {}
    for number, audio in enumerate(audios):
        name = f"{Path(audio).name}/" if Path(audio).is_absolute() else audio
        shown[audio] = f"{name} ({number})" if name in shown.values() else name
    return shown


def compare(accuracy: Mapping[tuple[str, str], np.ndarray], dataset: Dataset, split: str) -> list[Score]:
    """Set each model's (seeds, clips) under each condition beside its own under the original."""
    sources, scores = np.array([clip.source for clip in dataset.split(split)]), []
    for subset, chosen in _subsets(dataset, split).items():
        for (model, audio), values in accuracy.items():
            own, baseline = values[:, chosen], accuracy[model, ORIGINAL][:, chosen]
            gain = paired_gain(own, baseline, sources[chosen].tolist()) if audio != ORIGINAL else None
            mean, low, high = gain or (None, None, None)
            by_seed = own.mean(1).tolist()
            scores.append(Score(subset, model, audio, own.shape[1], *mean_and_sem(own), mean, low, high, by_seed))
    return scores


def _subsets(dataset: Dataset, split: str) -> dict[str, np.ndarray]:
    """Those that hold some of the clips, but not all."""
    clips = dataset.split(split)
    flags = np.array([clip.has_music for clip in clips])
    musical = np.isin([clip.label for clip in clips], list(dataset.musical))
    parts = {
        "with music": np.equal(flags, True),
        "without music": np.equal(flags, False),
        "musical classes": musical,
        "other classes": ~musical,
    }
    return {EVERY_CLIP: np.ones(len(clips), bool)} | {name: p for name, p in parts.items() if p.any() and not p.all()}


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
