"""Splits that are kept apart from the labels: in `data.yaml`, in list files, in a table or in JSON."""

import re
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from adaptctl.data.decoding import IMAGE_SUFFIXES
from adaptctl.data.files import is_image
from adaptctl.data.formats import table
from adaptctl.data.formats.annotations import Annotated
from adaptctl.data.formats.data_yaml import entries_under, yaml_content
from adaptctl.data.formats.locating import located
from adaptctl.data.formats.tree import Tree, folder_of, image_key, split_of_file, stem_of
from adaptctl.data.formats.words import (
    OTHER_TASK_WORDS,
    TRAINING,
    Said,
    plain_split,
    words,
    words_of,
)
from adaptctl.data.text_files import TABLE_SUFFIXES, YAML_SUFFIXES, path_key
from adaptctl.errors import InputError, name_some

LIST_SUFFIXES = (".txt", ".lst", ".list")
PATH_AND_MORE = re.compile(rf"(?i)(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\"?[\s,;]+(\S.*)")


class Listed(NamedTuple):
    split: Said
    origin: str
    images: set[str]
    missing: list[str]


def listed_splits(tree: Tree, taken: Collection[str]) -> list[Listed]:
    """`taken` are the annotation files. A `data.yaml` that sets images aside outranks any other list."""
    described = _in_yamls(tree) or ([] if tree.given else _in_darknet_data(tree))
    training = {image for one in described if one.split in TRAINING for image in one.images}
    if any(one.split not in TRAINING and one.images != training for one in described):
        return described
    return described + [one for one in _in_files(tree, taken) if not (described and one.split in TRAINING)]


def _in_yamls(tree: Tree) -> list[Listed]:
    files = [name for name in tree.ending(*YAML_SUFFIXES) if tree.given in (None, name)]
    found = {name: lists for name in files if (lists := _in_yaml(tree, name))}
    splits = [[(one.split, one.images) for one in lists] for lists in found.values()]
    if any(other != splits[0] for other in splits):
        raise InputError(
            f"In {tree.root}, {name_some(found)} split the images differently. Give one of them."
        )
    return next(iter(found.values()), [])


def _in_files(tree: Tree, taken: Collection[str]) -> list[Listed]:
    names = [
        name
        for name in tree.whole_sets(*LIST_SUFFIXES, *TABLE_SUFFIXES, ".json")
        if name not in taken and "runs" not in words_of(name)
    ]
    if tree.given:  # other tables and JSON files are then annotations that the user did not choose
        names = [name for name in names if name.lower().endswith(LIST_SUFFIXES) or _says_split(name)]
    names = [name for name in names if not words_of(name) & OTHER_TASK_WORDS] or names
    own = {name: split_of_file(name) for name in names}
    plain = {name for name in names if plain_split(stem_of(name)) or _says_split(name)}
    # VOC has `val.txt`, and for each class one such as `car_val.txt`.
    covered = {own[name] for name in plain}
    names = [
        name
        for name in names
        if name in plain or (own[name] not in covered if own[name] else table.has_split_column(tree, name))
    ]
    listed = _by_split(tree, [one for name in names for one in _in_file(tree, name, is_plain=name in plain)])
    has_training = any(one.split in TRAINING and one.images for one in listed)
    has_training |= any(split_of_file(name) == "train" for name in taken if not tree.has_image_for(name))
    for one in listed:
        # Test images are often withheld, and where the training images are listed none can slip in.
        if (
            not one.images
            and one.origin in plain
            and not tree.given
            and not (one.split == "test" and has_training)
        ):
            raise _unreadable(tree, one.origin, f"none of its images is there: {name_some(one.missing, 3)}")
    # Beside `train.txt`, VOC's `trainval.txt` would only add what `val.txt` has lost.
    exact = {folder_of(one.origin) for one in listed if one.split == "train"}
    return [
        one
        for one in listed
        if one.images and not (one.split == "unsplit" and folder_of(one.origin) in exact)
    ]


def _says_split(name: str) -> bool:
    return not {"split", "splits"}.isdisjoint(words(stem_of(name)))


def entries_of(tree: Tree, name: str) -> Iterator[tuple[int, str, str]]:
    """For each line of a list: its number, the image, and what follows that."""
    for line, text in tree.lines(name):
        text = text.strip().strip('"')
        if match := PATH_AND_MORE.fullmatch(text):
            yield line, match[1], match[2]
        elif text and not text.startswith("#"):
            is_whole = is_image(text) or image_key(text) in tree.namesakes
            image, *rest = [text] if is_whole else text.split(None, 1)
            yield line, image, "".join(rest)


def _in_list(tree: Tree, name: str, split: Said | None) -> list[Annotated]:
    """Without a `split` of its own, each line gives one."""
    return [
        Annotated(image, name, line=line, split=split or plain_split(rest))
        for line, image, rest in entries_of(tree, name)
    ]


def _in_file(tree: Tree, name: str, *, is_plain: bool) -> list[Annotated]:
    own = split_of_file(name)
    names_several = _says_split(name) and own == "unsplit"  # as `train_test_split` does
    own = None if names_several else own
    if not is_plain and (name.lower().endswith(".json") or not tree.mentions_images(name)):
        return []
    if name.lower().endswith(".json"):
        mentions = list(_in_json(tree, tree.json(name), name, own))
    elif name.lower().endswith(TABLE_SUFFIXES) and (header := table.header_of(tree.text(name), tree, name)):
        with tree.parsing(name):
            mentions = [
                one._replace(split=one.split or own) for one in table.listed_images(tree, header, name)
            ]
    else:
        mentions = _in_list(tree, name, own)
    stated = [one for one in mentions if one.split]
    if is_plain and not stated and not tree.given and (mentions or own != "test"):
        raise _unreadable(
            tree, name, "it does not say which image is in which split" if mentions else "it lists no image"
        )
    return stated


def _in_json(tree: Tree, content: Any, origin: str, split: Said | None) -> Iterator[Annotated]:
    """Any name of an image, in the split that the file or a key above it gives."""
    waiting = [(content, split)]
    while waiting:
        value, said = waiting.pop()
        if isinstance(value, dict):
            said = plain_split(str(value.get("split", ""))) or said
            for key, inner in value.items():
                if isinstance(inner, str) and plain_split(inner) and image_key(key) in tree.namesakes:
                    yield Annotated(key, origin, split=plain_split(inner))
                elif isinstance(inner, list | dict) or (isinstance(inner, str) and is_image(inner)):
                    waiting.append((inner, (None if split else plain_split(key)) or said))
        elif isinstance(value, list):
            waiting += [(inner, said) for inner in value]
        elif isinstance(value, str):
            yield Annotated(value, origin, split=said)


def _by_split(tree: Tree, mentions: Sequence[Annotated]) -> list[Listed]:
    found: dict[tuple[Said, str], Listed] = {}
    for one in located(tree, mentions):
        assert one.split
        key = one.split, one.origin
        listed = found.get(key) or found.setdefault(key, Listed(*key, set(), []))
        if one.image:
            listed.images.add(one.image)
        else:
            listed.missing.append(one.written)
    return list(found.values())


def _in_yaml(tree: Tree, name: str) -> list[Listed]:
    entries, images = entries_under(tree.root, tree.root / name), sorted(tree.images)
    lists = [(split, place) for split, _, place in entries if place and (tree.root / place).is_file()]
    mentions = [one for split, place in lists for one in _in_list(tree, place, split)]
    in_lists, found = {one[:2]: one for one in _by_split(tree, mentions)}, []
    for split, entry, place in entries:
        # "0" is the character after "/".
        below = images if place == "." else images[bisect(images, f"{place}/") : bisect(images, f"{place}0")]
        listed = in_lists.get((split, place or ""), Listed(split, name, set(below if place else ()), []))
        if listed.images:
            found.append(listed)
        elif split != "test" and (place or not _is_all_in_train(tree, name)):
            raise _unreadable(tree, name, f"it names {entry}, which is not there or has no image")
    return found


def _is_all_in_train(tree: Tree, name: str) -> bool:
    """Roboflow's file names a `valid` folder even for an export that has none."""
    tops = {image.partition("/")[0] for image in tree.images}
    return "roboflow" in yaml_content(tree.root / name) and tops == {"train"}


def _in_darknet_data(tree: Tree) -> list[Listed]:
    mentions = []
    for name in tree.whole_sets(".data"):
        for key, value in re.findall(r"(?m)^\s*(\w+)\s*=\s*(.*\S)", tree.glimpse(name)):
            ending = "/" + path_key(value).rpartition("/")[2]
            lists = [one for one in tree.others if f"/{one}".endswith(ending)]
            lists = [one for one in lists if folder_of(one) == folder_of(name)] or lists
            if (split := plain_split(key)) and len(lists) == 1:
                mentions += _in_list(tree, lists[0], split)
    found = _by_split(tree, mentions)
    return found if all(one.images for one in found) else []


def _unreadable(tree: Tree, name: str, cause: str) -> InputError:
    return InputError(
        f"The split in {tree.root / name} cannot be read: {cause}. Mend it or, if it is no split of these "
        "images, move it away."
    )
