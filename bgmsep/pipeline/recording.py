"""One recording on its way through the pipeline."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bgmsep.backend.arrays import Array
from bgmsep.backend.transfers import to_numpy
from bgmsep.errors import InputError
from bgmsep.pipeline.chunks import Chunk, Crossfader
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.support.findings import Findings

RATES = range(4_000, 384_001)


@dataclass
class Recording:
    """One recording's state while a `Separator` works through it.

    Args:
        sample_rate: In Hz.
        options: Its `events`, `label` and `has_music`; `start_s` is the time of its first sample.

    Example:
        >>> separator, recording = bgmsep.Separator(), bgmsep.Recording(16_000)
        >>> [kept.shape for kept, music in separator.stream([np.zeros((1, 8000))] * 2, recording)]
        [(1, 16000)]
        >>> print(separator.findings(recording))
        no music found
    """

    sample_rate: int
    options: Options = field(default_factory=Options)
    _fader: Crossfader = field(default_factory=Crossfader)
    _parts: list[Findings] = field(default_factory=list)
    _energy: float = 0.0
    _music_energy: float = 0.0

    def __post_init__(self) -> None:
        self.sample_rate = checked_rate(self.sample_rate)

    def check_events(self, duration_s: float) -> None:
        """Refuse boundaries that all lie past the end, as milliseconds or sample numbers would."""
        if self.options.events and 0 < duration_s <= min(self.options.events)[0]:
            raise InputError(
                f"every event starts after the sound ends at {duration_s:.2f} s; give boundaries in seconds"
            )

    def time_of(self, sample: int) -> float:
        return self.options.start_s + sample / self.sample_rate

    def request_for(self, chunk: Chunk) -> ChunkRequest:
        start_s, events, label = self.time_of(chunk.start), self.options.events, self.options.label
        events = events and [(on - start_s, off - start_s) for on, off in events]
        return ChunkRequest(chunk.audio, self.sample_rate, events, None if label is None else str(label), start_s)

    def overlap(self, chunk: Chunk, result: Result) -> tuple[Array, Array]:
        """Cross-fade the next chunk's result with the last, and give the audio and music that are final."""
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

    def merged_findings(self) -> Findings:
        share = self._music_energy / self._energy if 0 < self._energy < math.inf else 0.0
        return replace(Findings.merge(self._parts), music_share=round(min(share, 1.0), 4))


def checked_rate(sample_rate: int) -> int:
    if not isinstance(sample_rate, int | float | np.number) or sample_rate not in RATES:
        raise InputError(f"a sample rate of {sample_rate!r} Hz is not usable; give one from 4000 to 384000")
    return int(sample_rate)
