"""Find where a batch of clips may lie in a sorted index of fingerprints, by a Hough transform over time and speed."""

import math
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, arange_like, as_float, as_index, clip, namespace, pad
from bgmsep.backend.transfers import download
from bgmsep.bank.fingerprint import PITCH_BITS, PITCH_STEPS, SOUND_FRAMES, pack, unpack

SPEEDS = (0.77, 1.35)
MOST_HITS = 250_000  # for each clip; the commonest fingerprints, which say least, are left out to keep to it
_FEWEST_VOTES, _MOST_CANDIDATES = 3, 8
_WINDOW = 6  # frames within which hits agree
_SHORTLIST, _SAMPLED_HITS = 384, 21  # each clip's best windows, and the hits of each, sent to the host
_CLIP_BITS = 40  # a vote packs the clip, then the speed, then the place


class IndexCandidate(NamedTuple):
    """Where a clip may lie in the index."""

    frame: float  # of the index, at the clip's first sample
    anchor: int  # a frame of the index that matched, which tells the track
    speed: float
    votes: int


class _Hits(NamedTuple):
    """Fingerprints of the clips that the index also has."""

    clip: Array
    frame: Array  # in the clip
    found: Array  # the frame in the index
    steps: Array  # of pitch, by which the clip is higher


def look_up(
    index: Array, fingerprints: Array, middles: Array, most: int = _MOST_CANDIDATES, most_hits: int = MOST_HITS
) -> list[list[IndexCandidate]]:
    """Where most of each clip's fingerprints agree, best first. `middles` has each clip's middle frame."""
    xp, clips = namespace(fingerprints), middles.shape[0]
    if (hits := _hits(index, fingerprints, most_hits)) is None:
        return [[] for _ in range(clips)]
    speeds = xp.exp(as_float(hits.steps) * (math.log(2) / PITCH_STEPS))
    place = hits.found + as_index(xp.floor((middles[hits.clip] - as_float(hits.frame)) * speeds))
    # Each hit votes in two overlapping ranges of speed, so that no cluster is split by an edge.
    base = (hits.clip << _CLIP_BITS) + place
    votes = xp.concat([base + (((hits.steps + 256 + 4 * half >> 3) * 2 + half) << 32) for half in (0, 1)])
    order = xp.argsort(votes, stable=False)
    votes = votes[order]
    # Count only the windows that hold enough votes, which are few.
    crowded = pad(votes, 0, _FEWEST_VOTES - 1)[_FEWEST_VOTES - 1 :] - votes
    (starts,) = xp.nonzero((crowded >= 0) & (crowded <= _WINDOW) & (votes != pad(votes, 1, 0)[:-1]))
    if not starts.shape[0]:
        return [[] for _ in range(clips)]
    counts = xp.searchsorted(votes, votes[starts] + _WINDOW, side="right") - starts

    clip_of, numbers = votes[starts] >> _CLIP_BITS, arange_like(clips, starts)[:, None]
    ranked = xp.argsort((clip_of << _CLIP_BITS) - counts, stable=True)
    ranks = xp.searchsorted(clip_of, numbers[:, 0])[:, None] + arange_like(_SHORTLIST, starts)
    best = ranked[clip(ranks, 0, starts.shape[0] - 1)]  # (clips, _SHORTLIST)
    counts = counts[best] * as_index(clip_of[best] == numbers)
    spaced = (2 * arange_like(_SAMPLED_HITS, starts) + 1) * counts[..., None] // (2 * _SAMPLED_HITS)
    sampled = order[starts[best][..., None] + spaced] % place.shape[0]
    shortlists = download([counts, place[sampled[..., 0]], *(values[sampled] for values in hits[1:])])
    return [_distinct(most, *shortlist) for shortlist in zip(*shortlists, strict=True)]


def _hits(index: Array, fingerprints: Array, most_hits: int) -> _Hits | None:
    if not fingerprints.shape[0] or not index.shape[0]:
        return None
    xp, (key, pitch, frame) = namespace(fingerprints), unpack(fingerprints)
    pitches = (clip(pitch - round(PITCH_STEPS * math.log2(speed)), 0, 2**PITCH_BITS - 1) for speed in SPEEDS[::-1])
    first, last = (xp.searchsorted(index, pack(key | bound, 0 * key)) for bound in pitches)
    clip_of, counts = frame // SOUND_FRAMES, last - first
    # From here on the fingerprints are in order of clip, and within each the rarest come first.
    rarest = xp.argsort((clip_of << _CLIP_BITS) + counts, stable=True)
    clip_of, counts, first, pitch, frame = (values[rarest] for values in (clip_of, counts, first, pitch, frame))
    before = pad(xp.cumulative_sum(counts), 1, 0)
    counts = counts * as_index(before[1:] - before[xp.searchsorted(clip_of, clip_of)] <= most_hits)
    ends = xp.cumulative_sum(counts)
    if (total := int(ends[-1])) < _FEWEST_VOTES:
        return None
    numbers = arange_like(total, ends)
    query = xp.searchsorted(ends, numbers, side="right")
    _, found_pitch, found = unpack(index[numbers + (first + counts - ends)[query]])
    return _Hits(clip_of[query], (frame % SOUND_FRAMES)[query], found, pitch[query] - found_pitch)


def _distinct(
    most: int, counts: np.ndarray, places: np.ndarray, frames: np.ndarray, found: np.ndarray, steps: np.ndarray
) -> list[IndexCandidate]:
    """The best windows of one clip's shortlist that are not in the same place."""
    candidates: list[IndexCandidate] = []
    remaining = np.flatnonzero(counts)
    while len(remaining) and len(candidates) < most:
        best, speed = remaining[0], float(np.exp2(steps[remaining[0]].mean() / PITCH_STEPS))
        origin = float(np.median(found[best] - speed * frames[best]))
        candidates.append(IndexCandidate(origin, int(found[best, 0]), speed, int(counts[best])))
        remaining = remaining[np.abs(places[remaining] - places[best] - _WINDOW / 2) > 1.5 * _WINDOW]
    return candidates
