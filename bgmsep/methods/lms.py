"""LMS filtering: cancel a known track, or else train a filter on event templates and apply it."""

import numpy as np

from bgmsep.backend.arrays import Array, any_or_on_gpu, clip, namespace, pad
from bgmsep.backend.transfers import constant
from bgmsep.dsp import bands
from bgmsep.dsp.block_filter import BlockLms
from bgmsep.dsp.smoothing import ramp
from bgmsep.methods.cancel import cancel_tracks, has_tracks
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.masking import fade
from bgmsep.methods.prediction import MaskEstimate, predict
from bgmsep.methods.reporting import no_music, report
from bgmsep.methods.self_nmf import Fitter, Recipe
from bgmsep.methods.template_choice import choose_templates, has_templates
from bgmsep.methods.template_nmf import PLAIN

_GUIDED = Recipe(event_templates=4, music_templates=16, apart=6, together=3)
_TOTAL_STEP = 4.5  # over the clip: enough to converge, and little enough to average over all of it
_FRAMES_AT_ONCE = 336  # of noise; more than any chunk has, so that one table serves all


def lms(clips: Clips, guide: Guide) -> Estimate:
    """The output is the filter's alone; no mask is put on top."""
    if not has_tracks(guide):
        return _with_templates(clips, guide, predict(clips, guide, or_plain=True))
    estimate, music_active = cancel_tracks(clips, guide)
    unmatched = ~namespace(music_active).any(music_active, axis=1, keepdims=True)
    if has_templates(clips, guide) and any_or_on_gpu(unmatched):
        return estimate.plus(_with_templates(clips, guide, predict(clips, guide, or_plain=True).within(unmatched)))
    return estimate


def _with_templates(clips: Clips, guide: Guide, prediction: MaskEstimate) -> Estimate:
    """Train a filter to turn templates-plus-music into templates, then run the clip through it."""
    if not any_or_on_gpu(prediction.music_active):
        return no_music(clips)
    choice, hop = choose_templates(clips, guide, prediction), clips.stft.hop_samples
    model = Fitter(clips, prediction).fit(_GUIDED, PLAIN, choice.templates)
    event, music = (_shaped_noise(clips, magnitudes, seed) for seed, magnitudes in enumerate(model))

    # The target is delayed by half the filter, so that the filter may look ahead.
    taps, delay = 2 * hop, hop
    adaptive = BlockLms(taps, memory=0.97)
    adaptive.step = clip(_TOTAL_STEP * taps / clips.samples.count(event), 0.0, 0.5)
    # Two more blocks of silence end the learning, so that a batch's padding changes no weight.
    adaptive.process(pad(event + music, 0, delay + 2 * taps), pad(event, delay, 2 * taps))
    kept = adaptive.apply(pad(clips.audio, 0, delay))[..., delay:]
    gate = ramp(fade(clips, prediction.music_active), hop, kept.shape[-1])
    findings = report("lms", clips, prediction.music_active, choice.findings, network=prediction.by_network)
    return Estimate((clips.audio - kept) * gate[:, None, :], findings)


def _shaped_noise(clips: Clips, magnitudes: Array, seed: int) -> Array:
    """Noise (clips, 1, samples) with these band magnitudes."""
    bins, frames = clips.stft.bins, magnitudes.shape[-1]
    per_bin = bands.spread(magnitudes / namespace(magnitudes).sqrt(bands.widths(magnitudes)), bins)
    phases = _phases(per_bin, bins, _FRAMES_AT_ONCE * -(-frames // _FRAMES_AT_ONCE), seed)[:, :frames]
    return clips.samples.zero_padding(clips.stft.inverse(per_bin * phases, clips.audio.shape[-1]))[:, None, :]


@constant
def _phases(bins: int, frames: int, seed: int) -> np.ndarray:
    turns = np.random.default_rng(seed).integers(4, size=(frames, bins), dtype=np.uint8)
    turns[:, [0, -1]] = 0  # a real signal has no phase at its first and last bin
    return np.array([1, 1j, -1, -1j], np.complex64)[turns].T
