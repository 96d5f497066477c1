"""Say what a method found."""

from collections.abc import Callable, Sequence

import numpy as np

from bgmsep.backend.arrays import Array, zeros
from bgmsep.methods.interface import Clips, Deferred, Estimate
from bgmsep.support.findings import Findings, Span


def report(
    method: str, clips: Clips, music_active: Array, extras: Deferred | None = None, *, network: bool = False
) -> Deferred:
    """Findings that say `method` found music in the `music_active` (clips, frames) of `clips`.

    `extras` are added for the clips that have any music, and `network` says that its mask was used.

    >>> def mute(clips, guide):
    ...     return Estimate(clips.audio, report("mute", clips, clips.band_power[:, 0] >= 0))
    >>> bgmsep.separate(np.ones(44100), 44100, mute).findings.methods
    ('mute',)
    """
    spans_of = _span_reader(clips)

    def describe(flags: np.ndarray, *more: np.ndarray) -> Sequence[Findings]:
        others = extras.describe(*more) if extras else [Findings()] * len(flags)
        return [
            Findings.merge([Findings((method,), spans, used_network=network), other]) if spans else Findings()
            for spans, other in zip(spans_of(flags), others, strict=True)
        ]

    return Deferred((music_active, *(extras.arrays if extras else ())), describe)


def report_other_music(clips: Clips, music_active: Array) -> Deferred:
    """Findings that say music was left alone in the `music_active` (clips, frames)."""
    spans_of = _span_reader(clips)
    return Deferred((music_active,), lambda flags: [Findings(other_music_spans=spans) for spans in spans_of(flags)])


def _span_reader(clips: Clips) -> Callable[[np.ndarray], list[tuple[Span, ...]]]:
    """Turns flags (clips, frames) into each clip's spans, and holds none of the clips' memory."""
    hop_s, durations_s = clips.stft.hop_samples / clips.sample_rate, np.divide(clips.lengths, clips.sample_rate)
    return lambda flags: [flagged_spans(row, hop_s, end_s) for row, end_s in zip(flags, durations_s, strict=True)]


def flagged_spans(flags: np.ndarray, hop_s: float, end_s: float) -> tuple[Span, ...]:
    edges = (np.flatnonzero(np.diff(flags, prepend=False, append=False)) - 0.5) * hop_s
    return tuple((start, end) for start, end in edges.clip(0, end_s).reshape(-1, 2).tolist())


def no_music(clips: Clips) -> Estimate:
    """The estimate that leaves `clips` as they are.

    >>> print(bgmsep.separate(np.ones(44100), 44100, lambda clips, guide: no_music(clips)).findings)
    no music found
    """
    return Estimate(zeros(clips.audio.shape, clips.audio), [Findings()] * len(clips))
