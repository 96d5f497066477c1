"""Decode and encode in one pass, as the input arrives, with the video copied alongside."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from fractions import Fraction
from io import BufferedIOBase, BytesIO
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from bgmsep.errors import MediaError
from bgmsep.media import demux, riff, tags
from bgmsep.media.codecs import Encoding, choose_encoding
from bgmsep.media.containers import Target
from bgmsep.media.decode import AudioStream
from bgmsep.media.demux import codec_of, is_cover, is_video, shift, unreadable
from bgmsep.media.encode import encode
from bgmsep.media.mux import DecodingTimes, keeps_every_stream, skipping

# The kinds of file that can be written without going back, with the options that make them hold little back.
_STREAMABLE: dict[str, dict[str, str]] = {
    **{demuxer: {} for demuxer in ("wav", "au", "flac", "mp3", "aac", "ac3", "eac3", "flv", "mpegts", "mpeg")},
    "ogg": {"page_duration": "100000"},
    "matroska": {"cluster_time_limit": "100"},
    "mov": {"movflags": "+empty_moov+delay_moov+default_base_moof", "frag_duration": "100000"},
}
_INDEX_AT_END = re.compile(rb"....ftyp((?!moov).)*mdat", re.DOTALL)
_LOOKING_US = 1_000_000  # for the streams of a TS, which FFmpeg would otherwise search for 5 s


@contextmanager
def open_pipe(pipe: BufferedIOBase, name: Path) -> Iterator[tuple[InputContainer, bytes, list[str]]]:
    """The media that comes through `pipe`, its first bytes, and a list that gains notes as it is read."""
    head = pipe.read(demux.HEAD_BYTES)
    if _INDEX_AT_END.match(head):
        raise MediaError(f"{name} is an MP4 with its index at the end; leave out --latency, or send Matroska or TS")
    first, notes = BytesIO(head), list[str]()

    def read(size: int) -> bytes:
        return first.read(size) or pipe.read1(size)

    def read_wav(size: int) -> bytes:
        data = wav.read(size)
        notes[:] = ["left out a second WAV and all after it; send one at a time"] * wav.is_followed
        return data

    wav, reader = riff.FirstWav(read), SimpleNamespace(read=read_wav if head[8:12] == b"WAVE" else read)
    with demux.open_source(reader, name, head, analyzeduration=str(_LOOKING_US)) as container:
        yield container, head, notes


def can_rewind(file: Path | BufferedIOBase) -> bool:
    """Whether its header can be finished afterwards: it is a new file, and not open for appending."""
    if isinstance(file, Path):
        return True
    status = os.fstat(file.fileno())
    if sys.platform != "win32":
        import fcntl

        if fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND:
            return False
    return stat.S_ISREG(status.st_mode) and not status.st_size and not file.tell()


class LiveAudio(AudioStream):
    """A track of a `source` that is already open, and is read once. Other streams' packets go to `pass_on`."""

    source: InputContainer
    pass_on: Callable[[av.Packet], None]
    _gathered_samples = 512

    def _opened(self) -> AbstractContextManager[InputContainer]:
        return nullcontext(self.source)

    def _packets(self, container: InputContainer) -> Iterator[av.Packet]:
        for packet in demux.packets_as_they_come(container):
            if packet.stream is not None and packet.stream.index == self.stream_index:
                yield packet
            elif packet.size:
                self.pass_on(packet)

    def _check_end(self, end_s: float) -> None:
        if not end_s:
            raise unreadable(self.path, "it has no samples")
        if self.container != "wav":  # whose length is often made up, and cannot be read again
            super()._check_end(end_s)


class Relay:
    """Writes what is made of a source's sound to a `target` called `name`, as it comes.

    With `rewinds`, it goes back at the end to state the length.
    """

    def __init__(
        self, source: InputContainer, audio: LiveAudio, target: Target, name: Path, *, rewinds: bool = False
    ) -> None:
        if target.demuxer not in _STREAMABLE:
            raise MediaError(f"{target.muxer} cannot be written as it comes; use --format wav, or leave out --latency")
        self._source, self._audio, self._name, self._rewinds = source, audio, name, rewinds
        # Only the header says so in an MP3, and it is written last.
        self._target = replace(target, hides_priming=False) if target.muxer == "mp3" and not rewinds else target
        self._encoding = self._choose_encoding()
        self._videos = [stream for stream in source.streams if is_video(stream) and target.holds_video]
        for stream in self._videos:
            self._check_copyable(stream)
        self._clipped = 0
        self._write_error: OSError | None = None

    @property
    def notes(self) -> list[str]:
        """On what is changed or left out, which is known from the start."""
        audio, is_whole = self._audio, keeps_every_stream(self._audio, self._target)
        kept = {audio.stream_index, *(stream.index for stream in self._videos)}
        others = (s for s in self._source.streams if s.index not in kept and not is_cover(s))
        left_out = [f"stream {s.index} ({s.type}, {codec_of(s)})" for s in others if is_whole or s.type == "audio"]
        left_out += tags.extras(self._source)
        changes = self._encoding.changes_from(audio, keeps_codec=self._target.demuxer == audio.container)
        return [*changes, *[f"left out {', '.join(left_out)}"] * bool(left_out)]

    def write(
        self, file: Path | BufferedIOBase, process: Callable[[Iterator[np.ndarray]], Iterable[np.ndarray]]
    ) -> list[str]:
        """Run the sound's blocks through `process`, and into a path or a pipe. Gives notes on what was met."""
        audio, encoding = self._audio, self._encoding
        priming = round(encoding.priming * audio.sample_rate / encoding.sample_rate)
        with ExitStack() as stack:
            output = stack.enter_context(self._open(file))
            audio.source, audio.pass_on = self._source, self._copier(output)
            blocks = skipping(self._counting_clipped(process(audio.blocks())), priming)
            _, packets = encode(output, blocks, audio, encoding, Fraction(priming, audio.sample_rate), stack)
            for packet in packets:
                self._mux(output, packet)
        self._check_written()
        if self._rewinds and not isinstance(file, Path):
            file.seek(0, os.SEEK_END)  # for whatever the shell writes to it next
        clipped = f"{self._clipped} samples were clipped to fit in {encoding.bits} bits"
        return [*audio.notes.values(), *[clipped] * bool(self._clipped)]

    def _open(self, file: Path | BufferedIOBase) -> OutputContainer:
        if isinstance(file, Path):
            return self._target.open(file)

        def write(data: bytes) -> int:
            try:
                file.write(data)
                file.flush()
            except OSError as error:  # FFmpeg would write on after it, and PyAV print each failure
                self._write_error = error
            return len(data)

        writer = SimpleNamespace(write=write, **({"seek": file.seek, "tell": file.tell} if self._rewinds else {}))
        return self._target.open(writer, flush_packets="1", **_STREAMABLE[self._target.demuxer])

    def _choose_encoding(self) -> Encoding:
        """Vorbis is only encoded whole, so Opus stands in for it."""
        encoding = choose_encoding(self._audio, self._target, self._name)
        if encoding.codec == "vorbis":
            opus = replace(self._target, defaults="opus")
            return choose_encoding(replace(self._audio, codec="opus"), opus, self._name)
        return encoding

    def _check_copyable(self, stream: Stream) -> None:
        if any(entry.is_discard for entry in stream.index_entries):
            raise MediaError(f"{self._audio.path} has hidden frames, which would be shown; leave out --latency")
        if not self._target.accepts(stream):
            raise MediaError(
                f"cannot write {self._name}: {self._target.muxer} does not take its {codec_of(stream)} video as it is; "
                "use --format mkv or ts, or leave out --latency"
            )

    def _copier(self, output: OutputContainer) -> Callable[[av.Packet], None]:
        copies, times = (
            {stream.index: self._target.add_copy(output, stream) for stream in self._videos},
            DecodingTimes(),
        )

        def copy(packet: av.Packet) -> None:
            if packet.stream_index in copies:
                output.start_encoding()  # which settles the time base
                shift(packet, -self._audio.origin_s).stream = copies[packet.stream_index]
                self._mux(output, times.rising(packet))

        return copy

    def _mux(self, output: OutputContainer, packet: av.Packet) -> None:
        try:
            output.mux(packet)
        except av.FFmpegError as error:
            raise MediaError(
                f"cannot write {self._name} as {self._target.muxer}: {error.strerror}; use --format mkv"
            ) from error

        self._check_written()

    def _check_written(self) -> None:
        if self._write_error:
            raise self._write_error

    def _counting_clipped(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._clipped += int(np.count_nonzero(np.abs(block) > 1)) if self._encoding.bits else 0
            yield block
