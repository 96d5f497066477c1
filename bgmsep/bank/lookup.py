"""Find where a batch of clips may lie in a sorted index of fingerprints, by letting their prints vote."""

import math
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import Array, arange_like, as_float, as_index, clip, namespace, pad
from bgmsep.backend.transfers import download
from bgmsep.bank.fingerprint import PITCH_BITS, PITCH_STEPS, SOUND_FRAMES, pack, unpack

SPEEDS = (0.77, 1.35)
MOST_HITS = 250_000  # for each clip; the commonest prints, which say least, are left out to keep to it
_FEWEST_VOTES = 3
_WINDOW = 6  # frames within which hits agree
_SHORTLIST, _WITNESSES = 384, 21  # each clip's best windows, and the hits of each, that the host looks at
_CLIP_BITS = 40  # a ballot is the clip, then the speed, then the place


class Lead(NamedTuple):
    """Where a clip may lie in the index."""

    frame: float  # heard at the clip's first sample
    anchor: int  # a frame of the index that matched, which tells the track
    speed: float
    votes: int


class _Hits(NamedTuple):
    """Prints of the clips that the index also has."""

    clip: Array
    frame: Array  # in the clip
    found: Array  # the frame in the index
    steps: Array  # of pitch, by which the clip is higher


def look_up(index: Array, prints: Array, middles: Array, most: int) -> list[list[Lead]]:
    """The places on which most of each clip's prints agree, best first. `middles` has each clip's middle frame."""
    xp, clips = namespace(prints), middles.shape[0]
    if (hits := _hits(index, prints)) is None:
        return [[] for _ in range(clips)]
    speeds = xp.exp(as_float(hits.steps) * (math.log(2) / PITCH_STEPS))
    place = hits.found + as_index(xp.floor((middles[hits.clip] - as_float(hits.frame)) * speeds))
    # Each hit votes in two overlapping ranges of speed, so that no cluster is split by an edge.
    base = (hits.clip << _CLIP_BITS) + place
    ballots = xp.concat([base + (((hits.steps + 256 + 4 * half >> 3) * 2 + half) << 32) for half in (0, 1)])
    order = xp.argsort(ballots, stable=False)
    ballots = ballots[order]
    # Few ballots have enough close behind them, and only those are counted.
    crowded = pad(ballots, 0, _FEWEST_VOTES - 1)[_FEWEST_VOTES - 1 :] - ballots
    (starts,) = xp.nonzero((crowded >= 0) & (crowded <= _WINDOW) & (ballots != pad(ballots, 1, 0)[:-1]))
    if not starts.shape[0]:
        return [[] for _ in range(clips)]
    votes = xp.searchsorted(ballots, ballots[starts] + _WINDOW, side="right") - starts

    owner, numbers = ballots[starts] >> _CLIP_BITS, arange_like(clips, starts)[:, None]
    ranked = xp.argsort((owner << _CLIP_BITS) - votes, stable=True)
    ranks = xp.searchsorted(owner, numbers[:, 0])[:, None] + arange_like(_SHORTLIST, starts)
    best = ranked[clip(ranks, 0, starts.shape[0] - 1)]  # (clips, _SHORTLIST)
    votes = votes[best] * as_index(owner[best] == numbers)
    spaced = (2 * arange_like(_WITNESSES, starts) + 1) * votes[..., None] // (2 * _WITNESSES)
    witnesses = order[starts[best][..., None] + spaced] % place.shape[0]
    shortlists = download([votes, place[witnesses[..., 0]], *(values[witnesses] for values in hits[1:])])
    return [_distinct_leads(most, *shortlist) for shortlist in zip(*shortlists, strict=True)]


def _hits(index: Array, prints: Array) -> _Hits | None:
    if not prints.shape[0] or not index.shape[0]:
        return None
    xp, (key, pitch, frame) = namespace(prints), unpack(prints)
    pitches = (clip(pitch - round(PITCH_STEPS * math.log2(speed)), 0, 2**PITCH_BITS - 1) for speed in SPEEDS[::-1])
    first, last = (xp.searchsorted(index, pack(key | bound, 0 * key)) for bound in pitches)
    owner, counts = frame // SOUND_FRAMES, last - first
    # From here on the prints are in order of clip, and within each the rarest come first.
    rarest = xp.argsort((owner << _CLIP_BITS) + counts, stable=True)
    owner, counts, first, pitch, frame = (values[rarest] for values in (owner, counts, first, pitch, frame))
    before = pad(xp.cumulative_sum(counts), 1, 0)
    counts = counts * as_index(before[1:] - before[xp.searchsorted(owner, owner)] <= MOST_HITS)
    ends = xp.cumulative_sum(counts)
    if (total := int(ends[-1])) < _FEWEST_VOTES:
        return None
    numbers = arange_like(total, ends)
    asked = xp.searchsorted(ends, numbers, side="right")
    _, found_pitch, found = unpack(index[numbers + (first + counts - ends)[asked]])
    return _Hits(owner[asked], (frame % SOUND_FRAMES)[asked], found, pitch[asked] - found_pitch)


def _distinct_leads(
    most: int, votes: np.ndarray, places: np.ndarray, frames: np.ndarray, found: np.ndarray, steps: np.ndarray
) -> list[Lead]:
    """The best windows of one clip's shortlist that are not in the same place."""
    leads: list[Lead] = []
    left = np.flatnonzero(votes)
    while len(left) and len(leads) < most:
        best, speed = left[0], float(np.exp2(steps[left[0]].mean() / PITCH_STEPS))
        origin = float(np.median(found[best] - speed * frames[best]))
        leads.append(Lead(origin, int(found[best, 0]), speed, int(votes[best])))
        left = left[np.abs(places[left] - places[best] - _WINDOW / 2) > 1.5 * _WINDOW]
    return leads
