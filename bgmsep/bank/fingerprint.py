"""Fingerprints that survive noise, equalisation and a change of speed.

A print is three spectral peaks. Resampling multiplies every frequency by the speed and divides
every duration by it, so the key holds only what stays: two frequency ratios, one time ratio, and
the cycles of the first peak that fit before the last. The first peak's own frequency then gives
the speed. (Triplets of peaks as in Six and Leman's Panako, 2014.)
"""

from typing import NamedTuple

import numpy as np
import soxr

from bgmsep.dsp.stft import Stft

SKETCH_RATE = 8000  # of the mono copy that finding and aligning work on
_STFT = Stft(192, overlap=4)
FRAME_S = _STFT.hop_samples / SKETCH_RATE
SPEEDS = (0.77, 1.35)

# A print is 64 bits: key, then the first peak's pitch, then its frame.
_PITCH_BITS, _FRAME_BITS = 11, 30
_PITCH_STEPS = 320  # to the octave
_LOWEST_BIN, _HIGHEST_BIN = 6, 360
MOST_FRAMES = 1 << _FRAME_BITS
_MOST_HITS = 250_000  # in one lookup; the commonest prints, which say least, are left out to keep to it
_FEWEST_VOTES = 3


class Density(NamedTuple):
    peaks_per_s: int
    partners: int  # the strongest peaks after each one, taken two at a time
    reach_frames: tuple[int, int]


# A clip's own sounds crowd out the track's peaks, so it is printed more densely.
TRACK = Density(9, 4, (5, 56))
CLIP = Density(26, 12, (4, 66))


class Lead(NamedTuple):
    """Where a clip may lie in the index."""

    frame: float  # heard at the clip's first sample
    anchor: int  # a frame of the index that matched, which tells the track
    speed: float
    votes: int


def sketch(mono: np.ndarray, sample_rate: float) -> np.ndarray:
    return soxr.resample(np.ascontiguousarray(mono, np.float32), sample_rate, SKETCH_RATE, "MQ")


def fingerprint(sound: np.ndarray, density: Density) -> np.ndarray:
    """The prints of a sketch, as sorted uint64."""
    frame, pitch, strength = _peaks(sound, density.peaks_per_s)
    soonest, latest = density.reach_frames
    ahead = np.arange(len(frame))[:, None] + np.arange(1, int(density.peaks_per_s * latest * FRAME_S * 1.5))
    inside = ahead < len(frame)
    ahead = ahead * inside
    wait = frame[ahead] - frame[:, None]
    inside &= (wait >= soonest) & (wait <= latest) & (np.abs(pitch[ahead] - pitch[:, None]) < 2.6)
    best = np.argsort(np.where(inside, -strength[ahead], np.inf), axis=1, kind="stable")[:, : density.partners]
    partner, usable = np.take_along_axis(ahead, best, 1), np.take_along_axis(inside, best, 1)
    left, right = np.triu_indices(density.partners, 1)
    first, pair = np.nonzero(usable[:, left] & usable[:, right])
    one, other = partner[first, left[pair]], partner[first, right[pair]]
    # Ordered by pitch, not time: the notes of a chord would swap places by chance.
    low, high = np.where(pitch[one] < pitch[other], [one, other], [other, one])
    low_wait, high_wait = frame[low] - frame[first], frame[high] - frame[first]
    fields = (
        (12 * (pitch[low] - pitch[first]) + 32, 6),  # in semitones, so that notes fall mid-step
        (12 * (pitch[high] - pitch[first]) + 32, 6),
        (14 * low_wait / (low_wait + high_wait), 4),
        (8 * (pitch[first] + np.log2(low_wait + high_wait)), 7),
        (_PITCH_STEPS * pitch[first], _PITCH_BITS),
        (frame[first], _FRAME_BITS),
    )
    prints = np.zeros(len(first), np.uint64)
    for values, bits in fields:
        prints = prints << bits | np.rint(values).clip(0, 2**bits - 1).astype(np.uint64)
    return np.sort(prints)


def _peaks(sound: np.ndarray, per_second: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The strongest local maxima of each second, in time order: frame, pitch in octaves, and strength."""
    magnitude = np.abs(_STFT.forward(sound).T)
    level = np.log(magnitude + (1e-4 * magnitude.max(initial=0) + 1e-30))
    is_peak = level == _sliding_max(_sliding_max(level, 5).T, 3).T
    is_peak &= magnitude > 1e-4 * magnitude.max(initial=0)
    frame, bin_ = np.nonzero(is_peak[:, _LOWEST_BIN:_HIGHEST_BIN])
    bin_ += _LOWEST_BIN
    around = level[frame[:, None], (bin_[:, None] + np.arange(-12, 13, 2)).clip(1)].mean(1)
    strength = level[frame, bin_] - 0.6 * around + 0.15 * np.log(bin_)
    second = (frame * FRAME_S).astype(int)
    order = np.lexsort((-strength, second))
    kept = np.sort(order[np.arange(len(order)) - np.searchsorted(second, second[order]) < per_second])
    frame, bin_ = frame[kept], bin_[kept]
    below, here, above = (level[frame, bin_ + step] for step in (-1, 0, 1))
    exact_bin = bin_ + 0.5 * (below - above) / (below - 2 * here + above - 1e-6)
    return frame, np.log2(exact_bin / (_LOWEST_BIN - 1)), strength[kept]


def _sliding_max(values: np.ndarray, reach: int) -> np.ndarray:
    """Along the first axis, by doubling the window."""
    values, width = np.pad(values, ((reach, reach), (0, 0)), "edge"), 1
    while width <= 2 * reach:
        step = min(width, 2 * reach + 1 - width)
        values, width = np.maximum(values[:-step], values[step:]), width + step
    return values


def look_up(index: np.ndarray, prints: np.ndarray, most: int) -> list[Lead]:
    """The places in a sorted `index` on which most of a clip's `prints` agree, best first."""
    pitch, frame = _pitch_and_frame(prints)
    key = prints >> (_PITCH_BITS + _FRAME_BITS) << _PITCH_BITS
    bounds = (np.rint(pitch - _PITCH_STEPS * np.log2(speed)).clip(0, 2**_PITCH_BITS - 1) for speed in SPEEDS[::-1])
    first, last = (np.searchsorted(index, (key | bound.astype(np.uint64)) << _FRAME_BITS) for bound in bounds)
    counts = last - first
    rarest = np.argsort(counts, kind="stable")
    counts[rarest[np.cumsum(counts[rarest]) > _MOST_HITS]] = 0
    asked = np.repeat(np.arange(len(prints)), counts)
    if len(asked) < _FEWEST_VOTES:
        return []
    found_pitch, found_frame = _pitch_and_frame(
        index[np.arange(len(asked)) + (first + counts - np.cumsum(counts))[asked]]
    )
    steps, frame, middle = pitch[asked] - found_pitch, frame[asked], frame.max() / 2
    place = (found_frame + (middle - frame) * np.exp2(steps / _PITCH_STEPS)).astype(np.int64)
    # Each hit votes in two overlapping ranges of speed, so that no cluster is split by an edge.
    ballots = np.concatenate([((steps + 256 + shift) // 8 * 2 + shift // 4 << 32) + place for shift in (0, 4)])
    order = np.argsort(ballots)
    votes = np.searchsorted(ballots[order], ballots[order] + 6, side="right") - np.arange(len(order))
    starts = np.flatnonzero(votes >= _FEWEST_VOTES)
    leads: list[Lead] = []
    while len(starts) and len(leads) < most:
        start = starts[votes[starts].argmax()]
        hits = order[start : start + votes[start]] % len(asked)
        speed = float(np.exp2(np.mean(steps[hits]) / _PITCH_STEPS))
        origin = float(np.median(found_frame[hits] - speed * frame[hits]))
        leads.append(Lead(origin, int(found_frame[hits[0]]), speed, len(hits)))
        starts = starts[np.abs(place[order[starts] % len(asked)] - place[hits[0]] - 3) > 9]
    return leads


def _pitch_and_frame(prints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (prints >> _FRAME_BITS & 2**_PITCH_BITS - 1).astype(np.int64), (prints & MOST_FRAMES - 1).astype(np.int64)
