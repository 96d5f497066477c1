"""Find the audio and video files in a folder, and keep its path out of messages."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bgmsep.errors import MediaError
from bgmsep.support.files import PathLike

_AUDIO = "aac ac3 aif aifc aiff amr ape au caf dts eac3 flac m4a m4b mka mp2 mp3 oga ogg opus rf64 tta w64 wav wma wv"
_VIDEO = "3g2 3gp asf avi f4v flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv qt ts vob webm wmv"
_VIDEO_SUFFIXES = frozenset(f".{name}" for name in _VIDEO.split())
MEDIA_SUFFIXES = _VIDEO_SUFFIXES | {f".{name}" for name in _AUDIO.split()}
_ABSOLUTE_FOLDER = re.compile(r"""(?<![^\s'"(:])(?:[A-Za-z]:)?[/\\](?:[^/\\:;'"]*[/\\])+""")


def find_media(path: PathLike, *, video_only: bool = False) -> Iterator[Path]:
    """`path` if it is a file; else the media under it, or with `video_only` the videos. Hidden ones are skipped.

    >>> "talk.mp4" in map(str, bgmsep.media.find_media(".", video_only=True))
    True
    """
    path, suffixes = Path(path), _VIDEO_SUFFIXES if video_only else MEDIA_SUFFIXES
    if not path.exists():
        raise MediaError(f"{path} does not exist; check the path")
    if not path.is_dir():
        yield path
        return
    visited = set()
    for folder, subfolders, names in os.walk(path, followlinks=True, onerror=_refuse):
        real = os.path.realpath(folder)
        if real in visited:  # a link back to somewhere already seen
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in suffixes:
                yield Path(folder, name)


def _refuse(error: OSError) -> None:
    raise MediaError(f"cannot list {error.filename}: {error.strerror}; check its permissions") from error


def without_folders(message: str, folders: Iterable[PathLike]) -> str:
    """Make the paths in `message` relative to `folders`, and cut other absolute ones to a name, for a shared page.

    >>> bgmsep.media.without_folders("cannot read /data/dog/a.mp4", ["/data"])
    'cannot read dog/a.mp4'
    """
    spellings = {spell(folder) for folder in folders for spell in (os.path.abspath, os.path.realpath)}
    for folder in sorted(spellings, key=len, reverse=True):
        message = message.replace(folder + os.sep, "")
    return _ABSOLUTE_FOLDER.sub("", message)
