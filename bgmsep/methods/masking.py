"""From shares of each cell to the music's waveform."""

from collections.abc import Sequence

import numpy as np

from bgmsep.dsp import bands, stereo
from bgmsep.dsp.arrays import Array, like, namespace, sigmoid, zeros
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.findings import Findings
from bgmsep.methods.interface import Clips, Estimate
from bgmsep.methods.listening import Guess

_NMF_WEIGHT = 0.4


def blend(guess: Guess, *fitted_shares: Array) -> Array:
    """The event's share of each cell: a weighted mean of the log-odds of the prior and of the NMF fits.

    Outside marked events the prior decides alone: NMF was told that all is music there, and a
    voice in those seconds should stay.
    """
    fitted = sum(map(_log_odds, fitted_shares)) / len(fitted_shares)
    if guess.event_share is None:
        return sigmoid(fitted)
    prior = _log_odds(guess.event_share)
    return sigmoid(prior + (fitted - prior) * (_NMF_WEIGHT * (1 - guess.outside)))


def _log_odds(share: Array) -> Array:
    return namespace(share).log((share + 1e-6) / (1 + 1e-6 - share))


def mask_music(clips: Clips, event_share: Array, playing: np.ndarray) -> Array:
    """The music (clips, channels, samples), in the frames where it is `playing`."""
    if clips.audio.shape[1] == 2:
        music = stereo.music_spectrum(clips.spectrum, event_share)
    else:
        music = clips.spectrum * bands.spread(1 - event_share, clips.stft.bins)[:, None, ...]
    if not playing.all():
        music *= like(fade(playing)[:, None, None, :], music)
    return clips.stft.inverse(music, clips.audio.shape[-1])


def fade(playing: np.ndarray) -> np.ndarray:
    """A gain for each frame, which is exactly 0 away from music."""
    return moving_mean(playing.astype(np.float32), 2)


def report(method: str, clips: Clips, playing: np.ndarray, extras: Sequence[Findings] = ()) -> list[Findings]:
    """Each clip's findings, with `extras` for those that have music."""
    found = [Findings((method,), clips.spans(row)) if row.any() else Findings() for row in playing]
    return (
        [Findings.merge([f, extra]) if f.music_spans else f for f, extra in zip(found, extras, strict=True)]
        if extras
        else found
    )


def no_music(clips: Clips) -> Estimate:
    return Estimate(zeros(clips.audio.shape, clips.audio), [Findings()] * len(clips))
