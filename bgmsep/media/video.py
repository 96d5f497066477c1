"""Video streams: decode upright frames, and copy or encode a span with no frame from outside it."""

import bisect
import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, nullcontext, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.filter import Graph
from av.stream import Stream
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from bgmsep.errors import MediaError
from bgmsep.media import demux
from bgmsep.media.demux import clock_of, codec_of, format_of, is_video, open_input, origin_of
from bgmsep.support.files import PathLike
from bgmsep.support.findings import Span

_Shown = tuple[av.VideoFrame, float, tuple[float, float]]  # a frame, when the next replaces it, and its display size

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
        packets = demux.packets(container, [stream])
        packets = itertools.takewhile(lambda p: demux.decode_time_s(p) - origin_s <= span[1], packets)
        times_s = [float(p.pts * p.time_base - origin_s) for p in packets if p.is_keyframe and p.pts is not None]
    return [time_s for time_s in times_s if span[0] <= time_s <= span[1]]


def copy_span(path: Path, span: Span, copy: Stream) -> Generator[av.Packet, None, None]:
    """The packets for `copy` from one of the `copyable_starts`, up to the first that would show after the span."""
    with open_input(path) as container:
        stream, origin_s = first_video(container, path), origin_of(container)
        start, end = (round((origin_s + Fraction(time_s)) / stream.time_base) for time_s in span)
        container.seek(start - round(1 / stream.time_base), stream=stream)  # the index has decoding times
        for packet in itertools.dropwhile(lambda p: p.pts != start, demux.packets(container, [stream])):
            if packet.pts is None or packet.pts >= end or packet.is_discard:
                return
            if packet.pts >= start:  # an open group's first frames refer to the group before
                demux.shift(packet, -start * stream.time_base).stream = copy
                yield packet


def read_frames(path: PathLike, times_s: Iterable[float], shorter_side: float = math.inf) -> np.ndarray:
    """Decode the frames on show at `times_s`, which rise, as upright RGB: uint8 (times, height, width, 3).

    Larger frames are shrunk to `shorter_side` pixels. Past the end, the last frame repeats.

    >>> bgmsep.media.read_frames("talk.mp4", [0.5, 1.5], shorter_side=24).shape[:2]
    (2, 24)
    """
    times_s, converter = list(map(float, times_s)), VideoReformatter()
    images: list[np.ndarray] = []
    start_s = times_s[0] if times_s[0] > 2 else 0  # a seek would spare little
    try:
        # One thread, as clips are read in parallel.
        with closing(_shown_frames(Path(path), start_s, shorter_side, threads=1, salvage=False)) as frames:
            for frame, until_s, (width, height) in frames:
                if count := bisect.bisect_left(times_s, until_s - 1e-4) - len(images):
                    rgb = converter.reformat(
                        frame, round(width), round(height), "rgb24", interpolation="AREA", threads=1
                    )
                    images += [np.rot90(rgb.to_ndarray(), round(frame.rotation / 90))] * count
                if len(images) == len(times_s):
                    break
    except av.FFmpegError as error:
        raise MediaError(f"cannot decode the video of {path}: {error.strerror}; replace the file") from error
    return np.stack(images)


def encode_span(
    output: OutputContainer,
    path: Path,
    span: Span,
    encoder: tuple[str, dict[str, str]],
    stack: ExitStack,
    *,
    index: int | None = None,
    frame_rate: Fraction | int = 30,
    shorter_side: float = math.inf,
    threads: int = 0,
) -> tuple[Stream, Iterator[av.Packet]]:
    """Add an upright video stream to `output`, and give its packets. The frames keep their own times."""
    shown = stack.enter_context(closing(_shown_frames(path, span[0], shorter_side, index=index, threads=threads)))
    first = next(frames := _upright(shown, span))
    stream = output.add_stream(encoder[0], frame_rate, encoder[1], width=first.width, height=first.height)
    assert isinstance(stream, av.VideoStream)
    stream.codec_context.time_base, stream.codec_context.thread_count = _TICK, threads
    for colour in ("colorspace", "color_primaries", "color_trc", "color_range"):
        setattr(stream.codec_context, colour, getattr(first, colour))
    return stream, (packet for frame in itertools.chain([first], frames, [None]) for packet in stream.encode(frame))


def _shown_frames(
    path: Path, start_s: float, shorter_side: float, *, index: int | None = None, threads: int, salvage: bool = True
) -> Generator[_Shown, None, None]:
    """The frames of stream `index`, from a key frame at or before `start_s`."""
    for margin_s in _SEEK_MARGINS_S:
        with open_input(path) as container:
            stream = first_video(container, path) if index is None else container.streams[index]
            if not isinstance(stream, av.VideoStream) or not stream.codec_context:
                break
            origin_s, from_start = float(origin_of(container)), margin_s >= start_s or clock_of(container).offsets_s
            stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
            if not from_start:
                container.seek(int((origin_s + start_s - margin_s) * av.time_base))
            frames = _decode(container, stream, salvage)
            first_s, shown = next(frames, (0, None))
            if shown is None or not (from_start or (shown.key_frame and first_s <= origin_s + start_s)):
                continue
            width, height = shown.width * float(stream.sample_aspect_ratio or 1), shown.height
            scale = min(1, shorter_side / min(width, height))
            for time_s, frame in itertools.chain(frames, [(math.inf, shown)]):
                yield shown, time_s - origin_s, (width * scale, height * scale)
                shown = frame
            return
    raise MediaError(f"cannot decode the video of {path}; replace the file, or take its audio alone")


def _decode(container: InputContainer, stream: av.VideoStream, salvage: bool) -> Iterator[tuple[float, av.VideoFrame]]:
    """Frames with their timestamps. With `salvage`, a damaged packet is skipped, as a player does."""
    keeps_order_only = format_of(container) == "avi"  # it stores no presentation times
    for packet in demux.packets(container, [stream]):
        with suppress(av.InvalidDataError) if salvage else nullcontext():
            for frame in stream.decode(packet):
                ticks = frame.dts if keeps_order_only or frame.pts is None else frame.pts
                if ticks is not None:
                    yield float(ticks * stream.time_base), frame


def _upright(shown: Iterator[_Shown], span: Span) -> Iterator[av.VideoFrame]:
    """The span's frames for an encoder: timed from its start, rotated, and with even sides."""
    frame, _, size = first = next(shown)
    sides = ":".join(str(max(round(side / 2) * 2, 2)) for side in size)
    turns = [("transpose", "cclock")] * (round(frame.rotation / 90) % 4)
    graph, tick = Graph(), 0
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=_TICK)
    steps = [graph.add(*step) for step in [("scale", sides), ("format", "yuv420p"), *turns]]
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
    for frame, until_s, _ in itertools.chain([first], shown):
        until, is_last = (min(until_s, span[1]) - span[0]) * _TICK.denominator, until_s >= span[1]
        if until > tick + 1.5 or (is_last and not tick):
            graph.push(frame)
            upright = graph.vpull()
            upright.pts, upright.time_base, upright.pict_type = tick, _TICK, PictureType.NONE
            yield upright
            tick = tick if is_last else round(until)
        if is_last:
            return
