"""Run the network over a recording, and keep a few numbers for each stretch in which its verdict holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bgmsep.backend.arrays import TINY, Array, as_float, namespace
from bgmsep.methods import Clips, Estimate, Guide
from bgmsep.methods.interface import Deferred
from bgmsep.methods.prediction import predict
from bgmsep.methods.reporting import no_music
from bgmsep.pipeline.chunks import OVERLAP_S, Chunk
from bgmsep.pipeline.engine import Result
from bgmsep.pipeline.recording import Recording
from bgmsep.pipeline.separator import Separator
from bgmsep.support.findings import Findings

_REACH = 10  # frames on each side: logits are averaged over 1 s, and a likely stretch lasts at least that
_SILENCE = -30.0  # stands for the logit of digital silence, of which the network knows nothing


class Segments(NamedTuple):
    """One value for each segment. None crosses the end of a chunk, so they overlap as the chunks do."""

    start_s: np.ndarray
    end_s: np.ndarray
    is_cleaned: np.ndarray  # 1 or 0
    peak_logit: np.ndarray  # of the averaged ones
    share_db: np.ndarray  # as `Calibration.level_db` takes them
    stem_db: np.ndarray
    counted_s: np.ndarray  # in this and the energy, what two chunks share counts half
    energy: np.ndarray


@dataclass(frozen=True)
class _FrameReadings(Findings):
    """Carries a chunk's frames from the engine, which may be in another process, to its recording."""

    edges_s: np.ndarray = field(kw_only=True)
    readings: np.ndarray = field(kw_only=True)  # (6, frames), as `only_detect` stacks them


def only_detect(clips: Clips, guide: Guide) -> Estimate:
    """A method that reports the network's verdict on each frame, and removes nothing."""
    xp, found, frames = namespace(clips.audio), predict(clips, guide), clips.frames
    assert found.mask is not None
    assert found.music_logits is not None
    logits = frames.moving_mean(found.music_logits, _REACH)
    is_likely = ~frames.close(frames.zero_padding(logits <= 0), _REACH)
    rejected = 1 - found.mask
    music = rejected * clips.band_power
    powers = (xp.sum(cells, axis=-2) for cells in (clips.band_power, music, music * rejected))
    readings = xp.stack([as_float(found.music_active), as_float(is_likely), logits, *powers], axis=1)
    hop_s = clips.stft.hop_samples / clips.sample_rate
    edges_s = [
        ((np.arange(clips.stft.frame_count(samples) + 1) - 0.5) * hop_s).clip(0, samples / clips.sample_rate)
        for samples in clips.lengths
    ]

    def describe(fetched: np.ndarray) -> list[Findings]:
        pairs = zip(edges_s, fetched, strict=True)
        return [_FrameReadings(edges_s=edges, readings=clip[:, : len(edges) - 1]) for edges, clip in pairs]

    return no_music(clips)._replace(findings=Deferred((readings,), describe))


def find_segments(blocks: Iterable[Array], sample_rate: int, separator: Separator) -> tuple[Segments, float]:
    """The segments of the (channels, samples) blocks, and their duration. The separator's method is `only_detect`."""
    recording = _Segmenting(sample_rate)
    samples = sum(block.shape[-1] for block, _ in separator.stream(blocks, recording))
    return Segments(*np.hstack([np.empty((len(Segments._fields), 0)), *recording.segments])), samples / sample_rate


@dataclass
class _Segmenting(Recording):
    segments: list[np.ndarray] = field(default_factory=list)

    def overlap(self, chunk: Chunk, result: Result, strength: float) -> tuple[Array, Array]:
        final = super().overlap(chunk, result._replace(findings=Findings()), strength)
        self.segments.append(np.array(_segments(chunk, result, self.time_of(chunk.start))))
        return final


def _segments(chunk: Chunk, result: Result, start_s: float) -> Segments:
    assert isinstance(result.findings, _FrameReadings)
    edges_s = result.findings.edges_s
    is_cleaned, is_likely, logits, power, music, stem = result.findings.readings.astype(float)
    firsts = np.flatnonzero(
        np.diff(np.where(is_cleaned, 2, is_likely), prepend=-1) * np.diff(edges_s)
    )  # the last may be empty
    times_s = start_s + edges_s[[*firsts, -1]].round(3)
    before_s, after_s = OVERLAP_S * bool(chunk.start), OVERLAP_S * bool(chunk.overlap)
    is_shared = (edges_s[1:] < before_s) | (edges_s[:-1] > edges_s[-1] - after_s)
    peak_logit = np.maximum.reduceat(np.where(power > 0, logits, _SILENCE), firsts)
    counted = np.where(is_shared, 0.5, 1)
    energy = counted * power * (result.energy / (power.sum() + TINY))  # the method saw the chunk at another gain
    counted_s, energy, power, music, stem = np.add.reduceat(
        [counted * np.diff(edges_s), energy, power, music, stem], firsts, axis=1
    )
    floor = 1e-6 * power + TINY
    share_db, stem_db = (
        10 * np.log10(np.maximum(above, floor) / np.maximum(below, floor))
        for above, below in ((music, power - music), (stem, power - 2 * music + stem))
    )
    return Segments(times_s[:-1], times_s[1:], is_cleaned[firsts], peak_logit, share_db, stem_db, counted_s, energy)
