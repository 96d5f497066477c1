"""Find the known tracks in a batch of clips, and lay them out on the clips' timeline.

Fingerprints are looked up on the device. Checking a candidate reads the bank's file, so the host does that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import soxr

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.transfers import to_numpy
from bgmsep.bank import fingerprint
from bgmsep.bank.fingerprint import MONO_RATE, step_to_8k
from bgmsep.bank.tracks import Candidate, Tracks
from bgmsep.dsp.channels import downmix
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.dsp.stft import Stft
from bgmsep.support.findings import TrackMatch
from bgmsep.support.threads import map_on_cores
from bgmsep.tracks import alignment
from bgmsep.tracks.alignment import SHARP, Aligner, Alignment

_CHANCE = 0.06  # the agreement that chance reaches, over a third of a second
_WEAK = 0.2
_LEAST_GAIN = 1.0  # the agreement, summed over frames, that a further piece must bring
_FEWEST_FRAMES = 3
_MOST_PIECES, _MOST_RESCANS = 6, 3
_REVERBERANT = 0.002  # an alignment's ripple
_TAIL_S = 0.5  # of reverberation, after a track ends
_SAME_SPEED = 1.5e-6
_RESAMPLER_MARGIN = 256
_SLACK_FRAMES = 12  # a piece may play this far beyond where its phase agrees


class Piece(NamedTuple):
    found: Alignment
    frames: np.ndarray  # flags for where it may play


@dataclass(frozen=True)
class Layers:
    """Layer n holds the n-th piece of every clip, or silence for a clip that has fewer."""

    pieces: Sequence[Sequence[Piece]]  # by clip
    lengths: Sequence[int]
    sample_rate: int
    shape: tuple[int, int, int]  # of the batch's audio

    @property
    def count(self) -> int:
        return max(map(len, self.pieces))

    @property
    def stft(self) -> Stft:
        return Stft.for_rate(self.sample_rate)

    def read(self, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """The tracks (clips, inputs, samples), and a 1 in the frames (clips, frames) where each may play."""
        (clips, channels, samples), hop_s = self.shape, self.stft.hop_samples / self.sample_rate
        present = {clip: pieces[layer] for clip, pieces in enumerate(self.pieces) if layer < len(pieces)}
        inputs = min(channels, max(piece.found.track.channels for piece in present.values()))
        tracks = np.zeros((clips, inputs, samples), np.float32)
        allowed = np.zeros((clips, self.stft.frame_count(samples)), np.float32)

        def fill(clip: int) -> None:
            (found, frames), length = present[clip], self.lengths[clip]
            aligned = _aligned_track(found, self.sample_rate, channels, length)
            tracks[clip, : len(aligned), :length] = aligned
            times_s = np.arange(self.stft.frame_count(length)) * hop_s
            nearest = np.rint(times_s / alignment.FRAME_S).astype(int)
            in_track_s, tail_s = found.offset_s + times_s * found.speed, _TAIL_S * (found.ripple > _REVERBERANT)
            exists = (in_track_s > -2 * hop_s) & (in_track_s < found.track.duration_s + tail_s + 2 * hop_s)
            allowed[clip, : len(nearest)] = UNPADDED.dilate(frames, _SLACK_FRAMES).take(nearest, mode="clip") & exists

        map_on_cores(fill, list(present))
        return tracks, allowed

    def in_a_room(self, layer: int) -> list[int]:
        """The clips, of one or two channels, whose piece in this layer is reverberant."""
        ripples = [pieces[layer].found.ripple if layer < len(pieces) else 0 for pieces in self.pieces]
        return [clip for clip, ripple in enumerate(ripples) if ripple > _REVERBERANT and self.shape[1] <= 2]

    def read_with_past(self, layer: int, clip: int, past_s: float) -> np.ndarray:
        """One clip's track (inputs, samples), from `past_s` before the clip starts."""
        found, past = self.pieces[clip][layer].found, round(past_s * self.sample_rate)
        earlier = replace(found, offset_s=found.offset_s - past / self.sample_rate * found.speed)
        aligned = _aligned_track(earlier, self.sample_rate, self.shape[1], past + self.lengths[clip])
        return np.pad(aligned, ((0, 0), (0, past + self.lengths[clip] - aligned.shape[1])))

    def matches(self, active: np.ndarray) -> list[tuple[TrackMatch, ...]]:
        """Each clip's, given the frames (layers, clips, frames) in which its pieces are `active`."""
        return [
            tuple(
                self._match(piece.found, np.flatnonzero(row), length)
                for piece, row in zip(pieces, rows, strict=False)
                if row.any()
            )
            for pieces, rows, length in zip(self.pieces, active.swapaxes(0, 1), self.lengths, strict=True)
        ]

    def _match(self, found: Alignment, frames: np.ndarray, length: int) -> TrackMatch:
        first_s, last_s = (int(frames[end]) * self.stft.hop_samples / self.sample_rate for end in (0, -1))
        start_s, end_s = max(first_s, -found.offset_s / found.speed), min(last_s, length / self.sample_rate)
        offset_s = found.offset_s + start_s * found.speed
        start_s, end_s, offset_s = (round(time_s, 5) for time_s in (start_s, end_s, offset_s))
        return TrackMatch(found.track.name, start_s, end_s, offset_s, round(found.speed, 6))


def locate(
    audio: Array, samples: Lengths, lengths: Sequence[int], sample_rate: int, sources: Sequence[Tracks]
) -> Layers:
    """`audio` is (clips, channels, samples); `samples` and `lengths` give each clip's valid length."""
    xp, step = namespace(audio), step_to_8k(sample_rate)
    mono_8k = fingerprint.to_mono_8k(audio, sample_rate)
    mono_8k = samples.in_steps_of(float(step)).zero_padding(mono_8k)
    middles = xp.broadcast_to(samples.count(audio)[:, 0, 0] / (2 * sample_rate * fingerprint.FRAME_S), (len(lengths),))
    fingerprints = fingerprint.fingerprint(mono_8k, fingerprint.CLIP)
    candidates, on_host = [tracks.find(fingerprints, middles) for tracks in sources], to_numpy(mono_8k)

    def choose(clip: int) -> list[Piece]:
        by_source = [(tracks, found[clip]) for tracks, found in zip(sources, candidates, strict=True)]
        return _choose_pieces(on_host[clip, : math.ceil(lengths[clip] / step)], by_source)

    return Layers(map_on_cores(choose, range(len(lengths))), lengths, sample_rate, audio.shape)


def _choose_pieces(mono_8k: np.ndarray, sources: Sequence[tuple[Tracks, list[Candidate]]]) -> list[Piece]:
    """The alignments that between them explain an 8 kHz clip, given each set of tracks with its candidates."""
    aligner = Aligner(mono_8k)
    verified = [found for tracks, candidates in sources for found in _verify(aligner, tracks, candidates)]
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
        found = aligner.rescan(chosen[0], frames)
        # In a room the phase agrees unevenly, and the same alignment is found again.
        is_repeat = chosen[0].ripple > _REVERBERANT and abs(found.offset_s - chosen[0].offset_s) < alignment.FRAME_S
        if found.sharpness > SHARP and not is_repeat:
            chosen = _cover(chosen, [found])
    curves = np.stack([_curve(found) for found in chosen])
    # A piece may be wherever it agrees at all, unless another is clearly better.
    faint = np.stack([moving_mean(found.agreement, 10) for found in chosen]) > _CHANCE / 2
    active = (curves > curves.max(0) - _CHANCE) & UNPADDED.close(faint | (curves > _WEAK), 24)
    return [Piece(aligner.refine(found, row), row) for found, row in zip(chosen, active, strict=True) if row.any()]


def _verify(aligner: Aligner, tracks: Tracks, candidates: list[Candidate]) -> list[Alignment]:
    """The fingerprint's candidates that the waveform confirms."""
    checked = [aligner.check(tracks, c) for c in candidates if c.votes >= candidates[0].votes / 12]
    if tracks.is_named and not any(found.sharpness > SHARP for found in checked):
        checked = [aligner.scan(tracks, tracks.tracks[0])]
    return [found for found in checked if found.sharpness > SHARP]


def _cover(chosen: list[Alignment], alignments: list[Alignment]) -> list[Alignment]:
    """`chosen`, then greedily those alignments that agree clearly better with some frames."""
    curves = [_curve(found) for found in alignments]
    while alignments and len(chosen) < _MOST_PIECES:
        covered = np.max([_curve(found) for found in chosen], axis=0).clip(0) if chosen else 0
        gains = [(curve - 1.15 * covered - _CHANCE).clip(0).sum() for curve in curves]
        if max(gains) < _LEAST_GAIN:
            break
        chosen = [*chosen, alignments[np.argmax(gains)]]
    return chosen


def _curve(found: Alignment) -> np.ndarray:
    return moving_mean(found.agreement, 3)


def _longest_run(flags: np.ndarray) -> slice:
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return slice(*max(runs, key=lambda run: run[1] - run[0], default=(0, 0)))


def _aligned_track(found: Alignment, sample_rate: int, channels: int, samples: int) -> np.ndarray:
    """The track on the clip's timeline: its mid channel and, if both are stereo, its side channel."""
    track, speed = found.track, 1 if abs(found.speed - 1) < _SAME_SPEED else found.speed
    step = float(speed * step_to_8k(track.sample_rate) / step_to_8k(sample_rate))
    margin = 0 if step == 1 else _RESAMPLER_MARGIN
    start = round(found.offset_s * MONO_RATE * step_to_8k(track.sample_rate) - margin * step)
    audio = found.tracks.audio(track, start, int((samples + 2 * margin) * step))
    is_mono = 1 in (channels, track.channels)
    inputs = downmix(audio)[None] if is_mono else np.stack([audio[0] + audio[1], audio[0] - audio[1]])
    if step != 1:
        resampled = [soxr.resample(row, sample_rate * step, sample_rate) for row in inputs]
        inputs = np.stack([row[margin : margin + samples] for row in resampled])
    return inputs / (np.abs(inputs).max() + 1e-20)
