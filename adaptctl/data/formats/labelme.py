"""LabelMe's JSON, one file an image."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from adaptctl.data.formats.annotations import Annotations, box_around, named_after_image, numbers, stated_size
from adaptctl.data.formats.tree import Tree
from adaptctl.data.manifest import Box

SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def recognise(tree: Tree) -> list[str]:
    return tree.one_for_each_image(".json", lambda text: '"shapes"' in text and '"imagePath"' in text)


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        content = tree.json(name)
        with tree.parsing(name):
            boxes = [
                _box(one) for one in content["shapes"] if one.get("shape_type") not in SHAPES_WITHOUT_AREA
            ]
            labels = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
            size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
        found.images.append(named_after_image(name, boxes, labels=labels, size=size))
    return found


def _box(shape: dict[str, Any]) -> Box:
    points = numbers(chain(*shape["points"]))
    if shape.get("shape_type") == "circle":  # its centre, and a point on it
        x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
        points = [x - radius, y - radius, x + radius, y + radius]
    return box_around(str(shape["label"]), points)
