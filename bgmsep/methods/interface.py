"""What a method is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from bgmsep.dsp import bands
from bgmsep.dsp.arrays import Array, power, sum_channels
from bgmsep.dsp.stft import Stft
from bgmsep.findings import Findings, Span
from bgmsep.prior import Prior

if TYPE_CHECKING:
    from bgmsep.bank import Bank
    from bgmsep.bank.tracks import Tracks


@dataclass(frozen=True)
class Clips:
    """A batch of equally long clips, at most 15 s each, on the device. Spectra are computed on first use."""

    audio: Array  # float32 (clips, channels, samples); each clip's peak is between 0.5 and 1
    sample_rate: int
    events: Sequence[Sequence[Span] | None]  # per clip, in its own time; None where unknown

    def __len__(self) -> int:
        return self.audio.shape[0]

    @cached_property
    def stft(self) -> Stft:
        return Stft.for_rate(self.sample_rate)

    @cached_property
    def spectrum(self) -> Array:
        """(clips, channels, bins, frames)."""
        return self.stft.forward(self.audio)

    @cached_property
    def cell_power(self) -> Array:
        """(clips, bins, frames), summed over channels."""
        return sum_channels(power(self.spectrum))

    @cached_property
    def band_power(self) -> Array:
        """(clips, BANDS, frames)."""
        return bands.pool(self.cell_power)

    @cached_property
    def frame_times_s(self) -> np.ndarray:
        return np.arange(self.stft.frame_count(self.audio.shape[-1])) * (self.stft.hop_samples / self.sample_rate)

    def spans(self, frames: np.ndarray) -> tuple[Span, ...]:
        """The stretches, in seconds, where a (frames,) flag is set."""
        hop_s, end_s = self.stft.hop_samples / self.sample_rate, self.audio.shape[-1] / self.sample_rate
        edges = (np.flatnonzero(np.diff(frames, prepend=False, append=False)) - 0.5) * hop_s
        return tuple((start, end) for start, end in edges.clip(0, end_s).reshape(-1, 2).tolist())


@dataclass(frozen=True)
class Guide:
    """What the user supplied beside the audio."""

    prior: Prior | None  # None asks for the plain method
    bank: "Bank | None" = None
    label: str | None = None
    reference: "Tracks | None" = None  # the one track that the user named


class Estimate(NamedTuple):
    music: Array  # shaped like `Clips.audio`; exactly zero where there is none
    findings: Sequence[Findings]  # one for each clip

    def plus(self, other: "Estimate") -> "Estimate":
        """The music that either found."""
        findings = [Findings.merge(both) for both in zip(self.findings, other.findings, strict=True)]
        return Estimate(self.music + other.music, findings)


Method: TypeAlias = Callable[[Clips, Guide], Estimate]
