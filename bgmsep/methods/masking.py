"""Blend the network's mask with NMF's, and apply the result. A mask is the share of each cell to keep."""

from bgmsep.backend.arrays import TINY, Array, any_or_on_gpu, as_float, clip, fused, namespace, sigmoid
from bgmsep.dsp import bands, stereo
from bgmsep.dsp.masks import soft_mask
from bgmsep.methods.interface import Clips
from bgmsep.methods.prediction import MaskEstimate

_NETWORK_WEIGHT, _NMF_WEIGHT, _LEAK_WEIGHT = 0.62, 0.3, 1.3
_LOUD = 0.3  # the music's share of the energy, from which NMF has its full weight


@fused
def log_odds(event: Array, music: Array) -> Array:
    """The logit of the Wiener mask, from the magnitudes that NMF fitted."""
    return _logit(soft_mask(event, music))


def blend(clips: Clips, prediction: MaskEstimate, fitted_odds: Array, leak_odds: Array) -> Array:
    """The final mask, from a weighted sum of the log-odds of the network, of NMF, and of `Passage.leak_odds`.

    NMF counts for less where the music is too faint to learn. Outside marked events only the network counts: the
    others assume that all is music there, and a voice in those seconds should stay.
    """
    if prediction.mask is None:
        return sigmoid(fitted_odds)
    removed, whole = (clips.frames.overall_mean(clips.band_power * share) for share in (1 - prediction.mask, 1))
    inside = 1 - prediction.outside
    weight = inside * clip(removed / (_LOUD * whole + TINY), 0.0, 1.0)
    return _mix_logits(prediction.mask, fitted_odds, weight, leak_odds, inside)


@fused
def _mix_logits(mask: Array, odds: Array, weight: Array, leak_odds: Array, inside: Array) -> Array:
    logits = _logit(mask)
    change = _NMF_WEIGHT * odds - (1 - _NETWORK_WEIGHT) * logits
    return sigmoid(logits + weight * change + inside * _LEAK_WEIGHT * leak_odds)


def _logit(mask: Array) -> Array:
    return namespace(mask).log((mask + 1e-6) / (1 + 1e-6 - mask))


def mask_music(clips: Clips, mask: Array, music_active: Array) -> Array:
    """The music (clips, channels, samples) that `mask` (clips, BANDS, frames) rejects in `music_active` frames.

    >>> def gentle(clips, guide):
    ...     found = bgmsep.methods.predict(clips, guide)
    ...     music = mask_music(clips, found.mask**0.5, found.music_active)
    ...     return bgmsep.methods.Estimate(music, bgmsep.methods.report("gentle", clips, found.music_active))
    >>> cleaned = bgmsep.separate(np.ones(44100), 44100, gentle).foreground
    """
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
