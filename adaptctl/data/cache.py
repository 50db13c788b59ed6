"""A size-capped store on disk for what is costly to compute. Runs may share it; deleting it is safe."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import diskcache
from filelock import FileLock
from platformdirs import user_cache_path

from adaptctl.errors import InputError

DEFAULT_GIGABYTES = 4
STORE = "features.diskcache"
SETTINGS = {
    "eviction_policy": "least-recently-used",
    "cull_limit": 0,  # `put` culls once, not after each entry
    "sqlite_journal_mode": "delete",  # WAL fails on a network drive
    "sqlite_mmap_size": 0,  # with a mapped file, a read error kills the process
}
# diskcache reads its settings from the store, and raises the last three when those are damaged.
FAULTS = (sqlite3.DatabaseError, diskcache.Timeout, AttributeError, TypeError, ValueError)


def cache_folder() -> Path:
    folder = os.environ.get("ADAPTCTL_CACHE") or user_cache_path("adaptctl")
    return Path(os.path.expandvars(folder)).expanduser()  # as diskcache would


@dataclass(frozen=True)
class Usage:
    file: Path
    entries: int
    bytes: int
    capacity: int


class _CheckedBytes(diskcache.Disk):  # type: ignore[misc]
    """Others may write to a shared cache, so no row can make this unpickle, or open or remove a file."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: str, raw: bool) -> str:
        return key

    def store(self, value: bytes, read: bool, key: str) -> tuple[int, int, None, bytes]:
        return 0, diskcache.core.MODE_RAW, None, _checksum(value) + value

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> bytes | None:
        if not isinstance(value, bytes):
            return None
        checksum, content = value[:4], value[4:]
        return content if checksum == _checksum(content) else None

    def remove(self, file_path: str) -> None:
        """Every value is in the database, so a killed run leaves no stray file."""


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4)


class _Store(diskcache.Cache):  # type: ignore[misc]
    def volume(self) -> int:
        """Without freed pages. The file keeps them until the commit, so `cull` would drop everything."""
        (free,) = self._sql("PRAGMA freelist_count").fetchone()
        return super().volume() - free * self._page_size


class Cache:
    def __init__(self) -> None:
        self.file: Path = cache_folder() / STORE / diskcache.core.DBNAME
        try:
            self.capacity = float(os.environ.get("ADAPTCTL_CACHE_GB", DEFAULT_GIGABYTES)) * 1e9
        except ValueError:
            raise InputError("ADAPTCTL_CACHE_GB must be a number of gigabytes, such as 4.") from None

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The entries that are present and intact."""
        with self._opened() as store, store.transact():
            return {key: value for key in keys if (value := store.get(key)) is not None}

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Store `entries`, dropping the least recently used ones when the file outgrows its cap."""
        with self._opened() as store, store.transact():
            for key, value in entries.items():
                store.set(key, value)
            store.cull()

    def usage(self) -> Usage:
        if not self.file.exists():
            return Usage(self.file, 0, 0, int(self.capacity))
        with self._opened() as store:
            return Usage(self.file, len(store), store.volume(), int(self.capacity))

    @contextmanager
    def _opened(self) -> Iterator[_Store]:
        """For one call only, since the folder may be deleted before the next."""
        folder = self.file.parent
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with (
                FileLock(folder / "lock"),  # diskcache writes as it opens, and does not wait for others then
                _Store(folder, disk=_CheckedBytes, size_limit=self.capacity, **SETTINGS) as store,
            ):
                yield store
        except FAULTS as error:
            cause: BaseException = error
            while isinstance(cause.__context__, sqlite3.Error | diskcache.Timeout):
                cause = cause.__context__  # a failed rollback hides a full disk, and Timeout hides any cause
            raise InputError(
                f"The cache {self.file} failed: {cause}. Run `adaptctl cache --clear`, "
                "or move it with ADAPTCTL_CACHE."
            ) from error
