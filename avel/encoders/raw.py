"""LAVISH's inputs: it runs its own backbone, so these only prepare frames and spectrograms."""

import torch
from torch import nn
from torchaudio.compliance import kaldi

from avel.config import Encoders
from avel.data.dataset import SECONDS
from avel.data.waveforms import RATE

SIDE = 192
_MEAN, _DEVIATION = -4.984796, 3.707978  # of AVE's filterbanks


class Filterbank(nn.Module):
    """Each second as a 192 × 192 Kaldi log filterbank, flattened."""

    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        seconds = (sound - sound.mean(1, keepdim=True)).view(-1, 1, RATE)
        banks = torch.stack(
            [
                kaldi.fbank(s, htk_compat=True, window_type="hanning", num_mel_bins=SIDE, frame_shift=5.2, dither=0)
                for s in seconds
            ]
        )
        banks = nn.functional.pad((banks - _MEAN) / (2 * _DEVIATION), (0, 0, 0, SIDE - banks.shape[1]))
        return banks.view(len(sound), SECONDS, SIDE * SIDE)


class Pixels(nn.Module):
    """The frames themselves: each pixel is a location with three colours."""

    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return frames.flatten(2).mT
