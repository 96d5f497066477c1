"""One video, as far as it can be labelled and exported."""

import bisect
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np

from bgmsep import MediaError
from bgmsep.media import VideoSource

_LONGEST_HOURS = 3
_SILENT_PEAK = 1e-4
_CUT_MARGIN_S = 0.2  # decoders read ahead


@dataclass(frozen=True)
class CutOffVideo(VideoSource):
    """What is left of a file that lists more than it holds."""

    stated_s: float

    def copyable_start(self, near_s: float, earliest_s: float, latest_s: float) -> None:
        """Its last packet may be broken, so it is never copied."""


def open_video(path: Path) -> VideoSource:
    video = VideoSource.open(path)
    if video.container == "mov" and (left_s := _first_missing_s(path) - video.origin_s) < video.duration_s:
        audio = video.audio and replace(video.audio, salvage=True)
        left_s = max(round(left_s - _CUT_MARGIN_S, 2), 0)
        video = CutOffVideo(path, left_s, video.origin_s, audio, video.container, video.duration_s)
    if not 0 < video.duration_s <= _LONGEST_HOURS * 3600:
        raise MediaError(f"{path} lasts {video.duration_s:.0f} s; give videos of up to {_LONGEST_HOURS} hours")
    return video


def is_silent(video: VideoSource) -> bool:
    """It has no audio track, or a muted one."""
    return not video.audio or not any((np.abs(block) > _SILENT_PEAK).any() for block in video.blocks(video.duration_s))


def _first_missing_s(path: Path) -> float:
    """The time of the first packet that an MP4's index lists past the end of the file."""
    size, times_s = path.stat().st_size, [np.inf]
    with av.open(f"file:{path}", format="mov") as file:
        for stream in (*file.streams.video, *file.streams.audio):
            index = stream.index_entries
            if (held := bisect.bisect(index, size, key=lambda packet: packet.pos + packet.size)) < len(index):
                times_s.append(float(index[held].timestamp * (stream.time_base or 0)))
    return min(times_s)
