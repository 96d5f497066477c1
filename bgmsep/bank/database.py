"""The bank's SQLite file: its schema, version, checksums and errors."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bgmsep.errors import BankError
from bgmsep.support.files import Sources, atomic, check_kind

APPLICATION_ID = 0x42474D53  # "BGMS"
FORMAT_VERSION = 1
_APPLICATION_ID_OFFSET = 68
_ZEROED = bytes(64)  # no template, fingerprint or 8 kHz copy has such a run, and a lost sector does

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE classes (label TEXT PRIMARY KEY, weights BLOB NOT NULL, templates BLOB NOT NULL);
CREATE TABLE sounds (label TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (label, digest));
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, digest TEXT NOT NULL UNIQUE,
    sample_rate INTEGER NOT NULL, channels INTEGER NOT NULL, samples INTEGER NOT NULL
);
CREATE TABLE prints (track INTEGER PRIMARY KEY REFERENCES tracks, packed BLOB NOT NULL);
CREATE TABLE sketches (track INTEGER PRIMARY KEY REFERENCES tracks, packed BLOB NOT NULL);
CREATE TABLE blocks (track INTEGER REFERENCES tracks, number INTEGER, flac BLOB NOT NULL, PRIMARY KEY (track, number));
"""
# A bank need not have these. Each addition makes them if they are missing.
_OPTIONAL_TABLES = {
    "checksums": "item TEXT PRIMARY KEY, crc INTEGER NOT NULL",
    "excerpts": "file TEXT NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL, PRIMARY KEY (file, start_s, end_s)",
    "learned": "digest TEXT PRIMARY KEY, clips INTEGER NOT NULL",
    "music_shares": "label TEXT NOT NULL, share REAL NOT NULL",  # of a class's first few recordings
}


def _open(path: Path | None) -> sqlite3.Connection:
    # Threads share the connection, and must not share its cached statements (CPython issue 118172).
    return sqlite3.connect(path.absolute() if path else "", check_same_thread=False, cached_statements=0)


def create(path: Path | None = None) -> sqlite3.Connection:
    """A new, empty bank; without a path, in a scratch file that SQLite removes."""
    connection = _open(path)
    connection.executescript(_SCHEMA)
    return connection


def connect(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise BankError(f"there is no bank at {path}; check the path, or make one with `bgmsep bank build`")
    with reporting(path):
        # Not read-only, since a reader may have to roll back an addition that was killed.
        connection = _open(path)
        connection.execute("PRAGMA trusted_schema = OFF")
        (kind,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    if kind != APPLICATION_ID or version > FORMAT_VERSION:
        connection.close()
        if kind == APPLICATION_ID:
            raise BankError(
                f"{path} is a bank of format {version}, and this bgmsep reads {FORMAT_VERSION}; upgrade bgmsep"
            )
        raise BankError(f"{path} is not a bank; make one with `bgmsep bank build`")
    return connection


def add_optional_tables(connection: sqlite3.Connection) -> None:
    for name, columns in _OPTIONAL_TABLES.items():
        connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")


def optional_rows(connection: sqlite3.Connection, table: str) -> list[tuple]:
    exists = connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchall()
    return connection.execute(f"SELECT * FROM {table}").fetchall() if exists else []


@contextmanager
def replacing(path: Path, like: Sources) -> Iterator[Path]:
    """Give a draft that becomes the bank at `path`. Only a bank is replaced, and only when nobody is adding to it."""
    signature = APPLICATION_ID.to_bytes(4)
    check_kind(path, "a bank", signature, _APPLICATION_ID_OFFSET)
    with atomic(path, like) as draft, reporting(path):
        yield draft
        check_kind(path, "a bank", signature, _APPLICATION_ID_OFFSET)  # again, as a large bank takes a while
        if path.is_file():
            _wait_for_writers(path)
        # SQLite finds a journal by its name, and would roll the new bank back with the old one's pages.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def _wait_for_writers(path: Path) -> None:
    """This also rolls back an addition that was killed."""
    try:
        with closing(_open(path)) as connection:
            connection.execute("BEGIN IMMEDIATE")
    except sqlite3.DatabaseError as error:  # a damaged or read-only bank may be replaced
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise


@contextmanager
def reporting(path: Path | None, *damage: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong in reading or writing a bank into one clear error."""
    name = path or "the bank"
    expected: tuple[type[Exception], ...] = (sqlite3.Error, UnicodeDecodeError, *damage)
    try:
        yield
    except expected as error:
        unavailable = ("SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_FULL", "SQLITE_CANTOPEN")
        if getattr(error, "sqlite_errorname", "").startswith(unavailable):
            raise BankError(
                f"cannot use {name}: {error}; check its permissions, its disk, and who else writes to it"
            ) from error
        raise BankError(f"{name} is damaged or not a bank ({error}); restore it, or build it again") from error


def record_checksum(connection: sqlite3.Connection, item: str, value: bytes) -> None:
    connection.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", (item, zlib.crc32(value)))


class Checksums:
    """Notices damage inside a bank's values, which SQLite's own checks do not read."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._recorded = dict(optional_rows(connection, "checksums"))

    def checked(self, item: str, value: object) -> bytes:
        """The value, if it is intact. One that has no checksum is only searched for zeroed bytes."""
        recorded = self._recorded.get(item)
        if isinstance(value, bytes) and (_ZEROED not in value if recorded is None else zlib.crc32(value) == recorded):
            return value
        raise sqlite3.DatabaseError(f"garbled {item}")
