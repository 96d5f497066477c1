"""Finding the audio and video files in a folder, and speaking of them without saying where it is."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from bgmsep.errors import MediaError

_AUDIO = "aac ac3 aif aifc aiff amr ape au caf dts eac3 flac m4a m4b mka mp2 mp3 oga ogg opus rf64 tta w64 wav wma wv"
_VIDEO = "3g2 3gp asf avi f4v flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv qt ts vob webm wmv"
VIDEO_EXTENSIONS = frozenset(_VIDEO.split())
MEDIA_SUFFIXES = frozenset(f".{name}" for name in f"{_AUDIO} {_VIDEO}".split())
_ABSOLUTE_FOLDER = re.compile(r"""(?<![^\s'"(:])(?:[A-Za-z]:)?[/\\](?:[^/\\:;'"]*[/\\])+""")


def find_media(path: Path) -> Iterator[Path]:
    """`path` if it is a file; else the media under it, in order. Hidden files and folders are passed over."""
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
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES:
                yield Path(folder, name)


def _refuse(error: OSError) -> None:
    raise MediaError(f"cannot list {error.filename}: {error.strerror}; check its permissions") from error


def without_folders(message: str, folders: Iterable[Path]) -> str:
    """For a page or table that is passed on: paths become relative to these folders, and other absolute ones a name."""
    spellings = {spell(folder) for folder in folders for spell in (os.path.abspath, os.path.realpath)}
    for folder in sorted(spellings, key=len, reverse=True):
        message = message.replace(folder + os.sep, "")
    return _ABSOLUTE_FOLDER.sub("", message)
