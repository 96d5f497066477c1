"""Event templates: the typical spectra of a class of sound, found by clustering its frames."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, namespace, power
from bgmsep.dsp import bands
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.dsp.stft import Stft

RATE = 44100  # bands mean the same frequencies at every rate, so templates made at one serve all
MOST_TEMPLATES = 24
LONGEST_SOUND_S = 600  # that is read of each recording
_POOL = 4000  # frames held before they are clustered, so that memory stays flat
_QUIET = 0.01  # frames this far below a recording's loudest, in power, are not the event


class Cluster(NamedTuple):
    spectra: np.ndarray  # (n, BANDS) band magnitudes, each summing to 1
    weights: np.ndarray  # (n,) how many recordings each stands for


def describe(sound: np.ndarray) -> Cluster:
    """The loud frames of a mono recording, weighing 1 together."""
    spectrum = Stft.for_rate(RATE).forward(sound / (np.abs(sound).max(initial=0) + 1e-30))
    return loud_frames(bands.pool(power(spectrum)).T)


def loud_frames(band_power: np.ndarray) -> Cluster:
    """The same from (frames, BANDS) powers."""
    energy = band_power.sum(1)
    loud = energy > _QUIET * energy.max()
    spectra, weights = np.sqrt(band_power[loud]), np.sqrt(energy[loud])
    return Cluster(spectra / spectra.sum(1, keepdims=True), weights / weights.sum())


def summarise(clusters: Iterable[Cluster], count: int = MOST_TEMPLATES) -> Cluster:
    """At most `count` templates that stand for all these frames or templates."""
    pool = Cluster(np.zeros((0, bands.BANDS), np.float32), np.zeros(0, np.float32))
    for cluster in clusters:
        pool = Cluster(*map(np.concatenate, zip(pool, cluster, strict=True)))
        if len(pool.weights) > _POOL:
            pool = _k_means(pool, 8 * count)
    return _k_means(pool, count)


def transposed(spectra: np.ndarray, semitones: float) -> np.ndarray:
    """Templates (n, BANDS) at another pitch."""
    below = np.pad(np.cumsum(np.square(spectra, dtype=float), axis=1), ((0, 0), (1, 0)))  # the power under each edge
    edges = (bands.BAND_EDGES - 0.5) / 2 ** (semitones / 12) + 0.5
    moved = np.sqrt(np.diff([np.interp(edges, bands.BAND_EDGES, row) for row in below]).clip(1e-12))
    return (moved / moved.sum(1, keepdims=True)).astype(np.float32)


def partials(magnitudes: Array) -> Array:
    """The fine structure of spectra (..., BANDS): their compressed values less their envelope."""
    compressed = namespace(magnitudes).sqrt(magnitudes)
    return compressed - moving_mean(compressed, 7)


def _k_means(pool: Cluster, count: int) -> Cluster:
    """Weighted k-means under the Hellinger distance, with a seeded k-means++ start."""
    if len(pool.weights) <= count:
        return pool
    rng, points, weights = np.random.default_rng(0), np.sqrt(pool.spectra), pool.weights.astype(np.float64)
    distance = np.ones(len(points))
    chosen: list[int] = []
    while len(chosen) < count and (odds := weights * distance * (distance > 1e-3)).any():
        chosen.append(rng.choice(len(points), p=odds / odds.sum()))
        distance = np.minimum(distance, 1 - points @ points[chosen[-1]])
    spectra = pool.spectra[chosen]
    for _ in range(12):
        members = ((points @ np.sqrt(spectra).T).argmax(1) == np.arange(len(spectra))[:, None]) * pool.weights
        members = members[members.any(1)]
        spectra = members @ pool.spectra / members.sum(1, keepdims=True)
    return Cluster(spectra, members.sum(1))
