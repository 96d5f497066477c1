"""Telling files apart, noticing that one changed, and writing one without leaving half of it or replacing another."""

import hashlib
import itertools
import os
import stat
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from bgmsep.errors import MediaError

PathLike: TypeAlias = str | os.PathLike[str]
Sources: TypeAlias = Path | Iterable[Path | os.stat_result]  # a status stands for a file that may be gone

DRAFT_PATTERN = ".bgmsep-*.part"

_draft_owner: ContextVar[str] = ContextVar("draft_owner", default="")


def identity(path: PathLike) -> Hashable:
    """Equal for all spellings of one file or folder: through links, "..", or another case where that is ignored.

    It is the device and inode. For a file yet to be written, it is its folder's identity and its name.
    """
    try:
        status = os.stat(path)
    except OSError:
        real = os.path.realpath(path)  # "new/../a.wav" will be "a.wav" once "new" is made
        folder, name = os.path.split(real)
        if not name:
            return real
        return identity(real) if os.path.exists(real) else (identity(folder), os.path.normcase(name))
    # Some network drives give every file the inode 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


def same_file(first: PathLike, second: PathLike) -> bool:
    return identity(first) == identity(second)


def absolute(path: PathLike) -> Path:
    """The path from the root, with no "..". Links keep their names, except those that a ".." steps out of."""
    parts = Path(path).absolute().parts
    steps = max((number for number, part in enumerate(parts, 1) if part == ".."), default=0)
    return Path(os.path.realpath(Path(*parts[:steps])), *parts[steps:]) if steps else Path(*parts)


def digest(path: Path) -> str:
    """A hash of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def stamp(path: Path) -> list[int]:
    """Changes whenever the file is edited or replaced, so that an unchanged one need not be hashed.

    It may be stored: it leaves out the device, whose number differs between mounts. Empty if there is no file.
    """
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


@dataclass(frozen=True)
class Snapshot:
    """An input as it was before it was opened. If it passes `check` afterwards, every read saw the same content."""

    path: Path
    identity: Hashable
    stamp: list[int]

    @classmethod
    def of(cls, path: Path) -> "Snapshot":
        return cls(path, identity(path), stamp(path))

    def check(self) -> None:
        if self != Snapshot.of(self.path):
            raise MediaError(f"{self.path} changed while it was being read; run again once it is complete")


def draft_beside(path: Path, like: Sources | None = None) -> Path:
    """A new hidden name in the folder of `path`, from which a rename is atomic.

    With `like`, the file or files that it derives from, the draft is created, empty and open to nobody whom
    they shut out. Write into it; a file made anew under its name would lose that mode.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFT_PATTERN.replace("*", _draft_owner.get() + os.urandom(8).hex()))
    if like is not None:
        draft.touch(0o600, exist_ok=False)  # only to learn which group a new file gets here
        group = draft.stat().st_gid
        draft.unlink()
        draft.touch(_shared_mode(like, group) & 0o666, exist_ok=False)
    return draft


def restrict(path: Path, like: Sources) -> None:
    """Close an existing file to all whom these sources shut out, before something of theirs is added to it."""
    with writing(path):
        status = path.stat()
        allowed = _shared_mode(like, status.st_gid)
        if status.st_mode & ~allowed & (stat.S_IRGRP | stat.S_IROTH):  # a team's file stays writable by the team
            path.chmod(status.st_mode & allowed)


def _shared_mode(like: Sources, group: int) -> int:
    """The most that a derived file may allow. Its owner is not limited."""
    mode = 0o7777
    for source in [like] if isinstance(like, Path) else like:
        try:
            status = source.stat() if isinstance(source, Path) else source
        except OSError:
            continue  # nothing can be read from it either
        # The rights of a source's group go to no other group.
        mode &= status.st_mode if status.st_gid == group else status.st_mode & (status.st_mode << 3 | 0o707)
    return mode | 0o7700


@contextmanager
def drafts_owned_by(owner: str) -> Iterator[None]:
    """Mark the drafts that this thread makes, so that `remove_drafts` can tell them from other jobs'."""
    token = _draft_owner.set(f"{owner}-")
    try:
        yield
    finally:
        _draft_owner.reset(token)


def remove_drafts(folder: Path, owner: str) -> None:
    for draft in folder.rglob(DRAFT_PATTERN.replace("*", f"{owner}-*")):
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, *drafts: Path) -> Iterator[None]:
    """Report a failure as one in writing `path`, and remove the `drafts` after any failure."""
    try:
        yield
    except BaseException as error:
        for draft in drafts:
            draft.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise MediaError(
                f"cannot write {path}: {error.strerror or error}; check the folder and its disk"
            ) from error
        raise


@contextmanager
def publishing(drafts: Mapping[Path, Path]) -> Iterator[None]:
    """Rename each output's draft into place if the block ends without an error; otherwise remove the drafts."""
    with writing(next(iter(drafts)), *drafts.values()):
        yield
        for output, draft in drafts.items():
            draft.replace(output)


@contextmanager
def atomic(path: Path, like: Sources | None = None) -> Iterator[Path]:
    """Give a draft to write, which becomes `path` only if the block ends without an error. See `draft_beside`."""
    with writing(path):
        draft = draft_beside(path, like)
    with publishing({path: draft}):
        yield draft


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = (), *, overwrite: bool) -> None:
    """Refuse, before any work, outputs that would replace an input, each other, or an existing file."""
    sources, seen = {identity(path) for path in inputs if path.exists()}, set()
    for output in outputs:
        if (key := identity(output)) in seen:
            raise MediaError(f"two outputs would be written to {output}; give them different names")
        seen.add(key)
        if os.path.isdir(real := os.path.realpath(output)):
            raise MediaError(f"{output} is a folder; give the output a file name")
        if key in sources:
            raise MediaError(f"{output} is also an input, and inputs are never replaced; choose another output")
        if os.path.exists(real) and not overwrite:
            raise MediaError(f"{output} exists; choose another name, or pass --overwrite")


def check_kind(path: Path, kind: str, signature: bytes, offset: int = 0) -> None:
    """Refuse to save `kind` over a file of another kind: one that has content, but no `signature` at `offset`."""
    real = Path(os.path.realpath(path))
    if real.is_file() and real.stat().st_size:
        with writing(path), real.open("rb") as file:
            file.seek(offset)
            if file.read(len(signature)) != signature:
                raise MediaError(f"{path} is not {kind}, so it is not replaced by one; choose another name")


def unused_name(path: Path) -> Path:
    """`path`, or the first of `path-2`, `path-3`, ... that does not exist."""
    names = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], names) if not name.exists())
