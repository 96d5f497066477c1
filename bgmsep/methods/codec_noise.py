"""Turn down the codec's noise that stays where a known track was cancelled.

A lossy codec's noise is a steady share of each band's power, and cancelling the music unmasks it. That share is
estimated as a low quantile, over time, of the residual's power over the cancelled music's.
"""

from bgmsep.backend.arrays import HUGE, TINY, Array, as_float, as_index, clip, fused, namespace, power, sum_channels
from bgmsep.dsp import bands
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.methods.interface import Clips

_NEIGHBOURS = 2  # bands on each side
_QUIETEST = 0.2  # of a band's frames are taken to hold nothing but that noise
_MOST_NOISE = 0.005  # of the music's power; a band with more left over holds the event throughout
_MARGIN = 3.0  # cells up to this many times the noise count as noise
_DEPTH = 0.9  # 20 dB


def codec_noise(clips: Clips, music: Array, music_active: Array) -> Array:
    """The noise (clips, channels, samples) that `music` leaves in the `music_active` frames."""
    xp, removed = namespace(music), clips.stft.forward(music)
    rest = clips.spectrum - removed
    cancelled, residual = (_smooth_power(spectrum) for spectrum in (removed, rest))
    flags = as_float(music_active)[:, None, :]
    ascending = xp.sort(residual / (cancelled + TINY) * flags + HUGE * (1 - flags), axis=-1, stable=False)
    rank = as_index(_QUIETEST * xp.sum(flags, axis=-1, keepdims=True))
    share = xp.take_along_axis(ascending, xp.broadcast_to(rank, (len(clips), bands.BANDS, 1)), axis=-1)
    rest *= bands.spread(_noise_mask(residual, cancelled * flags, clip(share, 0.0, 1.0)), clips.stft.bins)[:, None, ...]
    return clips.samples.zero_padding(clips.stft.inverse(rest, music.shape[-1]))


def _smooth_power(spectrum: Array) -> Array:
    per_bin = bands.pool(sum_channels(power(spectrum))) / bands.widths(spectrum)
    return moving_mean(per_bin.mT, _NEIGHBOURS).mT


@fused
def _noise_mask(residual: Array, cancelled: Array, share: Array) -> Array:
    excess = share / _MOST_NOISE
    ratio = clip(_MARGIN * share / (1 + excess * excess) * cancelled / (residual + TINY), 0.0, 100.0)
    cube = ratio * ratio * ratio
    return _DEPTH * cube / (1 + cube)
