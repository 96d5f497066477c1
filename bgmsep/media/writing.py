"""Write a file like its source: the sound replaced, everything else copied untouched."""

import heapq
import io
import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from bgmsep.errors import MediaError
from bgmsep.files import atomic
from bgmsep.media.codecs import Target, choose_encoding
from bgmsep.media.encoding import encode, move
from bgmsep.media.reading import Sound, is_picture, open_input
from bgmsep.media.spool import Spool

_MP4_OPTIONS = {"movflags": "+faststart", "movie_timescale": "48000"}  # the usual 1000 rounds a late start
_MUXER_OPTIONS = {"wav": {"rf64": "auto"}, "mp4": _MP4_OPTIONS, "mov": _MP4_OPTIONS}
_STALE_TAGS = (
    "BPS",
    "DURATION",
    "NUMBER_OF_",
    "_STATISTICS",
    "ENCODER",
    "MAJOR_BRAND",
    "MINOR_VERSION",
    "COMPATIBLE_BRANDS",
)


def write(path: Path, audio: np.ndarray, sample_rate: int) -> None:
    """Write (channels, samples) as a new 32-bit float WAV."""
    import soundfile

    with atomic(path) as draft:
        soundfile.write(draft, audio.T, sample_rate, "FLOAT", format="WAV")


def write_like(
    sound: Sound,
    samples: Spool,
    draft: Path,
    *,
    name: Path,
    part: tuple[float, float] | None = None,
) -> list[str]:
    """Write `samples` to `draft` in the format of `name`, with the rest of the source. Returns notes for the user.

    Where the samples are unchanged, the source's own packets are copied.
    `part` is the stretch of the source, in seconds, that the samples cover.
    """
    target = Target.named(name)
    keeps_picture = sound.has_picture and target.holds_picture
    copies_sound = part is None and not samples.is_changed()
    if copies_sound and name.suffix.lower() == sound.path.suffix.lower() and target.is_format_of(sound):
        shutil.copyfile(sound.path, draft)
        return []
    encoding, notes = choose_encoding(sound, target), []
    copies_sound &= encoding.codec == sound.codec and (keeps_picture or not sound.lead_samples)
    gain = 1.0 if copies_sound else samples.gain_to_fit(encoding.bits)
    if gain < 1:
        notes.append(f"lowered by {-20 * math.log10(gain):.2f} dB so that its peaks fit in {encoding.bits} bits")
    if encoding.sample_rate != sound.sample_rate:
        notes.append(f"resampled to {encoding.sample_rate} Hz, as {encoding.codec} needs")
    start_s, end_s = (Fraction(seconds) for seconds in part) if part else (Fraction(0), math.inf)
    # Beside a picture, a late start stays a late start; alone, the sound keeps its leading silence.
    lead = max(sound.lead_samples - round(start_s * sound.sample_rate), 0) * keeps_picture
    skip = lead + round(encoding.priming * sound.sample_rate / encoding.sample_rate)
    try:
        with ExitStack() as stack:
            source = stack.enter_context(open_input(sound.path))
            output = stack.enter_context(_open_output(f"file:{draft}", target))
            copies: dict[int, Stream] = {}
            coded: Iterable[av.Packet] = ()
            for stream in source.streams:
                if part and stream.type == "subtitle":
                    continue  # a cue cannot be cut in two
                if stream.index == sound.stream_index and not copies_sound:
                    blocks = samples.blocks(skip=skip, gain=gain)
                    added, coded = encode(
                        output, blocks, sound, encoding, Fraction(max(skip, 0), sound.sample_rate), stack
                    )
                elif stream.index == sound.stream_index or _is_carried(stream, source, sound, target, name, notes):
                    added = copies[stream.index] = _add_copy(output, stream, target.is_format_of(sound))
                else:
                    continue
                added.metadata.update(_tags(stream.metadata))
                added.disposition = stream.disposition
            output.metadata.update(_tags(source.metadata))
            if part is None:
                output.set_chapters(source.chapters())
            output.start_encoding()
            copied = _copy_packets(source, copies, sound.origin_s + start_s, sound.origin_s + end_s, seek=bool(start_s))
            for packet in heapq.merge(copied, coded, key=_decode_time_s):
                output.mux(packet)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise MediaError(
            f"cannot write {name} with {sound.channels}-channel {encoding.codec}: {error.strerror}; use .wav or .mkv"
        ) from error
    return notes


def _open_output(file: str | io.BytesIO, target: Target) -> OutputContainer:
    options = {"fflags": "+bitexact", **_MUXER_OPTIONS.get(target.muxer, {})}
    if target.muxer == "mp4" and not target.holds_picture:
        options["brand"] = "M4A "
    if isinstance(file, io.BytesIO):
        options.pop("movflags", None)
    return av.open(file, "w", format=target.muxer, container_options=options)


def _is_carried(
    stream: Stream, source: InputContainer, sound: Sound, target: Target, name: Path, notes: list[str]
) -> bool:
    """Whether another stream goes into the output. Says so when one that should cannot."""
    if stream.type == "data" and ("timecode" in stream.metadata or (source.chapters() and stream.name == "bin_data")):
        return False  # MP4's timecode and chapter tracks, which the muxer writes anew
    whole_file = sound.has_picture and target.holds_picture
    if not whole_file and (sound.has_picture or not target.is_format_of(sound)):
        # The sound alone was asked for; only its artwork comes along.
        return bool(stream.disposition & Disposition.attached_pic) and target.muxer in ("mp3", "flac", "mp4")
    if _accepts(target, stream, sound):
        return True
    kind = stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"
    if is_picture(stream):
        raise MediaError(f"{name} cannot hold {kind} video; keep the ending {sound.path.suffix}, or use .mkv")
    notes.append(f"left out stream {stream.index} ({stream.type}, {kind}), which cannot be copied into {name.suffix}")
    return False


def _accepts(target: Target, stream: Stream, sound: Sound) -> bool:
    """Muxers only say what they refuse when they write their header, so write one."""
    if stream.disposition & Disposition.attached_pic:
        return target.muxer in ("mp3", "flac", "mp4", "matroska", "aiff")
    try:
        with _open_output(io.BytesIO(), target) as trial:
            _add_copy(trial, stream, target.is_format_of(sound))
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True


def _add_copy(output: OutputContainer, stream: Stream, same_format: bool) -> Stream:
    copy = output.add_stream_from_template(stream, opaque=True)
    if isinstance(stream, av.VideoStream) and isinstance(copy, av.VideoStream) and is_picture(stream):
        # The template leaves out what only the container knew.
        if stream.average_rate:
            copy.codec_context.framerate = stream.average_rate
        if stream.sample_aspect_ratio:
            copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
        if same_format and stream.codec_context.name in ("hevc", "prores") and stream.codec_context.codec_tag.isalnum():
            copy.codec_context.codec_tag = stream.codec_context.codec_tag  # Apple's players need "hvc1"
    return copy


def _copy_packets(
    source: InputContainer, copies: dict[int, Stream], start_s: Fraction, end_s: Fraction | float, *, seek: bool
) -> Iterator[av.Packet]:
    """Packets from the key frame before `start_s`, which becomes time 0, to `end_s`."""
    streams = [stream for stream in source.streams if stream.index in copies and stream.type != "attachment"]
    if not streams:
        return
    if seek:
        source.seek(int(start_s * av.time_base))
    for packet in source.demux(*streams):
        if packet.size and _decode_time_s(packet) < end_s:
            yield move(packet, copies[packet.stream_index], -start_s)
        elif packet.size and is_picture(source.streams[packet.stream_index]):
            return


def _decode_time_s(packet: av.Packet) -> float:
    ticks, base = packet.pts if packet.dts is None else packet.dts, packet.time_base
    return -math.inf if ticks is None or not base else ticks * base.numerator / base.denominator


def _tags(metadata: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if not key.upper().startswith(_STALE_TAGS)}
