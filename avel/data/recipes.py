"""The five ways in which the paper's Table 3 makes frames square."""

import math

import numpy as np
import torch
from torch.nn import functional

RANDOM_RECIPES = ("shorter-random", "inception")
SCORING_RECIPE = "shorter-centre"  # stands in for a random one


def apply_recipe(images: np.ndarray, recipe: str, size: int, rng: np.random.Generator) -> torch.Tensor:
    """uint8 (n, height, width, 3) to (n, 3, size, size). A random crop is the same for every frame of the clip."""
    frames = torch.from_numpy(images).permute(0, 3, 1, 2)
    height, width = frames.shape[-2:]
    if recipe == "original":
        return _resize(frames, size, size, "bicubic")
    if recipe == "longer":
        rows, columns = (max(side * size // max(height, width), 1) for side in (height, width))
        left, top = (size - columns) // 2, (size - rows) // 2
        return functional.pad(_resize(frames, rows, columns), (left, size - columns - left, top, size - rows - top))
    if recipe == "inception":
        area, aspect = rng.uniform(0.08, 1) * height * width, rng.uniform(3 / 4, 4 / 3)
        rows, columns = min(round(math.sqrt(area / aspect)), height), min(round(math.sqrt(area * aspect)), width)
        return _resize(_crop(frames, max(rows, 1), max(columns, 1), rng), size, size, "bicubic")
    rows, columns = (side * size // min(height, width) for side in (height, width))
    return _crop(_resize(frames, rows, columns), size, size, rng if recipe == "shorter-random" else None)


def _resize(frames: torch.Tensor, rows: int, columns: int, mode: str = "bilinear") -> torch.Tensor:
    return functional.interpolate(frames, (rows, columns), mode=mode, antialias=True)


def _crop(frames: torch.Tensor, rows: int, columns: int, rng: np.random.Generator | None) -> torch.Tensor:
    top, left = (
        rng.integers(room + 1) if rng else room // 2 for room in (frames.shape[-2] - rows, frames.shape[-1] - columns)
    )
    return frames[..., top : top + rows, left : left + columns]
