"""Decide which parts of which known tracks play where in a clip."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bgmsep.bank.tracks import Candidate, Tracks
from bgmsep.dsp.lengths import UNPADDED
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.tracks.alignment import Aligner, Alignment

_SHARP = 9.0  # unrelated recordings reach about 5
_CHANCE = 0.06  # agreement, over a third of a second
_WEAK = 0.2
_ADDS = 1.0  # the agreement, summed over frames, that a further piece must bring
_FEWEST_FRAMES = 3
_MOST_PIECES, _MOST_RESCANS = 6, 3


class Piece(NamedTuple):
    found: Alignment
    frames: np.ndarray  # flags for where it may play


def choose_pieces(sketch: np.ndarray, leads: Sequence[tuple[Tracks, list[Candidate]]]) -> list[Piece]:
    """The alignments that between them explain a clip's sketch, given each set of tracks with its candidates."""
    aligner = Aligner(sketch)
    verified = [found for tracks, candidates in leads for found in _verify(aligner, tracks, candidates)]
    chosen = _cover([], verified)
    if not chosen:
        return []
    tried = np.zeros(len(chosen[0].agreement), bool)
    for _ in range(_MOST_RESCANS):
        covered = np.max([moving_mean(found.agreement, 1) for found in chosen], axis=0)
        frames = _longest_run((covered < max(_WEAK, 0.35 * covered.max())) & ~tried)
        if frames.stop - frames.start < _FEWEST_FRAMES:
            break
        tried[frames] = True
        if (found := aligner.rescan(chosen[0], frames)).sharpness > _SHARP:
            chosen = _cover(chosen, [found])
    curves = np.stack([_curve(found) for found in chosen])
    # A piece may be wherever it agrees at all, unless another is clearly better.
    faint = np.stack([moving_mean(found.agreement, 10) for found in chosen]) > _CHANCE / 2
    owned = (curves > curves.max(0) - _CHANCE) & UNPADDED.close(faint | (curves > _WEAK), 24)
    return [Piece(aligner.polish(found, own), own) for found, own in zip(chosen, owned, strict=True) if own.any()]


def _verify(aligner: Aligner, tracks: Tracks, candidates: list[Candidate]) -> list[Alignment]:
    """The fingerprint's candidates that the waveform confirms."""
    checked = [aligner.check(tracks, c) for c in candidates if c.votes >= candidates[0].votes / 12]
    if tracks.is_named and not any(found.sharpness > _SHARP for found in checked):
        checked = [aligner.scan(tracks, tracks.tracks[0])]
    return [found for found in checked if found.sharpness > _SHARP]


def _cover(chosen: list[Alignment], alignments: list[Alignment]) -> list[Alignment]:
    """`chosen`, then greedily those alignments that agree clearly better with some frames."""
    curves = [_curve(found) for found in alignments]
    while alignments and len(chosen) < _MOST_PIECES:
        covered = np.max([_curve(found) for found in chosen], axis=0).clip(0) if chosen else 0
        gains = [(curve - 1.15 * covered - _CHANCE).clip(0).sum() for curve in curves]
        if max(gains) < _ADDS:
            break
        chosen = [*chosen, alignments[np.argmax(gains)]]
    return chosen


def _curve(found: Alignment) -> np.ndarray:
    return moving_mean(found.agreement, 3)


def _longest_run(flags: np.ndarray) -> slice:
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return slice(*max(runs, key=lambda run: run[1] - run[0], default=(0, 0)))
