"""A video's length, sound and upright frames, all on one timeline."""

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.video.frame import PictureType

from bgmsep.errors import MediaError
from bgmsep.findings import Span
from bgmsep.media import Sound
from bgmsep.media.reading import is_picture, open_input, origin_of

LONGEST_S = 3 * 3600
TICK = Fraction(1, 90_000)
_FURTHEST_SNAP_S = 0.13
_SEEK_MARGINS_S = (0, 2, 20, math.inf)  # some formats land after the time asked for, or between key frames
SILENT_RATE = 48_000


@dataclass(frozen=True)
class Footage:
    """A video, on bgmsep's timeline: time 0 is where its picture or its sound first plays."""

    path: Path
    duration_s: float
    origin_s: float  # the timestamp of time 0
    sound: Sound | None
    container: str
    codec: str
    frame_rate: float

    @classmethod
    def open(cls, path: Path) -> "Footage":
        with open_input(path) as container:
            picture = _picture(container, path)
            sound, origin_s = Sound.open(path) if container.streams.audio else None, float(origin_of(container))
            try:
                duration_s = max(_end_s(container, picture) - origin_s, 0)
            except av.FFmpegError as error:
                raise MediaError(f"cannot find the end of {path}: {error.strerror}; replace the file") from error
            if sound and container.streams[sound.stream_index].duration:
                duration_s = max(duration_s, sound.duration_s)
            if not 0 < duration_s <= LONGEST_S:
                raise MediaError(f"{path} lasts {duration_s:.0f} s; give videos of up to {LONGEST_S // 3600} hours")
            codec, frame_rate = picture.codec_context.codec.canonical_name, float(picture.average_rate or 0)
            return cls(path, duration_s, origin_s, sound, container.format.name, codec, frame_rate)

    @property
    def mimetype(self) -> str | None:
        """Its type, if a browser that knows its codec would show it on our timeline."""
        types = {"mov": "video/mp4", "matroska": "video/webm"}
        return types.get(self.container.split(",")[0]) if abs(self.origin_s) < 0.03 else None

    def copyable_start(self, start_s: float) -> float | None:
        """The time of the frame on show at `start_s`, if a copy of the picture can start there."""
        is_dense = self.frame_rate > 1 / _FURTHEST_SNAP_S  # else a copy would end far too late
        if not (self.sound and self.container.startswith("mov") and self.codec in ("h264", "hevc") and is_dense):
            return None
        if not start_s:
            return 0.0
        with open_input(self.path) as container:
            picture, wanted_s = _picture(container, self.path), self.origin_s + start_s + 1e-6
            container.seek(int(wanted_s * av.time_base))
            packets = (packet for packet in container.demux(picture) if packet.pts is not None)
            early = itertools.takewhile(lambda packet: _seconds(packet.dts, picture) <= wanted_s, packets)
            times_s = [_seconds(packet.pts, picture) for packet in early]
        near = [time_s - self.origin_s for time_s in times_s if 0 <= wanted_s - time_s < _FURTHEST_SNAP_S]
        return max(0.0, *near) if near else None

    @property
    def sample_rate(self) -> int:
        return self.sound.sample_rate if self.sound else SILENT_RATE

    def blocks(self, end_s: float) -> Iterator[np.ndarray]:
        """The sound up to `end_s` as (channels, samples), with silence wherever the picture runs on alone."""
        rate, missing = self.sample_rate, round(end_s * self.sample_rate)
        for block in self.sound.blocks(0, end_s) if self.sound else ():
            missing -= block.shape[1]
            yield block
        for done in range(0, missing, rate):
            yield np.zeros((self.sound.channels if self.sound else 1, min(rate, missing - done)), np.float32)

    def sounds(self, spans: Sequence[Span]) -> Iterator[np.ndarray]:
        """The sound of each of these rising spans, from one pass over the file."""
        blocks = self.blocks(spans[-1][1])
        held = next(blocks)
        position = held.shape[1]  # of the end of what is held
        for span in spans:
            start, end = (round(time_s * self.sample_rate) for time_s in span)
            while position < end:
                block = next(blocks)
                held = np.concatenate([held, block], axis=1) if position > start else block
                position += block.shape[1]
            held = held[:, start - position :]
            yield held[:, : end - start]

    def frames(self, span: Span, *, shorter_side: int | None, threads: int) -> Generator[av.VideoFrame, None, None]:
        """Upright frames, timed from the span's start. The first is the one on show at that moment."""
        start_s, end_s = (self.origin_s + time_s for time_s in span)
        for margin_s in _SEEK_MARGINS_S:
            with open_input(self.path) as container:
                stream, from_start = _picture(container, self.path), margin_s >= span[0]
                stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
                if not from_start:
                    container.seek(int((start_s - margin_s) * av.time_base))
                frames = _decode(container, stream)
                first_s, shown = next(frames, (0, None))
                if shown is None or not (from_start or (shown.key_frame and first_s <= start_s)):
                    continue
                graph, tick = _upright(shown, stream, shorter_side or math.inf), 0
                for time_s, frame in itertools.chain(frames, [(end_s, shown)]):
                    if (until := round((min(time_s, end_s) - start_s) / TICK)) > tick + 1:
                        graph.push(shown)
                        upright = graph.vpull()
                        upright.pts, upright.time_base, upright.pict_type, tick = tick, TICK, PictureType.NONE, until
                        yield upright
                    if time_s >= end_s:
                        return
                    shown = frame
        raise MediaError(f"cannot decode the picture of {self.path}; replace the file")


def _picture(container: InputContainer, path: Path) -> av.VideoStream:
    for stream in container.streams.video:
        if is_picture(stream) and stream.codec_context:
            return stream
    raise MediaError(f"{path} has no picture that can be decoded; give a video")


def _seconds(ticks: int | None, stream: av.VideoStream) -> float:
    return float((ticks or 0) * (stream.time_base or 0))


def _end_s(container: InputContainer, picture: av.VideoStream) -> float:
    if picture.duration:
        return _seconds((picture.start_time or 0) + picture.duration, picture)
    # Matroska's stated length is missing from a recorder's file, and too long in one cut short: find the last packet.
    if container.duration:
        container.seek(container.duration - av.time_base)
    packets = container.demux(picture, *container.streams.audio)
    return max((float((p.pts + (p.duration or 0)) * p.time_base) for p in packets if p.pts and p.time_base), default=0)


def _decode(container: InputContainer, stream: av.VideoStream) -> Iterator[tuple[float, av.VideoFrame]]:
    """Frames with their times. A damaged packet is passed over, as a player does."""
    keeps_order_only = container.format.name == "avi"  # it stores no time of showing
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):
            for frame in stream.decode(packet):
                ticks = frame.dts if keeps_order_only or frame.pts is None else frame.pts
                if ticks is not None:
                    yield _seconds(ticks, stream), frame


def _upright(frame: av.VideoFrame, stream: av.VideoStream, shorter_side: float) -> Graph:
    """A filter to square pixels, even sides and the right way up."""
    width, height = frame.width * float(stream.sample_aspect_ratio or 1), frame.height
    scale = min(1, shorter_side / min(width, height))
    size = ":".join(str(max(round(side * scale / 2) * 2, 2)) for side in (width, height))
    turns = [("transpose", "cclock")] * (round(frame.rotation / 90) % 4)
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=stream.time_base)
    steps = [graph.add(*step) for step in [("scale", size), ("format", "yuv420p"), *turns]]
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
    return graph
