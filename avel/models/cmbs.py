"""CMBS: Xia and Zhao, Cross-Modal Background Suppression for Audio-Visual Event Localization (2022)."""

import torch
from torch import nn
from torch.nn import functional

from avel.models.base import Labels, Model, Outputs, Schedule, Shape
from avel.models.layers import BiLstm, rectified
from avel.models.losses import class_loss, event_mask, two_head_losses

_WIDTH, _HEADS, _HIDDEN, _TOP_SECONDS = 256, 4, 1024, 4


class Cmbs(Model):
    schedule = Schedule(learning_rate=7e-4, epochs=200, clip_norm=0.5)
    learns_weakly = True

    def __init__(self, shape: Shape, *, weak: bool = False) -> None:
        super().__init__(shape, weak=weak)
        classes = shape.classes + weak
        self.attention = _SpatialChannelAttention(shape)
        self.audio, self.visual = _Stream(shape.audio, 128, classes), _Stream(512, 256, classes)
        self.visual_interaction, self.audio_interaction = _Interaction(), _Interaction()
        self.event, self.clip = nn.Linear(_WIDTH, 1), nn.Linear(_WIDTH, classes)

    def forward(self, audio: torch.Tensor, visual: torch.Tensor) -> Outputs:
        audio_query, audio_encoded, audio_gate = self.audio(audio)
        visual_query, visual_encoded, visual_gate = self.visual(self.attention(audio, visual))
        h_a = self.audio.consult(audio_query, visual_encoded) * (1 + 0.1 * visual_gate)
        h_v = self.visual.consult(visual_query, audio_encoded) * (1 + 0.1 * audio_gate)
        top = (self.audio.top_scores(h_a) + self.visual.top_scores(h_v)) / 2
        h_v = self.visual_interaction(h_v, h_a)
        fused = (h_v + self.audio_interaction(h_a, h_v)) / 2
        gates = (audio_gate * visual_gate)[..., 0]
        return {
            "event": self.event(fused)[..., 0],
            "clip": self.clip(fused.amax(1)) + 0.3 * top,
            "top": top,
            "gates": gates,
        }

    def losses(self, outputs: Outputs, labels: Labels) -> dict[str, torch.Tensor]:
        background = self.shape.classes
        losses = two_head_losses(outputs, labels, background)
        if labels.segments is None:
            return losses
        # The gates' product is a probability, but CMBS as published trains it as a logit.
        gates = functional.binary_cross_entropy_with_logits(outputs["gates"], event_mask(labels, background))
        return losses | {"gates": gates, "top": class_loss(outputs["top"], labels, background)}


class _Pool(nn.Module):
    """Attention over locations, steered by a query."""

    def __init__(self, query: int) -> None:
        super().__init__()
        self.keys, self.query, self.score = rectified(512, 256), rectified(query, 256), nn.Linear(256, 1)

    def forward(self, maps: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        scores = self.score(self.keys(maps) * self.query(query)[..., None, :]).tanh()
        return (scores.softmax(-2) * maps).sum(-2)


class _SpatialChannelAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.inputs = nn.Sequential(rectified(shape.visual, 512), nn.Dropout(0.2))
        self.queries, self.keys, self.values = nn.Linear(512, 128), nn.Linear(512, 128), nn.Linear(512, 512)
        self.dropout, self.norm = nn.Dropout(0.2), nn.LayerNorm(512)
        self.channel_audio, self.channel_visual = rectified(shape.audio, 512), rectified(512, 512)
        self.channels = nn.Sequential(rectified(512, 256), nn.Linear(256, 512), nn.Sigmoid())
        self.own_pool, self.guided_pool = _Pool(512), _Pool(shape.audio)

    def forward(self, audio: torch.Tensor, visual: torch.Tensor) -> torch.Tensor:
        maps = self.inputs(visual)
        attended = (self.queries(maps) @ self.keys(maps).mT).softmax(-1) @ self.values(maps)  # unscaled
        related = self.norm(maps + self.dropout(attended))
        salient = self.own_pool(related, related.mean(-2))
        channels = self.channels(self.channel_audio(audio) * self.channel_visual(related).mean(-2))
        return self.guided_pool(maps * (1 + channels[..., None, :]), audio) * (1 + 0.4 * salient.sigmoid())


class _Stream(nn.Module):
    """One modality over time: its own context, its gate, and its reading of the other."""

    def __init__(self, inputs: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.lstm = BiLstm(inputs, hidden)
        layers = (nn.TransformerEncoderLayer(_WIDTH, _HEADS, _HIDDEN, batch_first=True) for _ in range(2))
        self.encoder = nn.Sequential(nn.Linear(2 * hidden, _WIDTH), *layers)
        self.query, self.gate, self.scores = (
            nn.Linear(2 * hidden, _WIDTH),
            nn.Linear(_WIDTH, 1),
            nn.Linear(_WIDTH, classes),
        )
        self.cross = _Attention(0.1)
        self.feed = nn.Sequential(
            rectified(_WIDTH, _HIDDEN), nn.Dropout(0.1), nn.Linear(_HIDDEN, _WIDTH), nn.Dropout(0.1)
        )
        self.norm = nn.LayerNorm(_WIDTH)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        states = self.lstm(features)
        encoded = self.encoder(states)
        return self.query(states), encoded, self.gate(encoded).sigmoid()

    def consult(self, query: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        read = self.cross(query, torch.cat([other, query], 1))
        return self.norm(read + self.feed(read))

    def top_scores(self, states: torch.Tensor) -> torch.Tensor:
        return self.scores(states).topk(_TOP_SECONDS, dim=1).values.mean(1)


class _Attention(nn.Module):
    """Post-norm residual attention from a query to a memory."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(_WIDTH, _HEADS, dropout, batch_first=True)
        self.dropout, self.norm = nn.Dropout(0.1), nn.LayerNorm(_WIDTH)

    def forward(self, query: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        return self.norm(query + self.dropout(self.attention(query, memory, memory, need_weights=False)[0]))


class _Interaction(_Attention):
    def __init__(self) -> None:
        super().__init__(0.2)

    def forward(self, query: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        return super().forward(query * memory, torch.cat([memory, query], 1))
