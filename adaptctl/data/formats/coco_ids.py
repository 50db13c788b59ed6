"""The ids in a user's COCO file, which predictions must keep if they are to be scored against it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from adaptctl.data.formats import coco
from adaptctl.data.formats.annotations import Annotated
from adaptctl.data.formats.locating import located
from adaptctl.data.formats.roots import tree_of
from adaptctl.data.formats.siblings import for_this_task
from adaptctl.data.formats.tree import Tree, split_of_file, stem_of
from adaptctl.data.formats.words import holds_images, plain_split
from adaptctl.data.manifest import class_key
from adaptctl.errors import InputError, name_some

NAMES_TRIED = 5
GIVE_THE_FILE = "For exactly its images and ids, give a COCO file in place of the folder."

log = logging.getLogger(__name__)


class CocoIds(NamedTuple):
    images: dict[str, object]
    """By the path under the images' folder."""
    categories: dict[str, object]
    """By `class_key`."""
    taken: list[object]
    """Every image id of the file, whether or not its image is there."""


def images_of(file: Path) -> tuple[Path, CocoIds]:
    """The folder that the file's images are under, and their ids."""
    tree = tree_of(file)
    assert tree.given
    ids, missing = _read(tree, tree.given)
    if not ids.images:
        raise InputError(
            f"None of the images that {file} names is under {tree.root}: {name_some(missing, 3)}."
        )
    if missing:
        log.warning("%d images that %s names are not there: %s", len(missing), file, name_some(missing))
    return tree.root, ids


def ids_for(folder: Path, names: Sequence[str], *, are_needed: bool) -> CocoIds | None:
    """From the COCO file that names these images, in their folder or beside it. None without one."""
    folder = folder.resolve()
    is_two_deep = holds_images(folder.parent.name) and plain_split(folder.name)
    root = folder.parent.parent if is_two_deep else folder.parent
    prefix = "" if root == folder else folder.relative_to(root).as_posix() + "/"
    inside = {*folder.glob("*.[jJ][sS][oO][nN]"), *folder.glob("*/*.json"), *folder.glob("*/*/*.json")}
    beside = {*root.glob("*.json"), *root.glob("[aA]nnotations/*.json")}
    tried = [os.fsencode(stem_of(name)) for name in names[:: len(names) // NAMES_TRIED + 1]]
    for files in (inside, beside - inside):
        tree = Tree(
            root, [*(prefix + name for name in names), *sorted(f.relative_to(root).as_posix() for f in files)]
        )
        try:
            candidates = [
                name
                for name in for_this_task(tree, coco.recognise(tree))
                if files is inside
                or (_fits_split(name, folder) and any(tree.holds(name, one) for one in tried))
            ]
            found = {name: ids for name in candidates if (ids := _read(tree, name)[0]).images}
        except (InputError, OSError) as error:
            if are_needed:
                raise
            log.warning("The predictions have ids of their own. %s", error)
            return None
        if found:
            return _merged(found, prefix, len(names), are_needed)
    if are_needed:
        raise InputError(
            f"A list of results needs the ids of a COCO file, and {folder} has none. {GIVE_THE_FILE}"
        )
    return None


def _fits_split(name: str, folder: Path) -> bool:
    own, other = plain_split(folder.name), split_of_file(name)
    return own is None or other in (None, own, "unsplit")


def _read(tree: Tree, name: str) -> tuple[CocoIds, list[str]]:
    content = tree.json(name)
    with tree.parsing(name):
        entries = list(coco.by_id(content["images"], "image").values())
        categories = {class_key(str(one["name"])): one["id"] for one in content["categories"]}
        mentions = [Annotated(coco.written_name(entry), name) for entry in entries]
    found = located(tree, mentions)
    images = {one.image: entry["id"] for one, entry in zip(found, entries, strict=True) if one.image}
    ids = CocoIds(images, categories, [entry["id"] for entry in entries])
    return ids, [one.written for one in found if not one.image]


def _merged(found: dict[str, CocoIds], prefix: str, count: int, are_needed: bool) -> CocoIds | None:
    parts = list(found.values())
    pairs = {(image.removeprefix(prefix), key) for part in parts for image, key in part.images.items()}
    images = dict(pairs)
    is_one_set = len(pairs) == len(images) == len(set(images.values()))
    if not is_one_set or any(part.categories != parts[0].categories for part in parts):
        message = f"{name_some(found)} number the images or classes differently. {GIVE_THE_FILE}"
        if are_needed:
            raise InputError(message)
        log.warning("The predictions have ids of their own: %s", message)
        return None
    log.info("The predictions have the ids of %s.", name_some(found))
    if len(images) < count:
        log.warning(
            "%d images are not in %s, and get new ids. %s",
            count - len(images),
            name_some(found),
            GIVE_THE_FILE,
        )
    return CocoIds(images, parts[0].categories, [key for part in parts for key in part.taken])
