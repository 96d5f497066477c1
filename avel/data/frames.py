"""Upright frames of a clip, and the five ways in which the paper's Table 3 makes them square."""

import itertools
import math
import sys
from pathlib import Path

import av
import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from torch.nn import functional

from bgmsep.errors import MediaError
from bgmsep.media.demux import is_video, open_input, origin_of

RANDOM_RECIPES = ("shorter-random", "inception")
SCORING_RECIPE = "shorter-centre"  # stands in for a random one


def read_frames(path: Path, times_s: np.ndarray, shorter_side: int) -> torch.Tensor:
    """The frames on show at these rising times, as uint8 (n, 3, height, width). The last one stays past the end.

    Large frames are shrunk to `shorter_side` as they are decoded.
    """
    with open_input(path) as container:
        stream = next((s for s in container.streams.video if is_video(s)), None)
        if stream is None:
            raise MediaError(f"{path} has no picture; give a video")
        origin_s = float(origin_of(container))
        stream.codec_context.thread_count, converter = 1, VideoReformatter()  # clips are read in parallel
        wanted, frames = list(times_s + origin_s)[::-1], []
        try:
            if times_s[0] > 2:
                container.seek(int(wanted[-1] * av.time_base))
            shown, picture, size = None, None, None
            for frame in itertools.chain(container.decode(stream), [None]):
                while wanted and shown is not None and (frame is None or (frame.time or 0) > wanted[-1] + 1e-4):
                    size = size or _display_size(shown, float(stream.sample_aspect_ratio or 1), shorter_side)
                    picture = _upright(shown, size, converter) if picture is None else picture
                    frames.append(picture)
                    wanted.pop()
                if not wanted:
                    break
                shown, picture = frame, None
        except av.FFmpegError as error:
            raise MediaError(f"cannot decode the picture of {path}: {error.strerror}; replace the file") from error
    if not frames:
        raise MediaError(f"{path} has no frame at {times_s[0]:.1f} s; check the file")
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


def picture_size(path: Path) -> tuple[int, int]:
    """Width and height as a player shows them."""
    height, width = read_frames(path, np.zeros(1), sys.maxsize).shape[-2:]
    return width, height


def _display_size(frame: av.VideoFrame, pixel_aspect: float, shorter_side: int) -> tuple[int, int]:
    width, height = frame.width * pixel_aspect, frame.height
    scale = min(1.0, shorter_side / min(width, height))
    return round(width * scale), round(height * scale)


def _upright(frame: av.VideoFrame, size: tuple[int, int], converter: VideoReformatter) -> np.ndarray:
    pixels = converter.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_ndarray()
    return np.rot90(pixels, round(frame.rotation / 90))  # both count anticlockwise


def apply_recipe(frames: torch.Tensor, recipe: str, size: int, rng: np.random.Generator) -> torch.Tensor:
    """uint8 (n, 3, height, width) to (n, 3, size, size). A random crop is the same for every frame of the clip."""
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
