"""Pictures for synthetic clips, and writing them with their sound as MP4."""

import colorsys
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from avel.data.dataset import SECONDS
from bgmsep.support.files import Sources, atomic
from bgmsep.support.findings import Span

FPS = 8
RATE = 44100


def draw(rng: np.random.Generator, size: tuple[int, int], seen: Span, look: int | np.ndarray) -> Iterator[np.ndarray]:
    """RGB frames of a plain scene in which something shows during `seen`.

    `look` is the frames (n, height, width, 3) of a real video, or the number of a drawn figure.
    """
    height, width = size
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    top, bottom = rng.uniform(40, 130) + rng.uniform(-25, 25, (2, 3))
    scene = (top + (bottom - top) * (rows / height)[..., None]).astype(np.uint8)
    radius, phases, speeds = min(size) * rng.uniform(0.22, 0.32), rng.uniform(0, 7, 2), rng.uniform(0.3, 1.2, 2)
    for number in range(SECONDS * FPS):
        time_s = number / FPS
        if not seen[0] <= time_s < seen[1]:
            yield scene
        elif isinstance(look, np.ndarray):
            yield look[number]
        else:
            y, x = np.array(size) / 2 + 0.15 * min(size) * np.sin(phases + speeds * time_s)
            angle = np.arctan2(rows - y, columns - x)
            inside = np.hypot(rows - y, columns - x) < radius * (1 + 0.25 * np.cos((3 + look % 5) * angle))
            colour = (255 * np.array(colorsys.hsv_to_rgb(look * 0.382 % 1, 0.85, 1))).astype(np.uint8)
            yield np.where(inside[..., None], colour, scene)


def write_clip(
    path: Path, frames: Iterable[np.ndarray], size: tuple[int, int], sound: np.ndarray, like: Sources = ()
) -> None:
    with (
        atomic(path, like) as draft,
        av.open(f"file:{draft}", "w", format="mp4", container_options={"fflags": "+bitexact"}) as file,
    ):
        video = file.add_stream("libx264", FPS, {"preset": "veryfast", "threads": "1"}, height=size[0], width=size[1])
        audio = file.add_stream("aac", RATE, {"aac_coder": "fast"}, layout="mono", bit_rate=128_000)
        for number, pixels in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            picture.pts, picture.time_base = number, Fraction(1, FPS)
            file.mux(video.encode(picture))
        samples = av.AudioFrame.from_ndarray(sound.astype(np.float32)[None], "fltp", "mono")
        samples.sample_rate, samples.pts = RATE, 0
        file.mux([*video.encode(None), *audio.encode(samples), *audio.encode(None)])
