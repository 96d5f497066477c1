"""LAVISH: Lin et al., Vision Transformers are Parameter-Efficient Audio-Visual Learners (2023)."""

import math
from typing import Any

import timm
import torch
from torch import nn
from torch.nn import functional

from avel.config import Encoders
from avel.encoders import normalise
from avel.encoders.raw import SIDE
from avel.encoders.timm_model import pretrained
from avel.models.base import Labels, Model, Outputs, Schedule, Shape
from bgmsep import InputError

LARGE = "swinv2_large_window12_192.ms_in22k"
_HEAD_RATE = 4e-6 / 5e-5


class Lavish(Model):
    """Adapters in one frozen Swin-V2, which reads each second's frame and its spectrogram.

    `untrained=True` asks outright for a backbone with no weights, as tests do.
    """

    schedule = Schedule(learning_rate=5e-5, epochs=50, batch_size=2, milestones=(), patience=5)
    standardises_audio = False

    def __init__(
        self,
        shape: Shape,
        *,
        weak: bool = False,
        backbone: str = LARGE,
        weights: str = "",
        size: int = SIDE,
        untrained: bool = False,
    ) -> None:
        super().__init__(shape, weak=weak)
        if not backbone.startswith("swinv2_") or backbone.startswith("swinv2_cr") or size % 32:
            raise InputError(
                f"LAVISH needs a timm swinv2_* backbone and a size that 32 divides, not {backbone!r} at {size}"
            )
        if untrained:
            with torch.random.fork_rng([]):  # the same one in every run, since checkpoints leave it out
                torch.manual_seed(0)
                self.backbone = timm.create_model(backbone, num_classes=0, img_size=size, drop_path_rate=0.1)
            for name, parameter in self.backbone.named_parameters():
                if name.endswith(
                    ("norm1.weight", "norm2.weight")
                ):  # timm starts them at 0, which would mute every block
                    nn.init.ones_(parameter)
        else:
            self.backbone = pretrained(backbone, weights, size, "models.lavish.weights", drop_path_rate=0.1)
        self.backbone.requires_grad_(False)
        self.size = size
        widths = [block.dim for stage in self.backbone.layers for block in stage.blocks]
        self.adapters = nn.ModuleList(_Adapter(width) for width in widths for _ in range(4))
        self.head = nn.Sequential(nn.Linear(2 * widths[-1], 512), nn.Linear(512, shape.classes + 1))

    @classmethod
    def encoders(cls, given: Encoders, **options: Any) -> Encoders:
        size = options.get("size", SIDE)
        return Encoders(
            "filterbank", visual="pixels", recipe=given.recipe, size=size, frames_per_second=1, draws=given.draws
        )

    def forward(self, audio: torch.Tensor, visual: torch.Tensor) -> Outputs:
        side = math.isqrt(visual.shape[2])
        frames = normalise(visual.flatten(0, 1).mT.unflatten(-1, (side, side)))
        planes = audio.flatten(0, 1).unflatten(-1, (-1, SIDE, SIDE))  # two when original and cleaned are both given
        spectra = functional.interpolate(planes[:, [0, -1, 0]], self.size, mode="bilinear", antialias=True)
        grids, adapters = [self.backbone.patch_embed(x) for x in (frames, spectra)], iter(self.adapters)

        for stage in self.backbone.layers:
            grids = [stage.downsample(grid) for grid in grids]
            for block in stage.blocks:
                sublayers = (block._attn, block.norm1, block.drop_path1), (block.mlp, block.norm2, block.drop_path2)
                for layer, norm, drop in sublayers:
                    grids = [x + drop(norm(layer(x))) + next(adapters)(x, y) for x, y in (grids, grids[::-1])]
        pooled = torch.cat([self.backbone.norm(grid).mean((1, 2)) for grid in grids], -1)
        return {"segments": self.head(pooled).unflatten(0, audio.shape[:2])}

    def losses(self, outputs: Outputs, labels: Labels) -> dict[str, torch.Tensor]:
        wanted = functional.one_hot(labels.segments, self.shape.classes + 1).float()
        return {"segments": functional.binary_cross_entropy(outputs["segments"].softmax(-1), wanted)}

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(list(self.adapters.parameters()), 1.0), (list(self.head.parameters()), _HEAD_RATE)]

    def learned_state(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("backbone.")}


class _Adapter(nn.Module):
    """Two latent tokens summarise the other modality; this one reads them, then passes a bottleneck."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.rand(2, width))
        self.reading_gate, self.output_gate = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.bottleneck = nn.Sequential(
            nn.Conv2d(width, width // 8, 1, groups=2, bias=False),
            nn.BatchNorm2d(width // 8),
            nn.ReLU(),
            nn.Conv2d(width // 8, width, 1, groups=2, bias=False),
            nn.BatchNorm2d(width),
        )

    def forward(self, grid: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        """Both are (batch, rows, columns, width)."""
        x, y = grid.flatten(1, 2), other.flatten(1, 2)
        summary = self.tokens + (self.tokens @ y.mT).softmax(-1) @ y
        x = self.before(x + self.reading_gate * ((x @ summary.mT).softmax(-1) @ summary)).view(grid.shape)
        return self.output_gate * self.after(self.bottleneck(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
