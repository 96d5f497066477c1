"""Piece together the track of a group of clips, for a bank."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from bgmsep.dsp.stft import Stft
from bgmsep.pipeline.shared_tracks import Blind, shared_music
from bgmsep.tracks import joint
from bgmsep.tracks.grouping import Sharing
from bgmsep.tracks.partners import Link
from bgmsep.tracks.sharing import aligned, find_common, to_mid_side, to_waveform
from bgmsep.tracks.survey import Surveys

FEWEST_CLIPS = 3  # where two clips disagree, nothing says whose event it is
_SHORTEST_S = 3.0
_FEWEST_FRAMES = 10  # that a further stretch must add, and by which it must overlap
_DUCKED = 0.25  # of the usual gain; below it the track is too faint to restore
_JOINS = 0.3  # the phase agreement from which an overlap is the same music


class LearnedTrack(NamedTuple):
    audio: np.ndarray  # (channels, samples)
    sample_rate: int
    clips: list[Path]


def learn_track(blind: Blind, surveys: Surveys, group: Sequence[Sharing]) -> Iterator[LearnedTrack]:
    """Each unbroken part of the group's track that FEWEST_CLIPS clips hold.

    Stretches are taken greedily, by how much they add. Each is equalised like what it overlaps, and fills the rest.
    """
    rate, channels = (max(getattr(s.stretch.clip, size) for s in group) for size in ("sample_rate", "channels"))
    stft = Stft.for_rate(rate)
    hop_s = stft.hop_samples / rate
    remaining = dict(enumerate(_promised(sharing, hop_s) for sharing in group))
    frames = 3 + int(max(s.offset_s + (s.stretch.end_s - s.stretch.start_s) * s.speed for s in group) / hop_s)
    track = np.zeros((channels, frames, stft.bins), np.complex64)
    part_of, tried = np.zeros(frames, int), np.zeros(frames, bool)  # 0 where the track is unknown
    sources: dict[int, set[Path]] = {}

    def worth(number: int) -> tuple[bool, int, int]:
        promised, sharing = remaining[number], group[number]
        overlaps = int(np.count_nonzero(part_of[promised])) >= _FEWEST_FRAMES
        return overlaps, sharing.stretch.clip.channels, int(np.count_nonzero(~tried[promised])) * len(sharing.links)

    while remaining := {n: own for n, own in remaining.items() if np.count_nonzero(~tried[own]) >= _FEWEST_FRAMES}:
        sharing = group[best := max(remaining, key=worth)]
        tried[remaining.pop(best)] = True
        first, piece, is_known = _piece(blind, surveys, sharing, rate)
        there, parts = track[: len(piece), first : first + len(is_known)], part_of[first : first + len(is_known)]
        piece, is_known = piece[:, : len(parts)], is_known[: len(parts)]
        part, both = len(sources) + 1, is_known & (parts > 0)
        if both.sum() >= _FEWEST_FRAMES:
            both &= parts == (joined := int(np.bincount(parts[both]).argmax()))
            if joint.agreement(piece[0, both, joint.TELLING], there[0, both, joint.TELLING]).mean() > _JOINS:
                part, piece = joined, piece * joint.response_between(piece[0, both], there[0, both])
        new = is_known & (parts == 0)
        there[:, new], parts[new] = piece[:, new], part
        sources.setdefault(part, set()).update([sharing.stretch.clip.path, *(link.clip.path for link in sharing.links)])

    edges = np.flatnonzero(np.diff(part_of, prepend=0, append=0))
    for start, end in pairwise(edges.tolist()):
        if part_of[start] and (end - start) * hop_s >= _SHORTEST_S:
            audio = to_waveform(track[:, start:end], stft, (end - start - 1) * stft.hop_samples)
            yield LearnedTrack(audio, rate, sorted(sources[part_of[start]]))


def _promised(sharing: Sharing, hop_s: float) -> np.ndarray:
    """The frames of the track that the stretch should give."""
    times_s = np.arange(0, sharing.stretch.end_s - sharing.stretch.start_s, hop_s / sharing.speed)
    partners = sum((times_s >= link.heard_s[0]) & (times_s <= link.heard_s[1]) for link in sharing.links)
    return int(sharing.offset_s / hop_s) + np.flatnonzero(partners >= FEWEST_CLIPS - 1)


def _piece(blind: Blind, surveys: Surveys, sharing: Sharing, rate: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The stretch's music on the track's timeline: its first frame, its mid and side spectra, and the known frames."""
    stretch, own_rate = sharing.stretch, sharing.stretch.clip.sample_rate
    own, stft = Stft.for_rate(own_rate), Stft.for_rate(rate)
    samples = round((stretch.end_s - stretch.start_s) * own_rate)
    audio = aligned(Link(stretch.clip, stretch.start_s, 1.0), own_rate, samples)
    common = find_common(surveys, stretch, audio, own_rate, sharing.links)
    music, is_known, is_spared = shared_music(blind, common, own_rate, samples)
    # What was spared has been through a mask, and would cancel worse than a mask does.
    is_known &= (common.partners >= FEWEST_CLIPS - 1) & ~is_spared
    if is_known[0].any():
        is_known &= common.gain > _DUCKED * np.median(common.gain[0, is_known[0]])
    sound = to_waveform(music * (is_known / np.maximum(common.gain, 1e-6))[..., None], own, samples)
    if own_rate != rate * sharing.speed:
        sound = soxr.resample(sound.T, own_rate, rate * sharing.speed).T
    first, lead = divmod(round(sharing.offset_s * rate), stft.hop_samples)
    piece = stft.forward(np.pad(to_mid_side(sound), [(0, 0), (lead, 0)])).mT
    times_s = (np.arange(piece.shape[1]) * stft.hop_samples - lead) / rate / sharing.speed
    # A frame is known only if its whole window is.
    flags = np.interp(times_s * own_rate / own.hop_samples, np.arange(is_known.shape[1]), is_known[0], 0, 0)
    return first, piece, joint.over_frames(flags, 1) > 0.999
