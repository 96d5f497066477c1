"""Auto: cancel the tracks that match; mask other music, unless only named songs are to go."""

from dataclasses import replace

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float, namespace, power, sum_channels
from bgmsep.methods.cancel import cancel_tracks, has_tracks
from bgmsep.methods.codec_noise import codec_noise
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.prediction import MaskEstimate, find_music, predict
from bgmsep.methods.reporting import report_other_music
from bgmsep.methods.self_nmf import self_nmf
from bgmsep.methods.template_choice import has_templates
from bgmsep.methods.template_nmf import template_nmf

_FEWEST_UNCOVERED = 12  # frames; fewer are just the end of a fade
_EDGE = 21  # frames at a match's ends, where the track may have run out while its music plays on
_FADE = 4  # frames, over which a learned track starts or ends
_RESIDUE = 0.02  # of a cancelled track's power; music fainter than this may be what is left of the track
_SMOOTHING = 21  # frames on each side


def auto(clips: Clips, guide: Guide) -> Estimate:
    if not has_tracks(guide):
        return _mask(clips, guide, predict(clips, guide, or_plain=True, if_music=True))
    cancelled, music_active = cancel_tracks(clips, guide, masks=True)
    if any_or_on_gpu(music_active):
        cancelled = cancelled._replace(music=cancelled.music + codec_noise(clips, cancelled.music, music_active))
    rest = replace(clips, audio=clips.audio - cancelled.music) if any_or_on_gpu(music_active) else clips
    if guide.only_references:
        if guide.prior is None:
            return cancelled
        return cancelled._replace(findings=cancelled.deferred.plus(_other_music(clips, rest, predict(rest, guide))))
    uncovered = _unless_few(clips.frames.zero_padding(~music_active))
    if guide.prior and any_or_on_gpu(music_active) and any_or_on_gpu(uncovered):
        # What a match leaves may be too short to be known for music, so the clip as it was decides.
        beside = clips.frames.dilate(uncovered, _FADE) & namespace(uncovered).any(music_active, axis=1, keepdims=True)
        claimed = as_float(beside & find_music(clips, guide.prior))
        rest = replace(rest, claimed=claimed if clips.claimed is None else claimed + clips.claimed)
    if not guide.all_music and not any_or_on_gpu(uncovered):
        return cancelled
    prediction = predict(rest, guide, or_plain=True, if_music=True)
    prediction = prediction if guide.all_music else prediction.within(clips.frames.dilate(uncovered, _EDGE))
    return cancelled.plus(_mask(rest, guide, prediction))


def _mask(clips: Clips, guide: Guide, prediction: MaskEstimate) -> Estimate:
    if has_templates(clips, guide):
        return template_nmf(clips, guide, prediction, if_matching=True)
    return self_nmf(clips, guide, prediction)


def _other_music(clips: Clips, rest: Clips, prediction: MaskEstimate) -> Deferred:
    """Where music still plays in `rest`, louder than the residue of what was cancelled."""
    xp = namespace(rest.audio)
    assert prediction.mask is not None
    remaining = xp.sum(rest.band_power * (1 - prediction.mask), axis=-2)
    cancelled = xp.sum(sum_channels(power(clips.spectrum - rest.spectrum)), axis=-2)
    is_louder = clips.frames.moving_mean(remaining - _RESIDUE * cancelled, _SMOOTHING) > 0
    return report_other_music(clips, _unless_few(prediction.music_active & is_louder))


def _unless_few(flags: Array) -> Array:
    return flags & (namespace(flags).sum(as_float(flags), axis=1, keepdims=True) >= _FEWEST_UNCOVERED)
