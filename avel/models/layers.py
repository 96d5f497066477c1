"""Layers that several baselines share."""

import torch
from torch import nn

from avel.models.base import Shape


def unbiased(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def rectified(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def xavier(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
    return module


class BiLstm(nn.LSTM):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs, hidden, batch_first=True, bidirectional=True)

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        return super().forward(sequence)[0]


class GuidedAttention(nn.Module):
    """Pool each second's locations, weighted by how they suit its sound (Tian et al., 2018)."""

    def __init__(self, shape: Shape, audio: int) -> None:
        super().__init__()
        self.visual = nn.Sequential(rectified(shape.visual, 512), unbiased(512, shape.locations))
        self.audio = nn.Sequential(rectified(audio, 512), unbiased(512, shape.locations))
        self.score = unbiased(shape.locations, 1)
        xavier(self)

    def forward(self, audio: torch.Tensor, visual: torch.Tensor) -> torch.Tensor:
        scores = self.score(torch.tanh(self.visual(visual) + self.audio(audio)[..., None]))
        return (scores.softmax(-2) * visual).sum(-2)
