"""Clips, classes and per-second labels."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bgmsep.support import Span

SECONDS = 10
SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
}
SHARES = (0.7, 0.1, 0.2)


@dataclass(frozen=True)
class Clip:
    name: str
    split: str
    label: int  # the class count itself for a clip that is all background
    event: Span | None
    source: str  # the video or recording that it was cut from
    has_music: bool | None = None
    video: Path | None = None
    start_s: float = 0.0  # in `video`
    is_cut: bool = False  # whether `video` is a longer source

    @property
    def event_in_video(self) -> Span:
        """The event on `video`'s timeline; without boundaries, the whole clip."""
        onset, offset = self.event or (0, SECONDS)
        return self.start_s + onset, self.start_s + offset


@dataclass(frozen=True)
class Dataset:
    classes: list[str]
    clips: list[Clip]
    musical: frozenset[int] = frozenset()

    @property
    def background(self) -> int:
        """Background has an id of its own, after every class."""
        return len(self.classes)

    @property
    def is_scored_by_second(self) -> bool:
        """Otherwise no held-out clip has boundaries, and only each clip's class can be scored."""
        return any(clip.event for clip in self.clips if clip.split != "train")

    @property
    def notes(self) -> list[str]:
        by_class = "with no boundaries, a clip counts as right if its class is the one predicted for most seconds"
        return [] if self.is_scored_by_second else [by_class]

    def split(self, name: str) -> list[Clip]:
        return [clip for clip in self.clips if clip.split == name]

    def segment_labels(self, clips: Sequence[Clip]) -> np.ndarray:
        """(clips, SECONDS): second t has the class if round(onset) <= t < round(offset), halves to even."""
        labels = np.full((len(clips), SECONDS), self.background)
        for row, clip in zip(labels, clips, strict=True):
            if clip.event:
                row[round(clip.event[0]) : round(clip.event[1])] = clip.label
        return labels

    def only(self, clips: Sequence[Clip]) -> "Dataset":
        """These clips, with their classes renumbered in order of appearance."""
        ids = {label: number for number, label in enumerate(dict.fromkeys(clip.label for clip in clips))}
        return Dataset(
            [self.classes[label] for label in ids],
            [replace(clip, label=ids[clip.label]) for clip in clips],
            frozenset(ids[label] for label in self.musical if label in ids),
        )


def stable_hash(name: str) -> bytes:
    """A sort key that shuffles names, the same way whichever others are there."""
    return hashlib.sha256(name.encode(errors="replace")).digest()


def divide(sources: Iterable[str], splits: Sequence[str] = SPLITS) -> dict[str, str]:
    """Share sources among `splits` at 7:1:2, by the hash of their names. None is left empty that need not be."""
    ranked = sorted(set(sources), key=stable_hash)
    total, assigned = sum(SHARES[SPLITS.index(split)] for split in splits), {}
    count = len(ranked)
    for split in reversed(splits[1:]):
        wanted = min(max(round(count * SHARES[SPLITS.index(split)] / total), 1), len(ranked) - 1)
        for _ in range(wanted):
            assigned[ranked.pop()] = split
    return assigned | dict.fromkeys(ranked, splits[0])
