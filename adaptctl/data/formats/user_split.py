"""The split that the user made, from whatever records it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from adaptctl.data.formats.annotations import Annotated
from adaptctl.data.formats.class_folders import unnamed_split
from adaptctl.data.formats.split_lists import Listed
from adaptctl.data.formats.tree import Tree, folder_of, split_of_file, subfolders_of, with_parents
from adaptctl.data.formats.words import (
    OTHER_TASK_WORDS,
    TRAINING,
    Said,
    splits_among,
    words_of,
)
from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some

STRONGEST_FIRST: tuple[Said, ...] = ("held-out", "test", "spare", "train", "unsplit")
FOR_TRAINING = (*TRAINING, None)
MORE_TRAINING = {"default", "extra", "additional", "aug", "augmented", "background", "backgrounds"}
BY_NAME = "the names of its folders and files"
TITLES = {"train": "training", "held-out": "validation"}

log = logging.getLogger(__name__)


def with_user_split(
    tree: Tree, annotated: Sequence[Annotated], lists: Sequence[Listed], classes: Collection[str]
) -> tuple[list[Annotated], list[str]]:
    """Each with `train`, `held-out` or `test`, less those that the user's lists leave out; and what says so.

    A column or a list outranks the name of an annotation file, and that outranks the names of folders.
    """
    if tree.only_file:  # lists of other images say nothing
        images = {one.image for one in annotated}
        lists = [one for one in lists if not one.images.isdisjoint(images)]
    for one in (one for one in lists if one.missing):
        log.warning(
            "%d images that %s lists are not there: %s", len(one.missing), one.origin, name_some(one.missing)
        )
    namer, from_folders = _Namer(tree, annotated, classes), not any(one.origin for one in annotated)
    named = [one.split if from_folders else namer.split_of(one) for one in annotated]
    columns = [] if from_folders else _statements((one.split, one) for one in annotated)
    by_name = _settled(tree, _statements(zip(named, annotated, strict=True)))
    said = _combined(tree, annotated, lists, columns, by_name)
    if not lists:
        _refuse_unnamed(tree, annotated, said, by_name)
    _require_every_split(tree, namer, annotated, named, lists, said)

    present = set(said.values())
    spare: Said = "test" if "held-out" in present else "held-out"
    final: dict[Said | None, Said] = {"held-out": "held-out", "test": "test", "spare": spare}
    if len(present) == 1 and present.isdisjoint(FOR_TRAINING) and not (columns or from_folders):
        final = {}  # one split was given on its own
        if not tree.given:
            log.warning(
                "%s holds one split and no training images, so it is taken as a whole set.", tree.root
            )
    kept = [
        one._replace(split=final.get(said.get(one.image or ""), "train"))
        for one in annotated
        if one.image is None or one.image in said
    ]
    origins = list(dict.fromkeys(one.origin or BY_NAME for one in (*lists, *columns))) or [BY_NAME]
    return kept, origins if present & final.keys() else []


def _combined(
    tree: Tree,
    annotated: Sequence[Annotated],
    lists: Sequence[Listed],
    columns: Sequence[Listed],
    by_name: dict[str, Said],
) -> dict[str, Said | None]:
    """Without the images that are missing from a list of the training images."""
    stated = _settled(tree, [*lists, *columns])
    # A `train.txt` that has everything, and no other list beside it, does not undo a folder `val`.
    names_win = set(stated.values()).issubset(FOR_TRAINING) and "train" in by_name.values()
    lists_training = any(one.split in FOR_TRAINING for one in lists)
    marks_training = {one.origin for one in columns if one.split == "train" and one.origin}
    said: dict[str, Said | None] = {}
    for image, origin in ((one.image, one.origin) for one in annotated if one.image):
        split = stated.get(image)
        if split in (None, "unsplit") or names_win:
            split = by_name.get(image) or split
        if image in stated or not (lists_training or origin in marks_training) or split not in FOR_TRAINING:
            said[image] = split
    if not said and lists:
        raise InputError(
            f"None of the images that {tree.root / lists[0].origin} lists has a label. Check the list."
        )
    return said


class _Namer:
    def __init__(self, tree: Tree, annotated: Sequence[Annotated], classes: Collection[str]) -> None:
        files = {one.origin for one in annotated if not one.alone}
        # The name of an only file, such as `field_test.json`, says less than the folders do.
        self._files_differ = len({split_of_file(name) for name in files}) > 1
        self._has_trains = "train" in map(class_key, classes)
        siblings = subfolders_of((*tree.images, *tree.others))
        self._splits = {folder: splits_among(names) for folder, names in siblings.items()}
        self.of_folder = cache(self._of_folder)

    def split_of(self, one: Annotated) -> Said | None:
        own = class_key(one.labels[0]) if one.labels else ""
        of_file = None if one.alone else split_of_file(one.origin)
        of_origin, of_image = (self.of_folder(folder_of(name or ""), own) for name in (one.origin, one.image))
        if one.alone and of_image not in FOR_TRAINING:
            return of_image
        said = [of_file, of_origin, of_image] if self._files_differ else [of_origin, of_image, of_file]
        firm = (split for split in said if split not in (None, "unsplit"))
        return next(firm, "unsplit" if "unsplit" in said else None)

    def _of_folder(self, folder: str, own_class: str = "") -> Said | None:
        """The deepest split, unless that is a folder of the image's class, or of trains."""
        weak: Said | None = None
        while folder:
            folder, _, name = folder.rpartition("/")
            if split := self._splits.get(folder, {}).get(name):
                if not (class_key(name) == own_class or (self._has_trains and class_key(name) == "train")):
                    return split
                weak = "unsplit"
        return weak


def _statements(pairs: Iterable[tuple[Said | None, Annotated]]) -> list[Listed]:
    images: dict[tuple[Said, str], set[str]] = defaultdict(set)
    for split, one in pairs:
        if split and one.image:
            images[split, folder_of(one.origin) if one.alone else one.origin].add(one.image)
    return [Listed(split, origin, own, []) for (split, origin), own in images.items()]


def _settled(tree: Tree, statements: Sequence[Listed]) -> dict[str, Said]:
    training = {image for one in statements if one.split in FOR_TRAINING for image in one.images}
    has_train = any(one.split == "train" for one in statements)
    splits: dict[str, Said] = {}
    for one in sorted(statements, key=lambda one: STRONGEST_FIRST.index(one.split)):
        if has_train and one.split not in FOR_TRAINING and one.images == training:
            log.warning("%s gives the training images for %s too, which is no split.", one.origin, one.split)
        else:
            splits.update(dict.fromkeys(one.images - splits.keys(), one.split))
    if has_train and not set(splits.values()) & set(FOR_TRAINING):
        raise InputError(
            f"In {tree.root}, {name_some(dict.fromkeys(one.origin for one in statements))} leave no image "
            "for training, as the folds of a cross-validation do. Keep one split, and move the others away."
        )
    return splits


def _refuse_unnamed(
    tree: Tree, annotated: Sequence[Annotated], said: dict[str, Said | None], by_name: dict[str, Said]
) -> None:
    """Beside a part that is called `train`, another may be the user's own word for `val`."""
    if "train" not in by_name.values():
        return
    for one in annotated:
        folder = folder_of(one.image or "")
        if (
            one.image
            and one.origin
            and not (said.get(one.image, "left out") or words_of(f"{one.origin}/{folder}") & MORE_TRAINING)
        ):
            has_own_file = not one.alone and any(other.origin != one.origin for other in annotated)
            raise unnamed_split(tree, one.origin if has_own_file else folder)


def _require_every_split(
    tree: Tree,
    namer: _Namer,
    annotated: Sequence[Annotated],
    named: Sequence[Said | None],
    lists: Sequence[Listed],
    said: dict[str, Said | None],
) -> None:
    """If one is lost, the other would take its place."""
    found = {"train" if split in FOR_TRAINING else split for split in said.values()}
    for split in (split for split in ("train", "held-out") if split not in found):
        names = TRAINING if split == "train" else (split,)
        lost = [
            f"none of the images that {one.origin} names is there"
            for one, by_name in zip(annotated, named, strict=True)
            if not one.image and (one.split or by_name) in names
        ][:1]
        if not tree.only_file:
            lost += [
                f"none of the images that {one.origin} lists for it has a label"
                for one in lists
                if one.split in names and one.images.isdisjoint(said)
            ]
        if not tree.given and not lists:
            labelled = {above for folder in set(map(folder_of, said)) for above in with_parents(folder)}
            lost += [
                f"{folder} has no labels that can be read"
                for folder in sorted({folder_of(image) for image in tree.images if image not in said})
                if namer.of_folder(folder) in names and not words_of(folder) & OTHER_TASK_WORDS
                if any(
                    folder_of(above) in labelled and namer.of_folder(above) for above in with_parents(folder)
                )
            ]
        if lost:
            raise InputError(
                f"The {TITLES[split]} split of {tree.root} cannot be read: {lost[0]}. Mend that, or give "
                "only the annotation file or the folder that you mean."
            )
