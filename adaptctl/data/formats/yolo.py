"""YOLO's text files: a class index, then a box, a box with key points, or corners, as shares of the image."""

from collections.abc import Sequence

from adaptctl.data.class_lists import Names, is_placeholder
from adaptctl.data.formats.annotations import Annotations, are_numbers, box_around, named_after_image, numbers
from adaptctl.data.formats.class_names import class_names
from adaptctl.data.formats.data_yaml import yaml_content
from adaptctl.data.formats.tree import Tree, rows_in
from adaptctl.data.manifest import Box
from adaptctl.data.text_files import YAML_SUFFIXES
from adaptctl.errors import InputError


def recognise(tree: Tree) -> list[str]:
    def is_row(cells: list[str]) -> bool:
        return len(cells) >= 5 and cells[0].removesuffix(".0").isdecimal() and are_numbers(cells)

    files = tree.one_for_each_image(".txt", lambda text: any(map(is_row, rows_in(text)[:1])))
    return files if any(map(tree.has_image_for, files)) else []


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    rows = {}
    for name in files:
        with tree.parsing(name):
            rows[name] = [numbers(row) for row in tree.rows(name)]
    every_row = [row for own in rows.values() for row in own]
    names, lists = class_names(tree, {int(row[0]) for row in every_row})
    if not names:
        raise InputError(
            f"{tree.root} has YOLO labels but no class names. Add data.yaml with `names`, or classes.txt."
        )
    described = (yaml_content(tree.root / name) for name in (*lists, *tree.ending(*YAML_SUFFIXES)))
    is_pose = any("kpt_shape" in content for content in described) or _have_key_points(every_row)
    classes = [name for name in names.values() if not is_placeholder(name)]
    found = Annotations(classes=classes, class_lists=lists, others_are_empty=True)
    for name, own in rows.items():
        with tree.parsing(name):
            boxes = [_box(row[:5] if is_pose else row, names) for row in own]
        found.images.append(named_after_image(name, boxes, relative=True))
    return found


def _have_key_points(rows: list[list[float]]) -> bool:
    """After its box, a point is x, y and a visibility of 0, 1 or 2. A polygon never has a 2."""
    points = [row[5:] for row in rows if len(row) > 5]
    flags = {flag for own in points for flag in own[2::3]}
    is_odd_or_seen = 2 in flags or any(len(own) % 2 for own in points)
    return all(len(own) % 3 == 0 for own in points) and flags <= {0, 1, 2} and is_odd_or_seen


def _box(row: list[float], names: Names) -> Box:
    index, *values = row
    label = names.get(int(index)) if index.is_integer() else None
    if label is None or is_placeholder(label):
        raise ValueError(
            f"it has the class index {index:g}, which the class list, from {min(names)} to {max(names)}, "
            "does not name"
        )
    if len(values) in (5, 9) and 0 <= values[-1] <= 1:  # a detector's score
        values.pop()
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"the row '{' '.join(f'{one:g}' for one in row[:8])}' is neither a box nor a polygon"
        )
    if max(values) > 2:
        raise ValueError("its boxes are in pixels, where YOLO has shares of the image from 0 to 1")
    if len(values) > 4:
        return box_around(label, values)
    x, y, width, height = values
    return Box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
