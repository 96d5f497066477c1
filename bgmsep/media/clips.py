"""Cut clips from a video, with nothing from outside their spans and no position."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from bgmsep.errors import MediaError
from bgmsep.media.codecs import Encoding, choose_encoding
from bgmsep.media.containers import Target
from bgmsep.media.decode import AudioStream
from bgmsep.media.demux import clock_of, format_of, open_input, origin_of, start_of
from bgmsep.media.encode import encode, packets_of
from bgmsep.media.mux import write_like
from bgmsep.media.spool import Spool
from bgmsep.media.video import copyable_starts, encode_span, first_video
from bgmsep.support.files import PathLike, atomic
from bgmsep.support.findings import Span

_SILENCE = Encoding("aac", 48_000, "mono", None)  # the track of a video that has none
_H264 = "libx264", {"preset": "veryfast", "crf": "20"}
_PREVIEW_H264, _PREVIEW_SIDE = ("libx264", {"preset": "ultrafast", "g": "10"}), 480


@dataclass(frozen=True)
class VideoSource:
    """A video file, from `VideoSource.open(path)`. Time 0 is where its video or its audio first plays.

    >>> video = bgmsep.media.VideoSource.open("talk.mp4")
    >>> video.encode_clip("clip.mp4", (1, 3), next(video.excerpts([(1, 3)])))
    """

    path: Path
    duration_s: float
    origin_s: float  # the timestamp of time 0
    audio: AudioStream | None
    container: str  # the demuxer's first name

    @classmethod
    def open(cls, path: PathLike) -> "VideoSource":
        with open_input(path := Path(path)) as container:
            stream, origin_s = first_video(container, path), float(origin_of(container))
            audio = AudioStream.open(path) if container.streams.audio else None
            try:
                duration_s = max(_end_s(container, stream) - origin_s, 0)
            except av.FFmpegError as error:
                raise MediaError(f"cannot find the end of {path}: {error.strerror}; replace the file") from error
            if audio and container.streams[audio.stream_index].duration:
                duration_s = max(duration_s, audio.duration_s)
            return cls(path, duration_s, origin_s, audio, format_of(container))

    @property
    def sample_rate(self) -> int:
        return (self.audio or _SILENCE).sample_rate

    def blocks(self, end_s: float) -> Iterator[np.ndarray]:
        """The audio up to `end_s` as (channels, samples), with silence wherever the video runs on alone."""
        rate, missing = self.sample_rate, round(end_s * self.sample_rate)
        for block in self.audio.blocks(0, end_s) if self.audio else ():
            missing -= block.shape[1]
            yield block
        for done in range(0, missing, rate):
            yield np.zeros((self.audio.channels if self.audio else 1, min(rate, missing - done)), np.float32)

    def excerpts(self, spans: Sequence[Span]) -> Iterator[np.ndarray]:
        """The audio of each of these rising spans, from one pass over the file."""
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

    def copyable_start(self, near_s: float, earliest_s: float, latest_s: float) -> float | None:
        """The nearest time in that range from which a clip can reuse the video's packets."""
        starts_s = copyable_starts(self.path, (earliest_s, latest_s)) if self.audio else []
        return min(starts_s, key=lambda time_s: abs(time_s - near_s), default=None)

    def copy_clip(self, output: PathLike, span: Span, samples: np.ndarray) -> None:
        """Write the video's own packets from a `copyable_start`, with the span's `samples` from `excerpts`."""
        assert self.audio
        name, part = Path(output), None if span == (0, self.duration_s) else span
        with atomic(name, like=self.path) as draft, closing(Spool(len(samples), self.audio.dtype, name.parent)) as held:
            held.append(samples, changed=False)
            held.complete()
            tracks = [(self.audio, held)]
            write_like(tracks, draft, Target.named(name), name=name, part=part, shared=True, others=False)

    def encode_clip(self, output: PathLike, span: Span, samples: np.ndarray | None) -> None:
        """Write upright H.264 with these `samples`, on one core. Without them it is a small preview, on every core."""
        encoder, side, threads = (_PREVIEW_H264, _PREVIEW_SIDE, 0) if samples is None else (_H264, math.inf, 1)
        target = replace(Target.named(name := Path(output)), also_holds="")
        try:
            with atomic(name, like=self.path) as draft, ExitStack() as stack:
                file = stack.enter_context(target.open(draft))
                streams = [encode_span(file, self.path, span, encoder, stack, shorter_side=side, threads=threads)[1]]
                if samples is not None and self.audio:
                    encoding = choose_encoding(self.audio, target, name)
                    streams.append(encode(file, [samples], self.audio, encoding, Fraction(0), stack)[1])
                elif samples is not None:
                    streams.append(packets_of(_SILENCE.add_stream(file), [samples], _SILENCE, 0))
                for packet in itertools.chain(*streams):
                    file.mux(packet)
        except av.FFmpegError as error:
            raise MediaError(f"cannot convert {self.path}: {error.strerror}; replace the file") from error


def _end_s(container: InputContainer, stream: av.VideoStream) -> float:
    if end_s := clock_of(container).end_s:
        return end_s
    if stream.duration:
        return float(start_of(stream) + stream.duration * stream.time_base)
    # Matroska's stated length is missing from a recorder's file, and too long in one cut short: find the last packet.
    if container.duration:
        container.seek(container.duration - av.time_base)
    packets = container.demux(stream, *container.streams.audio)
    return max((float((p.pts + (p.duration or 0)) * p.time_base) for p in packets if p.pts and p.time_base), default=0)
