"""What a method is given, and what it returns."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from bgmsep.backend.arrays import Array, power, sum_channels
from bgmsep.dsp import bands
from bgmsep.dsp.lengths import UNPADDED, Lengths
from bgmsep.dsp.stft import Stft
from bgmsep.models.prior import NetworkOutput, Prior
from bgmsep.support.findings import Findings, Span

if TYPE_CHECKING:
    from bgmsep.bank import Bank
    from bgmsep.bank.tracks import Tracks


class Frames(NamedTuple):
    """What is known of some frames, each as (..., rows, frames)."""

    power: Array  # BANDS rows
    mask: Array  # BANDS rows
    outside: Array  # one row: 1 where the frame is clear of the marked events
    music_alone: Array  # one row: 1 where music plays, outside the events or in a pause

    @classmethod
    def split(cls, rows: Array) -> "Frames":
        """Views of the four, from their rows stacked in this order."""
        return cls(
            *(rows[..., a:b, :] for a, b in itertools.pairwise([0, *np.cumsum([bands.BANDS] * 2 + [1, 1]).tolist()]))
        )


@dataclass(frozen=True)
class Clips:
    """A method's first argument: a batch of clips, at most 15 s each, on the device. Spectra are computed on first use.

    >>> def show(clips, guide):
    ...     print(clips.audio.shape, clips.spectrum.shape)
    ...     return bgmsep.methods.no_music(clips)
    >>> result = bgmsep.separate(np.ones((2, 44100)), 44100, show)
    (1, 2, 44100) (1, 2, 2049, 23)
    """

    audio: Array  # float32 (clips, channels, samples), padded with zeros; each clip's peak is between 0.5 and 1
    sample_rate: int
    lengths: Sequence[int]  # each clip's samples, without the padding
    events: Sequence[Sequence[Span] | None]  # per clip, in seconds from its start; None where unknown
    labels: Sequence[str | None]
    # The same, on the device:
    outside: Array  # (clips, frames): 1 where the whole frame is clear of the marked events
    classes: Array  # (clips,): each label's place in the bank, or -1
    samples: Lengths = UNPADDED
    example: Array | None = None  # (clips, BANDS, n): templates of the sound to keep, if the user gave examples
    # After a first pass over a long recording:
    elsewhere: Frames | None = None  # from its other chunks, with powers relative to this one's mean
    network_output: NetworkOutput | None = None
    claimed: Array | None = None  # (clips, frames): above 0 where music is taken to play, as in a range to clean

    def __len__(self) -> int:
        return self.audio.shape[0]

    @cached_property
    def stft(self) -> Stft:
        return Stft.for_rate(self.sample_rate)

    @cached_property
    def frames(self) -> Lengths:
        return self.samples.in_steps_of(self.stft.hop_samples, plus=1)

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


@dataclass(frozen=True)
class Guide:
    """A method's second argument: what the user supplied beside the audio.

    >>> len(Guide(prior=None, bank=bgmsep.Bank.starter()).template_bank.labels)
    12
    """

    prior: Prior | None  # None asks for the plain method
    bank: "Bank | None" = None
    reference: "Sequence[Tracks]" = ()  # the songs that the user named, one in each
    all_music: bool = False  # also mask other music, even where a known track plays

    @property
    def only_references(self) -> bool:
        """Whether the named songs are all that is to be removed."""
        return bool(self.reference) and self.bank is None and not self.all_music

    @cached_property
    def template_bank(self) -> "Bank":
        from bgmsep.bank import Bank

        return self.bank or Bank.shared_starter()


class Deferred(NamedTuple):
    """Findings that are worked out once `arrays` have come back from the device, together with the music."""

    arrays: tuple[Array, ...]
    describe: Callable[..., Sequence[Findings]]  # takes them as NumPy arrays

    def plus(self, other: "Deferred") -> "Deferred":
        def describe(*arrays: np.ndarray) -> list[Findings]:
            both = self.describe(*arrays[: len(self.arrays)]), other.describe(*arrays[len(self.arrays) :])
            return [Findings.merge(pair) for pair in zip(*both, strict=True)]

        return Deferred(self.arrays + other.arrays, describe)


class Estimate(NamedTuple):
    """What a method returns. The pipeline subtracts `music` from the audio.

    >>> def halve(clips, guide):
    ...     return Estimate(clips.audio / 2, [bgmsep.Findings()] * len(clips))
    >>> bgmsep.separate(np.ones(2), 44100, halve).foreground
    array([0.5, 0.5])
    """

    music: Array  # shaped like `Clips.audio`; exactly zero where there is none
    findings: Sequence[Findings] | Deferred  # one for each clip

    @property
    def deferred(self) -> Deferred:
        findings = self.findings
        return findings if isinstance(findings, Deferred) else Deferred((), lambda: findings)

    def plus(self, other: "Estimate") -> "Estimate":
        """The music that either found."""
        return Estimate(self.music + other.music, self.deferred.plus(other.deferred))


Method: TypeAlias = Callable[[Clips, Guide], Estimate]
