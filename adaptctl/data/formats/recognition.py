"""The one place that decides what a folder or an annotation file is, and has it read."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from adaptctl.data.files import no_images
from adaptctl.data.formats import (
    bdd,
    cityscapes,
    class_folders,
    coco,
    cvat,
    imagefolder,
    kitti,
    label_lists,
    labelme,
    table,
    voc,
    yolo,
)
from adaptctl.data.formats.annotations import Annotated, Annotations
from adaptctl.data.formats.locating import located
from adaptctl.data.formats.roots import tree_of
from adaptctl.data.formats.siblings import for_this_task, with_damaged_twins
from adaptctl.data.formats.split_lists import listed_splits
from adaptctl.data.formats.tree import Tree, folder_of, split_of_file
from adaptctl.data.formats.unsupported import OF_BOXES, OTHER_TABLE, not_read, unsupported_files
from adaptctl.data.formats.user_split import with_user_split
from adaptctl.data.formats.words import (
    LABEL_WORDS,
    holds_images,
    words_of,
)
from adaptctl.errors import InputError, name_some

log = logging.getLogger(__name__)


class Format(NamedTuple):
    title: str
    recognise: Callable[[Tree], list[str]]
    read: Callable[[Tree, Sequence[str]], Annotations]
    boxes: bool = True
    labels: bool = False
    """Whether it can label whole images."""
    gives_way: bool = False
    """To another format with boxes, into which it is usually converted."""


FORMATS = {
    "cityscapes": Format("Cityscapes", cityscapes.recognise, cityscapes.read),
    "coco": Format("COCO", coco.recognise, coco.read, labels=True),
    "bdd100k": Format("BDD100K", bdd.recognise, bdd.read),
    "voc": Format("Pascal VOC", voc.recognise, voc.read),
    "kitti": Format("KITTI", kitti.recognise, kitti.read),
    "yolo": Format("YOLO", yolo.recognise, yolo.read),
    "cvat": Format("CVAT XML", cvat.recognise, cvat.read, labels=True, gives_way=True),
    "labelme": Format("LabelMe", labelme.recognise, labelme.read, labels=True, gives_way=True),
    "imagefolder": Format(
        "an imagefolder", imagefolder.recognise, imagefolder.read, labels=True, gives_way=True
    ),
    "box-table": Format(
        "a table of boxes", partial(table.recognise, of_boxes=True), table.read, gives_way=True
    ),
    "table": Format(
        "a table", partial(table.recognise, of_boxes=False), table.read, boxes=False, labels=True
    ),
    "list": Format(
        "lists of images and classes", label_lists.recognise, label_lists.read, boxes=False, labels=True
    ),
}
FOLDERS, PREPARED = "folders", "prepared"


class Reading(NamedTuple):
    tree: Tree
    format: str
    annotations: Annotations
    """Each image is located, and has its split."""
    split_by: list[str]
    """What gives the user's split. Empty without one."""
    files: set[str]
    """All that were read, but for the images."""


def title_of(format: str) -> str:
    return {FOLDERS: "class folders", PREPARED: "a prepared data set"}.get(format) or FORMATS[format].title


class Recognised:
    """Making this lists the files and looks into a few."""

    def __init__(self, source: Path) -> None:
        self._source, self._tree = source, tree_of(source)
        self._read: dict[str, Annotations] = {}
        tree, given = self._tree, self._tree.only_file
        candidates = Tree(tree.root, [*tree.images, given], given) if given else tree
        self._files = {
            name: with_damaged_twins(candidates, for_this_task(tree, files))
            for name, one in FORMATS.items()
            if (files := one.recognise(candidates))
        }
        if tree.given and not given and "yolo" in self._files:
            self._files = {"yolo": self._files["yolo"]}
        if given and not self._files:
            if given.lower().endswith(".json"):
                tree.json(given)
            raise not_read(source, unsupported_files(candidates, ()).get(given))

    @property
    def task(self) -> Literal["classification", "detection"]:
        """For where nothing else says."""
        if not self._files:
            self._refuse_unsupported()
        return "detection" if self._box_formats else "classification"

    @property
    def _box_formats(self) -> list[str]:
        found = [
            name
            for name in self._files
            if FORMATS[name].boxes and (not FORMATS[name].labels or not self._labels_only(name))
        ]
        return [name for name in found if not FORMATS[name].gives_way] or found

    def boxes(self, wanted: str) -> Reading:
        formats = self._box_formats
        if wanted == "auto" and len(formats) > 1:
            examples = ", ".join(f"{name} ({self._files[name][0]})" for name in formats)
            raise InputError(
                f"{self._source} has boxes in more than one format: {examples}. "
                f"Choose one, as in --set format={formats[0]}."
            )
        if wanted == "auto" and not formats:
            self._refuse_unsupported()
            raise InputError(
                f"{self._source} has no boxes in a format that adaptctl reads. "
                "Give the folder that holds both annotations and images."
            )
        if wanted != "auto" and wanted not in self._files:
            raise InputError(
                f"{self._source} has no boxes in the format {wanted}. Leave data.format at auto."
            )
        name = formats[0] if wanted == "auto" else wanted
        return self._finished(name, self._located(name), self._files[name])

    def classes(self, *, nested_classes: bool) -> Reading:
        formats = [
            name for name in self._files if FORMATS[name].labels and self._annotations(name).has_labels
        ]
        tables = self._files.get("table", [])
        if not formats and tables and (self._tree.given or words_of(tables[0]) & LABEL_WORDS):
            raise InputError(
                f"{self._tree.root / tables[0]} has no row with both a path and a label. Fill them in."
            )
        if len(formats) > 1:
            raise InputError(
                f"{self._source} has labels in {name_some(self._files[name][0] for name in formats)}. "
                "Give the one file that you mean."
            )
        if not formats:
            return self._finished(FOLDERS, self._in_folders(nested_classes), [])
        name, found = formats[0], self._located(formats[0])
        if not self._tree.given and (
            merged := class_folders.agreeing_with(self._tree, found, self._files[name][0])
        ):
            return self._finished(FOLDERS, merged, self._files[name])
        return self._finished(name, found, self._files[name])

    def _annotations(self, name: str) -> Annotations:
        if name not in self._read:
            self._read[name] = FORMATS[name].read(self._tree, self._files[name])
        return self._read[name]

    def _labels_only(self, name: str) -> bool:
        return self._annotations(name).has_labels and not self._annotations(name).has_boxes

    def _located(self, name: str) -> Annotations:
        tree, found = self._tree, self._annotations(name)
        images = located(tree, found.images)
        annotated, origins = {one.image for one in images if one.image}, {one.origin for one in images}
        for file in (file for file in self._files[name] if file not in origins and name.endswith("table")):
            if split_of_file(file) in ("train", "held-out"):
                raise InputError(f"{tree.root / file} names no image. Export it again, or move it away.")
        if not annotated:
            raise InputError(
                f"None of the images that {tree.root / self._files[name][0]} names is under {tree.root}: "
                f"{name_some((one.written for one in images), 3)}. Keep the annotations beside the images' "
                "folder or in it, and give the folder that holds both."
            )
        if found.others_are_empty:
            folders, masks = set(map(folder_of, annotated)), class_folders.masks_beside(tree.images)
            images += [
                Annotated(image, image, alone=True, image=image)
                for image in tree.images
                if image not in annotated and folder_of(image) in folders and image not in masks
            ]
        return replace(found, images=images)

    def _in_folders(self, nested_classes: bool) -> Annotations:
        tree, formats = self._tree, self._box_formats
        if not formats:
            self._refuse_unsupported(of_boxes_too=False)
        if not tree.images:
            raise no_images(self._source)
        # Beside boxes, the folders within `images` are cameras or splits.
        is_plain = not formats or not (
            tree.given or any(holds_images(name) for names in tree.subfolders.values() for name in names)
        )
        found = class_folders.read(tree, nested_classes=nested_classes) if is_plain else Annotations()
        if not found.images and formats:
            raise InputError(
                f"{self._source} has boxes ({title_of(formats[0])}), which are for a detector, and the "
                "profile or model is for classifiers. To train a detector, leave out --profile: the default "
                "detector is light already."
            )
        if not found.images:
            self._refuse_unsupported()
            raise InputError(
                f"{self._source} holds images but no class folders. Put each image in a folder named after "
                f"its class, as in {self._source / 'cat' / Path(tree.images[0]).name}, or give a CSV with "
                "the columns path and label."
            )
        return found

    def _refuse_unsupported(self, *, of_boxes_too: bool = True) -> None:
        for name, kind in unsupported_files(self._tree, self._taken()).items():
            if kind != OTHER_TABLE and (of_boxes_too or kind not in OF_BOXES):
                raise not_read(self._tree.root / name, kind)

    def _taken(self) -> set[str]:
        return {name for files in self._files.values() for name in files}

    def _finished(self, name: str, found: Annotations, files: Sequence[str]) -> Reading:
        tree = self._tree
        log.info("Reading %s as %s.", self._source, title_of(name))
        lists = listed_splits(tree, self._taken())
        classes = {*found.classes, *(box.label or "" for one in found.images for box in one.boxes or ())}
        images, split_by = with_user_split(tree, found.images, lists, classes)
        read = {*files, *found.class_lists, *(one.origin for one in lists)}
        if not tree.given:
            passed_over = unsupported_files(tree, self._taken() | read)
            passed_over |= {
                own[0]: title_of(other) for other, own in self._files.items() if own[0] not in read
            }
            if passed_over:
                log.warning(
                    "Did not read %s.", name_some(f"{file} ({kind})" for file, kind in passed_over.items())
                )
        return Reading(tree, name, replace(found, images=images), split_by, read)
