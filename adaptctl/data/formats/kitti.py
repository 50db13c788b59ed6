"""KITTI's text files: a class, three numbers, the box in pixels, and seven numbers about 3-D."""

from collections.abc import Sequence

from adaptctl.data.formats.annotations import Annotations, are_numbers, named_after_image, numbers
from adaptctl.data.formats.tree import Tree, rows_in
from adaptctl.data.manifest import Box

NUMBERS_A_ROW = 14


def recognise(tree: Tree) -> list[str]:
    def is_row(cells: list[str]) -> bool:
        # Calibration files, which share the images' names, start with "P0:".
        is_class = not cells[0][0].isdigit() and not cells[0].endswith(":")
        return len(cells) > NUMBERS_A_ROW and is_class and are_numbers(cells[-NUMBERS_A_ROW:])

    return tree.one_for_each_image(".txt", lambda text: any(map(is_row, rows_in(text)[:1])))


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        with tree.parsing(name):
            found.images.append(named_after_image(name, [_box(row) for row in tree.rows(name)]))
    return found


def _box(row: list[str]) -> Box:
    # Tools that export KITTI let a class name have spaces.
    words = next((count for count, cell in enumerate(row) if count and cell.lstrip("-")[:1].isdigit()), 0)
    if not words or len(row) - words not in (NUMBERS_A_ROW, NUMBERS_A_ROW + 1):  # the last is a score
        raise ValueError(f"the row '{' '.join(row[:8])}' is not a class and {NUMBERS_A_ROW} numbers")
    label = " ".join(row[:words])
    x1, y1, x2, y2 = numbers(row[words + 3 : words + 7])
    is_region = label.lower() == "dontcare"
    return Box(None if is_region else label, x1, y1, x2, y2, is_region)
