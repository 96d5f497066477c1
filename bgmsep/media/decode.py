"""Decode a file's audio, block by block, in step with its video."""

import itertools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import ClassVar, Self

import av
import numpy as np
import soxr
from av.codec.context import Flags2
from av.container import InputContainer

from bgmsep.dsp.channels import MOST_CHANNELS
from bgmsep.errors import InputError, MediaError
from bgmsep.media import demux
from bgmsep.media.demux import LONGEST_GAP_S, clock_of, codec_of, format_of, is_video, open_input, unreadable
from bgmsep.media.riff import stated_share
from bgmsep.support.files import PathLike

_Timed = tuple[int | None, av.AudioFrame]

_LOOKAHEAD = 12
_BLOCK_SAMPLES = 1 << 16
_JITTER_S = 0.002  # timestamps off by less are rounding, not a gap
_SLACK_S = 0.5  # a stated length, or an overlap, may be this far out before it is worth a word
_RUN_UP_S = 2  # decoded before a seek's target, for the codec to settle
_MOST_DAMAGE, _MOST_SALVAGED_DAMAGE = 0.1, 0.9  # of the packets, replaced by silence
_HIGHEST_DSD_RATE = 384_000  # DSD decodes to more, of which the top is only noise
_EXACT_LENGTH_FORMATS = ("mov", "flac")  # their headers state the length to the sample


@dataclass
class AudioStream:
    """One audio track of a file, from `AudioStream.open`. Time 0 is where the file starts to play, video or audio.

    >>> stream = bgmsep.media.AudioStream.open("in.wav")
    >>> [block.shape for block in stream.blocks(1.0, 3.0, size=stream.sample_rate)] == [(2, stream.sample_rate)] * 2
    True
    """

    path: Path
    stream_index: int
    track: int  # counted from 1
    track_count: int
    sample_rate: int
    layout: av.AudioLayout
    codec: str
    sample_format: str  # FFmpeg's packed name: u8, s16, s32, flt or dbl
    bits: int  # in each sample, where the codec says; else 0
    bit_rate: int
    container: str  # the demuxer's first name
    video_codecs: frozenset[str]
    video_side_data: frozenset[str]
    origin_s: Fraction  # the timestamp of time 0
    lead_samples: int  # of silence, where this track starts after time 0
    duration_s: float  # as the header says; 0 if it does not
    file_duration_s: float  # likewise, of all its streams
    is_length_stated: bool  # not estimated, nor that of another stream
    salvage: bool
    notes: dict[str, str] = field(default_factory=dict)  # on what decoding met, by kind
    _gathered_samples: ClassVar[int] = _BLOCK_SAMPLES  # before a block is given

    @classmethod
    def open(cls, path: PathLike, *, track: int | None = None, salvage: bool = False) -> "AudioStream":
        """Describe audio track number `track`, counted from 1. The default is the one a player would choose.

        With `salvage`, a file that is cut short or badly damaged is read too, and `notes` says so.
        """
        with open_input(Path(path)) as container:
            demux.check_single(Path(path), container)
            return cls.describe(container, Path(path), track=track, salvage=salvage)

    @classmethod
    def describe(cls, container: InputContainer, path: Path, *, track: int | None, salvage: bool) -> Self:
        tracks = container.streams.audio
        if track is not None and tracks and not 1 <= track <= len(tracks):
            raise MediaError(f"{path} has no audio track {track}; choose from 1 to {len(tracks)}")
        if (stream := tracks[track - 1] if track and tracks else demux.default_audio(container)) is None:
            raise MediaError(f"{path} has no sound; give a file with an audio track")
        if not demux.is_decodable(stream):
            is_tiny = format_of(container) == "mpegts" and (container.duration or 0) < av.time_base
            cause = "audio is too short to identify" if is_tiny else f"{codec_of(stream)} audio cannot be decoded"
            raise unreadable(path, f"its {cause}")
        context = stream.codec_context
        if context.layout.nb_channels > MOST_CHANNELS:
            raise MediaError(
                f"{path} has {context.layout.nb_channels} channels; mix it down to {MOST_CHANNELS} or fewer"
            )
        origin_s = demux.origin_of(container)
        lead_s = max(demux.start_of(stream) - origin_s, Fraction(0))
        if lead_s > LONGEST_GAP_S:
            raise unreadable(path, "its audio starts over an hour after its other streams")
        length_s, is_stated = _length_s(container, stream, origin_s, lead_s)
        rate, unread = context.sample_rate, clock_of(container).unread_share
        while rate > _HIGHEST_DSD_RATE and not codec_of(stream).startswith("pcm_"):
            rate //= 2
        return cls(
            path,
            stream.index,
            tracks.index(stream) + 1,
            len(tracks),
            rate,
            context.layout,
            codec_of(stream),
            context.format.packed.name if context.format else "flt",
            context.bits_per_raw_sample,
            context.bit_rate or 0,
            format_of(container),
            frozenset(map(codec_of, filter(is_video, container.streams))),
            demux.side_data_of(container),
            origin_s,
            round(lead_s * rate),
            length_s,
            (container.duration or 0) / av.time_base,
            is_stated,
            salvage,
            {"unread": f"the last {unread:.0%} of the file cannot be read"} if unread > _MOST_DAMAGE else {},
        )

    def sibling(self, track: int, start_s: float) -> "AudioStream | None":
        """Another track of the file, if it can be decoded and lasts until `start_s`."""
        try:
            other = AudioStream.open(self.path, track=track, salvage=self.salvage)
            return other if next(other.blocks(start_s), None) is not None else None
        except (MediaError, InputError):
            return None

    @property
    def has_video(self) -> bool:
        return bool(self.video_codecs)

    @property
    def channels(self) -> int:
        return self.layout.nb_channels

    @property
    def dtype(self) -> type[np.floating]:
        """The type that holds the samples exactly."""
        is_wide = self.sample_format == "dbl" or (self.sample_format, self.bits) == ("s32", 32)
        return np.float64 if is_wide else np.float32

    def blocks(self, start_s: float = 0.0, end_s: float | None = None, *, size: int = 0) -> Iterator[np.ndarray]:
        """Successive (channels, samples) blocks at full scale ±1. With `size`, all but the last have that length."""
        return even_blocks(self._blocks(start_s, end_s), size) if size else self._blocks(start_s, end_s)

    def _blocks(self, start_s: float, end_s: float | None) -> Iterator[np.ndarray]:
        start, stated = round(start_s * self.sample_rate), round(self.duration_s * self.sample_rate)
        exact = stated > 0 and self.container in _EXACT_LENGTH_FORMATS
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
        self._check_end(position / self.sample_rate)
        if start and start >= position:
            ends = f"the sound ends at {position / self.sample_rate:.2f} s; start before that"
            raise InputError(ends if position else "it has no samples; give another file")

    def _check_end(self, end_s: float) -> None:
        if self.container == "wav":  # FFmpeg reports the length that is there
            stated_s = end_s / stated_share(self.path)
        else:
            stated_s = self.duration_s if self.is_length_stated and self.duration_s > end_s + _SLACK_S else 0
        if stated_s > end_s + 0.005:
            self.notes["end"] = f"it is cut short, and ends at {end_s:.2f} s of the {stated_s:.2f} s that it states"
            if not end_s or (self.container in _EXACT_LENGTH_FORMATS and not self.salvage):
                raise unreadable(self.path, self.notes["end"])

    def _frames_from(self, start: int) -> tuple[int, Iterator[_Timed]]:
        """Frames from a known sample at or before `start`. Only where timestamps count samples is any passed over."""
        is_exact = self.container == "mov" if self.has_video else self.container in ("wav", "flac")
        if is_exact and start > 2 * _RUN_UP_S * self.sample_rate and start < self.duration_s * self.sample_rate:
            frames = self._frames(start / self.sample_rate - _RUN_UP_S)
            for at, frame in itertools.islice(frames, 1):
                if at is not None and at <= start:
                    return at, itertools.chain([(at, frame)], frames)
        return 0, self._frames()

    def _decode(self, frames: Iterator[_Timed], position: int) -> Iterator[np.ndarray]:
        queue, overlap = av.AudioFifo(), 0
        for frame, ahead in _with_lookahead(frames):
            gap = _lasting_gap(ahead, position, _JITTER_S * self.sample_rate)
            if self.container == "avi":  # whose timestamps are worked out from a rate that is often wrong
                gap = max(gap, 0)
            if gap > LONGEST_GAP_S * self.sample_rate:
                raise unreadable(self.path, "its timestamps jump by over an hour")
            if gap:
                yield from self._drain(queue)
                for done in range(0, gap, _BLOCK_SAMPLES):
                    yield np.zeros((self.channels, min(_BLOCK_SAMPLES, gap - done)), self.dtype)
                yield self._to_array(frame)[:, max(-gap, 0) :]
                position += max(frame.samples + gap, 0)
                overlap += min(max(-gap, 0), frame.samples)
                continue
            frame.pts = None
            queue.write(frame)
            position += frame.samples
            if queue.samples >= self._gathered_samples:
                yield from self._drain(queue)
        yield from self._drain(queue)
        if (overlap_s := overlap / self.sample_rate) > _SLACK_S:
            self.notes["overlap"] = f"left out {overlap_s:.1f} s of audio whose timestamps overlap the rest"

    def _frames(self, seek_s: float = 0.0) -> Iterator[_Timed]:
        """Frames of one format, each with the sample where it belongs if that matters."""
        own = None
        for (form, layout, rate), run in itertools.groupby(self._decoded(seek_s), _format_of_frame):
            channels = av.AudioLayout(layout).nb_channels
            own = own or (form, layout if channels == self.channels else self.layout.name, self.sample_rate)
            if (channels, rate) != (self.channels, self.sample_rate):
                self.notes[f"{layout} {rate}"] = (
                    f"converted {layout} at {rate} Hz to {self.layout.name} at {self.sample_rate} Hz"
                )
            yield from run if (form, layout, rate) == own else _converted(run, av.AudioResampler(*own))  # noqa: B031

    def _decoded(self, seek_s: float) -> Iterator[_Timed]:
        """Timestamps count beside other streams, after a seek and after lost packets. Else frames just follow on."""
        damaged, packets, last = 0, 0, None
        is_timed = self.has_video or self.track_count > 1 or seek_s
        with self._opened() as container:
            stream = container.streams[self.stream_index]
            if (self.container, self.codec) == ("caf", "alac") and stream.codec_context:
                stream.codec_context.flags2 |= Flags2.skip_manual  # else the last packet is trimmed twice
            samples_per_tick = float((stream.time_base or 0) * self.sample_rate)
            origin = float(self.origin_s * self.sample_rate)
            try:
                if seek_s:
                    container.seek(int((seek_s * self.sample_rate + origin) / samples_per_tick), stream=stream)
                for packet in self._packets(container):
                    packets, last = packets + bool(packet.size), packet
                    try:
                        # An empty packet would end the decoding. The last one, which has no time, is meant to.
                        frames = packet.decode() if packet.size or packet.dts is None else []
                    except av.FFmpegError:
                        damaged += bool(packet.size)
                        continue
                    for frame in frames:
                        assert isinstance(frame, av.AudioFrame)
                        timed = (is_timed or damaged) and frame.pts is not None
                        yield round((frame.pts or 0) * samples_per_tick - origin) if timed else None, frame
            except av.FFmpegError as error:
                end_s = demux.decode_time_s(last) - float(self.origin_s) if last else 0
                is_whole = 0 < self.duration_s < end_s + _SLACK_S  # what follows the audio does not matter
                if not last or isinstance(error, OSError) or not (is_whole or self.salvage):
                    raise unreadable(self.path, error.strerror) from error
                if not is_whole:
                    self.notes["end"] = f"it cannot be read past {end_s:.2f} s"
        if damaged > (_MOST_SALVAGED_DAMAGE if self.salvage else _MOST_DAMAGE) * packets:
            raise unreadable(self.path, f"{damaged} of its {packets} audio packets are damaged")
        if damaged:
            self.notes["damage"] = f"{damaged} of its {packets} audio packets are damaged, and became silence"

    def _opened(self) -> AbstractContextManager[InputContainer]:
        return open_input(self.path)

    def _packets(self, container: InputContainer) -> Iterator[av.Packet]:
        return demux.packets(container, [container.streams[self.stream_index]])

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


def _length_s(
    container: InputContainer, stream: av.AudioStream, origin_s: Fraction, lead_s: Fraction
) -> tuple[float, bool]:
    """Where the stream ends, and whether a header says so."""
    if end_s := clock_of(container).end_s:
        return end_s - float(origin_s), False
    is_stated = container.duration_estimation_method == "stream" and format_of(container) not in ("asf", "ogg")
    if stream.duration and stream.time_base:
        return float(lead_s + stream.duration * stream.time_base), is_stated
    return (container.duration or 0) / av.time_base, is_stated and len(container.streams) == 1


def _format_of_frame(timed: _Timed) -> tuple[str, str, int]:
    return timed[1].format.name, timed[1].layout.name, timed[1].sample_rate


def _converted(run: Iterator[_Timed], converter: av.AudioResampler) -> Iterator[_Timed]:
    for at, frame in itertools.chain(run, [(None, None)]):  # None flushes the converter
        if frame is not None:
            frame.pts, time_base = None, frame.time_base
        for converted in converter.resample(frame):
            converted.time_base = time_base  # a queue takes frames of only one
            yield at, converted


def _with_lookahead(frames: Iterator[_Timed]) -> Iterator[tuple[av.AudioFrame, Iterator[_Timed]]]:
    """Each frame; and it again with the next few, which are only waited for if they are looked at."""
    (frames,) = itertools.tee(frames, 1)
    for first in frames:
        yield first[1], itertools.chain([first], itertools.islice(itertools.tee(frames)[1], _LOOKAHEAD - 1))


def _lasting_gap(ahead: Iterator[_Timed], position: int, tolerance: float) -> int:
    """Samples missing (or, if negative, repeated) before the first frame. Jitter that later frames undo is no gap."""
    gaps: list[int] = []
    for at, frame in ahead:
        if at is None or abs(at - position) < tolerance or (gaps and gaps[0] * (at - position) < 0):
            return 0
        gaps.append(at - position)
        position += frame.samples
    return gaps[0] if max(gaps) - min(gaps) < tolerance else min(gaps, key=abs)


def read(
    path: PathLike, *, track: int | None = None, start_s: float = 0.0, end_s: float | None = None
) -> tuple[np.ndarray, int]:
    """Decode audio track `track` (from 1) between `start_s` and `end_s`: (channels, samples), and the sample rate.

    >>> audio, rate = bgmsep.media.read("in.wav", end_s=2)
    >>> audio.shape == (2, 2 * rate)
    True
    """
    stream = AudioStream.open(path, track=track)
    blocks = [np.zeros((stream.channels, 0), stream.dtype), *stream.blocks(start_s, end_s)]
    return np.concatenate(blocks, axis=1), stream.sample_rate


def read_mono(path: PathLike, sample_rate: int, start_s: float = 0.0, end_s: float | None = None) -> np.ndarray:
    """Decode a file between `start_s` and `end_s`, as float32 mono at `sample_rate`.

    >>> bgmsep.media.read_mono("in.wav", 8000, 1.0, 3.0).shape
    (16000,)
    """
    audio, rate = read(path, start_s=start_s, end_s=end_s)
    if not np.isfinite(samples := audio.mean(0, dtype=np.float32)).all():
        raise MediaError(f"{path} holds NaN or infinite samples; repair or remove it")
    return soxr.resample(samples, rate, sample_rate)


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
