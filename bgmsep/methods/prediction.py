"""The mask and the music activity that every method starts from."""

from typing import NamedTuple

from bgmsep.backend.arrays import HUGE, Array, as_float, as_index, at_least, clip, is_on_host, namespace
from bgmsep.dsp.lengths import Lengths
from bgmsep.errors import InputError
from bgmsep.methods.interface import Clips, Guide
from bgmsep.models.calibration import LIKELY, SURE
from bgmsep.models.prior import NetworkOutput, Prior

_CERTAIN = 9.0  # the most that a logit of the music activity counts for
_EVIDENCE = 40  # logits above SURE, summed over a stretch's frames; less in a clip under 100 frames
_SMOOTHING = 10  # frames on each side, over which the logits are averaged
_FEWEST_OUTSIDE = 10  # frames outside the events, to learn the music from
_MARGIN = 4  # frames kept around a stretch of music
_QUIETEST = 0.3  # with no boundaries, this share of the frames, the quietest, is taken to be music alone
_AUDIBLE = 1e-5  # of the mean power


class MaskEstimate(NamedTuple):
    music_active: Array  # (clips, frames) bool
    mask: Array | None  # (clips, BANDS, frames): the share of each cell to keep; None without the network
    outside: Array  # (clips, 1, frames): 1 in frames known, or without the prior assumed, to hold no event
    music_logits: Array | None = None  # (clips, frames): the network's own, from which `music_active` is decided

    @property
    def by_network(self) -> bool:
        return self.mask is not None

    def within(self, flags: Array) -> "MaskEstimate":
        return self._replace(music_active=self.music_active & flags)


def predict(clips: Clips, guide: Guide, *, or_plain: bool = False, if_music: bool = False) -> MaskEstimate:
    """Run `guide`'s network on `clips`, for their `mask` and `music_active` frames.

    Without a network this is an error, unless the method can do `or_plain`: the mask is then None.
    A method that uses the mask only `if_music` plays saves half of the network's time where none does.

    >>> def show(clips, guide):
    ...     print(predict(clips, guide).mask.shape)  # (clips, bands, frames)
    ...     return bgmsep.methods.no_music(clips)
    >>> result = bgmsep.separate(np.ones(44100), 44100, show)
    (1, 256, 23)
    """
    if guide.prior is None and not or_plain:
        raise InputError("this method needs the network; leave out --no-prior, or use the method self-nmf")
    if guide.prior is None:
        return _without_network(clips)

    def needs_mask(music_logits: Array) -> bool:
        return not if_music or not is_on_host(music_logits) or bool(_music_active(clips, music_logits).any())

    output = clips.network_output or guide.prior.predict(
        clips.spectrum, clips.cell_power, clips.band_power, clips.frames, needs_mask=needs_mask
    )
    return from_network(clips, output)


def find_music(clips: Clips, prior: Prior) -> Array:
    """The `music_active` frames alone."""
    output = prior.predict(clips.spectrum, clips.cell_power, clips.band_power, clips.frames, needs_mask=lambda _: False)
    return _music_active(clips, output.music_logits)


def from_network(clips: Clips, output: NetworkOutput) -> MaskEstimate:
    """Decide from the network's `output` in which frames music plays."""
    music_active = _music_active(clips, output.music_logits)
    return MaskEstimate(music_active, output.mask, clips.outside[:, None, :], output.music_logits)


def _music_active(clips: Clips, music_logits: Array) -> Array:
    xp = namespace(clips.audio)
    energy = xp.sum(clips.band_power, axis=-2)
    logits = xp.where(energy > 0, clip(music_logits, -_CERTAIN, _CERTAIN), xp.full_like(energy, -2.0))
    stretches = _music_stretches(logits, clips.frames)
    if clips.claimed is not None:
        stretches = stretches | (clips.claimed * energy > 0)
    return clips.frames.dilate(stretches, _MARGIN)


def _music_stretches(logits: Array, frames: Lengths) -> Array:
    """Hysteresis: runs of frames above LIKELY that hold enough evidence above SURE, as a hum or chime seldom does."""
    xp = namespace(logits)
    likely = frames.zero_padding(frames.moving_mean(logits, _SMOOTHING) > LIKELY)
    stretch = xp.cumulative_sum(as_float(~likely), axis=-1)
    excess = at_least(logits - SURE, 0.0) * as_float(likely)
    evidence = (as_float(stretch[:, :, None] == stretch[:, None, :]) @ excess[:, :, None])[:, :, 0]
    return likely & (evidence > _EVIDENCE * clip(frames.count(logits) / 100, 0.0, 1.0))


def _without_network(clips: Clips) -> MaskEstimate:
    """The paper's assumption: music plays throughout, and alone outside the event."""
    xp, outside, frames = namespace(clips.audio), clips.outside, clips.frames
    energy = xp.sum(clips.band_power, axis=-2)
    ascending = xp.sort(xp.where(frames.valid(energy), energy, xp.full_like(energy, HUGE)), axis=-1)
    quiet = energy <= xp.take_along_axis(ascending, as_index(_QUIETEST * (frames.count(energy) - 1)), axis=-1)
    is_taught = clips.elsewhere is not None and xp.sum(clips.elsewhere.outside, axis=-1) >= _FEWEST_OUTSIDE
    is_marked = (xp.sum(outside, axis=-1, keepdims=True) >= _FEWEST_OUTSIDE) | is_taught
    outside = xp.where(is_marked, outside, as_float(frames.zero_padding(quiet)))
    audible = (frames.mean(energy * outside) > _AUDIBLE * frames.mean(energy) * frames.mean(outside)) | is_taught
    return MaskEstimate(audible & frames.valid(energy), None, outside[:, None, :])
