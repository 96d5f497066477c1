"""The `Bank` class."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

import bgmsep
from bgmsep.backend.transfers import Resident
from bgmsep.bank import database, instruments
from bgmsep.bank.tracks import EncodedTrack, StoredTracks, Track, encode_file, store
from bgmsep.dsp.bands import BANDS
from bgmsep.dsp.templates import LONGEST_SOUND_S, MOST_TEMPLATES, RATE, Cluster, describe, summarise
from bgmsep.errors import BankError
from bgmsep.support.files import PathLike, Snapshot, digest, identity, restrict
from bgmsep.support.threads import prefetch, usable_cores

STARTER = Path(__file__).with_name("starter.bank")
_MOST_THREADS = 4  # each holds a whole track


class Excerpt(NamedTuple):
    """The part of the recording at `path` from `start_s` to `end_s`, to learn event templates from.

    >>> bank = bgmsep.Bank.build(events={"dog": [bgmsep.Excerpt("in.wav", 2.8, 4.8)]})
    """

    path: PathLike
    start_s: float = 0.0
    end_s: float = np.inf


Paths: TypeAlias = Iterable[PathLike] | PathLike
Sounds: TypeAlias = Mapping[str, Iterable[PathLike | Excerpt] | PathLike]
Progress: TypeAlias = Callable[[Path], object]


class Bank:
    """Event templates by class, and music tracks with a fingerprint index. Get one from `build`, `load` or `starter`.

    >>> bank = bgmsep.Bank.build(events={"dog": "sounds/dog"}, music="song.mp3")
    >>> bank.labels, [track.name for track in bank.tracks]
    (['dog'], ['song.mp3'])
    """

    def __init__(self, connection: sqlite3.Connection, path: Path | None = None, draft: Path | None = None) -> None:
        self._connection, self.path = connection, path
        self._file = draft or path  # what the connection has open
        self._identity = self._file and identity(self._file)
        self._sources = [self._file.stat()] if self._file else []  # a copy is as private as any of these

    @classmethod
    def build(cls, *, events: Sounds | None = None, music: Paths = (), progress: Progress | None = None) -> "Bank":
        """A new bank, in a scratch file until it is saved. The arguments are those of `add`.

        >>> bank = bgmsep.Bank.build(music=["song.mp3"], progress=print)
        song.mp3
        """
        bank = cls(database.create())
        bank.add(events=events, music=music, progress=progress)
        return bank

    @staticmethod
    def learn(clips: Paths, **options: Any) -> "Bank":
        """A new bank of the tracks that three or more of these clips share. It is empty if they share none.

        Args:
            clips: Files, folders, or both.
            **options: `jobs`, `scheduler`, `scratch`, `prior`, `device` and `progress`, as in `learn_bank`.

        >>> bgmsep.Bank.learn("clips").tracks
        []
        """
        return bgmsep.learn_bank(clips, **options)

    @classmethod
    @contextmanager
    def creating(cls, path: Path) -> Iterator["Bank"]:
        """An empty bank that becomes `path` when the block ends, with no second copy on the way.

        >>> with bgmsep.Bank.creating(Path("new.bank")) as bank:
        ...     bank.add(music="song.mp3")
        """
        with database.replacing(path, like=()) as draft, closing(database.create(draft)) as connection:
            yield cls(connection, path, draft)

    @classmethod
    def load(cls, path: PathLike) -> "Bank":
        """Open the bank at `path`. Its audio stays on disk, and `add` writes to this file.

        >>> bgmsep.Bank.starter().save("copy.bank")
        >>> bank = bgmsep.Bank.load("copy.bank")
        """
        bank = cls(database.connect(Path(path)), Path(path))
        _ = bank.templates, bank.music  # find damage now
        return bank

    @staticmethod
    def starter() -> "Bank":
        """The event templates that ship with bgmsep, in a copy that may be added to.

        >>> len(bgmsep.Bank.starter().labels)
        12
        """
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
        """Write a copy to `path`, atomically. It replaces another bank, but no other kind of file.

        >>> bgmsep.Bank.build(music="song.mp3").save("songs.bank")
        """
        if identity(path) == self._identity:
            return  # `add` has already written to it
        with database.replacing(Path(path), self._sources) as draft, closing(sqlite3.connect(draft)) as copy:
            self._connection.backup(copy)

    def add(self, *, events: Sounds | None = None, music: Paths = (), progress: Progress | None = None) -> None:
        """Add all of these or, after any error, none. What is there already is skipped.

        Args:
            events: For each class, its music-free recordings: files, folders or `Excerpt`s.
            music: Tracks to cancel: files or folders.
            progress: Called with each file once it has been read.

        >>> bgmsep.Bank.starter().add(events={"my dog": "sounds/dog"}, music="song.mp3")
        """
        if events is not None and not isinstance(events, Mapping):
            raise BankError('events must map each class to its files or folder, as {"dog": "sounds/dog"}')
        progress = progress or (lambda path: None)
        classes = {_checked_label(label): _excerpts(sounds) for label, sounds in (events or {}).items()}
        paths = [Path(track.path) for track in _excerpts(music)]
        self._sources += map(os.stat, {*paths, *(sound.path for sounds in classes.values() for sound in sounds)})
        if self._file:
            restrict(self._file, self._sources)
        # One thread, so that the same recordings always give the same bank.
        with database.reporting(self.path), self._connection, threadpool_limits(1, "blas"):
            self._connection.execute("BEGIN IMMEDIATE")
            database.add_optional_tables(self._connection)
            for label, sounds in classes.items():
                self._add_class(label, sounds, progress)
            threads = min(usable_cores(), _MOST_THREADS)
            for path, track in zip(paths, prefetch(encode_file, paths, ahead=threads, threads=threads), strict=True):
                store(self._connection, track)
                progress(path)
        self._forget()

    def add_learned(self, track: EncodedTrack, clips: Sequence[Path]) -> None:
        """Add a track that `learn_bank` estimated from these clips."""
        self._sources += map(os.stat, clips)
        if self._file:
            restrict(self._file, self._sources)
        with database.reporting(self.path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            database.add_optional_tables(self._connection)
            store(self._connection, track)
            self._connection.execute("INSERT OR REPLACE INTO learned VALUES (?, ?)", (track.row[1], len(clips)))
        self._forget()

    def _forget(self) -> None:
        for derived in ("templates", "template_table", "musical_labels", "musical_tables", "music", "digest"):
            self.__dict__.pop(derived, None)

    @cached_property
    def templates(self) -> dict[str, np.ndarray]:
        """Each class's templates, as band magnitudes (BANDS, n)."""
        with database.reporting(self.path):
            return {label: cluster.spectra.T for label, cluster in self._clusters().items()}

    @cached_property
    def template_table(self) -> Resident:
        """All of them, as (classes, MOST_TEMPLATES, BANDS). A class that has fewer repeats them."""
        return Resident(
            np.stack([np.resize(spectra.T, (MOST_TEMPLATES, BANDS)) for spectra in self.templates.values()])
        )

    @cached_property
    def musical_labels(self) -> list[str]:
        """The classes that the network takes for music, such as instruments."""
        with database.reporting(self.path, TypeError):
            return instruments.musical(self._connection, self.labels)

    @cached_property
    def musical_tables(self) -> instruments.Notes:
        places = [self.labels.index(label) for label in self.musical_labels]
        return instruments.Notes.of([self.templates[label].T for label in self.musical_labels], places)

    @cached_property
    def music(self) -> StoredTracks:
        with database.reporting(self.path):
            return StoredTracks(self._connection, self.path)

    @property
    def labels(self) -> list[str]:
        """The event classes, sorted."""
        return list(self.templates)

    @property
    def tracks(self) -> list[Track]:
        """The music tracks, each with `name`, `sample_rate`, `channels` and `duration_s`."""
        return self.music.tracks

    def verify(self) -> None:
        """Check the whole file, audio and all, which opening a large bank has no time for.

        >>> bgmsep.Bank.starter().verify()  # a damaged bank raises BankError
        """
        with database.reporting(self.path):
            if (verdict := self._connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        self.music.verify()

    def sound_counts(self) -> dict[str, int]:
        """How many recordings each class was learned from."""
        with database.reporting(self.path):
            return dict(self._connection.execute("SELECT label, count(*) FROM sounds GROUP BY label"))

    def clip_counts(self) -> dict[int, int]:
        """How many clips each learned track came from, by its `id`."""
        with database.reporting(self.path):
            counts = dict(database.optional_rows(self._connection, "learned"))
            rows = self._connection.execute("SELECT id, digest FROM tracks")
            return {number: counts[hashed] for number, hashed in rows if hashed in counts}

    def sound_digests(self) -> set[str]:
        """The `sound_digest` of every recording that a class was learned from."""
        with database.reporting(self.path):
            return {digest for (digest,) in self._connection.execute("SELECT digest FROM sounds")}

    def learned_excerpts(self) -> list[tuple[str, float, float]]:
        """The same recordings, as their file's hash, a start and an end; less any that an older bgmsep added."""
        with database.reporting(self.path):
            return database.optional_rows(self._connection, "excerpts")

    @cached_property
    def digest(self) -> str:
        """A hash of what the bank holds."""
        hashed = hashlib.sha256()
        with database.reporting(self.path):
            for query in ("SELECT * FROM classes ORDER BY label", "SELECT name, digest FROM tracks ORDER BY id"):
                for row in self._connection.execute(query):
                    hashed.update(repr(row).encode())
        hashed.update("".join(map(repr, self.musical_labels)).encode())
        return hashed.hexdigest()[:32]

    def _clusters(self) -> dict[str, Cluster]:
        clusters, known, counts = {}, database.Checksums(self._connection), self.sound_counts()
        for label, weights, spectra in self._connection.execute("SELECT * FROM classes ORDER BY label"):
            are_blobs = isinstance(weights, bytes) and isinstance(spectra, bytes)
            if not are_blobs or len(weights) % 4 or len(spectra) != BANDS * len(weights):
                raise sqlite3.DatabaseError(f"the templates of {label} have the wrong size")
            known.checked(_class_item(label, counts.get(label, 0)), weights + spectra)
            cluster = Cluster(np.frombuffer(spectra, "<f4").reshape(-1, BANDS), np.frombuffer(weights, "<f4"))
            if not np.allclose(cluster.spectra.sum(1), 1, atol=1e-3):
                raise sqlite3.DatabaseError(f"the templates of {label} are garbled")
            clusters[label] = cluster
        return clusters

    def _add_class(self, label: str, sounds: Sequence[Excerpt], progress: Progress) -> None:
        execute = self._connection.execute

        def new_frames() -> Iterator[Cluster]:
            yield from [known] if known else []
            for excerpt in sounds:
                snapshot = Snapshot.of(path := Path(excerpt.path))
                sound, file = _read(excerpt), digest(path)
                snapshot.check()
                if sound.any():
                    execute("INSERT OR IGNORE INTO excerpts VALUES (?, ?, ?)", (file, *map(float, _span(excerpt))))
                    if execute("INSERT OR IGNORE INTO sounds VALUES (?, ?)", (label, _digest_of(sound))).rowcount:
                        instruments.record(self._connection, label, sound)
                        yield describe(sound)
                progress(path)

        known = self._clusters().get(label)
        cluster = summarise(new_frames())
        if not len(cluster.weights):
            raise BankError(f"the class {label!r} has no recording with sound in it; give it some, or leave it out")
        weights, spectra = cluster.weights.astype("<f4").tobytes(), cluster.spectra.astype("<f4").tobytes()
        execute("INSERT OR REPLACE INTO classes VALUES (?, ?, ?)", (label, weights, spectra))
        database.record_checksum(self._connection, _class_item(label, self.sound_counts()[label]), weights + spectra)


def sound_digest(excerpt: Excerpt) -> str:
    """The hash by which a bank knows that it has learned this `excerpt`.

    >>> len(bgmsep.sound_digest(bgmsep.Excerpt("in.wav", 0, 2)))
    32
    """
    return _digest_of(_read(excerpt))


def _digest_of(sound: np.ndarray) -> str:
    return hashlib.sha256(sound.tobytes()).hexdigest()[:32]


def _read(excerpt: Excerpt) -> np.ndarray:
    from bgmsep import media

    return media.read_mono(excerpt.path, RATE, *_span(excerpt))


def _span(excerpt: Excerpt) -> tuple[float, float]:
    return excerpt.start_s, min(excerpt.end_s, excerpt.start_s + LONGEST_SOUND_S)


def _class_item(label: str, sounds: int) -> str:
    """The count is in the checksum's name, so that a writer that keeps no checksums cannot leave a wrong one."""
    return f"templates of {label}, from {sounds} recordings"


def _checked_label(label: object) -> str:
    try:
        return str(label).encode().decode()
    except UnicodeEncodeError as error:
        raise BankError(f"the class name {label!a} is not UTF-8 text; rename it, or its folder") from error


def _excerpts(given: Iterable | PathLike) -> list[Excerpt]:
    """One for each file, with folders searched."""
    from bgmsep import media

    single = (str, os.PathLike, Excerpt)
    listed = [given] if isinstance(given, single) else list(given)
    if not all(isinstance(one, single) for one in listed):
        raise BankError("a bank is built from files; write arrays to files first, and give their paths")
    excerpts = (one if isinstance(one, Excerpt) else Excerpt(one) for one in listed)
    return [excerpt._replace(path=path) for excerpt in excerpts for path in media.find_media(Path(excerpt.path))]
