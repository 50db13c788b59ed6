"""BDD100K's lists of frames, of 2018 and of 2020, and its files for one frame each."""

import re
from collections.abc import Sequence
from typing import Any

from adaptctl.data.formats.annotations import Annotated, Annotations, numbers
from adaptctl.data.formats.tree import Tree, folder_of
from adaptctl.data.formats.words import words_of
from adaptctl.data.manifest import Box

# The releases name three classes differently. These are Cityscapes' names for them.
NAMES = {"pedestrian": "person", "bike": "bicycle", "motor": "motorcycle"}
# The benchmark ignores a detection on one of these.
DISTRACTORS = {"other person": "person", "other vehicle": "car", "trailer": "truck"}


def recognise(tree: Tree) -> list[str]:
    named = [name for name in tree.whole_sets(".json") if b'"name"' in tree.opening(name)]
    lists = [name for name in named if tree.holds(name, b'"box2d"')]
    folders = set(map(folder_of, lists))
    # A small split may have no box at all.
    lists += [
        n
        for n in named
        if folder_of(n) in folders
        and re.search(r'"labels":\s*(\[\]|null)', tree.glimpse(n))
        and not tree.holds(n, b'"category"')
    ]
    frames = tree.one_for_each_image(".json", lambda text: '"frames"' in text and '"objects"' in text)
    has_boxes = any('"box2d"' in tree.glimpse(name) for name in frames)
    return sorted({*lists, *(frames if has_boxes else ())})


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    # The two downloads share some names. Boxes are for the 100,000 images, and masks for the 10,000.
    has_both = any({"10k", "100k"} <= names for names in tree.subfolders.values())
    found = Annotations()
    for name in files:
        content = tree.json(name)
        folder = "" if not has_both else "10k/" if "seg" in words_of(name) else "100k/"
        with tree.parsing(name):
            is_alone = isinstance(content, dict) and "name" in content
            for frame in (
                [content] if is_alone else content["frames"] if isinstance(content, dict) else content
            ):
                labels = frame["frames"][0]["objects"] if "frames" in frame else frame.get("labels") or ()
                found.images.append(
                    Annotated(
                        ("" if is_alone else folder) + frame["name"],
                        name,
                        [_box(one) for one in labels if one.get("box2d")],  # lanes and roads are polygons
                        alone=is_alone,
                        time_of_day=(frame.get("attributes") or {}).get("timeofday"),
                    )
                )
    return found


def _box(label: dict[str, Any]) -> Box:
    category = str(label["category"])
    x1, y1, x2, y2 = numbers(label["box2d"][key] for key in ("x1", "y1", "x2", "y2"))
    ignored = category in DISTRACTORS or bool((label.get("attributes") or {}).get("crowd"))
    return Box((NAMES | DISTRACTORS).get(category, category), x1, y1, x2, y2, ignored)
