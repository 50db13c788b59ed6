"""Lists of class names, whose order or numbers give each name its index."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from adaptctl.data.manifest import class_key
from adaptctl.data.tables import SEPARATORS, column_key
from adaptctl.data.text_files import YAML_SUFFIXES, read_text
from adaptctl.errors import InputError, name_some
from adaptctl.settings.yaml_files import read_yaml

Names = dict[int, str]

PLACEHOLDERS = {"n/a", "-", "???"}
"""For an index that has no class. Only these may be there twice."""
NAME_HEADERS = (
    *(
        "name",
        "classname",
        "labelname",
        "categoryname",
        "displayname",
        "label",
        "class",
        "category",
        "species",
    ),
    *("names", "classnames", "labels", "classes", "categories"),
)
NUMBER_HEADERS = ("id", "index", "idx", "classid", "classindex", "labelid", "categoryid", "no", "number", "#")
NUMBER_FIRST = re.compile(r"(\d+)(\s*[,;:=|\t]\s*|[.)]?\s+)(\S.*)")
NUMBER_LAST = re.compile(r"(.*\S)\s*[,;:=|\t]\s*(\d+)")
MANY_NUMBERED = 10
MOST_CLASSES = 1_000_000

log = logging.getLogger(__name__)


def read_class_list(file: Path, fewest: int = 2) -> list[str]:
    """One distinct name for each of a model's outputs."""
    names = _stated(file, ())
    if (first := min(names, default=0)) > 1:
        raise InputError(f"{file} must number its classes from 0 or 1.")
    listed = [names.get(index, "N/A") for index in range(first, max(names, default=-1) + 1)]
    if len(listed) < fewest:
        raise InputError(
            f"{file} lists {'fewer than two' if listed else 'no'} classes. Write one name a line."
        )
    counts = Counter(listed)
    distinct = [
        f"{name} {index}" if is_placeholder(name) and counts[name] > 1 else name
        for index, name in enumerate(listed)
    ]
    _require_distinct(distinct, file)
    return distinct


def names_by_index(file: Path, used: Collection[int]) -> Names:
    """For labels that name their classes by the indices `used`."""
    names = _stated(file, used)
    if not names:
        raise InputError(f"{file} lists no classes. Write one name a line.")
    if file.suffix.lower() in YAML_SUFFIXES:  # a name that is there twice merges two classes
        return names
    _require_distinct([name for name in names.values() if not is_placeholder(name)], file)
    if min(names) != 1 or not used or (0 not in used and max(names) in used):
        return names
    if 0 not in used:
        raise InputError(
            f"{file} numbers its classes from 1, and the labels do not show whether they count from 0 or "
            "from 1. Number the classes as the labels do, from 0 if need be with N/A."
        )
    return {number - 1: name for number, name in names.items()}


def is_placeholder(name: str) -> bool:
    return class_key(name) in PLACEHOLDERS


def names_in(tree: object, file: Path) -> Names:
    """From a list, or a mapping either way round, as torchvision's `class_to_idx` is."""
    pairs: list[tuple[object, object]] = []
    if isinstance(tree, list):
        pairs = list(enumerate(tree))
    elif isinstance(tree, dict):
        by_index = all(str(key).isdecimal() for key in tree)
        pairs = [(key, value) if by_index else (value, key) for key, value in tree.items()]
    is_sound = all(
        re.fullmatch(r"\d{1,6}", str(index)) and isinstance(name, str | int) and not isinstance(name, bool)
        for index, name in pairs
    )
    names = {int(str(index)): str(name) for index, name in pairs} if is_sound else {}
    if not pairs or len(names) != len(pairs):
        raise InputError(
            f"{file} must list the names, or give each its own index. Put a name such as no or on in quotes."
        )
    return dict(sorted(names.items()))


def _stated(file: Path, used: Collection[int]) -> Names:
    if file.suffix.lower() in YAML_SUFFIXES and file.is_file():
        tree = read_yaml(file, str(file))
    elif file.suffix.lower() == ".json":
        try:
            tree = json.loads(read_text(file))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file} is not valid JSON: {error}") from error
    else:
        return _in_lines(file, used)
    if isinstance(tree, dict):
        tree = next(
            (tree[key] for key in ("names", "id2label") if isinstance(tree.get(key), list | dict)), tree
        )
    return names_in(tree, file)


def _in_lines(file: Path, used: Collection[int]) -> Names:
    lines = [line.strip() for line in read_text(file).splitlines()]
    lines = [
        line
        for line in lines
        if line.strip(" \t,;") and not re.match(r"(#|//)\s*[^\W\d]|#[# ]|sep=.$|```", line)
    ]
    if (names := _under_header(lines, file)) is not None:
        return names
    lines = [_unquoted(line) for line in lines]
    if len(lines) == 1 and not NUMBER_FIRST.fullmatch(lines[0]):
        lines = [_unquoted(name) for name in re.split(r"[,;\t]", lines[0])]
    if names := _numbered(lines) or (_numbered(lines[1:], is_strict=True) if len(lines) > 2 else None):
        return names
    # A class may be called `name`, too. Then the labels reach the last line.
    if len(lines) > 1 and column_key(lines[0].rstrip(":")) in NAME_HEADERS and len(lines) - 1 not in used:
        log.warning(
            "Took '%s' in %s for a header. If it is a class, number the lines from 0.", lines[0], file
        )
        lines = lines[1:]
    return dict(enumerate(lines))


def _under_header(lines: list[str], file: Path) -> Names | None:
    """A table with a column of names, and perhaps one of numbers."""
    for start, line in enumerate(lines[:5]):
        for separator in SEPARATORS + " ":
            header = [column_key(_unquoted(cell)) for cell in line.rstrip(" \t,;").split(separator)]
            name, number = (
                next((header.index(key) for key in keys if key in header), None)
                for keys in (NAME_HEADERS, (*NUMBER_HEADERS, ""))
            )
            if (
                len(header) < 2
                or name is None
                or (separator == " " and (number, name, len(header)) != (0, 1, 2))
            ):
                continue
            try:
                rows = [
                    one.split(None, 1) if separator == " " else next(csv.reader([one], delimiter=separator))
                    for one in lines[start + 1 :]
                ]
                names = [_unquoted(row[name]) for row in rows]
                numbers = list(range(len(rows))) if number is None else [row[number].strip() for row in rows]
            except IndexError, csv.Error:
                if number is None or not header[number]:
                    break
                raise InputError(f"A line of {file} has no name under its header. Mend it.") from None
            if len(set(numbers)) < len(numbers):
                raise InputError(f"{file} gives two classes one number. Give each its own.")
            is_numbered = all(str(one).isdecimal() for one in numbers)
            if rows:
                return names_in(dict(zip(numbers, names, strict=True)) if is_numbered else names, file)
    return None


def _numbered(lines: list[str], *, is_strict: bool = False) -> Names | None:
    """None where the numbers are part of the names, as in `2 wheeler` and `50 mph`."""
    first, last = (
        [match for line in lines if (match := one.fullmatch(line))] for one in (NUMBER_FIRST, NUMBER_LAST)
    )
    if len(first) == len(lines):
        pairs, is_set_apart = [(m[1], m[3]) for m in first], all(m[2].strip(" ") for m in first)
    elif len(last) == len(lines):
        pairs, is_set_apart = [(m[2], m[1]) for m in last], True
    else:
        return None
    names: Mapping[int, str] = {int(number[:9]): _unquoted(name) for number, name in pairs}
    if not names or len(names) < len(lines) or min(names) > 1 or max(names) >= MOST_CLASSES:
        return None
    has_gaps = max(names) - min(names) >= len(names)
    real = [name for name in names.values() if not is_placeholder(name)]
    if has_gaps and (is_strict or not (is_set_apart or len(names) >= MANY_NUMBERED)):
        return None
    return dict(sorted(names.items())) if is_set_apart or len(set(real)) == len(real) else None


def _unquoted(cell: str) -> str:
    cell = cell.strip(" \t,;")
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"" and cell.count(cell[0]) == 2
    return cell[1:-1] if is_quoted else cell


def _require_distinct(names: list[str], file: Path) -> None:
    if not all(map(str.strip, names)):
        raise InputError(f"{file} has a class without a name. Name it, or write N/A.")
    if repeated := [key for key, count in Counter(map(class_key, names)).items() if count > 1]:
        raise InputError(f"{file} lists {name_some(repeated)} more than once. Give each class its own name.")
