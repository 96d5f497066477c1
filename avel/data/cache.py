"""Features on disk: one array for each clip, named by the hash of what made it."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import bgmsep
from bgmsep.files import atomic, digest, stamp

FORMAT_VERSION = 1


def key_of(*settings: Any) -> str:
    """A short hash of these settings, this format and this version."""
    text = json.dumps([FORMAT_VERSION, bgmsep.__version__, *settings], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def content_digests(paths: Sequence[Path], work: Path) -> list[str]:
    """Each file's hash, read again only if the file has changed."""
    return list(remembered(digest, paths, work / "digests.sqlite"))


def remembered(describe: Callable[[Path], str], paths: Iterable[Path], database: Path) -> Iterator[str]:
    """What `describe` says of each file, worked out only for new or changed ones. A stopped run keeps its work."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database, timeout=600)) as known:
        known.execute("CREATE TABLE IF NOT EXISTS digests (state TEXT PRIMARY KEY, digest TEXT)")
        try:
            for path in paths:
                state = json.dumps([str(path), stamp(path)])
                if not (row := known.execute("SELECT digest FROM digests WHERE state = ?", (state,)).fetchone()):
                    row = (describe(path),)
                    known.execute("INSERT OR REPLACE INTO digests VALUES (?, ?)", (state, *row))
                yield row[0]
        finally:
            known.commit()


def store(path: Path, features: np.ndarray) -> None:
    """Floats are kept at half precision."""
    limit = np.finfo(np.float16).max
    with atomic(path) as draft, draft.open("wb") as file:
        np.save(file, features.clip(-limit, limit).astype(np.float16) if features.dtype.kind == "f" else features)


def mapped(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r", allow_pickle=False)
