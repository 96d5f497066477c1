"""Any image model of timm, as "timm:NAME"."""

from typing import Any

import timm
import torch
from torch import nn

from avel.config import Encoders
from avel.encoders import loading, normalise


def pretrained(name: str, file: str, size: int, setting: str, **options: Any) -> nn.Module:
    """The model without its classifier, with weights from its publisher or from `file`."""
    with loading(f"timm's {name!r}", f"check the name and the network, or set {setting} to a weights file"):
        config = timm.get_pretrained_cfg(name)
        if config is not None and config.fixed_input_size:
            options["img_size"] = size
        overlay = {"file": file} if file else None
        # With the classifier, since timm stops checking for missing weights when asked to drop it.
        model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    model.reset_classifier(0)
    return model


class Timm(nn.Module):
    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()
        self.model = pretrained(
            name.removeprefix("timm/"), settings.visual_weights, settings.size, "encoders.visual_weights"
        )

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        config = self.model.pretrained_cfg
        maps = self.model.forward_features(normalise(frames, config["mean"], config["std"]))
        if maps.ndim == 3:  # tokens, after those for the class
            return maps[:, getattr(self.model, "num_prefix_tokens", 0) :]
        return maps.flatten(1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else maps.flatten(2).mT
