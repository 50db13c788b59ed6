"""COCO JSON, and COCO Camera Traps, in which a label may lack its box. Ids are anything."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from adaptctl.data.files import PREDICTIONS_MARK
from adaptctl.data.formats.annotations import (
    Annotated,
    Annotations,
    around_turned,
    box_around,
    numbers,
    stated_size,
)
from adaptctl.data.formats.tree import Tree, folder_of, split_of_file
from adaptctl.data.formats.words import plain_split
from adaptctl.data.manifest import Box, class_key
from adaptctl.errors import name_some

GROUP_FIELDS = ("location", "seq_id", "video_id")
"""As COCO Camera Traps and video sets add them to an image, the widest first."""
EMPTY = {"empty", "blank", "nothing", "none"}


def recognise(tree: Tree) -> list[str]:
    def is_coco(name: str) -> bool:
        opening = tree.opening(name)
        # Our own predictions, saved beside the images, are no labels.
        if not opening.startswith(b"{") or PREDICTIONS_MARK.encode() in opening:
            return False
        if not tree.holds(name, b'"file_name"') or b'"segments_info"' in opening:
            return not tree.is_closed(name) and tree.holds(name, b'"category_id"')
        has_labels = all(tree.holds(name, key) for key in (b'"annotations"', b'"categories"'))
        return has_labels or not tree.is_closed(name)

    return list(filter(is_coco, tree.ending(".json")))


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    parts = {name: _read_file(tree, name) for name in files}

    def keys(name: str) -> set[tuple[object, ...]]:
        place = folder_of(name), split_of_file(name)
        return {(*place, one.written) for one in parts[name].images} if len(parts) > 1 else set()

    # Tools write tags and masks into a file of their own, beside that with the same images' boxes.
    boxed = {key for name, part in parts.items() if part.has_boxes for key in keys(name)}
    found = Annotations()
    for name, part in parts.items():
        if part.has_boxes or boxed.isdisjoint(keys(name)):
            found.images += part.images
            found.classes += part.classes
    return found


def _read_file(tree: Tree, name: str) -> Annotations:
    content, found = tree.json(name), Annotations()
    with tree.parsing(name):
        images, categories = by_id(content["images"], "image"), by_id(content["categories"], "category")
        if not all(
            str(one["name"] if one["name"] is not None else "").strip() for one in categories.values()
        ):
            raise ValueError("a category has no name")
        entries: dict[str, list[tuple[str, Box | None]]] = defaultdict(list)
        for one in content["annotations"]:
            if "segments_info" in one:  # panoptic masks
                return found
            if str(one["category_id"]) not in categories:
                raise ValueError(f"a box has category_id {one['category_id']}, which is not in `categories`")
            label = str(categories[str(one["category_id"])]["name"])
            entries[str(one["image_id"])].append((label, _box(one, label)))
        with_box = {label for own in entries.values() for label, box in own if box}
        labels_images = any(box is None for own in entries.values() for _, box in own)
        # Roboflow lists the parent of all classes as one more category.
        parents = {
            one.get("supercategory") for one in categories.values() if one.get("supercategory") != one["name"]
        }
        found.classes = [
            label
            for label in (str(one["name"]) for one in categories.values())
            if label in with_box or not (label in parents or class_key(label) in EMPTY)
        ]
        for key, image in images.items():
            own = entries.pop(key, [])
            boxes = [box for _, box in own if box]
            boxless = {label for label, box in own if box is None and class_key(label) not in EMPTY}
            groups = (
                f"{field} {image[field]}" for field in GROUP_FIELDS if image.get(field) not in (None, "")
            )
            found.images.append(
                Annotated(
                    written_name(image),
                    name,
                    None if boxless and not boxes else boxes,
                    sorted({label for label, _ in own}) if labels_images else (),
                    stated_size(image.get("width"), image.get("height")),
                    split=plain_split(str(image.get("split", ""))),
                    group=next(groups, None),
                )
            )
        found.images += [Annotated(f"image_id {key}", name) for key in sorted(entries)]
    return found


def written_name(image: dict[str, Any]) -> str:
    if not isinstance(written := image["file_name"], str):
        raise ValueError(f"the image {image['id']} has the file_name {written}")
    return written


def _box(entry: dict[str, Any], label: str) -> Box | None:
    ignored, outline = bool(int(entry.get("iscrowd") or entry.get("ignore") or 0)), entry.get("segmentation")
    if not entry.get("bbox"):
        is_polygon = isinstance(outline, list) and any(outline)
        return (
            box_around(label, numbers(chain(*outline)), ignored=ignored) if outline and is_polygon else None
        )
    x, y, width, height = numbers(entry["bbox"])
    attributes = entry.get("attributes")
    # CVAT writes a turned rectangle as it was before the turn. A mask's box is upright already.
    turn = attributes.get("rotation") if isinstance(attributes, dict) and not outline else None
    return around_turned(Box(label, x, y, x + width, y + height, ignored), turn)


def by_id(entries: list[dict[str, Any]], kind: str) -> dict[str, dict[str, Any]]:
    counts = Counter(str(entry["id"]) for entry in entries)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise ValueError(f"more than one {kind} has the id {name_some(repeated)}")
    return {str(entry["id"]): entry for entry in entries}
