"""Pascal VOC's XML, one file an image. Sim10k has the same layout."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from adaptctl.data.boxes.tree import Annotated, Annotations, Tree, numbers
from adaptctl.data.class_folders import SPLIT_FOLDERS
from adaptctl.data.manifest import Box, Split


def recognise(tree: Tree) -> list[str]:
    return [
        name
        for name in tree.ending(".xml")
        if any(tag in tree.opening(name) for tag in (b"<annotation>", b"<annotation "))
    ]


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found, splits = Annotations(), _image_sets(tree)
    for name in files:
        with tree.parsing(name):
            root = ElementTree.fromstring(tree.text(name))
            stated = numbers(root.findtext(f"size/{side}") or 0 for side in ("width", "height"))
            boxes = [_box(one) for one in root.findall("object")]
        # Files get renamed in pairs, and `filename` is then stale.
        stem, written = PurePosixPath(name).stem, (root.findtext("filename") or name).strip()
        image = tree.locate(PurePosixPath(name).name, name) or tree.locate(written, name)
        size = (stated[0], stated[1]) if all(stated) else None
        found.images.append(Annotated(image, written, name, boxes, size, split=splits.get(stem)))
    return found


def _box(element: Element) -> Box:
    texts = {
        tag: (element.findtext(tag) or "").strip()
        for tag in ("name", *(f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")))
    }
    if missing := [tag for tag, text in texts.items() if not text]:
        raise ValueError(f"an object has no {missing[0]}")
    label, *corners = texts.values()
    # The challenge counted pixels from 1, and most tools count from 0. Taken as written, both are within one.
    x1, y1, x2, y2 = numbers(corners)
    return Box(label, x1, y1, x2, y2, (element.findtext("difficult") or "").strip().lower() in ("1", "true"))


def _image_sets(tree: Tree) -> dict[str, Split]:
    lists = tree.ending(*(f"imagesets/main/{split}.txt" for split in SPLIT_FOLDERS))
    return {
        row[0]: SPLIT_FOLDERS[PurePosixPath(name).stem.lower()] for name in lists for row in tree.rows(name)
    }
