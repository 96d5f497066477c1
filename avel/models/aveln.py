"""AVELN: Tian et al., Audio-Visual Event Localization in Unconstrained Videos (2018)."""

import torch
from torch import nn

from avel.models.base import Labels, Model, Outputs, Schedule, Shape
from avel.models.layers import BiLstm, GuidedAttention, rectified
from avel.models.losses import soft_margin, two_head_losses
from bgmsep import InputError

_VARIANTS = ("two-head", "residual", "concatenation")


class Aveln(Model):
    """`variant` "two-head" is AVE-PM's; "residual" and "concatenation" are the original's, with one head."""

    schedule = Schedule(clip_norm=0.1)
    learns_weakly = True

    def __init__(self, shape: Shape, *, weak: bool = False, variant: str = "two-head") -> None:
        super().__init__(shape, weak=weak)
        if variant not in _VARIANTS:
            raise InputError(f"AVELN has no variant {variant!r}; use one of {', '.join(_VARIANTS)}")
        self.variant = "residual" if weak and variant == "two-head" else variant
        self.attention = GuidedAttention(shape, shape.audio)
        self.audio, self.visual = BiLstm(shape.audio, 128), BiLstm(shape.visual, 128)
        if self.variant == "concatenation":
            self.head = nn.Sequential(nn.ReLU(), rectified(512, 64), nn.Linear(64, shape.classes + 1))
            return
        self.updates = nn.ModuleList(
            nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256)) for _ in range(2)
        )
        if self.variant == "residual":
            self.head = nn.Linear(256, shape.classes + 1)
        else:
            self.event, self.clip = nn.Linear(256, 1), nn.Linear(256, shape.classes)

    def forward(self, audio: torch.Tensor, visual: torch.Tensor) -> Outputs:
        h_a, h_v = self.audio(audio), self.visual(self.attention(audio, visual))
        if self.variant == "concatenation":
            return {"segments": self.head(torch.cat([h_a, h_v], -1))}
        shared = (self.updates[0](h_a) + self.updates[1](h_v)) / 2
        fused = (torch.tanh(h_a + shared) + torch.tanh(h_v + shared)) / 2
        if self.variant == "residual":
            return {"segments": self.head(fused)}
        return {"event": self.event(fused.relu())[..., 0], "clip": self.clip(fused.relu().mean(1))}

    def losses(self, outputs: Outputs, labels: Labels) -> dict[str, torch.Tensor]:
        if self.variant == "two-head":
            return two_head_losses(outputs, labels, self.shape.classes)
        if labels.segments is None:
            return {"clip": soft_margin(outputs["segments"].amax(1), labels.clip)}
        return {"segments": soft_margin(outputs["segments"], labels.segments)}
