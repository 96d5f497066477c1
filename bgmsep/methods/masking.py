"""From shares of each cell to the music's waveform."""

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float, fused, namespace, sigmoid
from bgmsep.dsp import bands, stereo
from bgmsep.dsp.masks import soft_mask
from bgmsep.methods.interface import Clips
from bgmsep.methods.prediction import MaskEstimate

_NMF_WEIGHT = 0.4


@fused
def log_odds(event: Array, music: Array) -> Array:
    """Of the event's share of each cell, from a model's magnitudes."""
    return _logit(soft_mask(event, music))


def blend(prediction: MaskEstimate, fitted_odds: Array) -> Array:
    """The event's share of each cell: a weighted mean of the log-odds of the prior and of NMF.

    Outside marked events the prior decides alone: NMF was told that all is music there, and a
    voice in those seconds should stay.
    """
    if prediction.mask is None:
        return sigmoid(fitted_odds)
    return _lean(prediction.mask, fitted_odds, _NMF_WEIGHT * (1 - prediction.outside))


@fused
def _lean(share: Array, odds: Array, weight: Array) -> Array:
    own = _logit(share)
    return sigmoid(own + (odds - own) * weight)


def _logit(share: Array) -> Array:
    return namespace(share).log((share + 1e-6) / (1 + 1e-6 - share))


def mask_music(clips: Clips, mask: Array, music_active: Array) -> Array:
    """The music (clips, channels, samples), in the frames where it is `playing`."""
    if clips.audio.shape[1] == 2:
        music = stereo.music_spectrum(clips.spectrum, mask)
    else:
        music = clips.spectrum * bands.spread(1 - mask, clips.stft.bins)[:, None, ...]
    if any_or_on_gpu(~music_active):
        music *= fade(clips, music_active)[:, None, None, :]
    return clips.stft.inverse(music, clips.audio.shape[-1])


def fade(clips: Clips, music_active: Array) -> Array:
    """A gain for each frame, which is exactly 0 away from music."""
    return clips.frames.moving_mean(as_float(music_active), 2)
