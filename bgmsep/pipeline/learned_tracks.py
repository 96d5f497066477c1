"""Piece together the track of a group of clips, for a bank."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from bgmsep.backend.arrays import power
from bgmsep.dsp.stft import Stft
from bgmsep.pipeline.common_music import judge
from bgmsep.pipeline.separator import Separator
from bgmsep.tracks.cells import analyse, energy, over_frames, spread, synthesise
from bgmsep.tracks.joint import response_between
from bgmsep.tracks.sharing import Common, from_mid_side
from bgmsep.tracks.survey import Surveys
from bgmsep.tracks.teams import Team

FEWEST_CLIPS = 3  # where two clips disagree, nothing says whose event it is
_SHORTEST_S = 3.0
_FEWEST_FRAMES = 10  # that a further team must add, and by which it must overlap
_MOST_SPARED, _SPARED_REACH = 0.1, 6  # of the power, within these frames on each side
_JOINS = 0.3  # the share of its power that the track so far must explain in an overlap


class LearnedTrack(NamedTuple):
    audio: np.ndarray  # (channels, samples)
    sample_rate: int
    clips: list[Path]


def learn_track(surveys: Surveys, teams: Sequence[Team], blind: Separator) -> Iterator[LearnedTrack]:
    """Each unbroken part of the teams' track that FEWEST_CLIPS clips hold.

    Teams are taken greedily, by how much they add. Each is equalised like what it overlaps, and fills the rest.
    """
    clips = [seat.clip for team in teams for seat in team.seats]
    rate, channels = max(clip.sample_rate for clip in clips), max(clip.channels for clip in clips)
    stft = Stft.for_rate(rate)
    hop_s = stft.hop_samples / rate
    remaining = dict(enumerate(_promised(team, hop_s) for team in teams))
    frames = 3 + int(max(team.place.at(team.duration_s) for team in teams) / hop_s)
    track = np.zeros((channels, len(analyse(np.zeros(1, np.float32), stft)), frames), np.complex64)
    part_of, tried = np.zeros(frames, int), np.zeros(frames, bool)  # 0 where the track is unknown
    sources: dict[int, set[Path]] = {}

    def worth(number: int) -> tuple[bool, int, int]:
        promised, seats = remaining[number], teams[number].seats
        overlaps = int(np.count_nonzero(part_of[promised])) >= _FEWEST_FRAMES
        return overlaps, seats[0].clip.channels, int(np.count_nonzero(~tried[promised])) * len(seats)

    while remaining := {n: own for n, own in remaining.items() if np.count_nonzero(~tried[own]) >= _FEWEST_FRAMES}:
        team = teams[best := max(remaining, key=worth)]
        tried[remaining.pop(best)] = True
        first, piece, is_known = _piece(surveys, team, blind, rate)
        there, parts = track[: len(piece), :, first : first + len(is_known)], part_of[first : first + len(is_known)]
        piece, is_known = piece[..., : len(parts)], is_known[: len(parts)]
        part, both = len(sources) + 1, is_known & (parts > 0)
        if both.sum() >= _FEWEST_FRAMES:
            both &= parts == (joined := int(np.bincount(parts[both]).argmax()))
            equalised = piece * spread(response_between(piece[0][:, both], there[0][:, both]))[:, None]
            if power(equalised[0] - there[0])[:, both].sum() < (1 - _JOINS) * power(there[0][:, both]).sum():
                part, piece = joined, equalised
        new = is_known & (parts == 0)
        there[..., new], parts[new] = piece[..., new], part
        sources.setdefault(part, set()).update(seat.clip.path for seat in team.seats)

    edges = np.flatnonzero(np.diff(part_of, prepend=0, append=0))
    for start, end in pairwise(edges.tolist()):
        if part_of[start] and (end - start) * hop_s >= _SHORTEST_S:
            sounds = [
                synthesise(channel[:, start:end], stft, (end - start - 1) * stft.hop_samples) for channel in track
            ]
            yield LearnedTrack(from_mid_side(np.stack(sounds)), rate, sorted(sources[part_of[start]]))


def _promised(team: Team, hop_s: float) -> np.ndarray:
    """The frames of the track that the team should give."""
    times_s = np.arange(0, team.duration_s, hop_s / team.place.speed)
    in_files_s = [(seat.offset_s + times_s * seat.speed, seat.clip.duration_s) for seat in team.seats]
    depth = sum((at_s >= 0) & (at_s <= end_s) for at_s, end_s in in_files_s)
    return int(max(team.place.start_s, 0) / hop_s) + np.flatnonzero(depth >= FEWEST_CLIPS)


def _piece(surveys: Surveys, team: Team, blind: Separator, rate: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The team's music on the track's timeline: its first frame, its mid and side spectra, and the known frames."""
    common, stft = Common(surveys, team), Stft.for_rate(rate)
    verdict, mid = judge(common, blind), common.channels[0]
    # What is spared is not for a bank, and with it masked out the rest would cancel worse than a mask does.
    spared, whole = (over_frames(energy(verdict.power * share), _SPARED_REACH) for share in (verdict.spared**2, 1))
    is_known = verdict.has_music & (mid.depth >= FEWEST_CLIPS) & (spared <= _MOST_SPARED * whole)
    sounds = []
    for number, channel in enumerate(common.channels):
        seat, model = next(iter(channel.models.items()))  # the track has its level and equalisation
        equalisation = spread(model.response[:, None] * (1 - verdict.spared)) * common.readings[seat].scales[number]
        spectrum = channel.joint.track * equalisation * (is_known & (channel.depth >= FEWEST_CLIPS))
        sounds.append(synthesise(spectrum, common.stft, common.samples))
    sound, speed = np.stack(sounds), team.place.speed
    if common.rate != rate * speed:
        sound = soxr.resample(sound.T, common.rate, rate * speed).T
    first, lead = divmod(round(max(team.place.start_s, 0) * rate), stft.hop_samples)
    piece = np.stack([analyse(np.pad(channel, (lead, 0)), stft) for channel in sound])
    times_s = (np.arange(piece.shape[-1]) * stft.hop_samples - lead) / rate / speed
    # A frame is known only if its whole window is.
    flags = np.interp(times_s * common.rate / common.stft.hop_samples, np.arange(len(is_known)), is_known, 0, 0)
    return first, piece, over_frames(flags, 1) > 0.999
