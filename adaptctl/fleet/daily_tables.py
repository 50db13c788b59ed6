"""The daily loop's part of its ledger: which answers went into which table, and each site's drift."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from adaptctl.outputs import replacing
from adaptctl.runtime.answering import AnswerCounts
from adaptctl.runtime.ledger import Ledger
from adaptctl.runtime.prediction_files import TABLES, rows_of
from adaptctl.runtime.rows import Row

SCHEMA = """
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY, started TEXT, form TEXT, written INT);
CREATE TABLE IF NOT EXISTS layouts (site BLOB PRIMARY KEY, columns TEXT);
CREATE TABLE IF NOT EXISTS drift (site BLOB PRIMARY KEY, row TEXT);
"""
FRESH = "answer IS NOT '' AND answer NOT NULL AND batch IS NULL"
FORGET_OTHER_MODELS = f"""
UPDATE files SET answer = NULL
WHERE site = ? AND CASE WHEN {FRESH} THEN json_extract(answer, '$.model_id') != ? END
"""


@dataclass(frozen=True)
class SiteDrift:
    """Of the latest run in which the site had new files."""

    site: str
    moved: bool | None
    drift: float | None
    images: int
    errors: int
    model_id: str
    run: int
    date: str


def forget_other_models(ledger: Ledger, site: str, model_id: str) -> int:
    """An interrupted run's answers count only while their model is deployed. Returns how many it dropped."""
    return ledger.database.execute(FORGET_OTHER_MODELS, [os.fsencode(site), model_id]).rowcount


def store_columns(ledger: Ledger, site: str, columns: Sequence[str]) -> None:
    ledger.database.execute(
        "INSERT OR REPLACE INTO layouts VALUES (?, ?)", [os.fsencode(site), json.dumps(columns)]
    )


def latest_drifts(ledger: Ledger) -> list[SiteDrift]:
    return [SiteDrift(**json.loads(row)) for (row,) in ledger.database.execute("SELECT row FROM drift")]


def _table_of(out: Path, number: int, form: str) -> Path:
    return out / f"predictions-{number:06}.{form}"


def reopen_unwritten(ledger: Ledger, out: Path) -> None:
    """Answers whose table never appeared join this run's, since their model may have changed meanwhile."""
    run = ledger.database.execute
    for number, form in run("SELECT number, form FROM batches WHERE NOT written").fetchall():
        if not _table_of(out, number, form).exists():
            run("UPDATE files SET batch = NULL WHERE answer IS NOT '' AND batch = ?", [number])
            run("DELETE FROM batches WHERE number = ?", [number])
    ledger.database.commit()


def close_batch(ledger: Ledger, form: str, sites: list[str]) -> None:
    """Answers get their table's number before it is written, so that a kill can neither lose nor
    double one.
    """
    run = ledger.database.execute
    if fresh := [site for site in sites if next(ledger.answers(site), None)]:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        number = run("INSERT INTO batches VALUES (NULL, ?, ?, 0)", [now, form]).lastrowid
        for site in fresh:
            run(f"UPDATE files SET batch = ? WHERE site = ? AND {FRESH}", [number, os.fsencode(site)])
        ledger.database.commit()


def hand_on(ledger: Ledger, out: Path) -> dict[Path, list[SiteDrift]]:
    run, written = ledger.database.execute, {}
    for number, started, form in run(
        "SELECT number, started, form FROM batches WHERE NOT written"
    ).fetchall():
        own = "answer IS NOT '' AND batch = ?"
        stored = run(
            "SELECT site, columns FROM layouts WHERE site IN (SELECT site FROM files WHERE "
            f"{own}) ORDER BY site",
            [number],
        )
        layouts = {os.fsdecode(site): json.loads(columns) for site, columns in stored}
        columns = list(dict.fromkeys(column for one in layouts.values() for column in one))
        file = _table_of(out, number, form)
        with replacing(file) as draft:
            TABLES[form](draft, columns, _rows(ledger, list(layouts), number, columns))
        written[file] = [_drift_of(ledger, site, number, started) for site in layouts]
        for one in (_with_standing_alarm(ledger, one) for one in written[file]):
            run(
                "INSERT OR REPLACE INTO drift VALUES (?, ?)", [os.fsencode(one.site), json.dumps(asdict(one))]
            )
        run(f"UPDATE files SET answer = '' WHERE {own}", [number])
        run("UPDATE batches SET written = 1 WHERE number = ?", [number])
        ledger.database.commit()
    return written


def _with_standing_alarm(ledger: Ledger, drift: SiteDrift) -> SiteDrift:
    """A day with too few scenes to measure does not end an alarm on the same model."""
    stored = ledger.database.execute(
        "SELECT row FROM drift WHERE site = ?", [os.fsencode(drift.site)]
    ).fetchone()
    before = stored and SiteDrift(**json.loads(stored[0]))
    if drift.moved is None and before and before.moved and before.model_id == drift.model_id:
        return replace(drift, moved=True, drift=before.drift)
    return drift


def _rows(ledger: Ledger, sites: list[str], batch: int, columns: list[str]) -> Iterator[Row]:
    for site in sites:
        for name, answer in ledger.answers(site, batch):
            yield from rows_of(f"{site}/{name}", answer, columns, site)


def _drift_of(ledger: Ledger, site: str, batch: int, started: str) -> SiteDrift:
    counts = AnswerCounts.of(ledger.answers(site, batch))
    drift = counts.drift.reading()
    return SiteDrift(
        site, drift.moved, drift.score, counts.files, counts.errors, counts.model_id, batch, started
    )
