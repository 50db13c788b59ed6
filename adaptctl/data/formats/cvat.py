"""CVAT's own XML: shapes or tags for each image, or tracks through numbered frames."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from adaptctl.data.formats.annotations import (
    Annotated,
    Annotations,
    around_turned,
    box_around,
    numbers,
    stated_size,
)
from adaptctl.data.formats.tree import Tree
from adaptctl.data.formats.words import split_and_rest
from adaptctl.data.manifest import Box

SHAPES_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton")


def recognise(tree: Tree) -> list[str]:
    return [name for name in tree.whole_sets(".xml") if "<annotations>" in tree.glimpse(name)]


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        root = tree.xml(name)
        with tree.parsing(name):
            found.classes += [
                label.findtext("name", "").strip()
                for label in root.iterfind("meta/*/labels/label")
                if label.findtext("type") not in SHAPES_WITHOUT_AREA and label.find("parent") is None
            ]
            found.images += [_image(one, name) for one in root.iterfind("image")] or _frames(root, name)
    return found


def _image(element: Element, origin: str) -> Annotated:
    subset = element.get("subset", "")
    return Annotated(
        # A project's export has a folder for each subset, and its names may repeat between them.
        f"{subset}/{element.attrib['name']}" if subset else element.attrib["name"],
        origin,
        [box for shape in element if (box := _box(shape, shape.get("label", "")))],
        [tag.attrib["label"] for tag in element.iterfind("tag")],
        stated_size(element.get("width"), element.get("height")),
        split="unsplit" if subset == "default" else split_and_rest(subset)[0],
    )


def _frames(root: Element, origin: str) -> list[Annotated]:
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise ValueError("it has the tracks of several videos; export it as 'CVAT for images'")
    boxes = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1" and (box := _box(shape, track.attrib["label"])):
                boxes[int(shape.attrib["frame"])].append(box)
    last = max(boxes, default=-1)
    first, stop = (
        int(root.findtext(f"meta//{key}_frame") or at) for key, at in (("start", 0), ("stop", last))
    )
    if stop - first > 10_000_000:
        raise ValueError(f"it claims {stop - first} frames")
    return [
        Annotated(f"frame_{frame:06}", origin, boxes[frame])
        for frame in sorted({*range(first, stop + 1), *boxes})
    ]


def _box(shape: Element, label: str) -> Box | None:
    def values(*keys: str) -> list[float]:
        return numbers(shape.attrib[key] for key in keys)

    if shape.tag == "box":
        x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
    elif shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        x1, y1, x2, y2 = x - across, y - down, x + across, y + down
    elif shape.tag == "mask":
        x1, y1, width, height = values("left", "top", "width", "height")
        x2, y2 = x1 + width, y1 + height
    elif shape.tag == "polygon":
        _, x1, y1, x2, y2, _ = box_around(label, numbers(shape.attrib["points"].replace(";", ",").split(",")))
    elif shape.tag == "cuboid":
        corners = [
            axis + corner + face for face in "12" for corner in ("tl", "tr", "bl", "br") for axis in "xy"
        ]
        _, x1, y1, x2, y2, _ = box_around(label, values(*corners))
    else:
        return None
    if not label:
        raise ValueError(f"a {shape.tag} has no label")
    return around_turned(Box(label, x1, y1, x2, y2), shape.get("rotation"), is_ellipse=shape.tag == "ellipse")
