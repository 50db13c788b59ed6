"""From what the user named to the folder that holds the images."""

import os
from pathlib import Path

from adaptctl.data.files import find_files, is_image
from adaptctl.data.formats.data_yaml import root_of, yaml_content
from adaptctl.data.formats.tree import Tree, folder_of
from adaptctl.data.formats.words import (
    LABEL_WORDS,
    MASK_WORDS,
    holds_images,
    own_part,
    split_and_rest,
    words_of,
)
from adaptctl.data.text_files import YAML_SUFFIXES
from adaptctl.errors import InputError

LEVELS_TO_IMAGES = 3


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
