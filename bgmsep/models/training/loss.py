"""What training minimises."""

import torch

_BEST_ERROR = 10**-3.4  # of the mixture; the loss stops rewarding errors below this
_COMPRESSION = 0.15  # of power, so 0.3 of magnitude: near what ears and log-mel encoders weigh
_RESIDUE_WEIGHT, _ACTIVITY_WEIGHT = 0.3, 2.0
_SINGLE_SOURCE_WEIGHT = 0.4  # such clips are easy to win decibels on, and must not take over


def loss(
    mask_logits: torch.Tensor,
    activity_logits: torch.Tensor,
    mixture: torch.Tensor,
    cross: torch.Tensor,
    event: torch.Tensor,
    music_active: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss of a batch, and its mean error alone, in dB of the mixture. The targets are those of an `Example`.

    For a mask M, the error |MX − S|² is M²|X|² − 2M Re(XS*) + |S|². A compressed-magnitude term weighs quiet
    residue, and cross-entropy trains the music activity.
    """
    mask = torch.sigmoid(mask_logits.float())
    kept = mask * mask * mixture
    error_db = 10 * torch.log10((kept - 2 * mask * cross + event).mean((1, 2)).clamp(min=0) + _BEST_ERROR)
    estimated, wanted, whole = (
        ((cells + 1e-6).log() * _COMPRESSION).exp() for cells in (kept, event.minimum(mixture), mixture)
    )
    residue_db = 10 * torch.log10((estimated - wanted).square().mean((1, 2)) / whole.square().mean((1, 2)) + 0.003)
    weight = torch.where((music_active.amax(1) > 0) & (event.amax((1, 2)) > 0), 1.0, _SINGLE_SOURCE_WEIGHT)
    activity = torch.nn.functional.binary_cross_entropy_with_logits(activity_logits.float(), music_active)
    return (weight * (error_db + _RESIDUE_WEIGHT * residue_db)).mean() + _ACTIVITY_WEIGHT * activity, error_db.mean()
