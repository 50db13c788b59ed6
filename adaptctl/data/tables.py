"""Tables as spreadsheets save them: any usual separator, title rows above the header, empty rows."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import eq
from pathlib import Path
from typing import NamedTuple, Self

from adaptctl.data.decoding import IMAGE_SUFFIXES
from adaptctl.data.manifest import class_key
from adaptctl.data.text_files import path_key, read_text
from adaptctl.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
MAX_BYTES = 500_000_000
Columns = Mapping[str, Sequence[str]]
"""For each column, its names. It is known by the first of them that occurs."""
FILE_NAMES = (
    "file",
    "filename",
    "image",
    "imagename",
    "imagefile",
    "imagefilename",
    "img",
    "imgname",
    "fname",
)
PATH = {
    "path": (
        *("path", "filepath", "imagepath", "relativepath", "imgpath", "fullpath", "filepaths", "paths"),
        *FILE_NAMES,
        *("filenames", "files", "images", "imageid", "imgid", "photo", "picture", "name", "id"),
    )
}
LABEL = {
    "label": (
        *("label", "class", "classname", "category", "species", "labelname", "classlabel", "categoryname"),
        *(
            "labels",
            "classes",
            "commonname",
            "speciesname",
            "scientificname",
            "groundtruth",
            "target",
            "choice",
        ),
        *("breed", "diagnosis", "tag", "tags", "classid", "labelid", "categoryid"),
    )
}
LONE_CR = re.compile(r"\r(?!\r*\n)")
CR_IN_A_CELL = "\udc0d"
"""Stands in while the text is parsed. Decoded UTF-8 never has it."""


class Table(NamedTuple):
    file: Path
    separator: str
    top: list[list[str]]
    """The title rows, then the header."""
    places: dict[str, int]
    below: Iterator[tuple[int, list[str]]]
    """Each row that is not empty, with its line."""

    def cells(self, line: int, row: list[str]) -> dict[str, str]:
        """Those of the known columns."""
        if any(cell.strip() for cell in row[len(self.top[-1]) :]):
            raise InputError(
                f"Line {line} of {self.file} has more cells than its header. "
                "Quote a cell that holds the separator."
            )
        cells = {key: row[place].strip() if place < len(row) else "" for key, place in self.places.items()}
        if any(re.search(r"[\x00-\x08\n-\x1f]", cell) and not self._is_name(cell) for cell in cells.values()):
            raise InputError(
                f"Line {line} of {self.file} has a line break or a control character in a cell. "
                "Is a quote left open?"
            )
        return cells

    def _is_name(self, cell: str) -> bool:
        """A file's name may hold a line break. What an open quote has swallowed holds separators too."""
        is_file = cell.lower().endswith(IMAGE_SUFFIXES) or "\n" not in cell
        return is_file and self.separator not in cell and not re.search(r"[\x00-\x08\x0e-\x1f]", cell)


def find_header(text: str, file: Path, required: Columns, optional: Columns | None = None) -> Table | None:
    wanted, is_cr_a_line_end = {**required, **(optional or {})}, len(LONE_CR.findall(text)) > text.count("\n")
    text = text if is_cr_a_line_end else LONE_CR.sub(CR_IN_A_CELL, text)
    for separator in SEPARATORS:
        lines, top = _lines(text, separator, file), []
        for _, row in islice(lines, HEADER_WITHIN):
            top.append(row)
            header = [column_key(cell) for cell in row]
            found = {key: name for key, names in wanted.items() for name in reversed(names) if name in header}
            if found.keys() >= required.keys():
                if twice := [name for name in found.values() if header.count(name) > 1]:
                    raise InputError(f"{file} has more than one {twice[0]} column. Keep one.")
                places = {key: header.index(name) for key, name in found.items()}
                return Table(file, separator, top, places, _below(lines, header))
    return None


def _below(lines: Iterator[tuple[int, list[str]]], header: list[str]) -> Iterator[tuple[int, list[str]]]:
    for line, row in lines:
        is_header = len(row) == len(header) and all(map(eq, map(column_key, row), header, strict=True))
        if not is_header and any(cell.strip() for cell in row):
            yield line, row


def _lines(text: str, separator: str, file: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, [cell.replace(CR_IN_A_CELL, "\r") for cell in row]) for row in reader)
    except csv.Error as error:
        raise InputError(f"{file} is not a valid table: {error}. Save it as CSV again.") from error


def no_header(file: Path) -> InputError:
    return InputError(f"{file} has no header with the columns path and label. Add one above the rows.")


def _open(file: Path, optional: Columns | None) -> Table:
    table = find_header(read_text(file, MAX_BYTES), file, PATH | LABEL, optional)
    if table is None:
        raise no_header(file)
    return table


def read_table(file: Path) -> list[tuple[int, dict[str, str]]]:
    """The known cells of each row that is not empty, with its line."""
    table = _open(file, None)
    return [(line, table.cells(line, row)) for line, row in table.below]


@dataclass
class Sheet:
    """A table with all its cells, to be added to and written back."""

    separator: str
    top: list[list[str]]
    places: dict[str, int]
    rows: list[list[str]]

    @classmethod
    def new(cls, columns: Sequence[str]) -> Self:
        return cls(",", [list(columns)], {name: place for place, name in enumerate(columns)}, [])

    @property
    def lines(self) -> list[list[str]]:
        return [*self.top, *(row + [""] * (len(self.top[-1]) - len(row)) for row in self.rows)]

    def cell(self, row: list[str], key: str) -> str:
        place = self.places.get(key, len(row))
        return row[place].strip() if place < len(row) else ""

    def add_row(self) -> list[str]:
        self.rows.append([])
        return self.rows[-1]

    def set_cell(self, row: list[str], key: str, value: str) -> None:
        if key not in self.places:
            self.places[key] = len(self.top[-1])
            self.top[-1].append(key)
        row += [""] * (self.places[key] + 1 - len(row))
        row[self.places[key]] = value


def read_sheet(file: Path, optional: Columns) -> Sheet:
    table = _open(file, optional)
    sheet = Sheet(table.separator, table.top, table.places, [])
    for line, row in table.below:
        table.cells(line, row)
        sheet.rows.append(row)
    return sheet


def column_key(cell: str) -> str:
    return re.sub(r"[\s_.-]", "", cell.lower())


def read_path_labels(file: Path) -> dict[str, str]:
    """A spot check's answers, less the rows that are still blank."""
    labels: dict[str, str] = {}
    for _, row in read_table(file):
        path, label = path_key(row["path"]), row["label"]
        if path and label and class_key(labels.setdefault(path, label)) != class_key(label):
            raise InputError(f"{file} labels {path} as both {labels[path]} and {label}. Keep one.")
    return labels
