"""What is kept of each file of a folder so that others can be matched with it: one pass, stored by its content."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.bank import fingerprint
from bgmsep.bank.fingerprint import Density
from bgmsep.dsp import bands
from bgmsep.dsp.stft import Stft
from bgmsep.support.files import atomic

_INDEXED = Density(14, 6, (5, 56))  # denser than a bank's, as both sides of a match are under events
_BLOCK_FRAMES = 256
_PARTS = ("mono", "music", "kept", "prints")


class Clip(NamedTuple):
    """A surveyed file."""

    path: Path
    key: str  # names its survey; equal for files of equal content
    sample_rate: int
    channels: int
    samples: int

    @property
    def duration_s(self) -> float:
        return self.samples / self.sample_rate


@dataclass(frozen=True)
class Surveys:
    """A folder of surveys. They are mapped, not loaded, so memory does not grow with their number."""

    folder: Path

    def write(self, clip: Clip, mono: np.ndarray, music: np.ndarray, kept: np.ndarray) -> None:
        """Store the audio and its blind music at 8 kHz, the `kept_share`, and the music's fingerprints."""
        scale = 32767 / max(float(np.abs(mono).max(initial=0)), float(np.abs(music).max(initial=0)), 1e-30)
        prints = fingerprint.fingerprint(music[None], _INDEXED) if music.any() else np.zeros(0, np.uint64)
        arrays = (*(np.rint(sound * scale).astype(np.int16) for sound in (mono, music)), kept, prints)
        for part, array in zip(_PARTS, arrays, strict=True):
            self.save(f"{clip.key}.{part}", array, [clip.path])

    def is_whole(self, key: str) -> bool:
        try:
            return all(self.load(f"{key}.{part}").ndim for part in _PARTS)
        except (OSError, ValueError, EOFError):
            return False

    def save(self, name: str, array: np.ndarray, like: Iterable[Path]) -> None:
        with atomic(self.folder / f"{name}.npy", like=like) as draft, draft.open("wb") as file:
            np.save(file, array)

    def load(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def at_8k(self, clip: Clip, part: str, start: int, samples: int) -> np.ndarray:
        """Some of the "mono" audio or of its blind "music"; zeros outside the file."""
        return excerpt(self.load(f"{clip.key}.{part}"), start, samples) / np.float32(32767)

    def kept(self, clip: Clip, times_s: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """The share of the magnitude (times, frequencies) that blind separation kept."""
        stored, stft = self.load(f"{clip.key}.kept"), Stft.for_rate(clip.sample_rate)
        position = (times_s * clip.sample_rate / stft.hop_samples).clip(0, len(stored) - 1)
        below, fraction = position.astype(int), (position % 1).astype(np.float32)[:, None]
        rows = stored[below] * (1 - fraction) + stored[np.minimum(below + 1, len(stored) - 1)] * fraction
        bins = np.rint(frequencies_hz * stft.window_samples / clip.sample_rate)
        return rows[:, np.searchsorted(bands.BAND_EDGES[1:-1], bins, side="right")] / np.float32(255)


def kept_share(audio: np.ndarray, foreground: np.ndarray, stft: Stft) -> np.ndarray:
    """The foreground's share of each band's magnitude, as uint8 (frames, BANDS), from two mono sounds (1, samples)."""
    hop, frames, shares = stft.hop_samples, stft.frame_count(audio.shape[1]), []
    for first in range(0, frames, _BLOCK_FRAMES):
        parts = (excerpt(sound[0], (first - 1) * hop, (_BLOCK_FRAMES + 1) * hop) for sound in (audio, foreground))
        whole, kept = (bands.pool(np.abs(stft.forward(part)[:, 1:-1]) ** 2).T for part in parts)
        shares.append(np.rint(255 * np.sqrt(kept / (whole + 1e-30)).clip(0, 1)).astype(np.uint8))
    return np.concatenate(shares)[:frames]


def excerpt(audio: np.ndarray, start: int, samples: int) -> np.ndarray:
    """Part of (..., samples) as float32, with zeros outside it."""
    out = np.zeros((*audio.shape[:-1], samples), np.float32)
    part = audio[..., max(start, 0) : max(start + samples, 0)]
    out[..., max(-start, 0) : max(-start, 0) + part.shape[-1]] = part
    return out
