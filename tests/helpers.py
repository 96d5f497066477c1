"""Making and inspecting test files without bgmsep's own media code."""

import subprocess
import sys
from fractions import Fraction

import av
import numpy as np

import bgmsep

RATE = 44100
FPS = 25
COMMAND = [sys.executable, "-m", "bgmsep"]


def run(*arguments, cwd=None, program="bgmsep", **options):
    return subprocess.run(
        [sys.executable, "-m", program, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options
    )


def assert_refused(result, *words):
    """A non-zero exit and one line that holds these words."""
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert all(word in line for word in words), line


def improvement(estimate, mixture, truth):
    return bgmsep.si_sdr(estimate, truth) - bgmsep.si_sdr(mixture, truth)


def make_media(path, *tracks, codec="aac", rate=RATE, picture_s=None, flash_s=None, start_s=0, gap=None, prepare=None):
    """Write these tracks, and a picture if `picture_s`. `gap` is (at_s, length_s) of lost sound."""
    with av.open(f"file:{path}", "w") as container:
        if picture_s:
            video = container.add_stream("libvpx" if path.suffix == ".webm" else "libx264", FPS, width=64, height=48)
        sounds = [np.atleast_2d(track).astype(np.float32) for track in tracks]
        streams = [container.add_stream(codec, rate, layout=f"{len(sound)}c") for sound in sounds]
        packets = list(prepare(container) or ()) if prepare else []
        for number in range(round((picture_s or 0) * FPS)):
            shade = 255 if flash_s is not None and number == round(flash_s * FPS) else number % 40
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), shade, np.uint8))
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            packets += video.encode(frame)
        packets += video.encode(None) if picture_s else []
        for sound, stream in zip(sounds, streams, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound), "fltp", stream.codec_context.layout)
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start_s * rate)
            coded = stream.encode(frame) + stream.encode(None)
            packets += [p for p in coded if not (gap and 0 <= p.pts * p.time_base - gap[0] < gap[1])]
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * (packet.time_base or 0)))
    return path


def decode(path, track=0):
    """A track's samples (channels, n) and each one's timestamp in seconds."""
    with av.open(f"file:{path}") as container:
        to_float, samples, times = av.AudioResampler("fltp"), [], []
        for frame in container.decode(audio=track):
            times.append(frame.time + np.arange(frame.samples) / frame.sample_rate)
            samples += [converted.to_ndarray() for converted in to_float.resample(frame)]
    return np.concatenate(samples, axis=1), np.concatenate(times)


def packets(path, **stream):
    with av.open(f"file:{path}") as container:
        return [bytes(packet) for packet in container.demux(**stream) if packet.size]


def flash_time(path):
    with av.open(f"file:{path}") as container:
        return max((frame.to_ndarray(format="gray").mean(), frame.time) for frame in container.decode(video=0))[1]


def click_time(path):
    samples, times = decode(path)
    return times[np.abs(np.diff(samples[0], prepend=0)).argmax()]


def visible_files(folder):
    return sorted(
        p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file() and p.name != ".bgmsep.lock"
    )
