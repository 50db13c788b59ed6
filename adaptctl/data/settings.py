"""How labelled data is read and split."""

from typing import Annotated, Literal

from pydantic import Field

from adaptctl.records import Record
from adaptctl.settings.values import Listed, Share


class DataSettings(Record):
    held_out: Share = 0.1
    """The share of each class that training never fits."""
    nested_classes: bool = False
    """Take top-level folders as classes even where the tree looks like domain/class/image."""


class ClassMap(Record):
    rename_classes: Annotated[tuple[Annotated[str, Field(pattern=r"^.+:.+$")], ...], Listed] = ()
    """Each is `old:new`. Two classes that get one name merge."""
    keep_classes: Annotated[tuple[str, ...], Listed] = ()
    """After renaming, every other class is background. Empty keeps them all."""


class BoxDataSettings(ClassMap):
    held_out: Share = 0.1
    boxes_as: Literal["auto", "upright", "stored"] = "auto"
    """Whether the boxes of an EXIF-rotated image were drawn on it as shown or as stored."""
    wrong_size: Literal["refuse", "rescale", "ignore"] = "refuse"
    """What to do where an annotation states another size than its file has."""
    time_of_day: str | None = None
    """Of BDD100K, take only the frames with this tag, such as `daytime`."""
    format: Literal[
        "auto",
        "coco",
        "voc",
        "yolo",
        "kitti",
        "cityscapes",
        "bdd100k",
        "cvat",
        "labelme",
        "imagefolder",
        "box-table",
    ] = "auto"

    @property
    def class_map(self) -> ClassMap:
        return ClassMap(rename_classes=self.rename_classes, keep_classes=self.keep_classes)
