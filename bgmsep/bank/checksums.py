"""Notice damage inside a bank's values, which SQLite's own checks do not read."""

import sqlite3
import zlib

from bgmsep.bank.database import optional_rows

_ZEROED = bytes(64)  # no template, fingerprint or sketch has such a run, and a lost sector does


def record(connection: sqlite3.Connection, item: str, value: bytes) -> None:
    connection.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", (item, zlib.crc32(value)))


class Checksums:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._recorded = dict(optional_rows(connection, "checksums"))

    def checked(self, item: str, value: object) -> bytes:
        """The value, if it is sound. One that has no checksum is only searched for zeroed bytes."""
        recorded = self._recorded.get(item)
        if isinstance(value, bytes) and (_ZEROED not in value if recorded is None else zlib.crc32(value) == recorded):
            return value
        raise sqlite3.DatabaseError(f"garbled {item}")
