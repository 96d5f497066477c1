"""A video's length and sound, on one timeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from bgmsep.errors import MediaError
from bgmsep.media import AudioStream
from bgmsep.media.demux import clock_of, format_of, open_input, origin_of
from bgmsep.media.video import copyable_starts, first_video
from bgmsep.support.findings import Span

LONGEST_S = 3 * 3600
SILENT_RATE = 48_000


@dataclass(frozen=True)
class VideoSource:
    """A video, on bgmsep's timeline: time 0 is where its picture or its sound first plays."""

    path: Path
    duration_s: float
    origin_s: float  # the timestamp of time 0
    sound: AudioStream | None
    container: str

    @classmethod
    def open(cls, path: Path) -> "VideoSource":
        with open_input(path) as container:
            picture = first_video(container, path)
            sound, origin_s = AudioStream.open(path) if container.streams.audio else None, float(origin_of(container))
            try:
                duration_s = max(_end_s(container, picture) - origin_s, 0)
            except av.FFmpegError as error:
                raise MediaError(f"cannot find the end of {path}: {error.strerror}; replace the file") from error
            if sound and container.streams[sound.stream_index].duration:
                duration_s = max(duration_s, sound.duration_s)
            if not 0 < duration_s <= LONGEST_S:
                raise MediaError(f"{path} lasts {duration_s:.0f} s; give videos of up to {LONGEST_S // 3600} hours")
            return cls(path, duration_s, origin_s, sound, format_of(container))

    @property
    def mimetype(self) -> str | None:
        """Its type, if a browser that knows its codec would show it on our timeline."""
        types = {"mov": "video/mp4", "matroska": "video/webm"}
        return types.get(self.container) if abs(self.origin_s) < 0.03 else None

    def copyable_start(self, near_s: float, earliest_s: float, latest_s: float) -> float | None:
        """The nearest time in that range from which a clip can reuse the video's packets."""
        starts_s = copyable_starts(self.path, (earliest_s, latest_s)) if self.sound else []
        return min(starts_s, key=lambda time_s: abs(time_s - near_s), default=None)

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


def _seconds(ticks: int | None, stream: av.VideoStream) -> float:
    return float((ticks or 0) * (stream.time_base or 0))


def _end_s(container: InputContainer, picture: av.VideoStream) -> float:
    if end_s := clock_of(container).end_s:
        return end_s
    if picture.duration:
        return _seconds((picture.start_time or 0) + picture.duration, picture)
    # Matroska's stated length is missing from a recorder's file, and too long in one cut short: find the last packet.
    if container.duration:
        container.seek(container.duration - av.time_base)
    packets = container.demux(picture, *container.streams.audio)
    return max((float((p.pts + (p.duration or 0)) * p.time_base) for p in packets if p.pts and p.time_base), default=0)
