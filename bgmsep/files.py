"""Writing files without ever leaving half of one, or replacing one by accident."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from bgmsep.errors import MediaError

PathLike: TypeAlias = str | os.PathLike[str]

DRAFT_PATTERN = ".bgmsep-*.part"


def draft_beside(path: Path) -> Path:
    """A new hidden name in the folder of `path`, from which a rename is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(DRAFT_PATTERN.replace("*", os.urandom(8).hex()))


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
def atomic(path: Path) -> Iterator[Path]:
    """Give a draft to write, which becomes `path` only if the block ends without an error."""
    with writing(path):
        draft = draft_beside(path)
    with writing(path, draft):
        yield draft
        draft.replace(path)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = (), *, overwrite: bool) -> None:
    """Refuse, before any work, outputs that would replace an input, each other, or an existing file."""
    sources, seen = [path for path in inputs if path.exists()], set()
    for output in outputs:
        if output.resolve() in seen:
            raise MediaError(f"two outputs would be written to {output}; give them different names")
        seen.add(output.resolve())
        if output.is_dir():
            raise MediaError(f"{output} is a folder; give the output a file name")
        if output.exists() and any(output.samefile(source) for source in sources):
            raise MediaError(f"{output} is also an input, and inputs are never replaced; choose another output")
        if output.exists() and not overwrite:
            raise MediaError(f"{output} exists; choose another name, or pass --overwrite")


def unused_name(path: Path) -> Path:
    """`path`, or the first of `path-2`, `path-3`, ... that does not exist."""
    names = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], names) if not name.exists())


def digest(path: Path) -> str:
    """A hash of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
