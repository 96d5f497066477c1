"""Cancel the references, and the bank's tracks, in each clip of a batch."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from bgmsep.backend.arrays import Array, any_or_on_gpu, as_float, namespace, zeros
from bgmsep.backend.transfers import like
from bgmsep.errors import InputError
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.reporting import no_music, report
from bgmsep.support.findings import Findings

if TYPE_CHECKING:
    from bgmsep.bank.tracks import Tracks


def has_tracks(guide: Guide) -> bool:
    return bool(guide.reference or (guide.bank and guide.bank.tracks))


def cancel(clips: Clips, guide: Guide) -> Estimate:
    """The known tracks' waveforms, and nothing else: no mask and no templates."""
    if not has_tracks(guide):
        raise InputError("the method cancel needs the music; give --reference, or a --bank with tracks")
    return cancel_tracks(clips, guide, name="cancel")[0]


def cancel_tracks(clips: Clips, guide: Guide, *, name: str = "lms", masks: bool = False) -> tuple[Estimate, Array]:
    """The known music, and the frames (clips, frames) in which it plays. With `masks`, what will not cancel is masked.

    Each reference is cancelled from what the others leave. Where songs overlap, each spoils the other's first fit,
    so they are fitted once more (backfitting).
    """
    bank = [guide.bank.music] if guide.bank else []
    groups = [[*guide.reference[:1], *bank], *([song] for song in guide.reference[1:])]
    fits: dict[int, tuple[Estimate, Array]] = {}
    for number in [*range(len(groups))] * 2:
        others = [fit for other, fit in fits.items() if other != number and any_or_on_gpu(fit[1])]
        if number not in fits or any(any_or_on_gpu(music_active & fits[number][1]) for _, music_active in others):
            rest = replace(clips, audio=clips.audio - sum(fit.music for fit, _ in others)) if others else clips
            fits[number] = _cancel(rest, guide, groups[number], name, masks)
    return _together(fits.values())


def _cancel(clips: Clips, guide: Guide, sources: Sequence["Tracks"], name: str, masks: bool) -> tuple[Estimate, Array]:
    from bgmsep.methods.track_mask import mask_stretches, uncancelled
    from bgmsep.tracks.cancellation import cancel_layers
    from bgmsep.tracks.locating import locate

    layers, fits = locate(clips.audio, clips.samples, clips.lengths, clips.sample_rate, sources), []
    xp, music = namespace(clips.audio), zeros(clips.audio.shape, clips.audio)
    if layers.count:
        music, by_layer = cancel_layers(clips.audio, clips.spectrum, clips.frames, layers)
        music = clips.samples.zero_padding(music)
    stretches = uncancelled(clips, music, sources[0]) if masks and sources[0].is_named else []
    if any(stretches):
        fits += [mask_stretches(clips, guide, stretches)]
    if layers.count:
        if any(stretches):  # a mask does better alone than after a poor cancellation
            stays = like(np.array([not stretch for stretch in stretches]), music)
            music, by_layer = music * as_float(stays)[:, None, None], by_layer & stays[:, None]
        music_active = xp.any(by_layer, axis=0)
        matches = Deferred((by_layer,), lambda flags: [Findings(tracks=found) for found in layers.matches(flags)])
        fits += [(Estimate(music, report(name, clips, music_active, matches)), music_active)]
    return _together(fits) if fits else (no_music(clips), xp.zeros_like(clips.outside > 0))


def _together(fits: Iterable[tuple[Estimate, Array]]) -> tuple[Estimate, Array]:
    estimates, flags = zip(*fits, strict=True)
    return reduce(Estimate.plus, estimates), reduce(operator.or_, flags)
