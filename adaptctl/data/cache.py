"""A size-capped store on disk for what is costly to compute. Runs may share it; deleting it is safe."""

import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from adaptctl.errors import InputError
from adaptctl.hardware import chunked

DEFAULT_GIGABYTES = 4
SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, used REAL, checksum INT, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""
BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
DROP_OLDEST = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries ORDER BY used LIMIT 16)"


def cache_folder() -> Path:
    return Path(os.environ.get("ADAPTCTL_CACHE") or user_cache_path("adaptctl"))


@dataclass(frozen=True)
class Usage:
    file: Path
    entries: int
    bytes: int
    capacity: int


def cache(*, clear: bool = False) -> Usage:
    """The feature cache's size, after emptying it if asked to."""
    if clear:
        Cache().file.unlink(missing_ok=True)
        shutil.rmtree(cache_folder() / "tensorrt", ignore_errors=True)
    return Cache().usage()


class Cache:
    def __init__(self) -> None:
        self.file = cache_folder() / "cache.sqlite"
        try:
            self.capacity = float(os.environ.get("ADAPTCTL_CACHE_GB", DEFAULT_GIGABYTES)) * 1e9
        except ValueError:
            raise InputError("ADAPTCTL_CACHE_GB must be a number of gigabytes, such as 4.") from None

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The entries that are present and intact."""
        found: dict[str, bytes] = {}
        with self._transaction() as database:
            for chunk in chunked(keys, 500):
                among = f"key IN ({','.join('?' * len(chunk))})"
                rows = database.execute(f"SELECT key, checksum, value FROM entries WHERE {among}", chunk)
                found |= {key: value for key, checksum, value in rows if zlib.crc32(value) == checksum}
                database.execute(f"UPDATE entries SET used = ? WHERE {among}", [time.time(), *chunk])
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Store `entries`, dropping the least recently used ones when the file outgrows its cap."""
        rows = [(key, time.time(), zlib.crc32(value), value) for key, value in entries.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            while database.execute(BYTES_IN_USE).fetchone()[0] > self.capacity:
                if not database.execute(DROP_OLDEST).rowcount:
                    break

    def usage(self) -> Usage:
        if not self.file.exists():
            return Usage(self.file, 0, 0, int(self.capacity))
        with self._transaction() as database:
            (entries,) = database.execute("SELECT count(*) FROM entries").fetchone()
        return Usage(self.file, entries, self.file.stat().st_size, int(self.capacity))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.file, timeout=60)) as database, database:
                database.executescript(SCHEMA)
                yield database
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The cache {self.file} failed: {error}. Run `adaptctl cache --clear`, "
                "or move it with ADAPTCTL_CACHE."
            ) from error
