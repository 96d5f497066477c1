"""One recording on its way through the pipeline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bgmsep.backend.arrays import Array
from bgmsep.backend.transfers import to_numpy
from bgmsep.errors import InputError
from bgmsep.pipeline.chunks import Chunk, Crossfader
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.support.findings import Findings, Span

RATES = range(4_000, 384_001)


@dataclass
class Recording:
    """Its boundaries, and what has been found so far."""

    sample_rate: int
    events: Sequence[Span] | None = None
    label: str | None = None
    start_s: float = 0.0  # where the first sample lies on the timeline of `events`
    _fader: Crossfader = field(default_factory=Crossfader)
    _parts: list[Findings] = field(default_factory=list)
    _energy: float = 0.0
    _music_energy: float = 0.0

    def __post_init__(self) -> None:
        self.sample_rate, self.events = checked_rate(self.sample_rate), _checked_events(self.events)

    def check_events(self, duration_s: float) -> None:
        """Refuse boundaries that all lie past the end, as milliseconds or sample numbers would."""
        if self.events and 0 < duration_s <= min(self.events)[0]:
            raise InputError(
                f"every event starts after the sound ends at {duration_s:.2f} s; give boundaries in seconds"
            )

    def time_of(self, sample: int) -> float:
        return self.start_s + sample / self.sample_rate

    def request_for(self, chunk: Chunk) -> ChunkRequest:
        start_s = self.time_of(chunk.start)
        events = None if self.events is None else [(on - start_s, off - start_s) for on, off in self.events]
        return ChunkRequest(chunk.audio, self.sample_rate, events, None if self.label is None else str(self.label))

    def accept(self, chunk: Chunk, result: Result) -> tuple[Array, Array]:
        """Take the next chunk's result, and give the audio and music that are final."""
        if not result.is_finite:
            sample, channel = np.argwhere(~np.isfinite(to_numpy(chunk.audio)).T)[0]
            at = chunk.start + int(sample)
            raise InputError(
                f"sample {at} ({self.time_of(at):.3f} s) of channel {channel + 1} is NaN or infinite; repair the audio"
            )
        self._parts.append(result.findings.shifted(self.time_of(chunk.start)))
        self._energy += result.energy
        self._music_energy += result.music_energy
        return self._fader.push(chunk, result.music)

    def findings(self) -> Findings:
        share = self._music_energy / self._energy if 0 < self._energy < math.inf else 0.0
        return replace(Findings.merge(self._parts), music_share=round(min(share, 1.0), 4))


def checked_rate(sample_rate: int) -> int:
    if not isinstance(sample_rate, int | float | np.number) or sample_rate not in RATES:
        raise InputError(f"a sample rate of {sample_rate!r} Hz is not usable; give one from 4000 to 384000")
    return int(sample_rate)


def _checked_events(events: Sequence[Span] | None) -> list[Span] | None:
    if events is None:
        return None
    try:
        spans = [(float(start), float(end)) for start, end in events]
    except (TypeError, ValueError) as error:
        raise InputError(f"events={events!r} is not a list of pairs; write [(start_s, end_s), ...]") from error
    for start, end in spans:
        if not 0 <= start < end:
            raise InputError(
                f"the event {start:g}:{end:g} is empty or negative; give its start, then its end, in seconds"
            )
    return spans or None
