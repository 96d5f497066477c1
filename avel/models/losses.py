"""Loss terms that the baselines share."""

import torch
from torch.nn import functional

from avel.models.base import Labels, Outputs


def event_mask(labels: Labels, background: int) -> torch.Tensor:
    assert labels.segments is not None
    return (labels.segments != background).float()


def class_loss(logits: torch.Tensor, labels: Labels, background: int) -> torch.Tensor:
    """Cross-entropy, over the clips that have an event second."""
    has_event = event_mask(labels, background).amax(1)
    each = functional.cross_entropy(logits, labels.clip.clamp(max=background - 1), reduction="none")
    return (each * has_event).sum() / has_event.sum().clamp(min=1)


def two_head_losses(outputs: Outputs, labels: Labels, background: int) -> dict[str, torch.Tensor]:
    """For models with "event" and "clip" logits."""
    if labels.segments is None:
        scores = outputs["event"].sigmoid()[..., None] * outputs["clip"][:, None]
        return {"clip": soft_margin(scores.amax(1), labels.clip)}
    event = functional.binary_cross_entropy_with_logits(outputs["event"], event_mask(labels, background))
    return {"event": event, "class": class_loss(outputs["clip"], labels, background)}


def soft_margin(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """The multi-label soft margin of the softmax, as Tian et al. train."""
    wanted = functional.one_hot(classes, logits.shape[-1]).flatten(0, -2).float()
    return functional.multilabel_soft_margin_loss(logits.softmax(-1).flatten(0, -2), wanted)
