"""What music that is heard alone, outside the marked events or in a pause, says about the rest."""

from typing import NamedTuple

from bgmsep.backend.arrays import TINY, Array, as_float, namespace
from bgmsep.dsp.lengths import Lengths
from bgmsep.dsp.smoothing import moving_mean
from bgmsep.methods.interface import Clips, Frames
from bgmsep.methods.prediction import MaskEstimate

_PAUSE_SHARE, _PAUSE_REACH = 0.02, 4  # a pause keeps less than this of its energy, over so many frames on each side
_FEWEST_ALONE = 10  # frames; with so few, half of what they show is believed
_LEAK_REACH = 4  # bands on each side


class Passage(NamedTuple):
    """Frames from elsewhere in the recording, if there are any, and then the clips' own."""

    frames: Frames
    lengths: Lengths
    own: slice

    @classmethod
    def of(cls, clips: Clips, prediction: MaskEstimate) -> "Passage":
        own = own_frames(clips, prediction)
        if clips.elsewhere is None:
            return cls(own, clips.frames, slice(None))
        xp, others = namespace(clips.audio), clips.elsewhere.power.shape[-1]
        elsewhere = clips.elsewhere._replace(power=clips.elsewhere.power * clips.frames.overall_mean(own.power))
        joined = Frames(*(xp.concat(pair, axis=-1) for pair in zip(elsewhere, own, strict=True)))
        return cls(joined, clips.frames.in_steps_of(1, plus=others), slice(others, None))

    def leak_odds(self) -> Array:
        """(clips, BANDS, 1), at most 0: falls as the mask keeps more outside the events, against inside them.

        What it keeps there is mostly singing. Pauses do not count, as the mask's mistakes would confirm themselves.
        """
        xp, kept = namespace(self.frames.power), self.frames.power * self.frames.mask
        alone, covered = (
            self.frames.outside * self.frames.music_alone,
            self.lengths.zero_padding(1 - self.frames.outside),
        )
        leak, whole = (
            moving_mean((kept @ flags.mT).mT / (xp.sum(flags, axis=-1, keepdims=True) + _FEWEST_ALONE), _LEAK_REACH).mT
            for flags in (alone, covered)
        )
        return -xp.log1p(2 * leak / (xp.maximum(whole, leak) + TINY))


def own_frames(clips: Clips, prediction: MaskEstimate) -> Frames:
    xp, power, mask = namespace(clips.audio), clips.band_power, prediction.mask
    if mask is None:
        return Frames(power, xp.ones_like(power), prediction.outside, prediction.outside)
    excess = xp.sum(power * (mask * mask - _PAUSE_SHARE), axis=-2)
    is_pause = (clips.frames.moving_mean(excess, _PAUSE_REACH) < 0)[:, None, :]
    alone = xp.maximum(prediction.outside, as_float(is_pause)) * as_float(prediction.music_active)[:, None, :]
    return Frames(power, mask, prediction.outside, alone)
