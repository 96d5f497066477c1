"""The SQLite file of entries and suggestions. Entries are only ever added, so every earlier one can be recovered."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from avel.annotate.entries import WITHDRAWN, Entry
from bgmsep import BgmsepError, InputError

NAME = "avel-labels.sqlite"
FORMAT_VERSION = 2  # format 1 has the same tables, but no withdrawn entries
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


def _entry(row: tuple[Any, ...]) -> Entry:
    *fields, has_music, audio_irrelevant, revision = row[2:]
    return Entry._make((*fields, bool(has_music), bool(audio_irrelevant), revision))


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
            return [(row[0], row[1], _entry(row)) for row in rows]

    def add(self, video: str, fingerprint: str, entry: Entry, *, replacing: int) -> None:
        """Commit the entry, if `replacing` is still the revision of this annotator's latest one (0 for none).

        An entry that says the same as the latest one changes nothing.
        """
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            query = f"SELECT {_COLUMNS} FROM entries WHERE video = ? AND fingerprint = ? ORDER BY revision DESC"
            earlier = [_entry(row) for row in database.execute(query, (video, fingerprint))]
            own = (old for old in earlier if old.annotator.casefold() == entry.annotator.casefold())
            latest = next(own, Entry(entry.annotator, WITHDRAWN))
            if latest[1:-1] == entry[1:-1]:
                return
            if replacing != (0 if latest.verdict == WITHDRAWN else latest.revision):
                raise StaleError(f"not saved: another tab has changed your entry for {video}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            values = (video, fingerprint, *entry[:-1], None)
            database.execute(f"INSERT INTO entries ({_COLUMNS}) VALUES ({', '.join('?' * len(values))})", values)

    def suggest(self, video: str, suggestion: Suggestion) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO suggestions VALUES (?, ?, ?, ?)", (video, *suggestion))

    def rename(self, new_names: dict[tuple[str, str], str]) -> None:
        """Move the entries of each (video, fingerprint)."""
        with self._transaction() as database:
            moves = [(new, *old) for old, new in new_names.items()]
            database.executemany("UPDATE entries SET video = ? WHERE video = ? AND fingerprint = ?", moves)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise InputError(f"cannot use {self.path} ({error}); check it, or name another with --labels") from error
