"""The SQLite file of entries and suggestions. Entries are only ever added, so every earlier one can be recovered."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from avel.annotate.entries import Entry
from bgmsep import BgmsepError, InputError

NAME = "avel-labels.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"avel")
_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS entries (
    video TEXT NOT NULL, fingerprint TEXT NOT NULL, annotator TEXT NOT NULL, verdict TEXT NOT NULL,
    label TEXT NOT NULL, onset_s REAL NOT NULL, offset_s REAL NOT NULL, has_music INTEGER NOT NULL,
    audio_irrelevant INTEGER NOT NULL, revision INTEGER PRIMARY KEY, saved_at TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX IF NOT EXISTS entries_by_video ON entries (video);
CREATE TABLE IF NOT EXISTS suggestions (video TEXT PRIMARY KEY, onset_s REAL, offset_s REAL, has_music INTEGER);
CREATE TABLE IF NOT EXISTS settings AS SELECT 0.2 AS second_share;
COMMIT;
"""
_COLUMNS = ", ".join(("video", "fingerprint", *Entry._fields))


class StaleError(BgmsepError):
    """An entry was based on an older one than the store holds."""


class Suggestion(NamedTuple):
    onset_s: float
    offset_s: float
    has_music: bool


class Store:
    """Each call is a transaction of its own, so threads and processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._transaction() as database:
            kind, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if not tables:
                database.executescript(_SCHEMA)
            elif kind != _APPLICATION_ID:
                raise InputError(f"{path} is another program's database; name another file with --labels")
            elif version > FORMAT_VERSION:
                raise InputError(f"{path} is of format {version}, and this avel reads {FORMAT_VERSION}; upgrade avel")

    def second_share(self, new: float | None = None) -> float:
        """The share of videos that go to a second annotator. A `new` one is kept for next time."""
        with self._transaction() as database:
            if new is not None:
                database.execute("UPDATE settings SET second_share = ?", (new,))
            return database.execute("SELECT second_share FROM settings").fetchone()[0]

    def entries_after(self, revision: int) -> list[tuple[str, str, Entry]]:
        """Each later entry, oldest first, after its video's name and fingerprint."""
        with self._transaction() as database:
            rows = database.execute(f"SELECT {_COLUMNS} FROM entries WHERE revision > ? ORDER BY revision", (revision,))
            return [(row[0], row[1], Entry._make(row[2:])) for row in rows]

    def add(self, video: str, fingerprint: str, entry: Entry, *, replacing: int) -> None:
        """Commit the entry, if `replacing` is still the revision of this annotator's latest one (0 for none)."""
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            earlier = database.execute(
                "SELECT annotator, revision FROM entries WHERE video = ? AND fingerprint = ?", (video, fingerprint)
            )
            if max((n for name, n in earlier if name.casefold() == entry.annotator.casefold()), default=0) != replacing:
                raise StaleError("not saved: another tab has changed your entry, shown below; save again to replace it")
            values = (video, fingerprint, *entry[:-1], None)
            database.execute(f"INSERT INTO entries ({_COLUMNS}) VALUES ({', '.join('?' * len(values))})", values)

    def suggest(self, video: str, suggestion: Suggestion) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO suggestions VALUES (?, ?, ?, ?)", (video, *suggestion))

    def rename(self, new_names: dict[str, str]) -> None:
        with self._transaction() as database:
            database.executemany("UPDATE entries SET video = ?2 WHERE video = ?1", new_names.items())

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise InputError(f"cannot use {self.path} ({error}); check it, or name another with --labels") from error
