"""Sounds and videos of any size, from the corpus's test mixtures, which nothing was tuned on."""

import itertools
from functools import cache
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from bench.mixtures import RATE, Corpus, loud_clips

_PIECES = 36

corpus_folder = Path("corpus")  # set by --corpus


def corpus():
    return Corpus(corpus_folder, "test")


@cache
def _pieces(rate, channels):
    pieces = []
    for clip in loud_clips(corpus(), "stereo", _PIECES):
        stereo = soxr.resample(clip.mixture.T, RATE, rate).T
        surround = np.concatenate([0.5**n * np.roll(stereo, 37 * n, 1) for n in range(3)])
        pieces.append(np.ascontiguousarray(stereo.mean(0, keepdims=True) if channels == 1 else surround[:channels]))
    return pieces


def blocks(seconds, rate=RATE, channels=1, first=0):
    """(channels, samples), ten seconds at a time."""
    pieces = itertools.islice(itertools.cycle(_pieces(rate, channels)), first, None)
    for start_s, piece in zip(range(0, seconds, 10), pieces, strict=False):
        yield piece[:, : (seconds - start_s) * rate]


def sound(*size, **options):
    return np.concatenate(list(blocks(*size, **options)), axis=1)


def named(seconds, rate=RATE, channels=1):
    length = f"{seconds} s" if seconds < 60 else f"{seconds // 60} min" if seconds < 3600 else f"{seconds // 3600} h"
    return f"{length}, {rate / 1000:g} kHz, {({1: 'mono', 2: 'stereo', 6: '5.1'})[channels]}"


def write_wav(path, seconds, rate=RATE, channels=1, first=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", rate, channels) as file:
        for block in blocks(seconds, rate, channels, first):
            file.write(block.T)
    return path


def write_video(path, pieces, rate=RATE):
    """Ten seconds of stereo AAC sound and of portrait H.264 video for each piece."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=180, height=320)
        audio = container.add_stream("aac", rate, {"aac_coder": "fast"}, layout="stereo", bit_rate=128_000)
        for number, piece in enumerate(pieces):
            for count in range(250 * number, 250 * (number + 1)):
                picture = av.VideoFrame.from_ndarray(np.full((480, 180), count % 255, np.uint8), "yuv420p")
                picture.pts = count
                container.mux(video.encode(picture))
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(piece), "fltp", "stereo")
            frame.sample_rate, frame.pts = rate, number * 10 * rate
            container.mux(audio.encode(frame))
        container.mux(video.encode(None) + audio.encode(None))
    return path


def fill(folder, count, suffix, write):
    """`count` files, of which `write(path, number)` makes the first few; the rest are links to those."""
    for number in range(count):
        if number < _PIECES:
            write(folder / f"{number}{suffix}", number)
        else:
            (folder / f"{number}{suffix}").hardlink_to(folder / f"{number % _PIECES}{suffix}")
    return folder
