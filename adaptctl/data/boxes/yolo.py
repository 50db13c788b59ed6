"""YOLO's text files: a class index, then the centre and size, or a polygon, as shares of the image."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from adaptctl.data.boxes.tree import Annotated, Annotations, Tree, box_around, numbers
from adaptctl.data.class_folders import SPLIT_FOLDERS
from adaptctl.data.label_files import read_class_list
from adaptctl.data.manifest import Box
from adaptctl.errors import InputError, name_some
from adaptctl.settings.yaml_files import read_yaml

CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


def recognise(tree: Tree) -> list[str]:
    def is_row(cells: list[bytes]) -> bool:
        return len(cells) >= 5 and cells[0].replace(b".", b"", 1).isdigit()

    return tree.row_files(is_row)


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations(classes=_class_names(tree))
    for name in files:
        with tree.parsing(name):
            boxes = [_box(row, found.classes) for row in tree.rows(name)]
        found.images.append(
            Annotated(tree.locate(PurePosixPath(name).name, name), name, name, boxes, relative=True)
        )
    # By YOLO's convention an image with no file shows nothing, unless its whole folder is unlabelled.
    labelled = {one.image for one in found.images if one.image}
    folders = {PurePosixPath(image).parent for image in labelled}
    empty = (
        image for image in tree.images if image not in labelled and PurePosixPath(image).parent in folders
    )
    found.images += [Annotated(image, image, image, []) for image in empty]
    return found


def _box(row: list[str], classes: list[str]) -> Box:
    index, *values = numbers(row)
    if index not in range(len(classes)):
        raise ValueError(
            f"it has the class index {row[0]}, and the class list runs from 0 to {len(classes) - 1}"
        )
    if max(values, default=0) > 2:
        raise ValueError("its boxes are in pixels, where YOLO has shares of the image from 0 to 1")
    if len(values) >= 6 and len(values) % 2 == 0:
        return box_around(classes[int(index)], values)
    if len(values) not in (4, 5):  # the fifth is a detector's score
        raise ValueError(f"the row '{' '.join(row[:8])}' is neither a box nor a polygon")
    x, y, width, height = values[:4]
    return Box(classes[int(index)], x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _class_names(tree: Tree) -> list[str]:
    """From the folder, or else the nearest one above it, so that one split can be given on its own."""
    above = [
        [file for file in folder.iterdir() if file.is_file()]
        for folder in tree.root.parents[:2]
        if _is_split(tree)
    ]
    for files in ([tree.root / name for name in tree.names], *above):
        lists = {file: read_class_list(file, fewest=1) for file in files if file.name.lower() in CLASS_LISTS}
        for file in (file for file in files if file.suffix.lower() in (".yaml", ".yml")):
            content = read_yaml(file, str(file))
            if isinstance(content, dict) and (names := content.get("names")):
                with tree.parsing(str(file)):
                    lists[file] = _in_order(names)
        if len(set(map(tuple, lists.values()))) > 1:
            raise InputError(f"{name_some(lists)} name different classes. Keep the right one.")
        if lists:
            return next(iter(lists.values()))
    raise InputError(
        f"{tree.root} has YOLO labels but no class names. Add data.yaml with `names`, or classes.txt."
    )


def _is_split(tree: Tree) -> bool:
    return tree.root.name.lower() in SPLIT_FOLDERS


def _in_order(names: object) -> list[str]:
    if isinstance(names, dict):
        by_index = {int(index): name for index, name in names.items()}
        names = [by_index[index] for index in range(len(by_index))]
    if not isinstance(names, list) or not all(
        isinstance(name, str | int) and not isinstance(name, bool) for name in names
    ):
        raise ValueError("`names` must list the classes; put a name such as no or on in quotes")
    return list(map(str, names))
