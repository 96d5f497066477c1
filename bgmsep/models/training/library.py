"""The recordings that training draws from, decoded once into 16-bit files that are mapped into memory."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import ndimage
from tqdm import tqdm

from bgmsep import media
from bgmsep.errors import InputError
from bgmsep.support.files import atomic
from bgmsep.synthetic.sounds import Rng


class Take(NamedTuple):
    samples: np.ndarray  # (channels, samples); a second channel is the side, L − R, and the first the mid
    rate: int


class Storage(NamedTuple):
    """How much of each recording is kept."""

    longest_s: float
    highest_rate: int
    stereo: bool = False
    drop_pauses: bool = False


@dataclass(frozen=True)
class Library:
    """Groups of related recordings, each with its chance of being drawn."""

    groups: list[list[Take]]
    chances: np.ndarray

    @classmethod
    def read(cls, folder: Path, storage: Storage, cache: Path) -> "Library":
        """Each subfolder is a group, drawn by the square root of its duration. The last name may hold a `*`."""
        matches = sorted(folder.parent.glob(folder.name)) if "*" in folder.name else [folder]
        paths = [path for match in matches for path in media.find_media(match)]
        listing = [(path.relative_to(folder.parent).as_posix(), path.stat().st_size) for path in paths]
        library = cls.cached(cache, [listing, storage], _decoded(folder, paths, storage))
        if not library.groups:
            raise InputError(f"{folder} holds no audio to train on; give a folder of sound files")
        return library

    @classmethod
    def cached(cls, cache: Path, key: object, takes: Iterable[tuple[str, Take]]) -> "Library":
        """The (group, take) pairs that `key` stands for. They are read only if `cache` lacks them."""
        stem = cache / _hash(key)
        index, audio = stem.with_suffix(".json"), stem.with_suffix(".pcm")
        if not index.exists():
            rows = []
            with atomic(index) as index_draft, atomic(audio) as audio_draft, audio_draft.open("wb") as file:
                for group, (samples, rate) in takes:
                    rows.append((group, rate, file.tell() // 2, *samples.shape))
                    file.write(np.rint(samples * (32767 / np.abs(samples).max())).astype("<i2").tobytes())
                file.write(bytes(2))  # an empty file cannot be mapped
                index_draft.write_text(json.dumps(rows))
        flat, groups = np.asarray(np.memmap(audio, "<i2", "r")), defaultdict(list)
        for group, rate, start, channels, length in json.loads(index.read_text()):
            groups[group].append(Take(flat[start : start + channels * length].reshape(channels, length), rate))
        chances = np.sqrt([sum(take.samples.shape[1] / take.rate for take in group) for group in groups.values()])
        return cls(list(groups.values()), chances / chances.sum())

    @classmethod
    def blend(cls, parts: Sequence[tuple["Library", float]]) -> "Library":
        chances = np.concatenate([[], *(library.chances * weight for library, weight in parts)])
        return cls([group for library, _ in parts for group in library.groups], chances / chances.sum())

    def __bool__(self) -> bool:
        return bool(self.groups)

    @property
    def summary(self) -> str:
        """A hash of the takes' lengths and the groups' chances, to notice that a run's audio has changed."""
        lengths = [[take.samples.shape[1] // take.rate for take in group] for group in self.groups]
        return _hash([lengths, self.chances.round(4).tolist()])

    def choose(self, rng: Rng, *, related: int = 1) -> list[Take]:
        """A take, longer ones more often, and up to `related` − 1 more of its group that have its rate and channels."""
        group = self.groups[rng.choice(len(self.groups), p=self.chances)]
        takes = [group[number] for number in rng.integers(len(group), size=related + 3)]
        odds = np.sqrt([take.samples.shape[1] / take.rate for take in takes[:4]])
        first = takes[rng.choice(4, p=odds / odds.sum())]
        return [first, *(t for t in takes[4:] if (t.rate, len(t.samples)) == (first.rate, len(first.samples)))]


def join(rng: Rng, takes: list[Take], samples: int, gap_s: float = 0.0) -> np.ndarray:
    """Float32 (channels, samples): an excerpt of the first take, or takes end to end with gaps of about `gap_s`."""
    out, filled, (take, rate) = np.zeros((len(takes[0].samples), samples), np.float32), 0, takes[0]
    while filled < samples:
        slack = take.shape[1] - samples
        start = rng.integers(slack if slack > 0 else take.shape[1] // 2 * (filled == 0) + 1)
        take = take[:, start : start + samples - filled]
        out[:, filled : filled + take.shape[1]] = take
        filled += take.shape[1] + int(gap_s * rate * rng.exponential())
        take = takes[rng.integers(len(takes))].samples
    out *= 1 / 32768
    return out


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _decoded(folder: Path, paths: Sequence[Path], storage: Storage) -> Iterator[tuple[str, Take]]:
    for path in tqdm(paths, f"Reading {folder.name}", disable=None, leave=False):
        audio, rate = media.read(path, end_s=storage.longest_s)
        if not np.isfinite(audio).all():
            raise InputError(f"{path} holds NaN or infinite samples; repair or remove it")
        is_wide = storage.stereo and len(audio) == 2 and (audio[0] != audio[1]).any()
        audio = np.stack([audio[0] + audio[1], audio[0] - audio[1]]) if is_wide else audio.mean(0, keepdims=True)
        if rate > storage.highest_rate:
            audio, rate = soxr.resample(audio.T, rate, storage.highest_rate, "MQ").T, storage.highest_rate
        if storage.drop_pauses and audio.size:
            audio = _without_pauses(audio, rate)
        if audio.any():
            yield path.parent.relative_to(folder.parent).as_posix(), Take(audio, rate)


def _without_pauses(audio: np.ndarray, rate: int) -> np.ndarray:
    """Leave out whatever is over 0.25 s from any sound within 30 dB of the loudest."""
    block = rate // 20
    energy = np.add.reduceat(audio[0] ** 2, np.arange(0, audio.shape[1], block))
    is_near = ndimage.maximum_filter1d(energy, 11) > 1e-3 * energy.max()
    return audio[:, np.repeat(is_near, block)[: audio.shape[1]]]
