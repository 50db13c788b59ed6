"""Hugging Face's imagefolder: JSON lines with a `file_name`, and a `label` or `objects`."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from adaptctl.data.class_lists import Names, names_in
from adaptctl.data.formats.annotations import Annotated, Annotations, numbers
from adaptctl.data.formats.class_names import class_names
from adaptctl.data.formats.tree import Tree
from adaptctl.data.formats.words import plain_split
from adaptctl.data.manifest import Box

LABEL_KEYS = ("label", "labels", "class", "category", "categories", "category_id", "class_name", "species")
CARD = "README.md"


def recognise(tree: Tree) -> list[str]:
    has_labels = re.compile(f'"({"|".join(("objects", *LABEL_KEYS))})"\\s*:').search
    return [
        name
        for name in tree.ending(".jsonl")
        if '"file_name"' in (text := tree.glimpse(name)) and has_labels(text)
    ]


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        with tree.parsing(name):
            for line, text in tree.lines(name):
                if text.strip():
                    found.images.append(annotated_of(json.loads(text), name, line))
    return with_class_names(tree, found)


def annotated_of(row: dict[str, Any], origin: str, line: int) -> Annotated:
    objects, label = row.get("objects") or [], _label(row)
    if isinstance(objects, dict):  # a list for each key, as `datasets` keeps them
        labels = _label(objects)
        if labels is None and objects["bbox"]:
            raise ValueError(f"the objects in line {line} have no `categories`")
        pairs = list(zip(labels or (), objects["bbox"], strict=True))
    else:
        pairs = [(_label(one), one["bbox"]) for one in objects]
    boxes = []
    for category, bbox in pairs:
        x, y, width, height = values = numbers(bbox)
        if 0 < max(values) <= 1 or category is None:
            raise ValueError(f"a box in line {line} is not a category with x, y, width and height in pixels")
        boxes.append(Box(_name(category), x, y, x + width, y + height))
    labels = [
        _name(one) for one in (label if isinstance(label, list) else [label]) if one not in (None, "", -1)
    ]
    split = plain_split(str(row.get("split", "")))
    return Annotated(str(row["file_name"]), origin, boxes, labels, line=line, split=split)


def _name(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _label(entry: dict[str, Any]) -> Any:
    return next((entry[key] for key in LABEL_KEYS if key in entry), None)


def with_class_names(tree: Tree, found: Annotations) -> Annotations:
    """Numbered classes take their names from the data set's card or a class list. Without, they stay."""
    used = {box.label or "" for one in found.images for box in one.boxes or ()}
    used = used or {label for one in found.images for label in one.labels}
    if not used or not all(re.fullmatch(r"\d{1,6}", label) for label in used):
        return found
    names, lists = _names_on_card(tree), [CARD]
    if not names:
        names, lists = class_names(tree, set(map(int, used)))
    if not names:
        return found
    with tree.parsing(lists[0]):
        named = {label: names[int(label)] for label in sorted(used)}
    images = [
        one._replace(
            boxes=[box._replace(label=named[box.label or ""]) for box in one.boxes or ()],
            labels=[named.get(label, label) for label in one.labels],
        )
        for one in found.images
    ]
    return Annotations(images, class_lists=lists)


def _names_on_card(tree: Tree) -> Names:
    """Where its YAML names the values of exactly one feature."""
    front = re.match(r"---\s*\n(.*?)\n---", tree.glimpse(CARD), re.DOTALL)
    lists = re.findall(r"class_label:\s*\n( +)(names:.*\n(?:\1[ -].*\n)*)", front[1] + "\n") if front else []
    if len(lists) != 1:
        return {}
    try:
        return names_in(yaml.safe_load("".join(lists[0]))["names"], tree.root / CARD)
    except yaml.YAMLError, RecursionError:
        return {}
