"""The bank's SQLite file: its layout, its version, and what to say when it is neither."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bgmsep.errors import BankError
from bgmsep.support.files import Sources, atomic, check_kind

APPLICATION_ID = 0x42474D53  # "BGMS"
FORMAT_VERSION = 1
_APPLICATION_ID_OFFSET = 68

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
        kind, version = (
            connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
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
        if getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_FULL", "SQLITE_CANTOPEN")
        ):
            raise BankError(
                f"cannot use {name}: {error}; check its permissions, its disk, and who else writes to it"
            ) from error
        raise BankError(f"{name} is damaged or not a bank ({error}); restore it, or build it again") from error
