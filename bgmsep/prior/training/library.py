"""The recordings that training draws from, held in memory as 16-bit mono."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bgmsep import media
from bgmsep.errors import InputError
from bgmsep.prior.training.sounds import RATE, Rng

_LONGEST_S = 90  # of each file, so that memory goes to variety


@dataclass(frozen=True)
class Library:
    """Groups of related recordings, each with its chance of being drawn."""

    groups: list[list[np.ndarray]]
    chances: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> "Library":
        """Each subfolder is a group, drawn by the square root of its duration."""
        groups = defaultdict(list)
        for path in tqdm(list(media.find_media(folder)), f"Reading {folder.name}", disable=None, leave=False):
            if (sound := media.read_mono(path, RATE, end_s=_LONGEST_S)).any():
                groups[path.parent].append(_compact(sound))
        if not groups:
            raise InputError(f"{folder} holds no audio to train on; give a folder of sound files")
        chances = np.sqrt([sum(map(len, group)) for group in groups.values()])
        return cls(list(groups.values()), chances / chances.sum())

    @classmethod
    def of(cls, sounds: Iterable[np.ndarray]) -> "Library":
        """Unrelated sounds, drawn equally often."""
        groups = [[_compact(sound)] for sound in sounds]
        return cls(groups, np.full(len(groups), 1 / len(groups)))

    @classmethod
    def blend(cls, parts: Sequence[tuple["Library", float]]) -> "Library":
        chances = np.concatenate([library.chances * weight for library, weight in parts])
        return cls([group for library, _ in parts for group in library.groups], chances / chances.sum())

    def draw(self, rng: Rng, samples: int, *, gaps: bool = False) -> np.ndarray:
        """`samples` of one group: an excerpt, or several takes end to end, perhaps with `gaps` between."""
        group = self.groups[rng.choice(len(self.groups), p=self.chances)]
        group = group if gaps and rng.random() < 0.8 else [group[rng.integers(len(group))]]
        gap = rng.choice([0, 0, 0.2, 1]) * RATE * gaps
        out, filled = np.zeros(samples, np.float32), 0
        while filled < samples:
            take = group[rng.integers(len(group))]
            slack = len(take) - samples
            start = rng.integers(slack if slack > 0 else len(take) // 2 * (filled == 0) + 1)
            take = take[start : start + samples - filled]
            out[filled : filled + len(take)] = take
            filled += len(take) + int(gap * rng.exponential())
        return out / 32768


def _compact(sound: np.ndarray) -> np.ndarray:
    return np.rint(sound * (32767 / (np.abs(sound).max() + 1e-12))).astype(np.int16)
