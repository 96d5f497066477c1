"""A pair of encoders that need no download, for the demo and for trying a set-up."""

import torch
from torch import nn

from avel.config import Encoders
from avel.encoders import normalise
from avel.encoders.vggish import LogMelPatches

_GRID, _PATCH = 2, 4


class LogMel(nn.Module):
    """Each mel band's mean and deviation over the second."""

    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()
        self.patches = LogMelPatches()

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        return torch.cat(torch.std_mean(self.patches(sound), dim=2), dim=-1)


class Colours(nn.Module):
    """Each quarter of the frame as 4 × 4 mean colours."""

    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        small = nn.functional.adaptive_avg_pool2d(normalise(frames), _GRID * _PATCH)
        return nn.functional.unfold(small, _PATCH, stride=_PATCH).mT
