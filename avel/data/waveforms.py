"""A clip's audio as the encoders take it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torchaudio

from avel.data.dataset import SECONDS
from bgmsep import MediaError, downmix
from bgmsep.media import AudioStream

RATE = 16_000
SILENCE = torch.zeros(SECONDS * RATE)


def read_windows(path: Path, start_s: float = 0.0) -> Iterator[torch.Tensor]:
    """Successive 10 s windows from `start_s`, mono at 16 kHz. The last is padded with silence, as is a short clip."""
    stream = AudioStream.open(path)
    if 0 < stream.duration_s <= start_s:
        raise MediaError(f"{path} ends before a clip's start at {start_s:g} s; correct that row")
    for block in stream.blocks(start_s, size=SECONDS * stream.sample_rate):
        if not np.isfinite(block).all():
            raise MediaError(f"{path} holds NaN or infinite samples; repair it")
        mono = _resampler(stream.sample_rate)(torch.from_numpy(np.ascontiguousarray(downmix(block))))
        yield torch.nn.functional.pad(mono, (0, SECONDS * RATE - len(mono)))


@cache
def _resampler(rate: int) -> torch.nn.Module:
    return torchaudio.transforms.Resample(rate, RATE)
