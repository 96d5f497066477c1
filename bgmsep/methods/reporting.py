"""Say what a method found."""

from collections.abc import Sequence

import numpy as np

from bgmsep.dsp.arrays import Array, zeros
from bgmsep.findings import Findings, Span
from bgmsep.methods.interface import Clips, Deferred, Estimate


def report(method: str, clips: Clips, playing: Array, extras: Deferred | None = None) -> Deferred:
    """Where music is `playing` (clips, frames), with `extras` for the clips that have any."""
    hop_s, durations_s = clips.stft.hop_samples / clips.sample_rate, np.divide(clips.lengths, clips.sample_rate)

    def describe(flags: np.ndarray, *more: np.ndarray) -> Sequence[Findings]:
        others = extras.describe(*more) if extras else [Findings()] * len(flags)
        return [
            Findings.merge([Findings((method,), _spans(row, hop_s, end_s)), other]) if row.any() else Findings()
            for row, end_s, other in zip(flags, durations_s, others, strict=True)
        ]

    return Deferred((playing, *(extras.arrays if extras else ())), describe)


def _spans(flags: np.ndarray, hop_s: float, end_s: float) -> tuple[Span, ...]:
    edges = (np.flatnonzero(np.diff(flags, prepend=False, append=False)) - 0.5) * hop_s
    return tuple((start, end) for start, end in edges.clip(0, end_s).reshape(-1, 2).tolist())


def no_music(clips: Clips) -> Estimate:
    return Estimate(zeros(clips.audio.shape, clips.audio), [Findings()] * len(clips))
