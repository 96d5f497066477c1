"""CPSP: Zhou et al., Contrastive Positive Sample Propagation along the Audio-Visual Event Line (2022)."""

import torch
from torch import nn
from torch.nn import functional

from avel.models.base import Labels, Model, Outputs, Schedule, Shape
from avel.models.layers import BiLstm, GuidedAttention, unbiased, xavier
from avel.models.losses import event_mask, two_head_losses


class Cpsp(Model):
    schedule = Schedule(clip_norm=0.1)
    learns_weakly = True

    def __init__(self, shape: Shape, *, weak: bool = False) -> None:
        super().__init__(shape, weak=weak)
        self.audio_in = nn.Sequential(unbiased(shape.audio, 256), unbiased(256, 128))
        self.attention = GuidedAttention(shape, 128)
        self.visual_in = nn.Sequential(unbiased(shape.visual, 256), unbiased(256, 128))
        self.audio, self.visual = BiLstm(128, 128), BiLstm(128, 128)
        names = ("audio_key", "audio_value", "visual_key", "visual_value", "audio_out", "visual_out")
        self.branches = xavier(
            nn.ModuleDict({n: nn.Sequential(unbiased(256, 256), nn.ReLU(), nn.Dropout(0.1)) for n in names})
        )
        self.norm = nn.LayerNorm(256, eps=1e-6)
        self.event, self.clip = nn.Linear(256, 1), nn.Linear(256, shape.classes + weak)

    def forward(self, audio: torch.Tensor, visual: torch.Tensor) -> Outputs:
        audio, branch = self.audio_in(audio), self.branches
        h_a, h_v = self.audio(audio), self.visual(self.visual_in(self.attention(audio, visual)))
        similarity = (branch["visual_key"](h_v) @ branch["audio_key"](h_a).mT / 16).relu().float()
        h_a, h_v = (
            self.norm(branch["audio_out"](h_a + self._strong(similarity.mT) @ branch["visual_value"](h_v))),
            self.norm(branch["visual_out"](h_v + self._strong(similarity) @ branch["audio_value"](h_a))),
        )
        fused = (h_a + h_v) / 2
        return {
            "event": self.event(fused)[..., 0],
            "clip": self.clip(fused.mean(1)),
            "audio": h_a,
            "visual": h_v,
            "fused": fused,
        }

    def _strong(self, similarity: torch.Tensor) -> torch.Tensor:
        """Keep only each second's above-average connections."""
        shares = similarity / (similarity.sum(-1, keepdim=True) + 1e-8)
        shares = shares * (shares > (0.095 if self.weak else 0.099))
        return shares / (shares.sum(-1, keepdim=True) + 1e-8)

    def losses(self, outputs: Outputs, labels: Labels) -> dict[str, torch.Tensor]:
        losses, unit = (
            two_head_losses(outputs, labels, self.shape.classes),
            functional.normalize(outputs["fused"], dim=-1),
        )
        if labels.segments is None:
            return losses | {"video": _video_contrast(unit, labels.clip, margin=0.6, nearest=4)}
        mask = event_mask(labels, self.shape.classes)
        agreement = functional.cosine_similarity(outputs["audio"], outputs["visual"], dim=-1).relu()
        wanted = mask / (mask.sum(1, keepdim=True) + 1e-6)
        return losses | {
            "similarity": 100 * functional.mse_loss(agreement / (agreement.sum(1, keepdim=True) + 1e-8), wanted),
            "video": _video_contrast(unit, labels.clip, margin=0.2, nearest=3),
            "segment": 0.01 * _segment_contrast(unit, mask),
        }


def _video_contrast(unit: torch.Tensor, classes: torch.Tensor, *, margin: float, nearest: int) -> torch.Tensor:
    """A clip's farthest classmate should be nearer than its nearest strangers."""
    clips = unit.mean(1)
    distances = ((clips[:, None] - clips).square().sum(-1) + 1e-12).sqrt()
    same = classes[:, None] == classes
    strangers = distances.masked_fill(same, torch.inf).topk(min(nearest, len(clips)), largest=False).values
    found = strangers.isfinite()
    apart = strangers.masked_fill(~found, 0).sum(1) / found.sum(1).clamp(min=1)
    return (((distances * same).amax(1) - apart + margin).relu() * found.any(1)).mean()


def _segment_contrast(unit: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Each event second should resemble the other event seconds more than the background ones."""
    likeness = torch.exp(unit @ unit.mT / 0.6)
    positive = (likeness * mask[:, None]).sum(-1) + 1e-8
    negative = (likeness * (1 - mask)[:, None]).sum(-1) / (1 - mask).sum(1, keepdim=True).clamp(min=1)
    return (torch.log1p(negative / positive) * mask).sum() / mask.sum().clamp(min=1)
