"""Find the known tracks in a batch of clips, and lay them out on the clips' timeline.

Fingerprints are looked up on the device. Checking a lead reads the bank's file, so the host does that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.transfers import to_numpy
from bgmsep.bank import fingerprint
from bgmsep.bank.fingerprint import SKETCH_RATE, sketch_step
from bgmsep.bank.tracks import Tracks
from bgmsep.dsp.channels import downmix
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.stft import Stft
from bgmsep.support.findings import TrackMatch
from bgmsep.support.threads import map_on_cores
from bgmsep.tracks import alignment
from bgmsep.tracks.alignment import Alignment
from bgmsep.tracks.pieces import Piece, choose_pieces

_SAME_SPEED = 1.5e-6
_RESAMPLER_MARGIN = 256
_SLACK_FRAMES = 12  # a piece may play this far beyond where it was heard to agree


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
        present = {clip: own[layer] for clip, own in enumerate(self.pieces) if layer < len(own)}
        inputs = min(channels, max(piece.found.track.channels for piece in present.values()))
        tracks = np.zeros((clips, inputs, samples), np.float32)
        allowed = np.zeros((clips, self.stft.frame_count(samples)), np.float32)

        def fill(clip: int) -> None:
            (found, own), length = present[clip], self.lengths[clip]
            aligned = _aligned_track(found, self.sample_rate, channels, length)
            tracks[clip, : len(aligned), :length] = aligned
            nearest = np.rint(np.arange(self.stft.frame_count(length)) * hop_s / alignment.FRAME_S).astype(int)
            allowed[clip, : len(nearest)] = UNPADDED.dilate(own, _SLACK_FRAMES).take(nearest, mode="clip")

        map_on_cores(fill, list(present))
        return tracks, allowed

    def matches(self, heard: np.ndarray) -> list[tuple[TrackMatch, ...]]:
        """Each clip's, given the frames (layers, clips, frames) in which its pieces were `heard`."""
        return [
            tuple(
                self._match(piece.found, np.flatnonzero(row), length)
                for piece, row in zip(own, rows, strict=False)
                if row.any()
            )
            for own, rows, length in zip(self.pieces, heard.swapaxes(0, 1), self.lengths, strict=True)
        ]

    def _match(self, found: Alignment, frames: np.ndarray, length: int) -> TrackMatch:
        first_s, last_s = (int(frames[end]) * self.stft.hop_samples / self.sample_rate for end in (0, -1))
        start_s, end_s = max(first_s, -found.offset_s / found.speed), min(last_s, length / self.sample_rate)
        offset_s = found.offset_s + start_s * found.speed
        return TrackMatch(
            found.track.name, round(start_s, 5), round(end_s, 5), round(offset_s, 5), round(found.speed, 6)
        )


def locate(
    audio: Array, samples: Lengths, lengths: Sequence[int], sample_rate: int, sources: Sequence[Tracks]
) -> Layers:
    """`audio` is (clips, channels, samples); `samples` and `lengths` say how much of it is each clip's own."""
    xp, step = namespace(audio), sketch_step(sample_rate)
    sketches = fingerprint.sketch(audio, sample_rate)
    sketches = samples.in_steps_of(float(step)).zero_padding(sketches)
    middles = xp.broadcast_to(samples.count(audio)[:, 0, 0] / (2 * sample_rate * fingerprint.FRAME_S), (len(lengths),))
    prints = fingerprint.fingerprint(sketches, fingerprint.CLIP)
    leads, on_host = [tracks.find(prints, middles) for tracks in sources], to_numpy(sketches)

    def choose(clip: int) -> list[Piece]:
        candidates = [(tracks, found[clip]) for tracks, found in zip(sources, leads, strict=True)]
        return choose_pieces(on_host[clip, : math.ceil(lengths[clip] / step)], candidates)

    return Layers(map_on_cores(choose, range(len(lengths))), lengths, sample_rate, audio.shape)


def _aligned_track(found: Alignment, sample_rate: int, channels: int, samples: int) -> np.ndarray:
    """The track on the clip's timeline: its mid channel and, if both are stereo, its side channel."""
    track, speed = found.track, 1 if abs(found.speed - 1) < _SAME_SPEED else found.speed
    step = float(speed * sketch_step(track.sample_rate) / sketch_step(sample_rate))
    margin = 0 if step == 1 else _RESAMPLER_MARGIN
    start = round(found.offset_s * SKETCH_RATE * sketch_step(track.sample_rate) - margin * step)
    audio = found.tracks.audio(track, start, int((samples + 2 * margin) * step))
    inputs = (
        downmix(audio)[None]
        if 1 in (channels, track.channels)
        else np.stack([audio[0] + audio[1], audio[0] - audio[1]])
    )
    if step != 1:
        inputs = np.stack(
            [soxr.resample(row, sample_rate * step, sample_rate)[margin : margin + samples] for row in inputs]
        )
    return inputs / (np.abs(inputs).max() + 1e-20)
