"""Fingerprints that survive noise, equalisation and a change of speed, for a batch of sounds on any device.

A fingerprint is three spectral peaks. Resampling multiplies every frequency by the speed and divides
every duration by it, so the key holds invariants: two frequency ratios, one time ratio, and
the cycles of the first peak that fit before the last. The first peak's own frequency then gives
the speed. (Triplets of peaks as in Six and Leman's Panako, 2014.)
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import HUGE, Array, arange_like, as_float, as_index, clip, namespace, pad
from bgmsep.backend.transfers import constant
from bgmsep.dsp.channels import downmix
from bgmsep.dsp.resampling import resample
from bgmsep.dsp.stft import Stft

MONO_RATE = 8000  # of the mono copy that finding and aligning work on
_STFT = Stft(192, overlap=4)
FRAME_S = _STFT.hop_samples / MONO_RATE

# A fingerprint is 64 bits: key, then the first peak's pitch, then its frame.
PITCH_BITS, FRAME_BITS = 11, 30
PITCH_STEPS = 320  # to the octave
MOST_FRAMES = 1 << FRAME_BITS
SOUND_FRAMES = 1024  # sound n of a batch starts at n times this; far more than a chunk has
_LOWEST_BIN, _HIGHEST_BIN = 6, 360


class Density(NamedTuple):
    peaks_per_s: int
    partners: int  # the strongest peaks after each one, taken two at a time
    reach_frames: tuple[int, int]


# A clip's own sounds crowd out the track's peaks, so it is fingerprinted more densely.
TRACK = Density(9, 4, (5, 56))
CLIP = Density(26, 12, (4, 66))


def step_to_8k(sample_rate: int) -> Fraction:
    """Input samples for each one at 8 kHz: exact at every usual rate, and within 0.2% at any."""
    return Fraction(sample_rate, MONO_RATE).limit_denominator(320)


def to_mono_8k(audio: Array, sample_rate: int) -> Array:
    """(..., channels, samples) to mono (..., samples) at MONO_RATE."""
    return resample(downmix(audio), step_to_8k(sample_rate))


def fingerprint(mono_8k: Array, density: Density) -> Array:
    """Sorted uint64 fingerprints of 8 kHz audio (sounds, samples). Only a lone sound may be longer than a chunk."""
    xp, (soonest, latest) = namespace(mono_8k), density.reach_frames
    frame, pitch, strength = _peaks(mono_8k, density.peaks_per_s)
    peaks = frame.shape[0]
    if not peaks:
        return xp.astype(frame, xp.uint64)
    most_ahead = int(density.peaks_per_s * latest * FRAME_S * 1.5)
    ahead = arange_like(peaks, frame)[:, None] + arange_like(most_ahead, frame)[1:]
    inside, ahead = ahead < peaks, ahead % peaks
    delay = frame[ahead] - frame[:, None]
    inside &= (delay >= soonest) & (delay <= latest) & (xp.abs(pitch[ahead] - pitch[:, None]) < 2.6)
    best = xp.argsort(HUGE * as_float(~inside) - strength[ahead], axis=1, stable=True)[:, : density.partners]
    partner, usable = (xp.take_along_axis(values, best, axis=1) for values in (ahead, inside))
    left, right = (_pairs(frame, density.partners)[side, :] for side in (0, 1))
    first, pair = xp.nonzero(xp.take(usable, left, axis=1) & xp.take(usable, right, axis=1))
    one, other = partner[first, left[pair]], partner[first, right[pair]]
    # Ordered by pitch, not time: the notes of a chord would swap places by chance.
    low = xp.where(pitch[one] < pitch[other], one, other)
    high = one + other - low
    low_delay, high_delay = as_float(frame[low] - frame[first]), as_float(frame[high] - frame[first])
    fields = (
        (12 * (pitch[low] - pitch[first]) + 32, 6),  # in semitones, so that notes fall mid-step
        (12 * (pitch[high] - pitch[first]) + 32, 6),
        (14 * low_delay / (low_delay + high_delay), 4),
        (8 * (pitch[first] + xp.log2(low_delay + high_delay)), 7),
        (PITCH_STEPS * pitch[first], PITCH_BITS),
    )
    head = xp.zeros_like(first)
    for values, bits in fields:
        head = head << bits | as_index(clip(xp.round(values), 0, 2**bits - 1))
    return xp.sort(pack(head, frame[first]), stable=False)


def pack(head: Array, frame: Array) -> Array:
    """Fingerprints from their key and pitch together, and their frame."""
    xp = namespace(head)
    return xp.astype(head, xp.uint64) << FRAME_BITS | xp.astype(frame, xp.uint64)


def unpack(fingerprints: Array) -> tuple[Array, Array, Array]:
    """Key (in its place above the pitch), pitch and frame, as int64."""
    head = as_index(fingerprints >> FRAME_BITS)
    return head >> PITCH_BITS << PITCH_BITS, head & 2**PITCH_BITS - 1, as_index(fingerprints & MOST_FRAMES - 1)


@constant
def _pairs(partners: int) -> np.ndarray:
    return np.array(np.triu_indices(partners, 1), np.int64)


def _peaks(mono_8k: Array, per_second: int) -> tuple[Array, Array, Array]:
    """The strongest local maxima of each second, in time order: frame, pitch in octaves, and strength."""
    xp = namespace(mono_8k)
    magnitude = xp.abs(_STFT.forward(mono_8k).mT)  # (sounds, frames, bins)
    floor = 1e-4 * xp.max(magnitude, axis=(1, 2), keepdims=True) + 1e-30
    is_peak = (magnitude == _sliding_max(_sliding_max(magnitude, 5).mT, 3).mT) & (magnitude > floor)
    sound, frame, bin_ = xp.nonzero(is_peak[..., _LOWEST_BIN:_HIGHEST_BIN])
    bin_ = bin_ + _LOWEST_BIN
    if not bin_.shape[0]:
        return frame, as_float(frame), as_float(frame)
    near = clip(bin_[:, None] + arange_like(25, bin_) - 12, 1, _STFT.bins)
    level = xp.log(magnitude[sound[:, None], frame[:, None], near] + floor[:, 0, 0][sound][:, None])
    below, here, above = level[:, 11], level[:, 12], level[:, 13]
    strength = here - 0.6 * xp.mean(level[:, ::2], axis=1) + 0.15 * xp.log(as_float(bin_))
    exact_bin = as_float(bin_) + 0.5 * (below - above) / (below - 2 * here + above - 1e-6)

    second = sound * SOUND_FRAMES + frame * _STFT.hop_samples // MONO_RATE
    order = xp.argsort(1000 * xp.astype(second, xp.float64) - xp.astype(strength, xp.float64), stable=True)
    kept = xp.sort(order[arange_like(order.shape[0], order) - xp.searchsorted(second, second) < per_second])
    return (sound * SOUND_FRAMES + frame)[kept], xp.log2(exact_bin[kept] / (_LOWEST_BIN - 1)), strength[kept]


def _sliding_max(values: Array, reach: int) -> Array:
    """Of non-negative values along the last axis but one, by doubling the window."""
    values, width = pad(values, reach, reach, axis=-2), 1
    while width <= 2 * reach:
        step = min(width, 2 * reach + 1 - width)
        values, width = namespace(values).maximum(values[..., :-step, :], values[..., step:, :]), width + step
    return values
