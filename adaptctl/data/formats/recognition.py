"""The one place that decides what a folder or an annotation file is, and has it read."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from adaptctl.data.files import find_files, is_image, no_images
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
from adaptctl.data.formats.data_yaml import root_of, yaml_content
from adaptctl.data.formats.locating import located
from adaptctl.data.formats.split_lists import listed_splits
from adaptctl.data.formats.tree import Tree, folder_of, stem_of
from adaptctl.data.formats.unsupported import OF_BOXES, OTHER_TABLE, unsupported_files
from adaptctl.data.formats.user_split import with_user_split
from adaptctl.data.formats.words import (
    LABEL_WORDS,
    MASK_WORDS,
    OTHER_TASK_WORDS,
    holds_images,
    own_part,
    split_and_rest,
    words_of,
)
from adaptctl.data.manifest import class_key
from adaptctl.data.text_files import YAML_SUFFIXES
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
LEVELS_TO_IMAGES = 3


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
        tree, given = self._tree, self._tree.given
        is_yaml = bool(given and given.lower().endswith(YAML_SUFFIXES))
        candidates = Tree(tree.root, [*tree.images, given], given) if given and not is_yaml else tree
        self._files = {
            name: _with_damaged_twins(candidates, for_this_task(tree, files))
            for name, one in FORMATS.items()
            if (files := one.recognise(candidates))
        }
        if is_yaml and "yolo" in self._files:
            self._files = {"yolo": self._files["yolo"]}
        if given and not is_yaml and not self._files:
            if given.lower().endswith(".json"):
                tree.json(given)
            raise _not_read(source, unsupported_files(candidates, ()).get(given))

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
        if not formats and self._tree.given in self._files.get("table", ()):
            raise InputError(f"{self._source} has no row with both a path and a label. Fill them in.")
        if len(formats) > 1:
            raise InputError(
                f"{self._source} has labels in {name_some(self._files[name][0] for name in formats)}. "
                "Give the one file that you mean."
            )
        if not formats:
            return self._finished(FOLDERS, self._in_folders(nested_classes), [])
        name, found = formats[0], self._located(formats[0])
        if not self._tree.given and (merged := self._with_class_folders(found, self._files[name][0])):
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
        annotated = {one.image for one in images if one.image}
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

    def _with_class_folders(self, found: Annotations, file: str) -> Annotations | None:
        """A file that only repeats or numbers the folders' classes adds its splits and groups to them."""
        try:
            in_folders = {
                one.image: one for one in class_folders.read(self._tree, nested_classes=True).images
            }
        except InputError:
            return None
        labelled = [one for one in found.images if one.labels and one.image]
        pairs = {
            (class_key(one.labels[0]), class_key(in_folders[one.image].labels[0]))
            for one in labelled
            if one.image in in_folders
        }
        labels, folders = {label for label, _ in pairs}, {folder for _, folder in pairs}
        are_numbers = all(map(str.isdecimal, labels)) and len(labels) == len(folders) == len(pairs)
        if not pairs or any(one.image not in in_folders for one in labelled):
            return None
        if are_numbers or all(label == folder for label, folder in pairs):
            listed = {one.image for one in labelled}
            return Annotations(
                [one._replace(labels=in_folders[one.image].labels) for one in labelled]
                + [one for image, one in in_folders.items() if image not in listed]
            )
        if labels & folders or 2 * len(labelled) < len(in_folders):
            raise InputError(
                f"In {self._source}, {file} gives some images other classes than their folders do. "
                "Give that file instead of the folder if it is right, and otherwise move it away."
            )
        return None

    def _refuse_unsupported(self, *, of_boxes_too: bool = True) -> None:
        for name, kind in unsupported_files(self._tree, self._taken()).items():
            if kind != OTHER_TABLE and (of_boxes_too or kind not in OF_BOXES):
                raise _not_read(self._tree.root / name, kind)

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


def tree_of(source: Path) -> Tree:
    if source.is_dir():
        tree = Tree(source.resolve(), find_files(source))
        described = [] if tree.images else [name for name in tree.others if yaml_content(source / name)]
        return tree_of(source / described[0]) if len(described) == 1 else tree
    if not source.is_file() or is_image(source.name):
        cause = "is one image" if source.is_file() else "does not exist"
        raise InputError(f"{source} {cause}. Give a folder of labelled images, or its annotation file.")
    file = source.parent.resolve() / source.name
    is_yaml = file.name.lower().endswith(YAML_SUFFIXES)
    # A table may lie anywhere, so only in a folder such as `splits` does it speak of the one above.
    levels = (
        LEVELS_TO_IMAGES if file.suffix.lower() in (".json", ".xml") else 1 + (not own_part(file.parent.name))
    )
    for root in [root_of(file)] if is_yaml else file.parents[:levels]:
        given = Path(os.path.relpath(file, root)).as_posix()
        tree = Tree(root, list(dict.fromkeys([*find_files(root), given])), given)
        if _has_photos(tree, given):
            break
    return tree


def _has_photos(tree: Tree, given: str) -> bool:
    """A folder `annotations` has the photos beside it, and in it usually masks."""
    if words_of(tree.root.name) & LABEL_WORDS and not split_and_rest(tree.root.name)[1]:
        tops = {name: name.rpartition("/")[0].partition("/")[0] for name in tree.images}
        likely = [name for name, top in tops.items() if not top or holds_images(top)]
    elif any(not words_of(folder_of(name)) & (MASK_WORDS | LABEL_WORDS) for name in tree.images):
        return True
    else:
        likely = tree.images
    named = (os.fsencode(name.rpartition("/")[2]) for name in likely[:3] if tree.opening(given))
    return any(tree.holds(given, name) for name in named)


def for_this_task(tree: Tree, files: list[str]) -> list[str]:
    """Without those for key points, captions or masks, unless there are no others."""
    folders = {folder for folder in set(map(folder_of, files)) if not words_of(folder) & OTHER_TASK_WORDS}
    files = [name for name in files if folder_of(name) in folders] or files
    return [n for n in files if tree.has_image_for(n) or not words_of(stem_of(n)) & OTHER_TASK_WORDS] or files


def _with_damaged_twins(tree: Tree, files: list[str]) -> list[str]:
    """A split's file that is empty or cut off looks like nothing. It is known by its name, and must fail."""

    def pattern(name: str) -> tuple[object, ...]:
        return name.rpartition(".")[2].lower(), *(
            split_and_rest(part)[1] for part in name.rpartition(".")[0].split("/")
        )

    def is_damaged(name: str) -> bool:
        if not tree.opening(name).strip(b"\0"):
            return True
        return name.lower().endswith(".json") and not _is_json(tree, name)

    by_pattern, whole_sets = defaultdict(list), tree.whole_sets(".json", ".jsonl", ".xml", ".csv", ".tsv")
    for name in whole_sets:
        by_pattern[pattern(name)].append(name)
    taken = set(files)
    twins = [name for names in by_pattern.values() if taken.intersection(names) for name in names]
    return files + [name for name in twins if name not in taken and is_damaged(name)]


def _is_json(tree: Tree, name: str) -> bool:
    try:
        tree.json(name)
    except InputError:
        return False
    return True


def _not_read(file: Path, kind: str | None) -> InputError:
    what = (
        f"holds annotations in a form that adaptctl does not read ({kind})"
        if kind
        else "holds no labels that adaptctl reads"
    )
    way_out = "give a profile with `task: classification`" if kind in OF_BOXES else "move the file away"
    return InputError(
        f"{file} {what}. Export them as COCO, YOLO or a CSV with the columns path and label. "
        f"If the folders are the classes, {way_out}."
    )
