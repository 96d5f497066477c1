"""The first guess that every method starts from: where music plays, and which cells it owns."""

from typing import NamedTuple

import numpy as np

from bgmsep.dsp.arrays import Array, clip, like, namespace, to_numpy
from bgmsep.dsp.smoothing import moving_mean, widen
from bgmsep.methods.interface import Clips, Guide

_LIKELY, _SURE, _CERTAIN = -1.0, 3.5, 9.0  # logits
_EVIDENCE = 40  # logits above sure, summed over a stretch's frames; less in a clip under 100 frames
_SECOND = 10  # frames either side
_MARGIN = 4  # frames kept around a stretch of music
_QUIETEST = 0.3  # of the frames stand in for "outside the event" when nothing else is known
_AUDIBLE = 1e-5  # of the mean power


class Guess(NamedTuple):
    playing: np.ndarray  # (clips, frames) bool, on the host
    event_share: Array | None  # (clips, BANDS, frames) from the prior; None without it
    outside: Array  # (clips, 1, frames): 1 in frames known, or without the prior assumed, to hold no event


def listen(clips: Clips, guide: Guide) -> Guess:
    xp, outside = namespace(clips.audio), _outside_events(clips)
    energy = xp.sum(clips.band_power, axis=-2)
    if guide.prior is None:
        return _guess_plainly(to_numpy(energy), outside, clips)
    hearing = guide.prior.hear(clips.spectrum, clips.cell_power, clips.band_power)
    logits = to_numpy(xp.where(energy > 0, clip(hearing.music_logits, -_CERTAIN, _CERTAIN), xp.full_like(energy, -2.0)))
    playing = np.stack([_music_stretches(row) for row in logits])
    return Guess(widen(playing, _MARGIN), hearing.event_share, like(outside[:, None].astype(np.float32), energy))


def _music_stretches(logits: np.ndarray) -> np.ndarray:
    """Stretches where music is likely throughout, and sure for long enough: a hum or a chime is seldom both."""
    likely = moving_mean(logits, _SECOND) > _LIKELY
    stretch = np.cumsum(~likely)
    evidence = np.bincount(stretch, (logits - _SURE).clip(0) * likely)
    return likely & (evidence[stretch] > _EVIDENCE * min(1, len(logits) / 100))


def _outside_events(clips: Clips) -> np.ndarray:
    """(clips, frames): whether the whole frame is clear of every marked event."""
    times_s, reach_s = clips.frame_times_s, clips.stft.hop_samples / clips.sample_rate
    outside = np.zeros((len(clips), len(times_s)), bool)
    for row, events in zip(outside, clips.events, strict=True):
        row[:] = events is not None
        for start_s, end_s in events or ():
            row &= (times_s < start_s - reach_s) | (times_s > end_s + reach_s)
    return outside


def _guess_plainly(energy: np.ndarray, outside: np.ndarray, clips: Clips) -> Guess:
    """The paper's assumption: music plays throughout, and alone outside the event."""
    quiet = energy <= np.quantile(energy, _QUIETEST, axis=1, keepdims=True)
    outside = np.where(outside.sum(1, keepdims=True) >= _SECOND, outside, quiet)
    audible = (energy * outside).sum(1) / outside.sum(1) > _AUDIBLE * energy.mean(1)
    playing = np.broadcast_to(audible[:, None], energy.shape)
    return Guess(playing, None, like(outside[:, None].astype(np.float32), clips.audio))
