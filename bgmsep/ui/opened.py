"""The files that the user has opened. The page names them by key, and can read no others."""

import hashlib
import os
import re
import shutil
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bgmsep import InputError, MediaError
from bgmsep.media import AudioStream, VideoSource
from bgmsep.support import Snapshot

LONGEST_HOURS = 6
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Opened:
    key: str  # the same whenever this content is opened in this way, so that the page finds its edits again
    path: Path
    is_copy: bool  # of a dropped file, whose folder a browser does not tell
    audio: AudioStream
    video: VideoSource | None
    snapshot: Snapshot

    @property
    def shown(self) -> Path:
        """As a command names it."""
        return Path(self.path.name) if self.is_copy else self.path

    @property
    def stated_s(self) -> float:
        return max(self.audio.duration_s, self.video.duration_s if self.video else 0)


class OpenedFiles:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._files: dict[str, Opened] = {}

    def __getitem__(self, key: str) -> Opened:
        if key not in self._files:
            raise InputError("a file or a song is no longer open, as bgmsep ui was started anew; drop it in again")
        self._files[key].snapshot.check()
        return self._files[key]

    def open(self, path: Path, copied: int | None = None) -> Opened:
        """`copied` is the checksum of a dropped file."""
        snapshot, audio = Snapshot.of(path), AudioStream.open(path, salvage=True)
        try:
            video = VideoSource.open(path)
        except MediaError:
            video = None  # the sound can still be cleaned
        marks = (path.absolute(), snapshot.stamp) if copied is None else (path.name, path.stat().st_size, copied)
        key = hashlib.sha256(ascii(marks).encode()).hexdigest()[:24]
        opened = Opened(key, path, copied is not None, audio, video, snapshot)
        check_length(path, opened.stated_s)
        return self._files.setdefault(key, opened)

    def receive(self, name: str, content: IO[bytes], size: int) -> Opened:
        """Open a copy of a dropped file, under its own name."""
        if size > shutil.disk_usage(self._scratch).free:
            raise MediaError(f"there is no room for a copy of {name}; start `bgmsep ui` with its path instead")
        folder, checksum, opened = Path(tempfile.mkdtemp(prefix="dropped-", dir=self._scratch)), 0, None
        try:
            with (path := folder / checked_name(name)).open("wb") as file:
                while block := content.read(_BLOCK_BYTES):
                    checksum = zlib.crc32(block, checksum)
                    file.write(block)
            return (opened := self.open(path, checksum))
        finally:
            if not opened or opened.path.parent != folder:  # refused, or open already
                shutil.rmtree(folder)

    def reworded(self, message: object) -> str:
        """With dropped files under the names that the user knows."""
        return re.sub(re.escape(os.path.join(self._scratch, "dropped-")) + r"\w+.", "", str(message))


def checked_name(name: str) -> str:
    if name.strip() in ("", ".", "..") or Path(name).name != name or re.search(r"[\x00-\x1f]", name):
        raise InputError(f"{name!r} is not a file's name; give one such as talk.clean.mp4, with no folder")
    return name


def check_length(path: Path, duration_s: float) -> None:
    if duration_s > LONGEST_HOURS * 3600:
        raise MediaError(f"{path} lasts over {LONGEST_HOURS} hours, which is the page's limit; use `bgmsep clean`")
