"""Cancel the references, and the bank's tracks, in each clip of a batch."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from bgmsep.backend.arrays import Array, any_or_on_gpu, namespace
from bgmsep.methods.interface import Clips, Deferred, Estimate, Guide
from bgmsep.methods.reporting import no_music, report
from bgmsep.support.findings import Findings

if TYPE_CHECKING:
    from bgmsep.bank.tracks import Tracks


def has_tracks(guide: Guide) -> bool:
    return bool(guide.reference or (guide.bank and guide.bank.tracks))


def cancel_tracks(clips: Clips, guide: Guide) -> tuple[Estimate, Array]:
    """The known music, and the frames (clips, frames) in which it plays.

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
            fits[number] = _cancel(rest, groups[number])
    estimates, flags = zip(*fits.values(), strict=True)
    return reduce(Estimate.plus, estimates), reduce(operator.or_, flags)


def _cancel(clips: Clips, sources: Sequence["Tracks"]) -> tuple[Estimate, Array]:
    from bgmsep.tracks.cancellation import cancel_layers
    from bgmsep.tracks.locating import locate

    layers = locate(clips.audio, clips.samples, clips.lengths, clips.sample_rate, sources)
    if not layers.count:
        return no_music(clips), namespace(clips.audio).zeros_like(clips.outside > 0)
    music, by_layer = cancel_layers(clips.spectrum, clips.frames, layers)
    music_active = namespace(by_layer).any(by_layer, axis=0)
    matches = Deferred((by_layer,), lambda flags: [Findings(tracks=found) for found in layers.matches(flags)])
    return Estimate(clips.samples.zero_padding(music), report("lms", clips, music_active, matches)), music_active
