"""The kinds of file that can be written, and which one a cleaned file should be."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Stream

from bgmsep.errors import MediaError
from bgmsep.media.decode import AudioStream
from bgmsep.media.demux import head_of, is_video, open_input


@dataclass(frozen=True)
class Target:
    """A kind of file to write."""

    muxer: str
    demuxer: str
    defaults: str  # codecs to try in turn; "pcm_le" and "pcm_be" keep the source's depth
    also_holds: str = ""  # codecs that are kept from another container; "*" is any
    holds_video: bool = False
    holds_covers: bool = False
    hides_priming: bool = True  # it can tell a decoder to skip the samples that an encoder puts in front
    options: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def named(path: Path) -> "Target":
        if target := _TARGETS.get(path.suffix.lower().lstrip(".")):
            return target
        raise MediaError(f"cannot write {path}: no sound format has that extension; use .wav, .flac or .mp4")

    def open(self, file: Path | Any, **more: str) -> OutputContainer:
        """A path, or an object with a `write` method. `more` are options of the muxer."""
        options = {"fflags": "+bitexact", **dict(self.options)}
        if self.muxer == "mp4" and not self.holds_video:
            options["brand"] = "M4A "
        if not isinstance(file, Path):
            options.pop("movflags", None)  # which reopens the file by its name
        return av.open(
            f"file:{file}" if isinstance(file, Path) else file, "w", self.muxer, container_options=options | more
        )

    def add_copy(self, output: OutputContainer, stream: Stream) -> Stream:
        copy = output.add_stream_from_template(stream, opaque=True)
        if isinstance(stream, av.VideoStream) and is_video(stream) and (old := stream.codec_context):
            assert isinstance(copy, av.VideoStream)
            # The template leaves out what only the container knew.
            if stream.average_rate:
                copy.codec_context.framerate = stream.average_rate
            if stream.sample_aspect_ratio:
                copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
            if self.demuxer == "mov" and old.name in ("hevc", "prores") and re.match("hvc1|dvh1|ap", old.codec_tag):
                copy.codec_context.codec_tag = old.codec_tag  # Apple's players need it
        return copy

    @contextmanager
    def trial(self) -> Iterator[OutputContainer]:
        """A file in memory. Muxers only say what they refuse when they write their header."""
        output = self.open(io.BytesIO())
        try:
            yield output
        finally:
            with suppress(av.FFmpegError):  # some object to ending without a packet
                output.close()

    def accepts(self, stream: Stream) -> bool:
        try:
            with self.trial() as trial:
                self.add_copy(trial, stream)
                trial.start_encoding()
        except (ValueError, av.FFmpegError):
            return False
        return True


# The usual timescale of 1000 rounds a late start. Dolby Vision and 3D records are "unofficial".
_MP4 = (("movflags", "+faststart"), ("movie_timescale", "48000"), ("strict", "unofficial"))
_DISC = "aac ac3 eac3 mp2 mp3"
_TARGETS = {
    extension: target
    for extensions, target in {
        "wav rf64": Target("wav", "wav", "pcm_le", options=(("rf64", "auto"),)),
        "aiff aif aifc": Target("aiff", "aiff", "pcm_be", options=(("write_id3v2", "1"),)),
        "au": Target("au", "au", "pcm_be"),
        "caf": Target("caf", "caf", "pcm_le"),
        "flac": Target("flac", "flac", "flac", holds_covers=True),
        "wv": Target("wv", "wv", "wavpack"),
        "tta": Target("tta", "tta", "tta"),
        "mp3": Target("mp3", "mp3", "mp3", holds_covers=True),
        "mp2": Target("mp2", "mp3", "mp2", hides_priming=False),
        "aac": Target("adts", "aac", "aac", hides_priming=False),
        "ac3": Target("ac3", "ac3", "ac3", hides_priming=False),
        "eac3": Target("eac3", "eac3", "eac3", hides_priming=False),
        "ogg oga": Target("ogg", "ogg", "vorbis"),
        "opus": Target("opus", "ogg", "opus"),
        "ogv": Target("ogg", "ogg", "vorbis", "opus", holds_video=True),
        "wma": Target("asf", "asf", "wmav2", hides_priming=False),
        "wmv asf": Target("asf", "asf", "wmav2 ac3", holds_video=True, hides_priming=False),
        "m4a m4b": Target("mp4", "mov", "aac", holds_covers=True, options=_MP4),
        "mp4 m4v f4v": Target("mp4", "mov", "aac pcm_le", _DISC, holds_video=True, holds_covers=True, options=_MP4),
        "mov qt": Target("mov", "mov", "aac pcm_le", f"{_DISC} alac", holds_video=True, options=_MP4),
        "3gp": Target("3gp", "mov", "aac", holds_video=True, options=_MP4),
        "3g2": Target("3g2", "mov", "aac", holds_video=True, options=_MP4),
        "mka": Target("matroska", "matroska", "flac pcm_le", "*", holds_covers=True),
        "mkv": Target("matroska", "matroska", "flac pcm_le", "*", holds_video=True, holds_covers=True),
        "webm": Target("webm", "matroska", "opus vorbis", "vorbis", holds_video=True),
        "avi": Target("avi", "avi", "mp3 pcm_le", _DISC, holds_video=True, hides_priming=False),
        "flv": Target("flv", "flv", "aac", "mp3", holds_video=True, hides_priming=False),
        "ts": Target("mpegts", "mpegts", "aac", f"{_DISC} opus", holds_video=True, hides_priming=False),
        "m2ts mts": Target(
            "mpegts", "mpegts", "ac3 aac", _DISC, True, hides_priming=False, options=(("mpegts_m2ts_mode", "1"),)
        ),
        "mpg mpeg": Target("mpeg", "mpeg", "mp2 ac3", "ac3 mp3", holds_video=True, hides_priming=False),
        "vob": Target("vob", "mpeg", "ac3", "mp2", holds_video=True, hides_priming=False),
        "mxf": Target("mxf", "mxf", "pcm_s24le", holds_video=True),
    }.items()
    for extension in extensions.split()
}
# How a file starts, where one demuxer reads several kinds.
_SIGNATURES = {
    "3gp": rb"....ftyp3gp",
    "3g2": rb"....ftyp3g2",
    "mp4": rb"....ftyp(?!qt|3g)",
    "mov": rb"",
    "webm": rb".{,40}\x42\x82.webm",
    "mkv": rb"",
    "m2ts": rb"....(G.{191}){3}",
    "ts": rb"",
    "vob": rb"\0\0\x01\xba[\x40-\x7f]",
}
_ISO_ONLY = {"dovi_conf", "stereo_3d", "spherical"}  # FFmpeg's QuickTime muxer drops these; its MP4 muxer keeps them


def target_for(audio: AudioStream, name: Path, *, converts: bool = False) -> Target:
    """What `name` stands for; but under the source's own extension, the kind that the source really is."""
    target = Target.named(name)
    if not converts and name.suffix.lower() == audio.path.suffix.lower():
        real = _kind_of(audio, target)
        target = replace(real, holds_video=real.holds_video and (audio.has_video or target.holds_video))
    if target.muxer == "mov" and audio.video_side_data & _ISO_ONLY and audio.video_codecs <= {"h264", "hevc"}:
        return replace(target, muxer="mp4", options=(*target.options, ("brand", "qt  ")))
    return target


def suffix_for(audio: AudioStream, head: bytes) -> str:
    """An extension for a source that has no name and starts with `head`: its own kind's, if that can be written."""
    own = (extension for extension in [*_signed(head), *_TARGETS] if _TARGETS[extension].demuxer == audio.container)
    fitting = (extension for extension in own if _TARGETS[extension].holds_video or not audio.has_video)
    return "." + next(fitting, "mkv" if audio.has_video else "wav")


def _signed(head: bytes) -> list[str]:
    return [extension for extension, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)]


def _kind_of(audio: AudioStream, named: Target) -> Target:
    """Of the kinds that its demuxer reads, the first that holds its streams: by signature, then by name."""
    signed = [_TARGETS[extension] for extension in _signed(head_of(audio.path))]
    kinds = [kind for kind in dict.fromkeys([*signed, named, *_TARGETS.values()]) if kind.demuxer == audio.container]
    kinds = [kind for kind in kinds if kind.holds_video or not audio.has_video] or [named]
    is_usual = audio.codec in kinds[0].defaults.split() and (not audio.has_video or kinds[0].muxer in ("mp4", "mov"))
    if len(kinds) == 1 or (is_usual and audio.video_codecs <= {"h264", "hevc"}):
        return kinds[0]
    with open_input(audio.path) as source:
        streams = [*filter(is_video, source.streams), source.streams[audio.stream_index]]
        return next((kind for kind in kinds if all(map(kind.accepts, streams))), kinds[0])
