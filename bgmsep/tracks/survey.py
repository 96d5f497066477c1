"""What is kept of each file of a folder so that others can be matched with it: one pass, stored by its content."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bgmsep.bank import fingerprint
from bgmsep.bank.fingerprint import Density
from bgmsep.bank.tracks import excerpt
from bgmsep.dsp import bands
from bgmsep.dsp.smoothing import interpolate
from bgmsep.dsp.stft import Stft
from bgmsep.support.files import atomic
from bgmsep.tracks.cells import CENTRES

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

    def holds(self, name: str, parts: Iterable[str] = _PARTS) -> bool:
        """Whether all these parts are there, and whole."""
        try:
            return all(self.load(f"{name}.{part}").ndim for part in parts)
        except (OSError, ValueError, EOFError):
            return False

    def remove(self, name: str, parts: Iterable[str]) -> None:
        for part in parts:
            (self.folder / f"{name}.{part}.npy").unlink(missing_ok=True)

    def save(self, name: str, array: np.ndarray, like: Iterable[Path]) -> None:
        with atomic(self.folder / f"{name}.npy", like=like) as draft, draft.open("wb") as file:
            np.save(file, array)

    def load(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def at_8k(self, clip: Clip, part: str, start: int, samples: int) -> np.ndarray:
        """Some of the "mono" audio or of its blind "music"; zeros outside the file."""
        return excerpt(self.load(f"{clip.key}.{part}"), start, samples) / np.float32(32767)

    def kept(
        self, clip: Clip, start_s: float, speed: float, stft: Stft, rate: int, shape: tuple[int, ...]
    ) -> np.ndarray:
        """The `kept_share` (bands, frames) of a spectrum (bins, frames) of the clip, from `start_s` at this speed."""
        stored, own = self.load(f"{clip.key}.kept"), Stft.for_rate(clip.sample_rate)
        step = speed * stft.hop_samples / rate / (own.hop_samples / clip.sample_rate)  # in frames
        position = start_s * clip.sample_rate / own.hop_samples + step * np.arange(shape[1])
        bins = np.rint(CENTRES[bands.BAND_EDGES[1:] <= shape[0]] / step)
        position = position.clip(0, len(stored) - 1)
        near = stored[(first := int(position[0])) : int(position[-1]) + 2].T
        near = near[np.searchsorted(bands.BAND_EDGES[1:-1], bins, side="right")] / np.float32(255)
        return interpolate(near, (position - first).astype(np.float32))


def kept_share(audio: np.ndarray, foreground: np.ndarray, stft: Stft) -> np.ndarray:
    """The foreground's share of each band's magnitude, as uint8 (frames, BANDS), from two mono sounds (1, samples)."""
    hop, frames, shares = stft.hop_samples, stft.frame_count(audio.shape[1]), []
    for first in range(0, frames, _BLOCK_FRAMES):
        parts = (excerpt(sound[0], (first - 1) * hop, (_BLOCK_FRAMES + 1) * hop) for sound in (audio, foreground))
        whole, kept = (bands.pool(np.abs(stft.forward(part)[:, 1:-1]) ** 2).T for part in parts)
        shares.append(np.rint(255 * np.sqrt(kept / (whole + 1e-30)).clip(0, 1)).astype(np.uint8))
    return np.concatenate(shares)[:frames]
