"""One folder a class, with folders for splits or `images` above or below them."""

import logging
from collections import Counter, defaultdict
from functools import cache
from typing import Literal, NamedTuple

from adaptctl.data.formats.annotations import Annotated, Annotations
from adaptctl.data.formats.tree import Tree, folder_of, stem_of, with_parents
from adaptctl.data.formats.words import (
    LABEL_WORDS,
    MASK_WORDS,
    TRAINING,
    Said,
    holds_images,
    splits_among,
    words,
)
from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some

Kind = Said | Literal["images", "aside", "class"]
UNLABELLED = {"unlabelled", "unlabeled", "unsorted", "unsup"}
SUBSET_WORDS = {"extra", "new", "raw", "rest", "unseen", "check", "pred", "predict", "inference", "samples"}
"""Beside a folder `train`, these show that it is a split."""

log = logging.getLogger(__name__)


class Meaning(NamedTuple):
    label: str
    split: Said | None
    path: str
    """Of the class's folder."""
    inner: str | None
    """The first folder within that."""


def read(tree: Tree, *, nested_classes: bool) -> Annotations:
    """Empty where no folder is a class."""
    folders = _Folders(tree)
    meanings = {folder: meaning for folder in folders.direct if (meaning := folders.meaning(folder))}
    _refuse_unnamed_split(tree, list(meanings.values()))
    if not nested_classes:
        _refuse_domain_tree(tree, list(meanings.values()))
    if any(one.label.lower() == "train" and "/" not in one.path for one in meanings.values()):
        log.warning(
            "Took the folder train in %s for a class, since it lies among others and no split.", tree.root
        )
    masks = masks_beside(tree.images)
    return Annotations(
        [
            Annotated(image, "", labels=[meaning.label], split=meaning.split, image=image)
            for image in tree.images
            if (meaning := meanings.get(folder_of(image))) and image not in masks
        ]
    )


def agreeing_with(tree: Tree, found: Annotations, file: str) -> Annotations | None:
    """A file that only repeats or numbers the folders' classes adds its splits and groups to them."""
    try:
        in_folders = {one.image: one for one in read(tree, nested_classes=True).images}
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
    # It may also label a split that has no class folders.
    elsewhere = {class_key(one.labels[0]) for one in labelled if one.image not in in_folders}
    if not in_folders or not elsewhere <= {class_key(one.labels[0]) for one in in_folders.values()}:
        return None
    if are_numbers or all(label == folder for label, folder in pairs):
        listed = {one.image for one in found.images}
        return Annotations(
            [one._replace(labels=in_folders.get(one.image, one).labels) for one in found.images]
            + [one for image, one in in_folders.items() if image not in listed]
        )
    if labels & folders or 2 * len(labelled) < len(in_folders):
        raise InputError(
            f"In {tree.root}, {file} gives some images other classes than their folders do. "
            "Give that file instead of the folder if it is right, and otherwise move it away."
        )
    return None


def masks_beside(images: list[str]) -> set[str]:
    """Such as `7_mask.png` beside `7.png`."""
    stems = {(folder_of(image), stem_of(image).lower()) for image in images}
    return {
        image
        for image in images
        if "_mask" in (stem := stem_of(image).lower())
        and (folder_of(image), stem.rpartition("_mask")[0]) in stems
    }


class _Folders:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.direct = Counter(map(folder_of, tree.images))
        self._below: Counter[str] = Counter()
        for folder, count in self.direct.items():
            self._below.update(dict.fromkeys(with_parents(folder), count))
        self._kinds = cache(self._kinds_in)

    def meaning(self, folder: str) -> Meaning | None:
        parent, split, found = "", None, None
        for name in filter(None, folder.split("/")):
            kind, parent = (
                self._kinds(parent, found is not None, split is not None)[name],
                _joined(parent, name),
            )
            if kind == "aside":
                return None
            if kind == "class":
                found = (
                    found._replace(inner=found.inner or name) if found else Meaning(name, None, parent, None)
                )
            elif kind != "images" and not (found and kind == "train" and split):
                split = kind
        return found and found._replace(split=split)

    def _kinds_in(self, parent: str, in_class: bool, in_split: bool) -> dict[str, Kind]:
        names = self._tree.subfolders[parent]
        path = {name: _joined(parent, name) for name in names}
        if in_split and not in_class and len(names) == 1:
            [name] = names
            if name == parent.rpartition("/")[2]:  # an archive was unpacked into a folder of its own name
                return {name: "images"}
            if name.lower() == "train" and path[name] in self.direct:
                return {name: "class"}
        kinds: dict[str, Kind] = {**splits_among(names)}
        kinds |= {name: "images" for name in names if holds_images(name)}
        containers = [name for name in names if kinds.get(name) == "images"]
        for name in names - kinds.keys():
            own = set(words(name))
            is_beside_photos = bool(containers) or (in_class and parent in self.direct)
            if (is_beside_photos and own & (MASK_WORDS | LABEL_WORDS)) or (not in_class and own & UNLABELLED):
                kinds[name] = "aside"
        plain = sorted(names - kinds.keys())
        splits = [name for name, kind in kinds.items() if kind not in ("images", "aside")]
        if len(splits) == 1 and plain and self._is_class(splits[0], parent, plain, in_split):
            plain.append(splits.pop())
        elif in_class:
            pass
        elif any(kinds[name] in TRAINING for name in splits):
            self._refuse_subsets(parent, plain, splits)
            return kinds | dict.fromkeys(plain, "aside")
        elif containers:
            held, beside = (sum(self._below[path[name]] for name in group) for group in (containers, plain))
            is_nested = any(self._tree.subfolders.get(path[name]) for name in containers)
            if len(plain) < 2 or (is_nested and held >= beside):
                return kinds | dict.fromkeys(plain, "aside")
            kinds |= dict.fromkeys(containers, "aside")
        return kinds | dict.fromkeys(plain, "class")

    def _is_class(self, name: str, parent: str, siblings: list[str], in_split: bool) -> bool:
        """A train among buses and cars, or `valid` beside `invalid`."""
        if name.lower() == "valid":
            return any(words(one) in (("invalid",), ("not", "valid")) for one in siblings)
        are_flat = _joined(parent, name) in self.direct and all(
            _joined(parent, one) in self.direct for one in siblings
        )
        has_kin = any(SUBSET_WORDS.isdisjoint(words(one)) for one in siblings)
        return name.lower() == "train" and (in_split or (are_flat and has_kin))

    def _refuse_subsets(self, parent: str, others: list[str], splits: list[str]) -> None:
        """Beside `train`, a folder that has the same classes may be the user's own word for `val`."""
        inner = {name: self._tree.subfolders.get(_joined(parent, name), set()) for name in (*others, *splits)}
        classes = {one for name in splits for one in inner[name]}
        for name in others:
            if inner[name] & classes or (inner[name] and len(splits) == 1):
                raise unnamed_split(self._tree, _joined(parent, name))


def _joined(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent else name


def unnamed_split(tree: Tree, name: str) -> InputError:
    return InputError(
        f"{tree.root / name} lies beside a split, and its name does not say which split it is. "
        "Call it train2, val or test, or move it away."
    )


def _inner_folders(meanings: list[Meaning]) -> dict[str, set[str | None]]:
    inner = defaultdict(set)
    for one in meanings:
        inner[one.path].add(one.inner)
    return inner


def _refuse_unnamed_split(tree: Tree, meanings: list[Meaning]) -> None:
    """`learn/deer` beside `val/deer`."""
    in_splits = {one.label for one in meanings if one.split}
    for path, inner in _inner_folders([one for one in meanings if not one.split]).items():
        if inner & in_splits and path.rpartition("/")[2] not in in_splits:
            raise unnamed_split(tree, path)


def _refuse_domain_tree(tree: Tree, meanings: list[Meaning]) -> None:
    """A model trained on `domain/class/image` as if it were `class/...` would learn the domains."""
    inner = _inner_folders(meanings)
    if inner and all(one.inner for one in meanings) and len(set.intersection(*inner.values())) > 1:
        raise InputError(
            f"{tree.root} looks like domain/class/image. Give the folders above the classes, such as "
            f"{tree.root / min(inner)}. If {name_some(sorted({one.label for one in meanings}), 3)} are the "
            "classes, add --set nested_classes=true."
        )
