"""COCO JSON: boxes are x, y, width, height, and ids are anything."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from adaptctl.data.boxes.tree import Annotated, Annotations, Tree, numbers
from adaptctl.data.files import PREDICTIONS_MARK
from adaptctl.data.manifest import Box
from adaptctl.errors import name_some

# COCO's own download has these beside the boxes, for the same images.
OTHER_TASKS = ("person_keypoints_", "panoptic_", "stuff_")
GROUP_FIELDS = ("location", "seq_id", "video_id")
"""As COCO Camera Traps and video sets add them to an image, the widest first."""


def recognise(tree: Tree) -> list[str]:
    def is_coco(name: str) -> bool:
        keys = (b'"file_name"', b'"annotations"', b'"categories"')
        opening = tree.opening(name)
        # Our own predictions, saved beside the images, are no labels.
        is_labels = opening.startswith(b"{") and PREDICTIONS_MARK.encode() not in opening
        return is_labels and all(tree.holds(name, key) for key in keys)

    return [
        n for n in tree.ending(".json") if not n.rpartition("/")[2].startswith(OTHER_TASKS) and is_coco(n)
    ]


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        content = tree.json(name)
        with tree.parsing(name):
            images, categories = _by_id(content["images"], "image"), _by_id(content["categories"], "category")
            boxes: dict[str, list[Box]] = defaultdict(list)
            for one in content["annotations"]:
                if str(one["category_id"]) not in categories:
                    raise ValueError(
                        f"a box has category_id {one['category_id']}, which is not in `categories`"
                    )
                x, y, width, height = numbers(one["bbox"])
                label = str(categories[str(one["category_id"])]["name"])
                ignored = bool(int(one.get("iscrowd") or one.get("ignore") or 0))
                boxes[str(one["image_id"])].append(Box(label, x, y, x + width, y + height, ignored))
            used = {box.label for each in boxes.values() for box in each}
            # Roboflow lists the parent of all classes as one more category.
            parents = {
                one.get("supercategory")
                for one in categories.values()
                if one.get("supercategory") != one["name"]
            }
            found.classes += [
                str(c["name"]) for c in categories.values() if c["name"] in used or c["name"] not in parents
            ]
            for key, image in images.items():
                written = image["file_name"]
                stated = numbers([image.get("width") or 0, image.get("height") or 0])
                size = (stated[0], stated[1]) if all(stated) else None
                group = next(
                    (
                        f"{field} {image[field]}"
                        for field in GROUP_FIELDS
                        if image.get(field) not in (None, "")
                    ),
                    None,
                )
                found.images.append(
                    Annotated(tree.locate(written, name), written, name, boxes[key], size, group=group)
                )
            found.images += [
                Annotated(None, f"image_id {key}", name, boxes[key]) for key in sorted(boxes.keys() - images)
            ]
    return found


def _by_id(entries: list[dict[str, Any]], kind: str) -> dict[str, dict[str, Any]]:
    counts = Counter(str(entry["id"]) for entry in entries)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise ValueError(f"more than one {kind} has the id {name_some(repeated)}")
    return {str(entry["id"]): entry for entry in entries}
