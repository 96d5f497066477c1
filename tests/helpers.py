"""Making and inspecting test files without bgmsep's own media code."""

import io
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import soxr

import bgmsep
from bgmsep import InputError, separate
from bgmsep.methods import Estimate, method_names
from bgmsep.support.findings import Findings

RATE = 44100
FPS = 25
COMMAND = [sys.executable, "-m", "bgmsep"]
_VIDEO_ENCODERS = {"webm": "libvpx", "asf": "wmv2", "avi": "mpeg4", "mpeg": "mpeg2video", "mxf": "mpeg2video"}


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


def real_music(rate, channels, seconds):
    """A stereo recording as (channels, samples). Further channels take later stretches of it."""
    music, own_rate = soundfile.read(Path(__file__).parent / "files/data/music.ogg", dtype="float32")
    music = soxr.resample(music, own_rate, rate).T
    return np.stack([np.roll(music[n % 2], -(n // 2) * rate // 2) for n in range(channels)])[:, : round(seconds * rate)]


def halve(clips, guide):
    """A method whose result is known exactly, so that any other change is the file handling's."""
    return Estimate(clips.audio / 2, [Findings(("halve",), ((0, n / clips.sample_rate),)) for n in clips.lengths])


def make_media(
    path, *tracks, codec="aac", rate=RATE, video_s=None, flash_s=None, start_s=0, gap=None, prepare=None, tags=(),
    format=None, options=None, video_options=(),
):  # fmt: skip
    """Write these tracks, and a video stream if `video_s`. `gap` is (at_s, length_s) of lost sound."""
    with av.open(f"file:{path}", "w", format, container_options=options) as container:
        container.metadata.update(tags)
        if video_s:
            encoder = _VIDEO_ENCODERS.get(container.format.name, "libx264")
            video = container.add_stream(encoder, FPS, {"threads": "1", **dict(video_options)}, width=64, height=48)
        sounds = [np.atleast_2d(track).astype(np.float32) for track in tracks]
        encoded = [_encode(container, sound, codec, rate, start_s) for sound in sounds]
        packets = list(prepare(container) or ()) if prepare else []
        for number in range(round((video_s or 0) * FPS)):
            shade = 255 if flash_s is not None and number == round(flash_s * FPS) else number % 40
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), shade, np.uint8))
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            packets += video.encode(frame)
        packets += video.encode(None) if video_s else []
        for finish in encoded:
            packets += [p for p in finish() if not (gap and 0 <= p.pts * p.time_base - gap[0] < gap[1])]
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * (packet.time_base or 0)))
    return path


def _encode(container, sound, codec, rate, start_s):
    """Add a stream, and give a function that makes its packets."""
    if codec == "vorbis":  # PyAV has no libvorbis
        soundfile.write(ogg := io.BytesIO(), sound.T, rate, format="OGG")
        source = av.open(io.BytesIO(ogg.getvalue()))
        stream, packets = container.add_stream_from_template(source.streams[0]), [p for p in source.demux() if p.size]
        for packet in packets:
            packet.stream, packet.duration = stream, min(packet.duration, sound.shape[1] - packet.pts)
        return lambda: packets
    options = {"abr": "1"} if "mp3" in codec else {"aac_coder": "fast"} if codec == "aac" else {}
    stream = container.add_stream({"opus": "libopus"}.get(codec, codec), rate, options, layout=f"{len(sound)}c")
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound), "fltp", stream.codec_context.layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start_s * rate)
    if codec in ("mp2", "mp3", "libmp3lame", "wmav2"):
        stream.codec_context.bit_rate = 128_000
    return lambda: stream.encode(frame) + stream.encode(None)


def add_cover(container):
    """For `prepare`."""
    cover = container.add_stream("mjpeg", width=16, height=16, pix_fmt="yuvj420p")
    cover.disposition = av.stream.Disposition.attached_pic
    return cover.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), 99, np.uint8))) + cover.encode(None)


def remux(source, path, edit):
    """Copy every packet, after `edit` has changed it. One for which it returns False is left out."""
    with av.open(source) as old, av.open(path, "w") as new:
        copies = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in old.demux():
            if packet.size and edit(packet) is not False:
                packet.stream = copies[packet.stream.index]
                new.mux(packet)
    return path


def trim(source, path, start_s):
    """As `ffmpeg -ss start_s -i source -c copy` does: the edit list hides what comes before."""

    def move(packet):
        ticks = round(start_s / packet.time_base)
        packet.pts, packet.dts = packet.pts - ticks, packet.dts - ticks

    return remux(source, path, move)


def stored_s(path):
    """The seconds of each stream that are in the file, hidden or not."""
    with av.open(f"file:{path}", options={"ignore_editlist": "1"}) as file:
        seconds = [0.0] * len(file.streams)
        for packet in file.demux():
            is_video = packet.stream.type == "video"
            seconds[packet.stream.index] += bool(packet.size) / FPS if is_video else packet.duration * packet.time_base
    return [float(length) for length in seconds]


def decode(path, track=0):
    """A track's samples (channels, n) and each one's timestamp in seconds."""
    with av.open(f"file:{path}") as container:
        to_float, samples, times = av.AudioResampler("fltp"), [], []
        for frame in container.decode(audio=track):
            times.append(
                (times[-1][-1] if frame.time is None else frame.time) + np.arange(frame.samples) / frame.sample_rate
            )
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


BLIND_METHODS = [name for name in method_names() if name != "cancel"]  # it needs the track


def can_do_without_the_network(method):
    try:
        return bool(separate(np.ones(100), RATE, method, prior=False, device="cpu"))
    except InputError as error:
        if "needs the network" not in str(error):
            raise
        return False


def with_and_without_the_network(test):
    cases = [(method, True) for method in BLIND_METHODS]
    cases += [(method, False) for method in BLIND_METHODS if can_do_without_the_network(method)]
    return pytest.mark.parametrize(("method", "prior"), cases)(test)
