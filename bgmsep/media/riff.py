"""Carry the metadata of WAV, AIFF and MP4 files over byte for byte.

FFmpeg knows only some of it, and no tagging library writes a recorder's chunks or a camera's boxes. The muxer is
made to write a comment as long as they are, and they then take its place, so no audio has to move.
"""

import os
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

_ByteOrder = Literal["little", "big"]
_BYTE_ORDERS: dict[bytes, _ByteOrder] = {b"RIFF": "little", b"RF64": "little", b"BW64": "little", b"FORM": "big"}
# The muxer writes these anew, or they are padding, or they describe the old samples.
_NOT_METADATA = re.compile(
    b"fmt |fact|ds64|data|COMM|SSND|FVER|CHAN|JUNK|junk|FLLR|PAD |filr|PEAK|levl|MD5 |DGDA|ovwf|"
    b"ftyp|moov|mdat|free|skip|wide|moof|mfra|sidx|styp|ssix|prft|pdin"
)
_XMP = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_GAPLESS = re.compile(b"----(?=.{4}mean.{4}com.apple.iTunes.{4}name.{4}iTunSMPB)", re.DOTALL)  # of the old encoding
_UNKNOWN_SIZE = 0xFFFFFFFF
_WAV_START, _WAV_START_BYTES = re.compile(b"WAVE(?<=(?:RIFF|RF64|BW64).{4}WAVE)", re.DOTALL), 12


class _Chunk(NamedTuple):
    name: bytes
    start: int  # of its header
    end: int  # as stated


class Metadata(NamedTuple):
    """Whole chunks, or boxes."""

    header: bytes = b""
    trailer: bytes = b""
    names: tuple[str, ...] = ()  # of the chunks in the header and the trailer
    left_out: tuple[str, ...] = ()

    @property
    def placeholder(self) -> dict[str, str]:
        """The tag that makes room for the header."""
        return {"comment": " " * len(self.header)} if self.header else {}


def read_metadata(path: Path, container: str) -> Metadata | None:
    """None if the file is not made of chunks that can be walked."""
    with path.open("rb") as file:
        if container == "mov":
            return _read_mp4(file)
        if container not in ("wav", "aiff") or not (order := _BYTE_ORDERS.get(file.read(4))):
            return None
        chunks, size = list(_chunks(file, order)), file.seek(0, os.SEEK_END)
        # Some editors look for a WAV's timecode only in front of its audio.
        audio_start = next((chunk.start for chunk in chunks if chunk.name == b"data"), 0)
        kept = [chunk for chunk in chunks if not _NOT_METADATA.match(chunk.name) and chunk.end <= size]
        header = b"".join(_padded(_read(file, chunk)) for chunk in kept if chunk.start < audio_start)
        trailer = b"".join(_padded(_read(file, chunk)) for chunk in kept if chunk.start >= audio_start)
        return Metadata(header, trailer, _names(kept))


def _read_mp4(file: BinaryIO) -> Metadata:
    boxes = list(_boxes(file, 0, file.seek(0, os.SEEK_END)))
    inner = [box for box in _movie_boxes(file) if box.name in (b"udta", b"meta")]
    others = [box for box in boxes if not _NOT_METADATA.match(box.name)]
    xmp = [box for box in others if _read(file, box._replace(end=box.start + 24))[4:] == _XMP]
    header, trailer = (b"".join(_read(file, box) for box in group) for group in (inner, xmp))
    return Metadata(_GAPLESS.sub(b"free", header), trailer, _names(xmp), _names([b for b in others if b not in xmp]))


def write_metadata(path: Path, container: str, metadata: Metadata) -> None:
    """Put it into a file that was written with its `placeholder`."""
    with path.open("r+b") as file:
        order = _BYTE_ORDERS.get(magic := file.read(4), "big")
        if metadata.header:
            chunks = _movie_boxes(file) if container == "mov" else _chunks(file, order)
            room = next(chunk for chunk in chunks if chunk.name in (b"udta", b"LIST"))
            spare = room.end - room.start - len(metadata.header) - 8
            filler = (
                struct.pack(">I4s", spare + 8, b"free") if container == "mov" else b"JUNK" + spare.to_bytes(4, order)
            )
            file.seek(room.start)
            file.write(metadata.header + filler + bytes(spare))
        file.seek(0, os.SEEK_END)
        file.write(metadata.trailer)
        if container != "mov":
            size, (place, width) = file.tell() - 8, (20, 8) if magic == b"RF64" else (4, 4)
            file.seek(place)
            file.write(min(size, 256**width - 1).to_bytes(width, order))


def limit_edit(path: Path, track: int, seconds: float) -> None:
    """End the last edit of an MP4's track, counted from 0, after this long.

    The muxer's edit also shows trimmed-off frames that are kept only because the last shown ones refer to them.
    """
    with path.open("r+b") as file:
        boxes = _movie_boxes(file)
        header = _read(file, next(box for box in boxes if box.name == b"mvhd"))
        timescale = int.from_bytes(header[28:32] if header[8] else header[20:24])
        edits = [box for box in boxes if box.name == b"trak"][track]
        for name in (b"edts", b"elst"):
            edits = next(box for box in _boxes(file, edits.start + 8, edits.end) if box.name == name)
        content = _read(file, edits)
        width = 8 if content[8] else 4
        last = content[-2 * width - 4 :]  # its length, start and speed
        file.seek(edits.end - len(last))
        file.write(min(int.from_bytes(last[:width]), round(seconds * timescale)).to_bytes(width))


def stated_share(path: Path) -> float:
    """How much of the audio that a WAV file's header states is there, from 0 to 1."""
    with path.open("rb") as file:
        order, size = _BYTE_ORDERS.get(file.read(4)), file.seek(0, os.SEEK_END)
        for name, start, end in _chunks(file, order) if order else ():
            # A program that writes to a pipe states a size near 2 or 4 GiB.
            if name == b"data" and start + 8 < size < end and min(abs(end - 2**31), abs(end - 2**32)) > 2**16:
                return (size - start - 8) / (end - start - 8)
    return 1.0


class FirstWav:
    """Reads a WAV, from anywhere in it, and ends where another starts. A WAV from a pipe does not state its end."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.is_followed = False
        self._read, self._seen = read, b""

    def read(self, size: int) -> bytes:
        if self.is_followed:
            return b""
        before, new = self._seen[1 - _WAV_START_BYTES :], self._read(size)
        starts = (found.end() - _WAV_START_BYTES - len(before) for found in _WAV_START.finditer(before + new))
        end = next((start for start in starts if start or self._seen), None)
        self.is_followed, self._seen = end is not None, before + new
        return new if end is None else new[: max(end, 0)]


def is_joined(path: Path, container: str) -> bool:
    """Whether another file follows this one, as `cat` leaves it, where FFmpeg would read only the first."""
    with path.open("rb") as file:
        order, size = _BYTE_ORDERS.get(file.read(4)), file.seek(0, os.SEEK_END)
        if container == "mov":
            names = [box.name for box in _boxes(file, 0, size)]
            return names.count(b"ftyp") > 1 and names.count(b"moov") > 1 and b"moof" not in names
        for name, start, end in _chunks(file, order) if order else ():
            if name in _BYTE_ORDERS:
                return True
            if name == b"data":
                file.seek(end - 1 if end <= size else start)
                rest = FirstWav(file.read)
                while rest.read(1 << 20):
                    pass
                return rest.is_followed
    return False


def _chunks(file: BinaryIO, order: _ByteOrder) -> Iterator[_Chunk]:
    start, long_size = 12, _UNKNOWN_SIZE
    while file.seek(start) and re.fullmatch(b"[ -~]{4}.{4}", head := file.read(8), re.DOTALL):
        name, size = head[:4], int.from_bytes(head[4:], order)
        if name == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], order)
        size = long_size if size == _UNKNOWN_SIZE else size
        yield _Chunk(name, start, start + 8 + size)
        start += 8 + size + size % 2


def _boxes(file: BinaryIO, start: int, end: int) -> Iterator[_Chunk]:
    while start + 8 <= end:
        file.seek(start)
        size, name = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - start
        if not 8 <= size <= end - start:
            return
        yield _Chunk(name, start, start + size)
        start += size


def _movie_boxes(file: BinaryIO) -> list[_Chunk]:
    movies = [box for box in _boxes(file, 0, file.seek(0, os.SEEK_END)) if box.name == b"moov"]
    return [box for movie in movies[:1] for box in _boxes(file, movie.start + 8, movie.end)]


def _read(file: BinaryIO, chunk: _Chunk) -> bytes:
    file.seek(chunk.start)
    return file.read(chunk.end - chunk.start)


def _padded(chunk: bytes) -> bytes:
    return chunk + bytes(len(chunk) % 2)


def _names(chunks: list[_Chunk]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ascii(chunk.name.decode("latin-1").strip())[1:-1] for chunk in chunks))
