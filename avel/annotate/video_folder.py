"""The videos to label, by the names under which their entries are stored."""

import hashlib
import os
import unicodedata
from functools import cache
from pathlib import Path

from avel.data.dataset import SPLIT_NAMES
from bgmsep import InputError, MediaError
from bgmsep.media import find_media

_SAMPLED_BYTES = 1 << 16


class Folder:
    """A folder of videos, or a single one. No file is opened until it is needed."""

    def __init__(self, path: Path, *, follow_links: bool) -> None:
        self.is_single = path.is_file()
        self.root = path.absolute().parent.resolve() if self.is_single else path.resolve()
        self._follows_links, self._inside = follow_links or self.is_single, os.path.join(self.root, "")
        self._files: dict[str, Path] = {}
        self.links_out = 0
        real_folder = cache(os.path.realpath)
        for file in [self.root / path.name] if self.is_single else find_media(self.root, video_only=True):
            text = str(file)
            if self._allows(os.path.realpath(text) if os.path.islink(text) else real_folder(os.path.dirname(text))):
                self._files[_portable(text[len(self._inside) :])] = file
            else:
                self.links_out += 1
        if not self._files:
            remedy = "its links lead out of it, so pass --follow-links" if self.links_out else "check the path"
            raise InputError(f"{path} holds no video; {remedy}")
        self.names = list(self._files)

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def file(self, name: str) -> Path:
        """Only listed videos are given out, and only while they stay inside the folder."""
        file = self._files.get(name)
        if file is None or not file.is_file() or not self._allows(os.path.realpath(file)):
            raise MediaError(f"{name} is not in {self.root}; put it back, or start avel again to list the folder anew")
        return file

    def fingerprint(self, name: str) -> str:
        return fingerprint_of(self.file(name))

    def size(self, name: str) -> int | None:
        """In bytes, while it is there."""
        try:
            return os.stat(self._files[name]).st_size
        except (KeyError, OSError):
            return None

    def _allows(self, real_path: str) -> bool:
        return self._follows_links or (real_path + os.sep).startswith(self._inside)


def fingerprint_of(path: Path) -> str:
    """The file's size and a hash of both its ends, which a move or a copy keeps."""
    with path.open("rb") as file:
        head, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLED_BYTES, 0))
        return f"{size}-{hashlib.sha256(head + file.read()).hexdigest()[:16]}"


def size_in(fingerprint: str) -> int:
    return int(fingerprint.partition("-")[0])


def class_of(name: str) -> str:
    """The first subfolder that is not named like a split."""
    return next((folder for folder in name.split("/")[:-1] if folder.lower() not in SPLIT_NAMES), "")


def _portable(relative: str) -> str:
    """The same valid text on every system, whatever bytes the name holds."""
    text = os.fsencode(relative).decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text.replace(os.sep, "/"))
