"""Tables that users open in spreadsheets and scripts."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

Row = Mapping[str, object]
# Spreadsheets run a cell that starts with one of these as a formula. A plain number is harmless.
FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?%?\Z)\s*[=+\-@]")


class _UnixLines:
    """`csv` quotes a cell with a CR only if its own line ending has one, so that is changed afterwards."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(row.removesuffix("\r\n") + "\n")


def write_csv(file: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        _write_csv(stream, columns, rows)


def csv_text(columns: Sequence[str], rows: Iterable[Row]) -> str:
    _write_csv(text := io.StringIO(), columns, rows)
    return text.getvalue()


def _write_csv(stream: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(_UnixLines(stream))
    writer.writerow(columns)
    writer.writerows([as_text(column, row[column]) for column in columns] for row in rows)


def as_text(column: str, value: object) -> object:
    if isinstance(value, str) and FORMULA.match(value):
        return ("./" if column == "path" else "'") + value  # "./" leaves a path usable
    return value


def as_typed(cell: str) -> str:
    """Undoes `as_text` for a cell that is no path."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def write_rows(file: Path, rows: Iterable[Sequence[str]], separator: str) -> None:
    """As they are, for a table that is the user's own."""
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        csv.writer(_UnixLines(stream), delimiter=separator).writerows(rows)


def write_jsonl(file: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with file.open("w", encoding="utf-8") as stream:
        stream.writelines(json.dumps({column: row[column] for column in columns}) + "\n" for row in rows)
