"""Which tags go into an output, and naming those that did not."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from av.container import InputContainer
from av.stream import Stream

from bgmsep.media import riff
from bgmsep.media.containers import Target
from bgmsep.media.decode import AudioStream
from bgmsep.media.demux import is_cover, open_input, side_data_of

_MUTAGEN_CONTAINERS = ("mp3", "aac", "ac3", "eac3", "tta", "wv", "flac", "ogg", "asf")
# These describe the old encoding or container.
_STALE = re.compile(
    r"bps|duration|number_of_|_statistics|(encoder|software|tlen)$|major_brand|minor_version|compatible_brands|.*itunsmpb",
    re.I,
)
_SET_BY_MUXERS = re.compile("handler_name|vendor_id|creation_time|language|filename|mimetype", re.I)
_POSITION = re.compile("location|gps|xyz|latitude|longitude|altitude|xmp", re.I)
# A position can hide in any free text, so a file that is made to be passed on gets only these.
_SHAREABLE = re.compile("(title|artist|album|album_artist|composer|genre|date|track|disc|language|copyright)$", re.I)
_SIDE_DATA = {
    "display_matrix": "rotation",
    "dovi_conf": "Dolby Vision record",
    "stereo_3d": "3D record",
    "spherical": "360° record",
    "mastering_display_metadata": "HDR mastering record",
    "content_light_level": "HDR light level",
}


class TagCopier:
    """Carries a source's tags to one output: whole to the same kind of file, and else as plain text."""

    def __init__(self, audio: AudioStream, target: Target, *, shared: bool) -> None:
        is_same_kind = target.demuxer == audio.container
        self._audio, self._source_chunks = audio, riff.read_metadata(audio.path, audio.container)
        self.chunks = self._source_chunks if is_same_kind and not shared else None
        self.uses_mutagen = is_same_kind and not shared and audio.container in _MUTAGEN_CONTAINERS
        self._is_shared, self._is_other_audio = shared, not is_same_kind and not target.holds_video

    def filter(self, tags: Mapping[str, str]) -> dict[str, str]:
        if self._is_shared:
            return {key: value for key, value in tags.items() if _SHAREABLE.match(key)}
        return {k: v for k, v in _current(tags).items() if not (self._is_other_audio and _POSITION.search(k))}

    def for_muxer(self, source: InputContainer) -> dict[str, str]:
        """The file's tags that FFmpeg should write."""
        own = source.streams[self._audio.stream_index].metadata if self._audio.container == "ogg" else {}
        service = {key: value for program in source.programs for key, value in program.metadata.items()}  # of a TS
        kept = self.filter(service | source.metadata | own)
        if "creation_time" in kept:  # FFmpeg joins the header's and the tag's with ";", which no muxer can parse
            kept["creation_time"] = kept["creation_time"].partition(";")[0]
        if not self.chunks:
            return kept
        in_headers = ("creation_time", "timecode") if self._audio.container == "mov" else ()
        return {key: value for key, value in kept.items() if key in in_headers} | self.chunks.placeholder

    def copy_native(self, written: Path) -> list[str]:
        """Add what FFmpeg cannot write to the finished file. Returns words for what is left out."""
        names: Sequence[str] = ()
        if self.chunks:
            riff.write_metadata(written, self._audio.container, self.chunks)
            names = self.chunks.left_out
        elif self._source_chunks:  # FFmpeg has read the plain tags
            names = [name for name in self._source_chunks.names if name.upper() not in ("LIST", "ID3")]
        elif self.uses_mutagen or self._audio.container == "mp3":
            from bgmsep.media import native_tags

            if self.uses_mutagen:
                native_tags.copy_tags(self._audio.path, written, self._audio.container)
            else:
                names = native_tags.frames_unknown_to_ffmpeg(self._audio.path)
        return [f"the metadata {', '.join(names)}"] * bool(names)


def _current(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that are still true after encoding."""
    return {key: value for key, value in tags.items() if not _STALE.match(key)}


def missing(
    source: InputContainer, streams: Iterable[Stream], written: Path, format: str, *, has_records: bool
) -> list[str]:
    """Words for the tags, chapters and covers of `source`, and tags of these streams, that `written` lacks.

    `has_records` says that its video was copied, and so should have kept its rotation and such.
    """
    wanted = _tags(source, streams)
    features = _features(source, has_records)
    if not wanted and not features:
        return []
    with open_input(written, format) as output:
        found = _tags(output, output.streams)
        names, values = {key.casefold() for key in found}, set(found.values())  # muxers rename tags, and reword them
        lost = [key for key, value in wanted.items() if key.casefold() not in names and value not in values]
        return [f"the tags {', '.join(lost)}"] * bool(lost) + sorted(features - _features(output, has_records))


def extras(source: InputContainer) -> list[str]:
    """Words for all the tags, chapters and covers of `source`."""
    names = _tags(source, source.streams)
    return [f"the tags {', '.join(names)}"] * bool(names) + sorted(_features(source, has_records=False))


def _tags(container: InputContainer, streams: Iterable[Stream]) -> dict[str, str]:
    groups = [container.metadata, *(stream.metadata for stream in streams if not is_cover(stream))]
    return {k: v for group in groups for k, v in _current(group).items() if v.strip() and not _SET_BY_MUXERS.match(k)}


def _features(container: InputContainer, has_records: bool) -> set[str]:
    features = {f"the {name}" for kind, name in _SIDE_DATA.items() if has_records and kind in side_data_of(container)}
    has = {"the chapters": container.chapters(), "the cover art": any(map(is_cover, container.streams))}
    return features | {name for name, is_there in has.items() if is_there}
