"""Spectra for the joint estimate: (bins, frames) on the host, in whole bands, with each bin contiguous in memory.

In that layout, pooling and spreading take a tenth of the time that `dsp.bands` needs.
"""

from functools import cache

import numpy as np

from bgmsep.dsp.bands import BAND_EDGES, BAND_WIDTHS, BANDS
from bgmsep.dsp.stft import Stft

TINY = np.float32(1e-20)
CENTRES = (BAND_EDGES[:-1] + BAND_EDGES[1:] - 1) / 2  # of the bands, in bins


def analyse(sound: np.ndarray, stft: Stft) -> np.ndarray:
    """(samples,) to (bins, frames), up to 22 kHz."""
    bins = BAND_EDGES[min(int(np.searchsorted(BAND_EDGES, stft.bins)), BANDS)]
    spectrum = np.zeros((bins, stft.frame_count(len(sound))), np.complex64)
    spectrum[: stft.bins] = stft.forward(sound)[:bins]
    return spectrum


def synthesise(spectrum: np.ndarray, stft: Stft, samples: int) -> np.ndarray:
    frames = np.zeros((spectrum.shape[1], stft.bins), np.complex64)
    frames[:, : len(spectrum)] = spectrum[: stft.bins].T
    return stft.inverse(frames.T, samples)


def pool(cells: np.ndarray) -> np.ndarray:
    """The mean of each band: (bins, frames) to (bands, frames)."""
    means = []
    for start, count, width in _runs(len(cells)):
        run = cells[start : start + count * width].reshape(count, width, -1)
        means.append(run.sum(1) * np.float32(1 / width) if width > 1 else run[:, 0])
    return np.concatenate(means)


def spread(values: np.ndarray) -> np.ndarray:
    """(bands, ...) to (bins, ...)."""
    return np.repeat(values, BAND_WIDTHS[: len(values)], axis=0)


def over_bands(values: np.ndarray, least: int = 1) -> np.ndarray:
    """Sums of (bands,) over about a quarter of an octave, and at most 700 Hz, as equalisation is smooth."""
    return _neighbourhoods(len(values), least) @ values


def over_frames(values: np.ndarray, reach: int) -> np.ndarray:
    """The mean of the values within `reach` of each along the last axis, for any number of frames."""
    steps = np.arange(values.shape[-1])
    low, high = np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, len(steps))
    sums = np.cumulative_sum(values, axis=-1, dtype=np.float64, include_initial=True)
    return ((sums[..., high] - sums[..., low]) / (high - low)).astype(np.float32)


def energy(band_power: np.ndarray) -> np.ndarray:
    """Of each frame, from the mean power (bands, frames) of the bands' bins."""
    return BAND_WIDTHS[: len(band_power)].astype(np.float32) @ band_power


@cache
def _runs(bins: int) -> list[tuple[int, int, int]]:
    """The first bin, the bands and their width, for each run of equal bands."""
    widths, firsts, counts = np.unique(BAND_WIDTHS[BAND_EDGES[1:] <= bins], return_index=True, return_counts=True)
    return list(zip(BAND_EDGES[firsts].tolist(), counts.tolist(), widths.tolist(), strict=True))


@cache
def _neighbourhoods(bands: int, least: int) -> np.ndarray:
    centres = CENTRES[:bands]
    is_near = np.abs(centres[:, None] - centres) <= np.minimum(least + centres // 12, 32)[:, None]
    return (is_near * BAND_WIDTHS[:bands]).astype(np.float32)
