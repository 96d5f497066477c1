"""Write a file like its source: the audio replaced, everything else carried over or named."""

import heapq
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition, Stream

from bgmsep.errors import MediaError
from bgmsep.media import demux, riff, tags
from bgmsep.media.codecs import choose_encoding
from bgmsep.media.containers import Target
from bgmsep.media.decode import AudioStream
from bgmsep.media.demux import codec_of, decode_time_s, is_cover, is_decodable, is_video, open_input, shift
from bgmsep.media.encode import encode
from bgmsep.media.spool import Spool
from bgmsep.media.video import REORDERED_FRAMES, copy_span, copyable_starts, encode_span, first_video
from bgmsep.support.files import PathLike, atomic
from bgmsep.support.findings import Span

_COVER_TYPES = {"mjpeg": "image/jpeg", "png": "image/png"}
_H264 = ("libx264", {"preset": "veryfast", "crf": "18", "bf": "0"})
_VP8 = ("libvpx", {"deadline": "realtime", "cpu-used": "8", "crf": "8", "b": "20M"})
_VIDEO_ENCODERS = {"webm": _VP8, "ogg": _VP8}
_PACKETS_A_REPORT = 32
_PRIMING_PACKETS = 3  # an edit list hides this many in any MP4's audio


def write(path: PathLike, audio: np.ndarray, sample_rate: int) -> None:
    """Write `audio`, (channels, samples) at `sample_rate`, to `path` as a 32-bit float WAV.

    >>> bgmsep.media.write("silence.wav", np.zeros((2, 8000)), 8000)
    """
    import soundfile

    with atomic(Path(path)) as draft:
        soundfile.write(draft, audio.T, sample_rate, "FLOAT", format="WAV")


def keeps_every_stream(audio: AudioStream, target: Target) -> bool:
    """Whether such an output stands for the whole file, not for one audio track of it."""
    if audio.has_video:
        return target.holds_video
    return target.demuxer == audio.container or target.holds_video or target.muxer == "matroska"


def write_like(
    tracks: Sequence[tuple[AudioStream, Spool]],
    draft: Path,
    target: Target,
    *,
    name: Path,
    part: Span | None = None,
    shared: bool = False,
    alone: bool = False,
    others: bool = True,
    progress: Callable[[float], object] = lambda until_s: None,
) -> list[str]:
    """Write the tracks' samples to `draft`, with the rest of their source. Returns notes for the user.

    Where the samples are unchanged, the source's own packets are copied.

    Args:
        name: What the draft will be called.
        part: The stretch of the source, in seconds, that the samples cover.
        shared: The file is made to be passed on, so it gets no position and nothing hidden. So is a part, and
            the audio of a video alone.
        alone: Write no other stream.
        others: Carry over the source's other audio tracks.
        progress: Called now and then with the seconds that are written.
    """
    audio = tracks[0][0]
    if part and part[0] == part[1]:
        raise MediaError(f"{audio.path} has no samples in that part; choose a longer one, or another file")
    whole = keeps_every_stream(audio, target) and not alone
    shared = shared or part is not None or (audio.has_video and not whole)
    is_same_name = name.suffix.lower() == audio.path.suffix.lower() and target.demuxer == audio.container
    is_complete = others or len(tracks) == audio.track_count
    if is_same_name and is_complete and not shared and not any(spool.is_changed() for _, spool in tracks):
        shutil.copyfile(audio.path, draft)
        return []
    try:
        return _Remux(tracks, target, name, part, shared, whole, others, progress).write(draft)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        remedy = ".mkv" if audio.has_video and target.muxer != "matroska" else ".wav"
        raise MediaError(f"cannot write {name} as {target.muxer}: {error.strerror}; use {remedy}") from error


@dataclass
class _Remux:
    """One output on its way."""

    tracks: Sequence[tuple[AudioStream, Spool]]
    target: Target
    name: Path
    part: Span | None
    shared: bool
    whole: bool
    others: bool
    progress: Callable[[float], object]
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    copies: dict[int, Stream] = field(default_factory=dict)  # by the source stream's index
    encoded: list[Iterable[av.Packet]] = field(default_factory=list)
    stack: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        self.audio = self.tracks[0][0]
        self.is_same_kind = self.target.demuxer == self.audio.container
        self.tags = tags.TagCopier(self.audio, self.target, shared=self.shared)

    def write(self, draft: Path) -> list[str]:
        with open_input(self.audio.path) as source:
            with self.stack:
                output = self.stack.enter_context(self.target.open(draft))
                carried = [stream for stream in source.streams if self._carry(stream, source, output)]
                output.metadata.update(self.tags.for_muxer(source))
                if not self.part:
                    output.set_chapters([c for c in source.chapters() if 0 <= c["start"] <= c["end"]])
                output.start_encoding()
                for number, packet in enumerate(heapq.merge(self._copied(source), *self.encoded, key=decode_time_s)):
                    if not number % _PACKETS_A_REPORT:
                        self.progress(decode_time_s(packet))
                    output.mux(packet)
            self._check_readable(draft)
            self.left_out += self.tags.copy_native(draft)
            self._hide_trimmed_ends(carried, draft)
            has_records = any(is_video(source.streams[index]) for index in self.copies)
            self.left_out += tags.missing(source, carried, draft, self.target.demuxer, has_records=has_records)
        return self.notes + [f"left out {', '.join(self.left_out)}"] * bool(self.left_out)

    def _check_readable(self, draft: Path) -> None:
        """Some muxers accept too few frames to tell their codec by."""
        start_s, end_s = self.part or (0, self.audio.duration_s)
        if end_s - max(start_s, self.audio.lead_samples / self.audio.sample_rate) < 1:
            with suppress(MediaError), open_input(draft, self.target.demuxer) as written:
                is_tiny = self.target.muxer == "mpegts" and draft.stat().st_size < demux.TINY_TS_BYTES
                if not is_tiny and any(map(is_decodable, written.streams.audio)):
                    return
            raise MediaError(f"cannot write {self.name}: the audio is too short for {self.target.muxer}; use .wav")

    def _carry(self, stream: Stream, source: InputContainer, output: OutputContainer) -> bool:
        if is_cover(stream):
            return self._add_cover(stream, output)  # `tags.missing` names it
        is_own = any(audio.stream_index == stream.index for audio, _ in self.tracks)
        if self.tags.uses_mutagen and stream.type == "attachment":
            return False  # a binary APE tag
        if not (self.whole or stream.type == "audio") or _is_written_anew(stream):
            return False
        if stream.type == "audio":
            added = self._add_audio(stream, source, output) if is_own or (self.whole and self.others) else None
        elif stream.type == "video":
            added = self._add_video(stream, output)
        else:
            # FFmpeg cannot describe an unknown data track, such as an iPhone's "mebx", and would write a broken one.
            is_known = stream.type != "data" or (stream.name and self.is_same_kind)
            added = self._add_copy(stream, output) if is_known and not self.shared else None
        if added is None:
            self.left_out.append(f"stream {stream.index} ({stream.type}, {codec_of(stream)})")
            return False
        added.metadata.update(self.tags.filter(stream.metadata))
        added.disposition = stream.disposition
        return True

    def _add_copy(self, stream: Stream, output: OutputContainer) -> Stream | None:
        if self.target.accepts(stream):
            self.copies[stream.index] = self.target.add_copy(output, stream)
        return self.copies.get(stream.index)

    def _add_cover(self, stream: Stream, output: OutputContainer) -> bool:
        if stream.disposition & Disposition.timed_thumbnails:
            self.left_out.append(f"stream {stream.index} (chapter images)")
        elif self.tags.chunks or self.tags.uses_mutagen or self.shared or not self.target.holds_covers:
            pass  # it travels with the tags, or not at all: a photograph has a position of its own
        elif self.target.muxer == "matroska":  # whose muxer would make a video track of it
            kind = stream.metadata.get("mimetype") or _COVER_TYPES.get(codec_of(stream), f"image/{codec_of(stream)}")
            with open_input(self.audio.path) as source:
                image = bytes(next(source.demux(source.streams[stream.index])))
            output.add_attachment(stream.metadata.get("filename", f"cover.{kind.partition('/')[2]}"), kind, image)
        elif isinstance(stream, av.VideoStream) and codec_of(stream) in _COVER_TYPES and stream.codec_context.width:
            copy = self.copies[stream.index] = self.target.add_copy(output, stream)
            copy.metadata.update(stream.metadata)
            copy.disposition = stream.disposition
        return False

    def _add_video(self, stream: Stream, output: OutputContainer) -> Stream:
        assert isinstance(stream, av.VideoStream)
        if not self.part and not self._would_show_hidden(stream):
            if copy := self._add_copy(stream, output):
                return copy
            remedy = "--format wav for the audio alone"
            if self.name.suffix.lower() != self.audio.path.suffix.lower():
                remedy = f"the extension {self.audio.path.suffix}, or {remedy}"
            raise MediaError(f"{self.name} cannot hold {codec_of(stream)} video; use {remedy}")
        if not self.part:
            self.notes.append("encoded the video anew, to remove the frames that the source hides")
        elif self._starts_on_key_frame(stream, self.part[0]) and self.target.accepts(stream):
            copy = self.target.add_copy(output, stream)
            self.encoded.append(_rising(self.stack.enter_context(closing(copy_span(self.audio.path, self.part, copy)))))
            return copy
        encoder, frame_rate = _VIDEO_ENCODERS.get(self.target.muxer, _H264), Fraction(1) * (stream.average_rate or 30)
        span = self.part or (0, math.inf)
        added, packets = encode_span(
            output, self.audio.path, span, encoder, self.stack, index=stream.index, frame_rate=frame_rate
        )
        self.encoded.append(_rising(packets))
        return added

    def _starts_on_key_frame(self, stream: Stream, start_s: float) -> bool:
        if not self.is_same_kind or self.audio.container != "mov" or not stream.codec_context:
            return False
        assert isinstance(stream.container, InputContainer)
        is_first = stream.index == first_video(stream.container, self.audio.path).index
        return is_first and bool(copyable_starts(self.audio.path, (start_s - 1e-6, start_s + 1e-6)))

    def _would_show_hidden(self, stream: Stream) -> bool:
        """Whether a copy would show, or pass on, what an MP4's edit list hides. An MP4 copy can hide the two ends."""
        if self.audio.container != "mov":
            return False
        hidden = [entry.timestamp for entry in stream.index_entries if entry.is_discard]
        if len(hidden) <= _PRIMING_PACKETS * (stream.type == "audio"):
            return False
        if self.shared or not self.is_same_kind:
            return True
        shown = [entry.timestamp for entry in stream.index_entries if not entry.is_discard]
        margin = 0.5 / stream.time_base  # frames are stored out of order
        return any(shown[0] + margin < time < shown[-1] - margin for time in hidden if shown)

    def _add_audio(self, stream: Stream, source: InputContainer, output: OutputContainer) -> Stream | None:
        start_s, end_s = self.part or (0, None)
        can_copy = not self.part and not self._would_show_hidden(stream)
        audio, spool = next((track for track in self.tracks if track[0].stream_index == stream.index), (None, None))
        if audio is None:
            if can_copy and (copy := self._add_copy(stream, output)):
                return copy
            if (audio := self.audio.sibling(source.streams.audio.index(stream) + 1, start_s)) is None:
                return None
        encoding = choose_encoding(audio, self.target, self.name)
        is_timed = self.whole and (audio.has_video or audio.track_count > 1)
        can_copy &= encoding.codec == audio.codec and (is_timed or not audio.lead_samples)
        if can_copy and spool and not spool.is_changed() and (copy := self._add_copy(stream, output)):
            return copy
        gain = spool.gain_to_fit(encoding.bits) if spool else 1.0
        if gain < 1:
            what = "lowered the cleaned ranges" if spool and spool.lowerable else "lowered"
            self.notes.append(
                f"{what} by {-20 * math.log10(gain):.2f} dB so that its peaks fit in {encoding.bits} bits"
            )
        self.notes += encoding.changes_from(audio, keeps_codec=self.whole or self.is_same_kind)
        # Beside other streams, a late start stays a late start; alone, the audio keeps its leading silence.
        lead = max(audio.lead_samples - round(start_s * audio.sample_rate), 0) * is_timed
        if end_s and lead >= round((end_s - start_s) * audio.sample_rate):
            lead = 0  # or the track would be empty
        priming = round(encoding.priming * audio.sample_rate / encoding.sample_rate)
        skip = max(lead, priming) if lead else priming
        blocks = skipping(spool.blocks(gain=gain) if spool else audio.blocks(start_s, end_s), skip)
        if encoding.codec == "vorbis":  # which is encoded whole before its first packet
            blocks = self._reporting(blocks, audio.sample_rate)
        added, packets = encode(output, blocks, audio, encoding, Fraction(max(skip, 0), audio.sample_rate), self.stack)
        self.encoded.append(packets)
        return added

    def _reporting(self, blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
        samples = 0
        for block in blocks:
            self.progress(samples / sample_rate)
            samples += block.shape[1]
            yield block

    def _hide_trimmed_ends(self, carried: list[Stream], draft: Path) -> None:
        for track, stream in enumerate(carried if self.target.demuxer == "mov" else ()):
            is_copy = stream.index in self.copies and is_video(stream)
            if is_copy and any(entry.is_discard for entry in stream.index_entries[-REORDERED_FRAMES:]):
                riff.limit_edit(draft, track, float((stream.duration or 0) * stream.time_base))

    def _copied(self, source: InputContainer) -> Iterator[av.Packet]:
        streams = [stream for stream in source.streams if stream.index in self.copies and stream.type != "attachment"]

        def moved() -> Iterator[av.Packet]:
            end_s = 0.0
            try:
                for packet in demux.packets(source, streams):
                    if packet.size:
                        shift(packet, -self.audio.origin_s).stream = self.copies[packet.stream_index]
                        end_s = decode_time_s(packet)
                        yield packet
            except av.InvalidDataError:
                if end_s < self.audio.duration_s - 1:
                    self.notes.append(f"the copied streams cannot be read past {end_s:.2f} s")

        return _rising(moved()) if streams else iter(())


def _is_written_anew(stream: Stream) -> bool:
    """MP4's timecode and chapter tracks, which the muxer makes from the tags and chapters."""
    is_chapters = stream.name == "bin_data" and stream.discard == Discard.all
    return stream.type == "data" and bool(is_chapters or ("timecode" in stream.metadata and not stream.name))


class DecodingTimes:
    """Muxers refuse a decoding time that repeats, which players put up with."""

    def __init__(self) -> None:
        self._latest: dict[int, int] = {}

    def rising(self, packet: av.Packet) -> av.Packet:
        """The packet, moved on to one tick after its stream's last if it is no later."""
        if packet.dts is not None and packet.stream and packet.stream.time_base:
            packet.rescale_ts(packet.stream.time_base)
            earliest = self._latest.get(packet.stream_index, -(2**62)) + 1
            packet.dts = self._latest[packet.stream_index] = max(packet.dts, earliest)
            if packet.pts is not None and packet.pts < packet.dts:
                packet.pts = packet.dts
        return packet


def _rising(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    return map(DecodingTimes().rising, packets)


def skipping(blocks: Iterable[np.ndarray], samples: int) -> Iterator[np.ndarray]:
    """The blocks after their first `samples`; a negative count puts silence in front."""
    for block in blocks:
        yield np.pad(block, ((0, 0), (-samples, 0))) if samples < 0 else block[:, samples:]
        samples = max(samples - block.shape[1], 0)
