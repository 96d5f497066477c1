"""LAVISH: Lin et al., Vision Transformers are Parameter-Efficient Audio-Visual Learners (2023)."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import timm
import torch
from timm.models import VisionTransformer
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

Pair = list[torch.Tensor]  # the frames' tokens, and the spectrograms'


class Lavish(Model):
    """Adapters in one frozen Swin-V2 or ViT, which reads each second's frame and its spectrogram.

    `depth` keeps only the first blocks of a ViT.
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
        depth: int = 0,
        untrained: bool = False,
    ) -> None:
        super().__init__(shape, weak=weak)
        self.backbone, self.size = _backbone(backbone, weights, size, untrained).requires_grad_(False), size
        self.is_vit = isinstance(self.backbone, VisionTransformer)
        if depth and not (self.is_vit and 0 < depth <= len(self.backbone.blocks)):
            raise InputError(
                f"models.lavish.depth keeps a ViT's first blocks; {backbone!r} has no {depth}, so unset it"
            )
        if self.is_vit:
            self.backbone.blocks = self.backbone.blocks[: depth or None]
            widths = [self.backbone.embed_dim] * len(self.backbone.blocks)
        else:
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
        side, scaling = math.isqrt(visual.shape[2]), self.backbone.pretrained_cfg
        frames = normalise(visual.flatten(0, 1).mT.unflatten(-1, (side, side)), scaling["mean"], scaling["std"])
        planes = audio.flatten(0, 1).unflatten(-1, (-1, SIDE, SIDE))  # two when original and cleaned are both given
        spectra = functional.interpolate(planes[:, [0, -1, 0]], self.size, mode="bilinear", antialias=True)
        pair, adapters = [self.backbone.patch_embed(x) for x in (frames, spectra)], iter(self.adapters)
        pooled = self._through_vit(pair, adapters) if self.is_vit else self._through_swin(pair, adapters)
        return {"segments": self.head(torch.cat(pooled, -1)).unflatten(0, audio.shape[:2])}

    def _through_swin(self, pair: Pair, adapters: Iterator[nn.Module]) -> Pair:
        for stage in self.backbone.layers:
            pair = [stage.downsample(grid) for grid in pair]
            for block in stage.blocks:
                pair = _adapted(pair, adapters, block._attn, block.norm1, block.drop_path1)
                pair = _adapted(pair, adapters, block.mlp, block.norm2, block.drop_path2)
        return [self.backbone.norm(grid).mean((1, 2)) for grid in pair]

    def _through_vit(self, pair: Pair, adapters: Iterator[nn.Module]) -> Pair:
        pair = [self.backbone.norm_pre(self.backbone._pos_embed(tokens)) for tokens in pair]
        for block in self.backbone.blocks:
            pair = _adapted(pair, adapters, block.norm1, block.attn, block.ls1, block.drop_path1)
            pair = _adapted(pair, adapters, block.norm2, block.mlp, block.ls2, block.drop_path2)
        return [self.backbone.norm(tokens).mean(1) for tokens in pair]

    def losses(self, outputs: Outputs, labels: Labels) -> dict[str, torch.Tensor]:
        wanted = functional.one_hot(labels.segments, self.shape.classes + 1).float()
        return {"segments": functional.binary_cross_entropy(outputs["segments"].softmax(-1), wanted)}

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(list(self.adapters.parameters()), 1.0), (list(self.head.parameters()), _HEAD_RATE)]

    def learned_state(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("backbone.")}


def _backbone(name: str, weights: str, size: int, untrained: bool) -> nn.Module:
    if name.startswith("hf:") and not untrained:
        from avel.encoders.hub_vit import hub_vit

        if weights:
            raise InputError('an hf: backbone brings its weights; unset models.lavish.weights, or use "hf:FOLDER"')
        return hub_vit(name.removeprefix("hf:"), size)
    is_swin = name.startswith("swinv2_") and not name.startswith("swinv2_cr") and not size % 32
    if not is_swin and name.partition(".")[0] not in timm.list_models("vit_*", "vision_transformer"):
        raise InputError(
            f"LAVISH cannot use {name!r} at size {size}; give a timm vit_*, a pretrained hf:NAME, "
            "or a timm swinv2_* with a size that 32 divides"
        )
    if not untrained:
        return pretrained(name, weights, size, "models.lavish.weights", drop_path_rate=0.1)
    with torch.random.fork_rng([]):  # the same one in every run, since checkpoints leave it out
        torch.manual_seed(0)
        backbone = timm.create_model(name, num_classes=0, img_size=size, drop_path_rate=0.1)
    for key, parameter in backbone.named_parameters():
        if key.endswith(("norm1.weight", "norm2.weight")):  # Swin's start at 0, which would mute every block
            nn.init.ones_(parameter)
    return backbone


def _adapted(pair: Pair, adapters: Iterator[nn.Module], *sublayer: Callable) -> Pair:
    """One residual step of each modality, with an adapter beside the frozen `sublayer`."""
    return [x + reduce(lambda z, step: step(z), sublayer, x) + next(adapters)(x, y) for x, y in (pair, pair[::-1])]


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
        """Both are (batch, rows, columns, width), or (batch, tokens, width)."""
        x, y = grid.flatten(1, -2), other.flatten(1, -2)
        summary = self.tokens + (self.tokens @ y.mT).softmax(-1) @ y
        x = self.before(x + self.reading_gate * ((x @ summary.mT).softmax(-1) @ summary))[:, :, None]
        return self.output_gate * self.after(self.bottleneck(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).reshape(
            grid.shape
        )
