"""Pascal VOC's XML, one file an image. Sim10k has the same layout."""

import math
import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from adaptctl.data.formats.annotations import (
    Annotations,
    around_turned,
    named_after_image,
    numbers,
    stated_size,
)
from adaptctl.data.formats.tree import Tree, image_key, stem_of
from adaptctl.data.manifest import Box


def recognise(tree: Tree) -> list[str]:
    return tree.one_for_each_image(".xml", lambda text: bool(re.search("<annotation[ >]", text)))


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found, own_names = Annotations(), {image_key(stem_of(name)) for name in files}
    # Files get renamed in pairs, and `filename` is then stale. It counts only where the names do not pair.
    pairs_by_name = 2 * sum(map(tree.has_image_for, files)) > len(files)
    for name in files:
        root = tree.xml(name)
        with tree.parsing(name):
            size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
            one = named_after_image(name, [_box(element) for element in root.findall("object")], size=size)
        stated = (root.findtext("filename") or "").strip()
        if stated and not tree.has_image_for(name) and not (pairs_by_name and image_key(stated) in own_names):
            one = one._replace(written=stated)
        found.images.append(one)
    return found


def _box(element: Element) -> Box:
    def texts(*tags: str) -> list[str]:
        found = [(element.findtext(tag) or "").strip() for tag in tags]
        if not all(found):
            raise ValueError(f"an object has no {tags[found.index('')]}")
        return found

    [label], ignored = texts("name"), (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    if element.find("robndbox") is not None:  # roLabelImg's
        x, y, width, height, angle = numbers(
            texts(*(f"robndbox/{key}" for key in ("cx", "cy", "w", "h", "angle")))
        )
        box = Box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2, ignored)
        return around_turned(box, math.degrees(angle))
    # The challenge counted pixels from 1, and most tools count from 0. Taken as written, both are within one.
    x1, y1, x2, y2 = numbers(texts(*(f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax"))))
    turn = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
    return around_turned(Box(label, x1, y1, x2, y2, ignored), turn)
