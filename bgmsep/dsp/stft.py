"""An exactly invertible short-time Fourier transform, with its window set in seconds."""

import math
from dataclasses import dataclass

import numpy as np

from bgmsep.backend.arrays import Array, namespace, pad, zeros
from bgmsep.backend.transfers import constant
from bgmsep.dsp import fourier
from bgmsep.errors import InputError

WINDOW_S = 4096 / 44100


def fast_length(target: float) -> int:
    """The whole number nearest to `target` with no prime factor above 7."""

    def is_fast(n: int) -> bool:
        return n > 0 and 210 ** n.bit_length() % n == 0

    below, above = math.floor(target), math.ceil(target)
    while not (is_fast(below) or is_fast(above)):
        below, above = below - 1, above + 1
    return min(filter(is_fast, (below, above)), key=lambda n: abs(n - target))


@constant
def _window(samples: int, scale: float) -> np.ndarray:
    return (scale * np.sin(np.arange(samples) * (np.pi / samples))).astype(np.float32)


@dataclass(frozen=True)
class Stft:
    """Root-Hann frames, each `overlap` hops long; frame `t` is centred on sample `t * hop_samples`.

    The transform is orthonormal per frame: librosa's values divided by `sqrt(window_samples)`.

    >>> stft, audio = bgmsep.Stft(hop_samples=256, overlap=4), np.ones((2, 8000), np.float32)
    >>> spectrum = stft.forward(audio)
    >>> spectrum.shape, np.allclose(stft.inverse(spectrum, 8000), audio, atol=1e-5)
    ((2, 513, 33), True)
    """

    hop_samples: int
    overlap: int = 2

    def __post_init__(self) -> None:
        if self.hop_samples < 1 or self.overlap < 2 or self.overlap % 2:
            raise InputError(f"{self} cannot be inverted; use a hop of 1 or more and an even overlap")

    @classmethod
    def for_rate(cls, sample_rate: float, *, window_s: float = WINDOW_S, overlap: int = 2) -> "Stft":
        """A window of about `window_s`, so that a bin means the same frequency at every `sample_rate`.

        >>> bgmsep.Stft.for_rate(44100)
        Stft(hop_samples=2048, overlap=2)
        """
        return cls(fast_length(window_s * sample_rate / overlap), overlap)

    @property
    def window_samples(self) -> int:
        return self.hop_samples * self.overlap

    @property
    def bins(self) -> int:
        return self.window_samples // 2 + 1

    def frame_count(self, samples: int) -> int:
        return -(-samples // self.hop_samples) + 1

    def forward(self, audio: Array) -> Array:
        """Real (..., samples) to complex (..., bins, frames). Each frame is contiguous in memory."""
        xp = namespace(audio)
        hop, frames = self.hop_samples, self.frame_count(audio.shape[-1])
        hops, half = frames + self.overlap - 1, self.window_samples // 2
        padded = pad(audio, half, hops * hop - half - audio.shape[-1])
        blocks = xp.reshape(padded, (*audio.shape[:-1], hops, hop))
        framed = xp.concat([blocks[..., i : i + frames, :] for i in range(self.overlap)], axis=-1)
        framed *= self._scaled_window(audio)
        return fourier.forward(framed).mT

    def inverse(self, spectrum: Array, samples: int) -> Array:
        """Complex (..., bins, frames) to real (..., samples), by weighted overlap-add."""
        xp = namespace(spectrum)
        hop, frames, half = self.hop_samples, spectrum.shape[-1], self.window_samples // 2
        framed = fourier.inverse(spectrum.mT, self.window_samples)
        framed *= self._scaled_window(framed)
        audio = self._overlap_add(framed)[..., half : half + samples]
        if self.overlap == 2:  # the squared windows sum to one everywhere
            return audio
        weights = xp.broadcast_to(_window(framed, self.window_samples, 1.0) ** 2, (frames, hop * self.overlap))
        return audio / self._overlap_add(weights)[half : half + samples]

    def _scaled_window(self, beside: Array) -> Array:
        return _window(beside, self.window_samples, fourier.missing_scale(beside, self.window_samples))

    def _overlap_add(self, framed: Array) -> Array:
        hop, frames = self.hop_samples, framed.shape[-2]
        blocks = zeros((*framed.shape[:-2], frames + self.overlap - 1, hop), framed)
        for i in range(self.overlap):
            blocks[..., i : i + frames, :] += framed[..., i * hop : (i + 1) * hop]
        return namespace(framed).reshape(blocks, (*framed.shape[:-2], blocks.shape[-2] * hop))
