"""Take a stretch of video with no frame from outside it: copied from a key frame, or encoded anew."""

import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Stream
from av.video.frame import PictureType

from bgmsep.errors import MediaError
from bgmsep.media.demux import (
    clock_of,
    codec_of,
    decode_time_s,
    demux,
    format_of,
    is_video,
    open_input,
    origin_of,
    shift,
)
from bgmsep.support.findings import Span

REORDERED_FRAMES = 16  # the furthest that a frame is stored from its place
_TICK = Fraction(1, 90_000)
_SEEK_MARGINS_S = (0, 2, 20, math.inf)  # some formats land after the time asked for, or between key frames


def first_video(container: InputContainer, path: Path) -> av.VideoStream:
    for stream in container.streams.video:
        if is_video(stream) and stream.codec_context:
            return stream
    raise MediaError(f"{path} has no video stream that can be decoded; give a video")


def copyable_starts(path: Path, span: Span) -> list[float]:
    """The key frames in `span`, from which an MP4's first video stream can be copied with no earlier frame."""
    with open_input(path) as container:
        stream = first_video(container, path)
        if format_of(container) != "mov" or codec_of(stream) not in ("h264", "hevc"):
            return []
        if any(entry.is_discard for entry in stream.index_entries[:-REORDERED_FRAMES]):
            return []
        origin_s = origin_of(container)
        container.seek(int((origin_s + max(span[0], 0)) * av.time_base))
        packets = itertools.takewhile(lambda p: decode_time_s(p) - origin_s <= span[1], demux(container, [stream]))
        times_s = [float(p.pts * p.time_base - origin_s) for p in packets if p.is_keyframe and p.pts is not None]
    return [time_s for time_s in times_s if span[0] <= time_s <= span[1]]


def copy_span(path: Path, span: Span, copy: Stream) -> Generator[av.Packet, None, None]:
    """The packets for `copy` from one of the `copyable_starts`, up to the first that would show after the span."""
    with open_input(path) as container:
        stream, origin_s = first_video(container, path), origin_of(container)
        start, end = (round((origin_s + Fraction(time_s)) / stream.time_base) for time_s in span)
        container.seek(start - round(1 / stream.time_base), stream=stream)  # the index has decoding times
        for packet in itertools.dropwhile(lambda p: p.pts != start, demux(container, [stream])):
            if packet.pts is None or packet.pts >= end or packet.is_discard:
                return
            if packet.pts >= start:  # an open group's first frames refer to the group before
                shift(packet, -start * stream.time_base).stream = copy
                yield packet


def upright_frames(
    path: Path, span: Span, *, index: int | None = None, shorter_side: float = math.inf, threads: int = 0
) -> Generator[av.VideoFrame, None, None]:
    """Frames of stream `index`, timed from the span's start. The first is the one on show at that moment."""
    for margin_s in _SEEK_MARGINS_S:
        with open_input(path) as container:
            stream = first_video(container, path) if index is None else container.streams[index]
            if not isinstance(stream, av.VideoStream) or not stream.codec_context:
                break
            start_s, end_s = (float(origin_of(container)) + time_s for time_s in span)
            from_start = margin_s >= span[0] or bool(clock_of(container).offsets_s)
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
            if not from_start:
                container.seek(int((start_s - margin_s) * av.time_base))
            frames = _decode(container, stream)
            first_s, shown = next(frames, (0, None))
            if shown is None or not (from_start or (shown.key_frame and first_s <= start_s)):
                continue
            graph, tick = _upright(shown, stream, shorter_side), 0
            for time_s, frame in itertools.chain(frames, [(end_s, shown)]):
                if (until := (min(time_s, end_s) - start_s) * _TICK.denominator) > tick + 1.5:
                    graph.push(shown)
                    upright = graph.vpull()
                    upright.pts, upright.time_base, upright.pict_type = tick, _TICK, PictureType.NONE
                    yield upright
                    tick = round(until) if until < math.inf else tick
                if time_s >= end_s:
                    return
                shown = frame
    raise MediaError(f"cannot decode the video of {path}; replace the file, or take its audio alone")


def encode_video(
    output: OutputContainer,
    frames: Iterator[av.VideoFrame],
    encoder: str,
    options: dict[str, str],
    *,
    frame_rate: Fraction | int = 30,
    threads: int = 0,
) -> tuple[Stream, Iterator[av.Packet]]:
    """Add a video stream to `output`, and give its packets. The frames keep their own times."""
    first = next(frames)
    stream = output.add_stream(encoder, frame_rate, options, width=first.width, height=first.height)
    assert isinstance(stream, av.VideoStream)
    stream.codec_context.time_base, stream.codec_context.thread_count = _TICK, threads
    for colour in ("colorspace", "color_primaries", "color_trc", "color_range"):
        setattr(stream.codec_context, colour, getattr(first, colour))
    return stream, (packet for frame in itertools.chain([first], frames, [None]) for packet in stream.encode(frame))


def _decode(container: InputContainer, stream: av.VideoStream) -> Iterator[tuple[float, av.VideoFrame]]:
    """Frames with their times. A damaged packet is passed over, as a player does."""
    keeps_order_only = format_of(container) == "avi"  # it stores no time of showing
    for packet in demux(container, [stream]):
        with suppress(av.InvalidDataError):
            for frame in stream.decode(packet):
                ticks = frame.dts if keeps_order_only or frame.pts is None else frame.pts
                if ticks is not None:
                    yield float(ticks * stream.time_base), frame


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
