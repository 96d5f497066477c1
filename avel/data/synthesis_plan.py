"""Decide what each synthetic clip holds, in the proportions of AVE-PM's label files."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from avel.data.class_folders import by_split, source_of
from avel.data.dataset import SECONDS, SHARES, SPLITS, stable_hash
from bgmsep import InputError
from bgmsep.support import Span

# From the label files.
_MUSICAL = 0.39  # of the clips
_WITH_MUSIC, _MUSICAL_WITH_MUSIC = 0.54, 0.26
_FILLS_CLIP = 0.61
_SHORTER_S = (1.0, 4.4, 6.7, 8.4, 9.9)  # the other events' lengths, by quartile
_AT_AN_END = 0.37  # of those start with the clip, and as many end with it
# Assumed, since the label files say nothing of the music itself.
_TRENDING = 0.5  # of the clips with music
LEVELS_DB = (-10, 20)  # of the event over the music

_CLASSES_PER_FIGURE = 3  # so that a drawn figure narrows the class down, and no more

Usable = Callable[[Path], bool]


class Material(NamedTuple):
    """What clips are made from."""

    events: Path
    music: Path
    instruments: Path | None = None  # classes whose event is itself music
    songs: Path | None = None  # sung music
    levels_db: tuple[int, int] = LEVELS_DB


class Music(NamedTuple):
    track: Path
    level_db: int
    is_sung: bool
    is_trend: bool


@dataclass(frozen=True)
class Plan:
    split: str
    label: str
    is_musical: bool
    figure: int
    recording: Path
    source: str
    event: Span
    music: Music | None = None


class _Classes:
    """A folder's classes. They share figures only with each other, as instruments look alike."""

    def __init__(self, folder: Path, *, is_musical: bool, first_figure: int = 0) -> None:
        self.folder, self.is_musical, self.recordings = folder, is_musical, by_split(folder)
        labels = sorted(self.recordings["train"])
        count = max(len(labels) // _CLASSES_PER_FIGURE, 1)
        self.figures = {label: first_figure + number % count for number, label in enumerate(labels)}

    def plans(self, split: str, count: int, usable: Usable, rng: np.random.Generator) -> Iterator[Plan]:
        """The classes take turns, as do each one's recordings."""
        pools = {label: self.recordings[split][label] for label in self.figures}
        turns = {label: itertools.cycle(filter(usable, own)) for label, own in pools.items() if any(map(usable, own))}
        if not turns:
            raise _too_few(self.folder, split)
        for label in itertools.islice(itertools.cycle(turns), count):
            path = next(turns[label])
            yield Plan(
                split, label, self.is_musical, self.figures[label], path, source_of(path, self.folder), _event(rng)
            )


class _Tracks:
    """Half of the test split's tracks are trends, which every split hears. Any other track stays in its split."""

    def __init__(self, folder: Path, usable: Usable, *, is_sung: bool) -> None:
        self.usable, self.is_sung = usable, is_sung
        found = by_split(folder, by_class=False)
        self.own = {split: sorted(found[split][""], key=lambda path: stable_hash(path.name)) for split in SPLITS}
        for split, tracks in self.own.items():
            if not any(map(usable, tracks)):
                raise _too_few(folder, split)
        held_out = list(filter(usable, self.own["test"]))
        self.trends, self.own["test"] = held_out[::2], held_out[1::2] or held_out

    def music(self, split: str, levels_db: tuple[int, int], rng: np.random.Generator) -> Iterator[Music]:
        others = itertools.cycle(filter(self.usable, self.own[split]))
        popularity = 1 / np.arange(1, len(self.trends) + 1)  # Zipf's law
        while True:
            is_trend, level_db = rng.random() < _TRENDING, int(rng.integers(*levels_db, endpoint=True))
            trend = self.trends[rng.choice(len(popularity), p=popularity / popularity.sum())]
            yield Music(trend if is_trend else next(others), level_db, self.is_sung, is_trend)


def plan_clips(material: Material, count: int, usable: Usable, rng: np.random.Generator) -> list[Plan]:
    """`usable` is asked about a file before it is used."""
    events = _Classes(material.events, is_musical=False)
    if len(events.figures) < 2:
        raise InputError(f"{material.events} has under two classes; give a subfolder of sounds or videos for each")
    kinds = [(events, 1.0, _WITH_MUSIC)]  # each with its share of the clips, and the share of those with music
    if material.instruments:
        musical = _Classes(material.instruments, is_musical=True, first_figure=max(events.figures.values()) + 1)
        if both := events.figures.keys() & musical.figures.keys():
            raise InputError(f"the class {min(both)!r} is among both the events and the instruments; remove one")
        rest = (_WITH_MUSIC - _MUSICAL * _MUSICAL_WITH_MUSIC) / (1 - _MUSICAL)
        kinds = [(events, 1 - _MUSICAL, rest), (musical, _MUSICAL, _MUSICAL_WITH_MUSIC)]
    libraries = [_Tracks(material.music, usable, is_sung=False)]
    if material.songs:
        libraries.append(_Tracks(material.songs, usable, is_sung=True))

    plans = []
    for split, size in zip(SPLITS, _portions(count, SHARES), strict=True):
        music = itertools.cycle([library.music(split, material.levels_db, rng) for library in libraries])
        for (classes, _, with_music), own in zip(kinds, _portions(size, [kind[1] for kind in kinds]), strict=True):
            drawn = list(classes.plans(split, own, usable, rng))
            for index in rng.permutation(own)[: round(with_music * own)]:
                drawn[index] = replace(drawn[index], music=next(next(music)))
            plans += drawn
    return plans


def _portions(count: int, shares: Sequence[float]) -> list[int]:
    return np.diff(np.rint(np.cumsum([0, *shares]) * count)).astype(int).tolist()


def _event(rng: np.random.Generator) -> Span:
    if rng.random() < _FILLS_CLIP:
        return 0.0, float(SECONDS)
    length = float(np.interp(rng.random(), np.linspace(0, 1, len(_SHORTER_S)), _SHORTER_S))
    place = float(np.interp(rng.random(), [_AT_AN_END, 1 - _AT_AN_END], [0, 1]))
    onset = place * (SECONDS - length)
    return round(onset, 2), round(onset + length, 2)


def _too_few(folder: Path, split: str) -> InputError:
    return InputError(f"{folder} has nothing for the {split} split; give at least three files with sound to divide")
