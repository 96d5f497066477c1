"""A clip's sound as the audio encoders want it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torchaudio

from avel.data.dataset import SECONDS
from bgmsep.dsp.channels import downmix
from bgmsep.errors import MediaError
from bgmsep.media import AudioStream

RATE = 16_000


def read_windows(path: Path, start_s: float = 0.0) -> Iterator[torch.Tensor]:
    """Successive 10 s windows from `start_s`, mono at 16 kHz. The last is padded with silence, as is a short clip."""
    sound = AudioStream.open(path)
    if 0 < sound.duration_s <= start_s:
        raise MediaError(f"{path} ends before a clip's start at {start_s:g} s; correct that row")
    for block in sound.blocks(start_s, size=SECONDS * sound.sample_rate):
        if not np.isfinite(block).all():
            raise MediaError(f"{path} holds NaN or infinite samples; repair it")
        mono = _resampler(sound.sample_rate)(torch.from_numpy(np.ascontiguousarray(downmix(block))))
        yield torch.nn.functional.pad(mono, (0, SECONDS * RATE - len(mono)))


def silence() -> torch.Tensor:
    return torch.zeros(SECONDS * RATE)


@cache
def _resampler(rate: int) -> torch.nn.Module:
    return torchaudio.transforms.Resample(rate, RATE)
