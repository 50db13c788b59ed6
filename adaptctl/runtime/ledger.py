"""The files of a batch job and their answers, on disk: memory stays flat, and a killed job resumes."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count, repeat
from pathlib import Path

from adaptctl.data.listing import Inputs
from adaptctl.errors import InputError
from adaptctl.runtime.answers import Answer

LEDGER_FILE = "answers.sqlite"
COMMIT_SECONDS = 1.0
# Names are bytes, which any file name is. An answer is NULL while it is awaited, and '' once handed on.
SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    site BLOB, name BLOB, place INT, stamp TEXT, answer TEXT, batch INT, PRIMARY KEY (site, name)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS open_files ON files (site) WHERE answer IS NOT '';
CREATE TEMP TABLE listed (name BLOB PRIMARY KEY, place INT, stamp TEXT) WITHOUT ROWID;
"""
UPDATE = """
INSERT INTO files SELECT ?, name, place, stamp, NULL, NULL FROM listed WHERE true
ON CONFLICT DO UPDATE SET place = excluded.place, stamp = excluded.stamp, batch = NULL,
    answer = CASE WHEN stamp = excluded.stamp THEN answer END
WHERE stamp != excluded.stamp OR place != excluded.place
"""
STORE = "UPDATE files SET answer = ?, stamp = CASE WHEN ? THEN stamp ELSE '' END WHERE site = ? AND name = ?"


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.executescript(SCHEMA)

    def enter(self, inputs: Inputs, site: str = "", *, job: str = "", forget: bool = True) -> tuple[int, int]:
        """List the files. One that has changed, or was answered for another `job`, is awaited again.

        Returns how many there are, and how many are awaited. With `forget`, answers for other files go.
        """
        run, key = self.database.execute, os.fsencode(site)
        places = count() if inputs.in_order else repeat(0)
        rows = (
            (os.fsencode(name), place, f"{job} {stamp_of(inputs.root / name)}")
            for name, place in zip(inputs.names, places, strict=False)
        )
        run("DELETE FROM listed")
        self.database.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?, ?)", rows)
        run(UPDATE, [key])
        run(
            "DELETE FROM files WHERE site = ? AND (? OR answer IS NULL) AND name NOT IN (SELECT "
            "name FROM listed)",
            [key, forget],
        )
        self.database.commit()
        (awaited,) = run("SELECT count(*) FROM files WHERE site = ? AND answer IS NULL", [key]).fetchone()
        return run("SELECT count(*) FROM listed").fetchone()[0], awaited

    def awaited(self, site: str = "") -> Iterator[str]:
        # The sort has read every row before the first comes back, so answers may be stored meanwhile.
        query = "SELECT name FROM files WHERE site = ? AND answer IS NULL ORDER BY place, name"
        return (os.fsdecode(name) for (name,) in self.database.execute(query, [os.fsencode(site)]))

    def names(self, site: str = "") -> Iterator[str]:
        """Those that are awaited, then those with an answer that is in no batch. No answer is read."""
        query = (
            "SELECT name FROM files WHERE site = ? AND answer IS NOT '' AND batch IS NULL "
            "ORDER BY answer NOT NULL, place, name"
        )
        return (os.fsdecode(name) for (name,) in self.database.execute(query, [os.fsencode(site)]))

    def store(self, root: Path, answers: Iterable[tuple[str, Answer]], site: str = "") -> None:
        committed = time.monotonic()
        try:
            for name, answer in answers:
                # Where the fault was not the file's, as with a card that was pulled out, the next
                # run tries again.
                stands = "error" not in answer or _can_be_opened(root / name)
                self.database.execute(
                    STORE, [json.dumps(answer), stands, os.fsencode(site), os.fsencode(name)]
                )
                if time.monotonic() - committed > COMMIT_SECONDS:
                    self.database.commit()
                    committed = time.monotonic()
        finally:
            self.database.commit()

    def answers(self, site: str = "", batch: int | None = None) -> Iterator[tuple[str, Answer]]:
        query = (
            "SELECT name, answer FROM files WHERE site = ? AND answer IS NOT '' AND answer NOT NULL "
            "AND batch IS ? ORDER BY place, name"
        )
        for name, answer in self.database.execute(query, [os.fsencode(site), batch]):
            yield os.fsdecode(name), json.loads(answer)


def _can_be_opened(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def stamp_of(path: Path) -> str:
    try:
        facts = path.stat()
    except OSError, ValueError:
        return "missing"
    return f"{facts.st_size} {facts.st_mtime_ns}"


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    file = folder / LEDGER_FILE
    try:
        with closing(sqlite3.connect(file)) as database:
            yield Ledger(database)
    except sqlite3.DatabaseError as error:
        fix = "Free some space; the same command resumes."
        if not isinstance(error, sqlite3.OperationalError):
            fix = "Delete it to start afresh."
        raise InputError(f"{file} failed: {error}. Is the disk full, or the file damaged? {fix}") from error
