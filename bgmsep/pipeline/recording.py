"""One recording on its way through the pipeline."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bgmsep.backend.arrays import Array, namespace
from bgmsep.backend.transfers import like, to_numpy
from bgmsep.dsp.channels import checked_rate
from bgmsep.errors import InputError
from bgmsep.pipeline.chunks import Chunk, Crossfader
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.options import Options
from bgmsep.pipeline.packing import ChunkRequest
from bgmsep.pipeline.ranges import Envelope, as_text, check_within
from bgmsep.support.findings import Findings

_MOST_PARTS = 500  # findings that are held before they are merged, so that an endless stream's do not pile up


@dataclass
class Recording:
    """One recording's state while a `Separator` works through it.

    Args:
        sample_rate: In Hz.
        options: Its `events`, `label`, `has_music`, `only` and `keep`; `start_s` is the time of its first sample.

    Example:
        >>> separator, recording = bgmsep.Separator(), bgmsep.Recording(16_000)
        >>> [kept.shape for kept, music in separator.stream([np.zeros((1, 8000))] * 2, recording)]
        [(1, 16000)]
        >>> print(separator.findings(recording))
        no music found
    """

    sample_rate: int
    options: Options = field(default_factory=Options)
    example: np.ndarray | None = field(default=None, init=False)  # templates; see `Separator.read_examples`
    _fader: Crossfader = field(default_factory=Crossfader)
    _parts: list[Findings] = field(default_factory=list)
    _energy: float = 0.0
    _music_energy: float = 0.0
    _envelope: Envelope | None = None

    def __post_init__(self) -> None:
        self.sample_rate = checked_rate(self.sample_rate)

    def check_times(self, duration_s: float) -> None:
        """Refuse events and ranges that lie past the end, as milliseconds or sample numbers would."""
        self._parts.append(Findings(notes=tuple(check_within(self.options.ranges, duration_s))))
        if self.options.events and 0 < duration_s <= min(self.options.events)[0]:
            raise InputError(
                f"every event starts after the sound ends at {duration_s:.2f} s; give boundaries in seconds"
            )

    def time_of(self, sample: int) -> float:
        return self.options.start_s + sample / self.sample_rate

    def wants(self, chunk: Chunk, strength: float) -> bool:
        """Whether any of the chunk is to be cleaned, with this `strength` for ranges that have none of their own."""
        self._envelope = self._envelope or self.options.envelope(self.sample_rate, strength)
        samples = chunk.audio.shape[-1] - chunk.context
        is_in_range = not self._envelope or self._envelope.touches(self._place_of(chunk), samples)
        return is_in_range and self.options.has_music is not False

    def request_for(self, chunk: Chunk) -> ChunkRequest:
        start_s, events, label = self.time_of(chunk.start), self.options.events, self.options.label
        events = events and [(on - start_s, off - start_s) for on, off in events]
        end_s = self.time_of(chunk.start + chunk.audio.shape[-1])
        claimed = [(on - start_s, off - start_s) for on, off in self.options.claimed if on < end_s and off > start_s]
        label = None if label is None else str(label)
        return ChunkRequest(chunk.audio, self.sample_rate, events, label, start_s, claimed=claimed)

    def overlap(self, chunk: Chunk, result: Result, strength: float) -> tuple[Array, Array]:
        """Cross-fade the next chunk's result with the last, and give the foreground and music that are final."""
        if not result.is_finite:
            sample, channel = np.argwhere(~np.isfinite(to_numpy(chunk.audio)).T)[0]
            at = chunk.start + int(sample)
            raise InputError(
                f"sample {at} ({self.time_of(at):.3f} s) of channel {channel + 1} is NaN or infinite; repair the audio"
            )
        found = result.findings.within(chunk.context / self.sample_rate, math.inf) if chunk.context else result.findings
        self._parts.append(found.shifted(self.time_of(chunk.start)))
        if len(self._parts) > _MOST_PARTS:
            self._parts = [Findings.merge(self._parts)]
        audio, music = self._fader.push(chunk, result.music)
        energy, music_energy = result.energy, result.music_energy
        if self._envelope:
            xp, gains = namespace(music), like(self._envelope.gains(self._place_of(chunk), music.shape[-1]), music)
            energy, music_energy = (float(xp.sum(xp.square(stem * xp.sign(gains)))) for stem in (audio, music))
            music = music * gains
        elif strength != 1:
            music = music * float(strength)
        self._energy += energy
        self._music_energy += music_energy
        return audio - music, music

    def merged_findings(self) -> Findings:
        share = self._music_energy / self._energy if 0 < self._energy < math.inf else 0.0
        found = Findings.merge(self._parts)
        if self._envelope:
            spans = self._envelope.spans
            found = Findings.merge([found.within(*span) for span in spans or [(0, 0)]])
            times = ", ".join(as_text((round(on, 3), round(off, 3))) for on, off in spans[:3])
            searched = f"only the ranges to clean were searched, in seconds: {times}{' and more' * (len(spans) > 3)}"
            note = searched if spans else "the ranges left nothing to clean, so none of it was searched"
            found = replace(found, notes=found.notes + (note,) * (not found.music_spans))
        return replace(found, music_share=round(min(share, 1.0), 4))

    def _place_of(self, chunk: Chunk) -> int:
        """The sample of the file with which the chunk's own part starts."""
        return round(self.options.start_s * self.sample_rate) + chunk.start + chunk.context
