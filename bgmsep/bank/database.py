"""The bank's SQLite file: its layout, its version, and what to say when it is neither."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bgmsep.errors import BankError

APPLICATION_ID = 0x42474D53  # "BGMS"
FORMAT_VERSION = 1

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


def create(path: Path | None = None) -> sqlite3.Connection:
    """A new, empty bank; without a path, in a scratch file that SQLite removes."""
    connection = sqlite3.connect(path or "", check_same_thread=False)
    connection.executescript(_SCHEMA)
    return connection


def connect(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise BankError(f"there is no bank at {path}; check the path, or make one with `bgmsep bank build`")
    with reporting(path):
        # Not read-only, since a reader may have to roll back an addition that was killed.
        connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, check_same_thread=False)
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


@contextmanager
def reporting(path: Path | None, *damage: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong in reading or writing a bank into one clear error."""
    name = path or "the bank"
    expected: tuple[type[Exception], ...] = (sqlite3.Error, *damage)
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
