"""A video's original sound, for the page to play until the cleaned one is ready."""

import struct
from collections.abc import Iterator
from contextlib import suppress

from bgmsep import InputError, downmix
from bgmsep.media import VideoSource

_SILENCE = bytes(1 << 16)


class PlainWav:
    """A mono WAV file that is decoded as it is read. It can seek, so that a range of it is served at once."""

    def __init__(self, video: VideoSource) -> None:
        self._video, rate = video, video.sample_rate
        size = 2 * round(video.duration_s * rate)
        form = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
        self._header = struct.pack("<4sI8s20s4sI", b"RIFF", 36 + size, b"WAVEfmt ", form, b"data", size)
        self.size = len(self._header) + size
        self.seek(0)

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        self._position, self._parts = position, filter(None, self._parts_from(position))  # an empty part ends a range

    def tell(self) -> int:
        return self._position

    def __iter__(self) -> "PlainWav":
        return self

    def __next__(self) -> bytes:
        if self._position >= self.size:
            raise StopIteration
        part = next(self._parts, _SILENCE)[: self.size - self._position]
        self._position += len(part)
        return part

    def _parts_from(self, position: int) -> Iterator[bytes]:
        yield self._header[position:]
        video, (start, skipped) = self._video, divmod(max(position - len(self._header), 0), 2)
        with suppress(InputError):  # the video runs on past its audio
            for block in video.audio.blocks(start / video.sample_rate, video.duration_s) if video.audio else ():
                yield (32767 * downmix(block).clip(-1, 1)).astype("<i2").tobytes()[skipped:]
                skipped = 0
