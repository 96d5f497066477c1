"""Read a source and its cleaned file side by side."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bgmsep.media import Sound
from bgmsep.media.encoding import resample
from bgmsep.media.reading import even_blocks
from bgmsep.separation.cleaning import Job

RATE = 44100


def side_by_side(job: Job, cleaned: Path, block_samples: int, skip_s: float = 0.0) -> Iterator[np.ndarray]:
    """Blocks (2, channels, samples) of the sound before and after, at RATE, from `skip_s` into the cleaned part."""
    before, after = Sound.open(job.source, track=job.track), Sound.open(cleaned)
    if job.track and after.has_picture == before.has_picture and after.track_count == before.track_count:
        after = Sound.open(cleaned, track=job.track)
    streams = (
        even_blocks(resample(sound.blocks(start_s + skip_s, end_s), sound, RATE), block_samples)
        for sound, start_s, end_s in ((before, job.start_s, job.end_s), (after, 0.0, None))
    )
    for pair in zip(*streams, strict=False):
        samples = min(block.shape[1] for block in pair)
        yield np.stack([block[:, :samples] for block in pair])
