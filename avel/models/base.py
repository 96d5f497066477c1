"""What the trainer asks of a model."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import nn

from avel.config import Encoders

Outputs: TypeAlias = dict[str, torch.Tensor]


class Shape(NamedTuple):
    classes: int  # without background, whose id is this number
    audio: int = 128
    visual: int = 512
    locations: int = 49


class Labels(NamedTuple):
    clip: torch.Tensor  # (batch,)
    segments: torch.Tensor | None  # (batch, seconds); None under weak supervision


@dataclass(frozen=True)
class Schedule:
    """Adam, with the rate halved after each of `milestones` epochs."""

    learning_rate: float = 1e-3
    epochs: int = 45
    batch_size: int = 64
    milestones: tuple[int, ...] = (10, 20, 30)
    clip_norm: float | None = None
    patience: int | None = None  # epochs without a better validation score


class Model(nn.Module):
    """Maps audio (batch, seconds, width) and visual (batch, seconds, locations, width) to `Outputs`."""

    schedule = Schedule()
    learns_weakly = False
    standardises_audio = True  # the trainer scales each audio feature by its training mean and deviation

    def __init__(self, shape: Shape, *, weak: bool = False) -> None:
        super().__init__()
        self.shape, self.weak = shape, weak

    @classmethod
    def encoders(cls, given: Encoders, **options: Any) -> Encoders:
        """The encoders that feed it."""
        return given

    def losses(self, outputs: Outputs, labels: Labels) -> dict[str, torch.Tensor]:
        """Named, weighted terms, which the trainer adds."""
        raise NotImplementedError

    def predict(self, outputs: Outputs) -> torch.Tensor:
        """Each second's class, or background: (batch, seconds).

        From "segments" logits (batch, seconds, classes + 1) if there are any. Otherwise a second
        gets the best of the "clip" logits where its "event" logit is above 0.
        """
        if "segments" in outputs:
            return outputs["segments"].argmax(-1)
        return torch.where(outputs["event"] > 0, outputs["clip"].argmax(-1, keepdim=True), self.shape.classes)

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """The trainable parameters, each group with its share of the learning rate."""
        return [([p for p in self.parameters() if p.requires_grad], 1.0)]

    def learned_state(self) -> dict[str, torch.Tensor]:
        """What a checkpoint must hold."""
        return self.state_dict()
