"""torchvision's ImageNet VGG19, through its fifth pooling."""

import torch
import torchvision
from torch import nn

from avel.config import Encoders
from avel.encoders import loading, normalise, read_weights

URL = torchvision.models.VGG19_Weights.IMAGENET1K_V1.url


class Vgg19(nn.Module):
    def __init__(self, name: str, settings: Encoders) -> None:
        super().__init__()
        with torch.device("meta"):
            self.features = torchvision.models.vgg19(init_weights=False).features
        with loading("VGG19", f"fetch {URL}, and set encoders.visual_weights to it"):
            weights = read_weights(settings.visual_weights, URL)
            self.load_state_dict({key: w for key, w in weights.items() if key.startswith("features.")}, assign=True)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.features(normalise(frames)).flatten(2).mT
