"""Read a source and its cleaned file side by side."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bgmsep.media import AudioStream
from bgmsep.media.decode import even_blocks
from bgmsep.media.encode import resample
from bgmsep.pipeline.job import Job

RATE = 44100
_ROUNDED_CONTAINERS = ("asf", "flv", "matroska")  # their timestamps count milliseconds
_MOST_LAG_S = 0.002


def side_by_side(job: Job, cleaned: Path, block_samples: int, skip_s: float = 0.0) -> Iterator[np.ndarray]:
    """Blocks (2, channels, samples) of the sound before and after, at RATE, from `skip_s` into the cleaned part."""
    track = job.options.track
    before, after = AudioStream.open(job.source, track=track, salvage=True), AudioStream.open(cleaned, salvage=True)
    if track and after.has_video == before.has_video and after.track_count == before.track_count:
        after = AudioStream.open(cleaned, track=track, salvage=True)
    old = resample(before.blocks(job.options.start_s + skip_s, job.options.end_s), before, after.sample_rate)
    new = after.blocks(skip_s)
    if after.container in _ROUNDED_CONTAINERS:
        old, new = _aligned(old, new, after.sample_rate)
    streams = (even_blocks(resample(blocks, after, RATE), block_samples) for blocks in (old, new))
    for pair in zip(*streams, strict=False):
        samples = min(block.shape[1] for block in pair)
        yield np.stack([block[:, :samples] for block in pair])


def _aligned(
    old: Iterator[np.ndarray], new: Iterator[np.ndarray], rate: int
) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
    """Undo a timestamp's rounding. Nobody hears it, but it would leave the speech in the two's difference."""
    old, new = even_blocks(old, 5 * rate), even_blocks(new, 5 * rate)
    first, second, most = next(old, None), next(new, None), round(_MOST_LAG_S * rate)
    if first is None or second is None:
        return iter(()), iter(())
    lag, samples = 0, min(first.shape[1], second.shape[1])
    if samples > 2 * most and (inner := first[0, most : samples - most]).any() and second[0].any():
        lag = int(np.correlate(second[0, :samples], inner).argmax()) - most
    second = np.pad(second, ((0, 0), (max(-lag, 0), 0)))[:, max(lag, 0) :]
    return itertools.chain([first], old), itertools.chain([second], new)
