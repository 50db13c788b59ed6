"""The names of classes that labels give by number."""

import os
from collections.abc import Collection

from adaptctl.data.class_lists import Names, names_by_index
from adaptctl.data.formats.data_yaml import yaml_content
from adaptctl.data.formats.tree import Tree
from adaptctl.data.formats.words import plain_split
from adaptctl.errors import InputError, name_some

CLASS_LISTS = ("classes.txt", "classes.csv", "class_names.txt", "_darknet.labels")
LEVELS_ABOVE_A_SPLIT = 2


def class_names(tree: Tree, used: Collection[int]) -> tuple[Names, list[str]]:
    """And the files that give them. A split that is given on its own may have them in a folder above."""
    above = (
        [os.path.relpath(file, tree.root) for file in sorted(folder.iterdir()) if file.is_file()]
        for folder in tree.root.parents[:LEVELS_ABOVE_A_SPLIT]
        if plain_split(tree.root.name)
    )
    for files in ([tree.given] if tree.given else [], tree.others, *above):
        lists = {
            name: names_by_index(tree.root / name, used)
            for name in files
            if name.lower().rpartition("/")[2] in CLASS_LISTS
            or name.lower().endswith(".names")
            or yaml_content(tree.root / name).get("names")
        }
        if len({tuple(names.items()) for names in lists.values()}) > 1:
            raise InputError(
                f"In {tree.root}, {name_some(lists)} name different classes. Keep the right one."
            )
        if lists:
            return next(iter(lists.values())), list(lists)
    return {}, []
