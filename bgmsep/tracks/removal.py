"""Cancel each piece of a known track in a clip, and join the results."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr

from bgmsep.bank import fingerprint
from bgmsep.bank.tracks import Tracks
from bgmsep.dsp.arrays import Array, like, namespace, to_numpy, zeros
from bgmsep.dsp.layout import downmix
from bgmsep.dsp.smoothing import moving_mean, ramp, widen
from bgmsep.dsp.stft import Stft
from bgmsep.findings import TrackMatch
from bgmsep.tracks import alignment
from bgmsep.tracks.alignment import Alignment
from bgmsep.tracks.cancellation import cancel
from bgmsep.tracks.pieces import choose_pieces

_SAME_SPEED = 1.5e-6
_RESAMPLER_MARGIN = 256


class Removed(NamedTuple):
    music: Array  # (channels, samples)
    playing: np.ndarray  # (frames,) bool
    matches: list[TrackMatch]


def remove_tracks(audio: Array, spectrum: Array, sample_rate: int, sources: Sequence[Tracks]) -> Removed:
    """Predict the known music in one clip (channels, samples). It is zero where no track matches."""
    xp, stft = namespace(audio), Stft.for_rate(sample_rate)
    frames, hop_s, samples = spectrum.shape[-1], stft.hop_samples / sample_rate, audio.shape[-1]
    pieces = choose_pieces(fingerprint.sketch(to_numpy(downmix(audio)), sample_rate), sources)
    if not pieces:
        return Removed(zeros(audio.shape, audio), np.zeros(frames, bool), [])
    results = []
    for found, own in pieces:
        allowed = widen(own, 12)[
            np.rint(np.arange(frames) * hop_s / alignment.FRAME_S).astype(int).clip(max=len(own) - 1)
        ]
        track = _aligned_track(found, sample_rate, audio.shape)
        results.append(cancel(spectrum, like(track, audio), stft, like(allowed, audio)))
    best = to_numpy(xp.argmin(xp.stack([moving_mean(result.leftover, 1) for result in results]), axis=0))
    music, playing, matches = zeros(audio.shape, audio), np.zeros(frames, bool), []
    for number, ((found, _), result) in enumerate(zip(pieces, results, strict=True)):
        own = best == number
        music += (
            result.music
            if own.all()
            else result.music * ramp(like(own.astype(np.float32), audio), stft.hop_samples, samples)
        )
        heard = np.flatnonzero(own & to_numpy(result.playing))
        playing[heard] = True
        if len(heard):
            start_s = max(float(heard[0]) * hop_s, -found.offset_s / found.speed)
            end_s = min(float(heard[-1]) * hop_s, samples / sample_rate)
            offset_s = found.offset_s + start_s * found.speed
            matches.append(
                TrackMatch(
                    found.track.name, round(start_s, 5), round(end_s, 5), round(offset_s, 5), round(found.speed, 6)
                )
            )
    return Removed(music, playing, matches)


def _aligned_track(found: Alignment, sample_rate: int, shape: tuple[int, int]) -> np.ndarray:
    """The track on the clip's timeline: its mid channel and, if both are stereo, its side channel."""
    (channels, samples), track = shape, found.track
    step = (1 if abs(found.speed - 1) < _SAME_SPEED else found.speed) * track.sample_rate / sample_rate
    margin = 0 if step == 1 else _RESAMPLER_MARGIN
    start = round(found.offset_s * track.sample_rate - margin * step)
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
