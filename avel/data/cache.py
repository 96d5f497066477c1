"""Features on disk: one array for each clip, named by the hash of what made it."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bgmsep
from bgmsep.support import Sources, atomic, digest, restrict, stamp

FORMAT_VERSION = 1


def key_of(*settings: Any) -> str:
    """A short hash of these settings, this format, and bgmsep's version and algorithm."""
    versions = FORMAT_VERSION, bgmsep.__version__, bgmsep.ALGORITHM_REVISION
    text = json.dumps([*versions, *settings], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def content_digests(paths: Sequence[Path], work: Path) -> list[str]:
    """Each file's hash, read again only if the file has changed."""
    with memo(work / "digests.sqlite") as remember:
        return [remember(path, partial(digest, path)) for path in paths]


@contextmanager
def memo(database: Path) -> Iterator[Callable[..., str]]:
    """Gives `remember(path, compute, *key)`, which computes once for each state of a file. A stop loses nothing."""
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database, timeout=600)) as known:
        known.execute("CREATE TABLE IF NOT EXISTS digests (state TEXT PRIMARY KEY, digest TEXT)")

        def remember(path: Path, compute: Callable[[], str], *key: str) -> str:
            state = json.dumps([str(path), stamp(path), *key])
            if not (row := known.execute("SELECT digest FROM digests WHERE state = ?", (state,)).fetchone()):
                row = (compute(),)
                restrict(database, like=path)
                known.execute("INSERT OR REPLACE INTO digests VALUES (?, ?)", (state, *row))
            return row[0]

        try:
            yield remember
        finally:
            known.commit()


def store(path: Path, features: np.ndarray, like: Sources = ()) -> None:
    """Floats are kept at half precision. `like` is what they were made from."""
    limit = np.finfo(np.float16).max
    with atomic(path, like) as draft, draft.open("wb") as file:
        np.save(file, features.clip(-limit, limit).astype(np.float16) if features.dtype.kind == "f" else features)


def mapped(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="r", allow_pickle=False)
