"""The `Bank` class."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from bgmsep.bank import database
from bgmsep.bank.templates import MOST_TEMPLATES, RATE, Cluster, describe, summarise
from bgmsep.bank.tracks import StoredTracks, Track, Tracks, code_file, store
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.transfers import Resident
from bgmsep.errors import BankError
from bgmsep.files import PathLike, atomic
from bgmsep.parallel import prefetch, usable_cores

STARTER = Path(__file__).with_name("starter.bank")
_LONGEST_SOUND_S = 600  # of each event recording
_MOST_THREADS = 4  # each holds a whole track


class Excerpt(NamedTuple):
    """Part of a recording."""

    path: PathLike
    start_s: float = 0.0
    end_s: float = np.inf


Sounds: TypeAlias = Mapping[str, Iterable[PathLike | Excerpt] | PathLike]
Progress: TypeAlias = Callable[[Path], object]


class Bank:
    """Event templates by class, and music tracks with a fingerprint index."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None = None) -> None:
        self._connection, self.path = connection, path

    @classmethod
    def build(
        cls,
        *,
        events: Sounds | None = None,
        music: Iterable[PathLike] | PathLike = (),
        progress: Progress | None = None,
    ) -> "Bank":
        """A new bank from music-free recordings by class, from music tracks, or both. A path may be a folder."""
        bank = cls(database.create())
        bank.add(events=events, music=music, progress=progress)
        return bank

    @classmethod
    @contextmanager
    def creating(cls, path: Path) -> Iterator["Bank"]:
        """An empty bank that becomes `path` when the block ends, with no second copy on the way."""
        with atomic(path) as draft, database.reporting(path), closing(database.create(draft)) as connection:
            yield cls(connection, path)

    @classmethod
    def load(cls, path: PathLike) -> "Bank":
        """Open a bank. Its audio stays on disk, and `add` writes to this file."""
        bank = cls(database.connect(Path(path)), Path(path))
        _ = bank.templates, bank.music  # find damage now
        return bank

    @staticmethod
    def starter() -> "Bank":
        """The event templates that ship with bgmsep, in a copy that may be added to."""
        connection = database.create()
        with closing(database.connect(STARTER)) as shipped:
            shipped.backup(connection)
        return Bank(connection)

    @staticmethod
    @cache
    def shared_starter() -> "Bank":
        """One copy for the whole process, which nothing adds to."""
        return Bank.starter()

    def save(self, path: PathLike) -> None:
        """Write a copy, atomically."""
        if self.path and Path(path).resolve() == self.path.resolve():
            return  # `add` has already written to it
        with atomic(Path(path)) as draft, database.reporting(Path(path)), closing(sqlite3.connect(draft)) as copy:
            self._connection.backup(copy)

    def add(
        self,
        *,
        events: Sounds | None = None,
        music: Iterable[PathLike] | PathLike = (),
        progress: Progress | None = None,
    ) -> None:
        """Add all of these or, after any error, none. What is there already is passed over."""
        from bgmsep import media

        if events is not None and not isinstance(events, Mapping):
            raise BankError('events must map each class to its files or folder, as {"dog": "sounds/dog"}')
        progress = progress or (lambda path: None)
        # One thread, so that the same recordings always give the same bank.
        with database.reporting(self.path), self._connection, threadpool_limits(1, "blas"):
            self._connection.execute("BEGIN IMMEDIATE")
            for label, sounds in (events or {}).items():
                self._add_class(str(label), _listed(sounds), progress)
            paths = [path for given in _listed(music) for path in media.find_media(Path(given))]
            threads = min(usable_cores(), _MOST_THREADS)
            for path, track in zip(paths, prefetch(code_file, paths, ahead=threads, threads=threads), strict=True):
                store(self._connection, track)
                progress(path)
        for derived in ("templates", "template_table", "music", "digest"):
            self.__dict__.pop(derived, None)

    @cached_property
    def templates(self) -> dict[str, np.ndarray]:
        """Each class's templates, as band magnitudes (BANDS, n)."""
        with database.reporting(self.path):
            return {label: cluster.spectra.T for label, cluster in self._clusters().items()}

    @cached_property
    def template_table(self) -> Resident:
        """All of them, as (classes, MOST_TEMPLATES, BANDS). A class that has fewer repeats its own."""
        return Resident(np.stack([np.resize(own.T, (MOST_TEMPLATES, BANDS)) for own in self.templates.values()]))

    @cached_property
    def music(self) -> Tracks:
        with database.reporting(self.path):
            return StoredTracks(self._connection, self.path)

    @property
    def labels(self) -> list[str]:
        return list(self.templates)

    @property
    def tracks(self) -> list[Track]:
        return self.music.tracks

    def verify(self) -> None:
        """Check the whole file's structure, which opening a large bank has no time for."""
        with database.reporting(self.path):
            if (verdict := self._connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])

    def sound_counts(self) -> dict[str, int]:
        """How many recordings each class was learned from."""
        with database.reporting(self.path):
            return dict(self._connection.execute("SELECT label, count(*) FROM sounds GROUP BY label"))

    @cached_property
    def digest(self) -> str:
        """A hash of what the bank holds."""
        hashed = hashlib.sha256()
        with database.reporting(self.path):
            for query in ("SELECT * FROM classes ORDER BY label", "SELECT name, digest FROM tracks ORDER BY id"):
                for row in self._connection.execute(query):
                    hashed.update(repr(row).encode())
        return hashed.hexdigest()[:32]

    def _clusters(self) -> dict[str, Cluster]:
        clusters = {}
        for label, weights, spectra in self._connection.execute("SELECT * FROM classes ORDER BY label"):
            if len(weights) % 4 or len(spectra) != BANDS * len(weights):
                raise sqlite3.DatabaseError(f"the templates of {label} have the wrong size")
            cluster = Cluster(np.frombuffer(spectra, "<f4").reshape(-1, BANDS), np.frombuffer(weights, "<f4"))
            if not np.allclose(cluster.spectra.sum(1), 1, atol=1e-3):
                raise sqlite3.DatabaseError(f"the templates of {label} are garbled")
            clusters[label] = cluster
        return clusters

    def _add_class(self, label: str, sounds: Iterable[PathLike | Excerpt], progress: Progress) -> None:
        from bgmsep import media

        def new_frames() -> Iterator[Cluster]:
            yield from [known] if known else []
            for given, start_s, end_s in (s if isinstance(s, Excerpt) else Excerpt(s) for s in sounds):
                for path in media.find_media(Path(given)):
                    sound = media.read_mono(path, RATE, start_s, min(end_s, start_s + _LONGEST_SOUND_S))
                    row = label, hashlib.sha256(sound.tobytes()).hexdigest()[:32]
                    if (
                        sound.any()
                        and self._connection.execute("INSERT OR IGNORE INTO sounds VALUES (?, ?)", row).rowcount
                    ):
                        yield describe(sound)
                    progress(path)

        known = self._clusters().get(label)
        spectra, weights = summarise(new_frames())
        if not len(weights):
            raise BankError(f"the class {label!r} has no recording with sound in it; give it some, or leave it out")
        row = label, weights.astype("<f4").tobytes(), spectra.astype("<f4").tobytes()
        self._connection.execute("INSERT OR REPLACE INTO classes VALUES (?, ?, ?)", row)


def _listed(paths: Iterable | PathLike) -> Iterable:
    single = (str, os.PathLike, Excerpt)
    listed = [paths] if isinstance(paths, single) else list(paths)
    if not all(isinstance(path, single) for path in listed):
        raise BankError("a bank is built from files; write arrays to files first, and give their paths")
    return listed
