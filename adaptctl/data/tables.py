"""Tables as spreadsheets save them: any usual separator, title rows above the header, empty rows."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from adaptctl.data.label_files import path_key, read_text
from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
MAX_BYTES = 500_000_000
PATH_AND_LABEL = {
    "path": ("path", "filepath", "imagepath", "relativepath", "file", "filename", "image"),
    "label": ("label", "class", "classname", "category", "species"),
}


def read_table(
    file: Path, optional: Mapping[str, Sequence[str]] | None = None
) -> list[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with its line. A column is known by the first of its names that occurs."""
    text, wanted = read_text(file, MAX_BYTES), {**PATH_AND_LABEL, **(optional or {})}
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for row, _ in zip(reader, range(HEADER_WITHIN), strict=False):
                header = [_column_key(cell) for cell in row]
                found = {
                    key: name for key, names in wanted.items() for name in reversed(names) if name in header
                }
                if found.keys() >= PATH_AND_LABEL.keys():
                    if twice := [name for name in found.values() if header.count(name) > 1]:
                        raise InputError(f"{file} has more than one {twice[0]} column. Keep one.")
                    places = {key: header.index(name) for key, name in found.items()}
                    return [
                        (reader.line_num, _cells(row, places, len(header), file, reader.line_num))
                        for row in reader
                        if any(cell.strip() for cell in row) and [_column_key(cell) for cell in row] != header
                    ]
        except csv.Error as error:
            raise InputError(f"{file} is not a valid table: {error}. Save it as CSV again.") from error
    raise InputError(f"{file} has no header with the columns path and label. Add one above the rows.")


def _column_key(cell: str) -> str:
    return re.sub(r"[\s_-]", "", cell.lower())


def _cells(row: list[str], places: Mapping[str, int], width: int, file: Path, line: int) -> dict[str, str]:
    if any(cell.strip() for cell in row[width:]):
        raise InputError(
            f"Line {line} of {file} has more cells than its header. Quote a cell that holds the separator."
        )
    cells = {key: row[place].strip() if place < len(row) else "" for key, place in places.items()}
    if any(re.search(r"[\x00-\x08\n-\x1f]", cell) for cell in cells.values()):
        raise InputError(
            f"Line {line} of {file} has a line break or a control character in a cell. Is a quote left open?"
        )
    return cells


def read_path_labels(file: Path) -> dict[str, str]:
    """A spot check's answers, less the rows that are still blank."""
    labels: dict[str, str] = {}
    for _, row in read_table(file):
        path, label = path_key(row["path"]), row["label"]
        if path and label and class_key(labels.setdefault(path, label)) != class_key(label):
            raise InputError(f"{file} labels {path} as both {labels[path]} and {label}. Keep one.")
    return labels
