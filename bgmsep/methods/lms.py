"""LMS filtering: cancel a known track, or else train a filter on event templates and apply it."""

import numpy as np

from bgmsep.dsp import bands
from bgmsep.dsp.arrays import Array, like, namespace, pad
from bgmsep.dsp.block_filter import BlockLms
from bgmsep.dsp.smoothing import ramp
from bgmsep.methods.classes import choose_templates
from bgmsep.methods.interface import Clips, Estimate, Guide
from bgmsep.methods.known_tracks import cancel_tracks, has_tracks
from bgmsep.methods.listening import listen
from bgmsep.methods.masking import fade, no_music, report
from bgmsep.methods.template_nmf import fit_with_bank

_TOTAL_STEP = 4.5  # over the clip: enough to converge, and little enough to average over all of it


def lms(clips: Clips, guide: Guide) -> Estimate:
    """The output is the filter's alone; no mask is put on top."""
    if not has_tracks(guide):
        return _with_templates(clips, guide, np.ones(len(clips), bool))
    estimate, playing = cancel_tracks(clips, guide)
    unmatched = playing.sum(1) == 0
    if unmatched.any() and guide.bank and guide.bank.labels:
        return estimate.plus(_with_templates(clips, guide, unmatched))
    return estimate


def _with_templates(clips: Clips, guide: Guide, wanted: np.ndarray) -> Estimate:
    """Teach a filter to turn templates-plus-music into templates, then run the clip through it."""
    xp, guess, hop = namespace(clips.audio), listen(clips, guide), clips.stft.hop_samples
    playing = guess.playing & wanted[:, None]
    if not playing.any():
        return no_music(clips)
    choice = choose_templates(clips, guide, guess)
    model = fit_with_bank(clips, guess, choice)
    event, music = (_sound_of(clips, magnitudes, seed) for seed, magnitudes in enumerate(model))

    # The target is delayed by half the filter, so that the filter may look ahead.
    taps, delay = 2 * hop, hop
    adaptive = BlockLms(taps, step=min(0.5, _TOTAL_STEP * taps / clips.audio.shape[-1]), memory=0.97)
    adaptive.process(pad(event + music, 0, delay), pad(event, delay, 0))
    kept = adaptive.apply(pad(clips.audio, 0, delay))[..., delay:]
    gate = xp.stack([ramp(like(row, kept), hop, kept.shape[-1]) for row in fade(playing)])
    return Estimate((clips.audio - kept) * gate[:, None, :], report("lms", clips, playing, choice.findings))


def _sound_of(clips: Clips, magnitudes: Array, seed: int) -> Array:
    """Noise (clips, 1, samples) with these band magnitudes."""
    rng, bins = np.random.default_rng(seed), clips.stft.bins
    per_bin = bands.spread(magnitudes / like(np.sqrt(bands.BAND_WIDTHS, dtype=np.float32)[:, None], magnitudes), bins)
    phases = np.array([1, 1j, -1, -1j], np.complex64)[
        rng.integers(4, size=(magnitudes.shape[-1], bins), dtype=np.uint8)
    ]
    phases[:, [0, -1]] = 1  # a real signal has no phase at its first and last bin
    return clips.stft.inverse(per_bin * like(phases.T, per_bin), clips.audio.shape[-1])[:, None, :]
