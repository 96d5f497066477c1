"""Turn down the codec's noise that stays where a known track was cancelled.

A lossy codec hides its noise under the sound, at a steady share of each band's power. With the music gone it is bare.
"""

from bgmsep.backend.arrays import (
    HUGE,
    TINY,
    Array,
    as_float,
    as_index,
    clip,
    fused,
    namespace,
    power,
    sum_channels,
    transpose,
)
from bgmsep.dsp import bands
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.methods.interface import Clips

_NEIGHBOURS = 2  # bands on each side
_QUIETEST = 0.2  # of a band's frames are taken to hold nothing but that noise
_MOST_NOISE = 0.005  # of the music's power; a band with more left over holds the event throughout
_MARGIN = 3.0  # cells up to this many times the noise count as noise
_DEPTH = 0.9  # 20 dB


def codec_noise(clips: Clips, music: Array, music_active: Array) -> Array:
    """The noise (clips, channels, samples) that `music` leaves in the frames where it is `playing`."""
    xp, removed = namespace(music), clips.stft.forward(music)
    rest = clips.spectrum - removed
    gone, left = (_smooth_power(spectrum) for spectrum in (removed, rest))
    flags = as_float(music_active)[:, None, :]
    rising = xp.sort(left / (gone + TINY) * flags + HUGE * (1 - flags), axis=-1, stable=False)
    rank = as_index(_QUIETEST * xp.sum(flags, axis=-1, keepdims=True))
    share = xp.take_along_axis(rising, xp.broadcast_to(rank, (len(clips), bands.BANDS, 1)), axis=-1)
    rest *= bands.spread(_noise_mask(left, gone * flags, clip(share, 0.0, 1.0)), clips.stft.bins)[:, None, ...]
    return clips.samples.zero_padding(clips.stft.inverse(rest, music.shape[-1]))


def _smooth_power(spectrum: Array) -> Array:
    per_bin = bands.pool(sum_channels(power(spectrum))) / bands.widths(spectrum)
    return transpose(moving_mean(transpose(per_bin), _NEIGHBOURS))


@fused
def _noise_mask(left: Array, gone: Array, share: Array) -> Array:
    doubt = share / _MOST_NOISE
    ratio = clip(_MARGIN * share / (1 + doubt * doubt) * gone / (left + TINY), 0.0, 100.0)
    cube = ratio * ratio * ratio
    return _DEPTH * cube / (1 + cube)
