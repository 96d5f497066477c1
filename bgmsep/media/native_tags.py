"""Copy ID3, APE, Vorbis and ASF tags whole, with mutagen. FFmpeg passes on only their plain text."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import mutagen
from mutagen import apev2, flac, id3

_FLAC_AUDIO_BLOCKS = (0, 1, 3)  # stream info, padding and the seek table
_FRAMES_FFMPEG_READS = ("T", "COMM", "USLT", "APIC", "CHAP", "CTOC", "PRIV")


def _load_id3(path: Path) -> id3.ID3:
    tags = id3.ID3(path, translate=False, load_v1=False)
    for key, frame in list(tags.items()):
        if key.startswith(("MLLT", "ASPI", "SEEK", "TLEN")) or getattr(frame, "desc", "") == "iTunSMPB":
            del tags[key]  # these point into the old encoding
    return tags


def _save_id3(tags: id3.ID3, path: Path) -> None:
    if tags.version < (2, 3):
        tags.update_to_v23()
    tags.save(path, v1=id3.ID3v1SaveOptions.REMOVE, v2_version=max(tags.version[1], 3), v23_sep=None)


def _load_id3v1(path: Path) -> bytes | None:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 128, 0))
        return tail if (tail := file.read()).startswith(b"TAG") else None


def _save_id3v1(tag: bytes, path: Path) -> None:
    with path.open("ab") as file:
        file.write(tag)


def _save_flac(old: flac.FLAC, path: Path) -> None:
    new = flac.FLAC(path)
    blocks = [block for block in old.metadata_blocks if block.code not in _FLAC_AUDIO_BLOCKS]
    new.metadata_blocks[1:] = [*([new.tags] if old.tags is None else []), *blocks]
    new.save()


def _save_fields(old: Any, path: Path) -> None:
    if old.tags and (new := mutagen.File(path)) is not None:
        new.tags[:] = list(old.tags)
        new.save()


_Scheme = tuple[Callable[[Path], Any], Callable[[Any, Path], None]]
_APE: list[_Scheme] = [(apev2.APEv2, apev2.APEv2.save), (_load_id3v1, _save_id3v1)]
_SCHEMES: dict[str, list[_Scheme]] = {
    **{container: [(_load_id3, _save_id3), *_APE] for container in ("mp3", "aac", "ac3", "eac3", "tta")},
    "wv": _APE,
    "flac": [(flac.FLAC, _save_flac)],
    "ogg": [(mutagen.File, _save_fields)],
    "asf": [(mutagen.File, _save_fields)],
}


def copy_tags(source: Path, written: Path, container: str) -> None:
    """Both files are of this container. Where mutagen finds no tags, or cannot parse them, FFmpeg's stay."""
    for load, save in _SCHEMES[container]:
        try:
            tags = load(source)
        except mutagen.MutagenError:
            continue
        try:
            if tags is not None:
                save(tags, written)
        except mutagen.MutagenError as error:
            raise OSError(str(error)) from error


def frames_unknown_to_ffmpeg(path: Path) -> list[str]:
    """ID3 frames, such as ratings and timed lyrics, that no other container gets."""
    with suppress(mutagen.MutagenError):
        return sorted({key[:4] for key in _load_id3(path) if not key.startswith(_FRAMES_FFMPEG_READS)})
    return []
