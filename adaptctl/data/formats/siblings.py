"""Among files that look alike: those for another task, and those too damaged to look like anything."""

from collections import defaultdict

from adaptctl.data.formats.tree import Tree, folder_of, stem_of
from adaptctl.data.formats.words import (
    LABEL_WORDS,
    MASK_WORDS,
    OTHER_TASK_WORDS,
    split_and_rest,
    words_of,
)
from adaptctl.errors import InputError


def for_this_task(tree: Tree, files: list[str]) -> list[str]:
    """Without those for key points, captions or masks, unless there are no others."""
    of_images = map(words_of, set(map(folder_of, tree.images)))
    # A camera may be called `lane1`.
    others = OTHER_TASK_WORDS.difference(*(own for own in of_images if not own & (MASK_WORDS | LABEL_WORDS)))
    folders = {folder for folder in set(map(folder_of, files)) if not words_of(folder) & others}
    files = [name for name in files if folder_of(name) in folders] or files
    return [
        name for name in files if tree.has_image_for(name) or not words_of(stem_of(name)) & others
    ] or files


def with_damaged_twins(tree: Tree, files: list[str]) -> list[str]:
    """A split's file that is empty or cut off looks like nothing. It is known by its name, and must fail."""

    def pattern(name: str) -> tuple[object, ...]:
        path, _, ending = name.rpartition(".")
        return ending.lower(), *(split_and_rest(part)[1] for part in path.split("/"))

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
