"""Which format a folder or annotation file is in."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from adaptctl.data.boxes import bdd, cityscapes, coco, kitti, voc, yolo
from adaptctl.data.boxes.tree import Annotations, Tree
from adaptctl.data.files import find_files
from adaptctl.errors import InputError

log = logging.getLogger(__name__)


class Format(NamedTuple):
    recognise: Callable[[Tree], list[str]]
    read: Callable[[Tree, Sequence[str]], Annotations]


FORMATS = {
    "cityscapes": Format(cityscapes.recognise, cityscapes.read),
    "coco": Format(coco.recognise, coco.read),
    "bdd100k": Format(bdd.recognise, bdd.read),
    "voc": Format(voc.recognise, voc.read),
    "kitti": Format(kitti.recognise, kitti.read),
    "yolo": Format(yolo.recognise, yolo.read),
}
ANNOTATION_SUFFIXES = (".json", ".yaml", ".yml")
LEVELS_TO_IMAGES = 3


class BoxSource(NamedTuple):
    tree: Tree
    files: dict[str, list[str]]
    """The annotation files, for each format that was found."""

    def read(self, wanted: str) -> Annotations:
        if wanted == "auto" and len(self.files) > 1:
            examples = ", ".join(f"{name} ({files[0]})" for name, files in self.files.items())
            raise InputError(
                f"{self.tree.root} has boxes in more than one format: {examples}. "
                f"Choose one, as in --set format={next(iter(self.files))}."
            )
        name = next(iter(self.files)) if wanted == "auto" else wanted
        if name not in self.files:
            raise InputError(
                f"{self.tree.root} has no boxes in the format {name}. Leave data.format at auto."
            )
        log.info("Reading %s boxes from %d files.", name, len(self.files[name]))
        return FORMATS[name].read(self.tree, self.files[name])


def find_boxes(source: Path) -> BoxSource | None:
    """None for a folder without annotations, or a path that is no annotation file."""
    if source.is_dir():
        return _recognise(Tree(source.resolve(), find_files(source)))
    if not (source.is_file() and source.suffix.lower() in ANNOTATION_SUFFIXES):
        return None
    if source.suffix.lower() != ".json":  # YOLO's data.yaml stands for its folder
        return find_boxes(source.parent)
    file = source.parent.resolve() / source.name
    # An `annotations` folder has its images beside it, not in it.
    for root in file.parents[:LEVELS_TO_IMAGES]:
        tree = Tree(root, find_files(root))
        if tree.images:
            break
    name = PurePosixPath(file.relative_to(tree.root)).as_posix()
    found = _recognise(Tree(tree.root, [*tree.images, name]))
    if found is None:
        tree.json(name)
        raise InputError(f"{source} holds neither COCO's nor BDD100K's boxes. Give a data set's folder.")
    return found


def _recognise(tree: Tree) -> BoxSource | None:
    files = {name: found for name, one in FORMATS.items() if (found := one.recognise(tree))}
    return BoxSource(tree, files) if files else None
