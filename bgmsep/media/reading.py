"""Decode a file's sound, block by block, in step with its picture."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soxr
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from bgmsep.dsp.layout import MOST_CHANNELS
from bgmsep.errors import InputError, MediaError
from bgmsep.files import PathLike

_Timed = tuple[int | None, av.AudioFrame]

_LOOKAHEAD = 12
_BLOCK_SAMPLES = 1 << 16
_JITTER_S = 0.002  # timestamps off by less are rounding, not a gap
_LONGEST_GAP_S = 3600
_RUN_UP_S = 2  # decoded before a seek's target, for the codec to settle
_MOST_DAMAGE = 0.1  # of the sound, replaced by silence
_EXACT_LENGTH_FORMATS = ("mov", "flac")  # their headers state the length to the sample


@contextmanager
def open_input(path: Path) -> Iterator[InputContainer]:
    if not path.is_file():
        raise MediaError(f"{path} {'is not a file' if path.exists() else 'does not exist'}; check the path")
    # FFmpeg searches a WAV for hidden DTS, which takes as long as cleaning it. One packet is enough to tell.
    options = {"protocol_whitelist": "file"} | ({"max_probe_packets": "1"} if path.suffix.lower() == ".wav" else {})
    try:
        # "file:" keeps a colon in the name from being read as a protocol.
        container = av.open(f"file:{path}", options=options)
    except av.FFmpegError as error:
        raise _unreadable(path, error.strerror if path.stat().st_size else "it is empty") from error
    with container:
        yield container


def _unreadable(path: Path, cause: str | None) -> MediaError:
    return MediaError(f"cannot read {path}: {cause}; check that it is a complete audio or video file")


def is_picture(stream: Stream) -> bool:
    """Whether this is moving picture. Cover art is not."""
    return stream.type == "video" and not stream.disposition & Disposition.attached_pic


def _start_s(stream: Stream) -> Fraction:
    return (stream.start_time or 0) * (stream.time_base or Fraction(0))


def origin_of(container: InputContainer, sound: Stream | None = None) -> Fraction:
    """The timestamp of time 0: where the picture or this sound, by default the player's choice, first plays."""
    sound = sound or max(container.streams.audio, key=_preference, default=None)
    return min(_start_s(stream) for stream in container.streams if stream is sound or is_picture(stream))


@dataclass
class Sound:
    """One audio track of a file. Time 0 is where the file starts to play, picture or sound."""

    path: Path
    stream_index: int
    track_count: int
    sample_rate: int
    layout: av.AudioLayout
    codec: str
    sample_format: str  # FFmpeg's packed name: u8, s16, s32, flt or dbl
    bit_rate: int
    container: str
    has_picture: bool
    origin_s: Fraction  # the timestamp of time 0
    lead_samples: int  # of silence, where the sound starts after the picture
    duration_s: float  # as the header says; 0 if it does not
    notes: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, path: PathLike, *, track: int | None = None) -> "Sound":
        """Describe audio track number `track`, counted from 1. The default is the one a player would choose."""
        path = Path(path)
        with open_input(path) as container:
            tracks = container.streams.audio
            if not tracks:
                raise MediaError(f"{path} has no sound; give a file with an audio track")
            if track is not None and not 1 <= track <= len(tracks):
                raise MediaError(f"{path} has no audio track {track}; choose from 1 to {len(tracks)}")
            stream = tracks[track - 1] if track else max(tracks, key=_preference)
            context = stream.codec_context
            if context is None or not context.sample_rate or not context.layout.nb_channels:
                raise _unreadable(path, "its sound cannot be decoded")
            if context.layout.nb_channels > MOST_CHANNELS:
                raise MediaError(
                    f"{path} has {context.layout.nb_channels} channels; mix it down to {MOST_CHANNELS} or fewer"
                )
            origin_s = origin_of(container, stream)
            lead_s = _start_s(stream) - origin_s
            if lead_s > _LONGEST_GAP_S:
                raise _unreadable(path, "its sound starts over an hour after its picture")
            length_s = stream.duration * stream.time_base if stream.duration and stream.time_base else 0
            return cls(
                path,
                stream.index,
                len(tracks),
                context.sample_rate,
                context.layout,
                context.codec.canonical_name,
                context.format.packed.name if context.format else "flt",
                context.bit_rate or 0,
                container.format.name,
                any(map(is_picture, container.streams)),
                origin_s,
                round(lead_s * context.sample_rate),
                float(lead_s + length_s) if length_s else (container.duration or 0) / av.time_base,
            )

    @property
    def channels(self) -> int:
        return self.layout.nb_channels

    @property
    def dtype(self) -> type[np.floating]:
        """The type that holds the samples exactly."""
        return np.float64 if self.codec.startswith(("pcm_s32", "pcm_f64")) else np.float32

    def blocks(self, start_s: float = 0.0, end_s: float | None = None) -> Iterator[np.ndarray]:
        """Successive (channels, samples) blocks at full scale ±1."""
        start, stated = round(start_s * self.sample_rate), round(self.duration_s * self.sample_rate)
        exact = stated > 0 and self.container.startswith(_EXACT_LENGTH_FORMATS)
        end = math.inf if end_s is None else round(end_s * self.sample_rate)
        position, frames = self._frames_from(start)
        for block in self._decode(frames, position):
            # Codecs pad their last frame; the header knows where the sound really ends.
            if exact and self.codec == "aac" and position + block.shape[1] - stated in range(1, 2048):
                block = block[:, : max(stated - position, 0)]
            if position + block.shape[1] > start:
                yield block[:, max(start - position, 0) : int(min(end - position, block.shape[1]))]
            position += block.shape[1]
            if position >= end:
                return
        if exact and position < stated - self.sample_rate // 2:
            raise _unreadable(self.path, f"it stops at {position / self.sample_rate:.1f} s of {self.duration_s:.1f} s")
        if start and start >= position:
            raise InputError(f"the sound ends at {position / self.sample_rate:.2f} s; start before that")

    def _frames_from(self, start: int) -> tuple[int, Iterator[_Timed]]:
        """Frames from a known sample at or before `start`. Only where timestamps count samples is any passed over."""
        is_exact = self.container.startswith("mov") if self.has_picture else self.container in ("wav", "flac")
        if is_exact and start > 2 * _RUN_UP_S * self.sample_rate and start < self.duration_s * self.sample_rate:
            frames = self._frames(start / self.sample_rate - _RUN_UP_S)
            for at, frame in itertools.islice(frames, 1):
                if at is not None and at <= start:
                    return at, itertools.chain([(at, frame)], frames)
        return 0, self._frames()

    def _decode(self, frames: Iterator[_Timed], position: int) -> Iterator[np.ndarray]:
        queue = av.AudioFifo()
        for ahead in _with_lookahead(frames):
            frame, gap = ahead[0][1], _lasting_gap(ahead, position, _JITTER_S * self.sample_rate)
            if gap > _LONGEST_GAP_S * self.sample_rate:
                raise _unreadable(self.path, "its timestamps jump by over an hour")
            if gap:
                yield from self._drain(queue)
                for done in range(0, gap, _BLOCK_SAMPLES):
                    yield np.zeros((self.channels, min(_BLOCK_SAMPLES, gap - done)), self.dtype)
                yield self._to_array(frame)[:, max(-gap, 0) :]
                position += max(frame.samples + gap, 0)
                continue
            frame.pts = None
            queue.write(frame)
            position += frame.samples
            if queue.samples >= _BLOCK_SAMPLES:
                yield from self._drain(queue)
        yield from self._drain(queue)

    def _frames(self, seek_s: float = 0.0) -> Iterator[_Timed]:
        """Each frame, with the sample where it belongs if a picture, a seek or lost packets make that matter."""
        damaged, packets = 0, 0
        with open_input(self.path) as container:
            for other in container.streams:
                other.discard = Discard.default if other.index == self.stream_index else Discard.all
            stream = container.streams[self.stream_index]
            samples_per_tick, origin = (
                float((stream.time_base or 0) * self.sample_rate),
                float(self.origin_s * self.sample_rate),
            )
            try:
                if seek_s:
                    container.seek(int((seek_s * self.sample_rate + origin) / samples_per_tick), stream=stream)
                for packet in container.demux(stream):
                    packets += 1
                    try:
                        frames = packet.decode()
                    except av.FFmpegError:
                        damaged += 1
                        continue
                    for frame in frames:
                        assert isinstance(frame, av.AudioFrame)
                        timed = (self.has_picture or damaged or seek_s) and frame.pts is not None
                        at = round((frame.pts or 0) * samples_per_tick - origin) if timed else None
                        if frame.sample_rate != self.sample_rate or frame.layout.nb_channels != self.channels:
                            raise _unreadable(self.path, "its sample rate or channel count changes part-way")
                        yield at, frame
            except av.FFmpegError as error:
                raise _unreadable(self.path, error.strerror) from error
        if damaged > _MOST_DAMAGE * packets:
            raise _unreadable(self.path, f"{damaged} of its {packets} sound packets are damaged")
        if damaged:
            self.notes[:] = [f"{damaged} damaged sound packet(s) became silence"]

    def _drain(self, queue: av.AudioFifo) -> Iterator[np.ndarray]:
        if frame := queue.read():
            yield self._to_array(frame)

    def _to_array(self, frame: av.AudioFrame) -> np.ndarray:
        raw = frame.to_ndarray()
        samples = (raw if frame.format.is_planar else raw.reshape(-1, self.channels).T).astype(self.dtype, order="C")
        if raw.dtype.kind == "u":
            samples -= 128
        if raw.dtype.kind != "f":
            samples *= 2.0 ** (1 - 8 * raw.itemsize)
        return samples


def _with_lookahead(frames: Iterator[_Timed]) -> Iterator[deque[_Timed]]:
    """Each frame, followed by the next few."""
    ahead = deque(itertools.islice(frames, _LOOKAHEAD))
    while ahead:
        yield ahead
        ahead.popleft()
        ahead.extend(itertools.islice(frames, 1))


def _lasting_gap(ahead: deque[_Timed], position: int, tolerance: float) -> int:
    """Samples missing (or, if negative, repeated) before the first frame. Jitter that later frames undo is no gap."""
    gaps: list[int] = []
    for at, frame in ahead:
        if at is None or abs(at - position) < tolerance or (gaps and gaps[0] * (at - position) < 0):
            return 0
        gaps.append(at - position)
        position += frame.samples
    return gaps[0] if max(gaps) - min(gaps) < tolerance else min(gaps, key=abs)


def _preference(stream: Stream) -> tuple[bool, bool]:
    return stream.codec_context is not None, bool(stream.disposition & Disposition.default)


def read(path: PathLike, *, track: int | None = None, end_s: float | None = None) -> tuple[np.ndarray, int]:
    """A file's sound as (channels, samples), and its sample rate."""
    sound = Sound.open(path, track=track)
    return _join(sound, sound.blocks(0, end_s)), sound.sample_rate


def read_mono(path: PathLike, sample_rate: int, start_s: float = 0.0, end_s: float | None = None) -> np.ndarray:
    """Part of a file as float32 mono at `sample_rate`, for learning from."""
    sound = Sound.open(path)
    samples = _join(sound, sound.blocks(start_s, end_s)).mean(0, dtype=np.float32)
    if not np.isfinite(samples).all():
        raise MediaError(f"{path} holds NaN or infinite samples; repair or remove it")
    return soxr.resample(samples, sound.sample_rate, sample_rate)


def _join(sound: Sound, blocks: Iterator[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros((sound.channels, 0), sound.dtype), *blocks], axis=1)


def even_blocks(blocks: Iterator[np.ndarray], samples: int) -> Iterator[np.ndarray]:
    """The same samples in blocks of this length; the last may be shorter."""
    held = None
    for block in blocks:
        held = block if held is None else np.concatenate([held, block], axis=1)
        while held.shape[1] >= samples:
            yield held[:, :samples]
            held = held[:, samples:]
    if held is not None and held.shape[1]:
        yield held
