"""Cityscapes' polygons, with its own images or Foggy Cityscapes'."""

from collections.abc import Sequence
from itertools import chain
from pathlib import PurePosixPath

from adaptctl.data.formats.annotations import Annotated, Annotations, box_around, numbers
from adaptctl.data.formats.tree import Tree, image_key
from adaptctl.errors import InputError, name_some

ENDING = "_gtfine_polygons.json"
CLASSES = ["person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"]
# Of the three densities of fog, the benchmarks take the densest.
CLEAR, FOGGY = "_leftImg8bit.png", "_leftImg8bit_foggy_beta_0.02.png"


def recognise(tree: Tree) -> list[str]:
    return tree.ending(ENDING)


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations(classes=list(CLASSES))
    # The test split's polygons are withheld, so its images only look empty.
    for name in (name for name in files if "test" not in PurePosixPath(name).parts):
        scene, content = PurePosixPath(name).name[: -len(ENDING)], tree.json(name)
        clear, foggy = (tree.namesakes.get(image_key(scene + ending), []) for ending in (CLEAR, FOGGY))
        if len(clear + foggy) > 1:
            raise InputError(
                f"{tree.root} holds {name_some(clear + foggy)}, clear and foggy Cityscapes or one twice. "
                "Give a folder with gtFine and one of "
                "leftImg8bit and leftImg8bit_foggy; symbolic links will do."
            )
        with tree.parsing(name):
            boxes = [
                box_around(label, numbers(chain(*one["polygon"])), ignored=label != one["label"])
                for one in content["objects"]
                if (label := one["label"].removesuffix("group")) in CLASSES and not one.get("deleted")
            ]
            width, height = numbers([content["imgWidth"], content["imgHeight"]])
        found.images.append(
            Annotated(
                scene + CLEAR,
                name,
                boxes,
                size=(width, height),
                alone=True,
                image=next(iter(clear + foggy), None),
            )
        )
    return found
