"""Holding annotations against their image files, mending what is clear and refusing what is not."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from adaptctl.data.decoding import UnreadableImage
from adaptctl.data.files import warn_unreadable
from adaptctl.data.formats.annotations import Annotated, Annotations
from adaptctl.data.formats.tree import Tree, folder_of
from adaptctl.data.images import decode
from adaptctl.data.manifest import Box, BoxManifest, BoxSample
from adaptctl.data.settings import BoxDataSettings
from adaptctl.errors import InputError, name_some, unknown_name
from adaptctl.hardware import map_ahead
from adaptctl.progress import track
from adaptctl.records import file_digest

CLIPPED = "boxes clipped to the image"
OUTSIDE = "boxes outside the image, dropped"
INVERTED = "inverted boxes, dropped"
NO_AREA = "boxes of zero area, dropped"
REPEATED = "repeated boxes, dropped"
NO_IMAGE = "annotations without their image, dropped"
NO_BOX = "images with a label but no box, left out"
NO_ANNOTATION = "images without an annotation, left out"
RESCALED = "images of another size than stated, boxes rescaled"
TURNED = "EXIF-rotated images, boxes turned upright"

ROUNDING_PIXELS = 1.0
MOST_DROPPED_SHARE = 0.25
FEW_DROPPED = 10
# For each EXIF orientation, from stored to upright: swap x and y, then mirror x, then mirror y.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}

Repairs = dict[str, list[str]]


class ImageFacts(NamedTuple):
    digest: str
    size: tuple[int, int]
    orientation: int


def checked_boxes(tree: Tree, annotations: Annotations, settings: BoxDataSettings) -> BoxManifest:
    repairs: Repairs = defaultdict(list)
    by_image = _by_image(tree, annotations.images, repairs)
    if settings.time_of_day:
        times = {one.time_of_day for one in by_image.values() if one.time_of_day}
        if times and settings.time_of_day not in times:
            raise unknown_name("data.time_of_day", settings.time_of_day, times)
        by_image = {
            name: one for name, one in by_image.items() if one.time_of_day in (None, settings.time_of_day)
        }
    facts, unreadable = _read_images(tree.root, list(by_image))
    habit = _habit(by_image, facts) if settings.boxes_as == "auto" else settings.boxes_as
    samples = []
    for name, image in facts.items():
        one = by_image[name]
        boxes = _mended(
            _upright(tree.root / name, one, image, habit, settings, repairs), image.size, name, repairs
        )
        width, height = image.size
        samples.append(
            BoxSample(
                domain=0,
                path=name,
                digest=image.digest,
                split=one.split,
                group=one.group,
                width=width,
                height=height,
                boxes=boxes,
            )
        )
    _refuse_many_faults(tree.root, repairs, sum(len(sample.boxes) for sample in samples))
    used = sorted({box.label for sample in samples for box in sample.boxes if box.label is not None})
    return BoxManifest(
        roots=[str(tree.root)],
        samples=samples,
        unreadable=unreadable,
        classes=list(dict.fromkeys([*annotations.classes, *used])),
        repairs={kind: names for kind, names in repairs.items() if names},
    )


def _by_image(tree: Tree, annotated: Sequence[Annotated], repairs: Repairs) -> dict[str, Annotated]:
    by_image: dict[str, Annotated] = {}
    for one in annotated:
        if one.image is None:
            repairs[NO_IMAGE].append(one.origin if one.alone else one.written)
        elif one.boxes is None:
            repairs[NO_BOX].append(one.image)
        elif (earlier := by_image.setdefault(one.image, one)) is not one and Counter(
            earlier.boxes
        ) != Counter(one.boxes):
            raise InputError(
                f"{tree.root / one.image} is annotated twice, differently: in {earlier.origin} and in "
                f"{one.origin}. Give the one annotation file that is right, or remove the other entry."
            )
    # Other folders hold masks, other cameras or other splits.
    named = {*by_image, *repairs[NO_BOX]}
    folders = {folder_of(name) for name in by_image}
    repairs[NO_ANNOTATION] = [n for n in tree.images if n not in named and folder_of(n) in folders]
    return dict(sorted(by_image.items()))


def _read_images(root: Path, names: list[str]) -> tuple[dict[str, ImageFacts], dict[str, str]]:
    def read(name: str) -> ImageFacts | str:
        try:
            _, size, orientation = decode(root / name, at_least=1)
        except UnreadableImage as error:
            return error.cause
        return ImageFacts(file_digest(root / name), size, orientation)

    results = dict(
        zip(names, list(track(map_ahead(read, names, chunk=32), "Reading files", len(names))), strict=True)
    )
    unreadable = {root / name: cause for name, cause in results.items() if isinstance(cause, str)}
    warn_unreadable(unreadable)
    if len(unreadable) == len(names):
        raise InputError(f"No image in {root} can be read. Check that the copy is complete.")
    facts = {name: result for name, result in results.items() if isinstance(result, ImageFacts)}
    return facts, {str(path): cause for path, cause in unreadable.items()}


def _shown_frame(one: Annotated, image: ImageFacts) -> str | None:
    """Whether the boxes of a rotated image are `upright` or `stored`, where its sizes show it."""
    width, height = image.size
    if image.orientation < 5 or width == height or one.relative:
        return None
    if one.size:
        return "upright" if (one.size[0] > one.size[1]) == (width > height) else "stored"
    right = max((box.x2 for box in one.boxes or ()), default=0) - ROUNDING_PIXELS
    bottom = max((box.y2 for box in one.boxes or ()), default=0) - ROUNDING_PIXELS
    fits = {"upright": right <= width and bottom <= height, "stored": right <= height and bottom <= width}
    return max(fits, key=fits.__getitem__) if sum(fits.values()) == 1 else None


def _habit(by_image: dict[str, Annotated], facts: dict[str, ImageFacts]) -> str | None:
    """One tool drew all boxes, so the images that show its habit settle the others."""
    shown = {_shown_frame(by_image[name], image) for name, image in facts.items()} - {None}
    return shown.pop() if len(shown) == 1 else None


def _upright(
    path: Path,
    one: Annotated,
    image: ImageFacts,
    habit: str | None,
    settings: BoxDataSettings,
    repairs: Repairs,
) -> list[Box]:
    if not one.boxes:
        return []
    frame = "upright" if image.orientation == 1 else _shown_frame(one, image) or habit
    if frame is None:
        raise InputError(
            f"{path} is rotated by its EXIF tag, and nothing shows whether its boxes were drawn on it "
            "upright or as stored. Say which: --set boxes_as=upright or --set boxes_as=stored."
        )
    swap, mirror_x, mirror_y = TURNS[image.orientation] if frame == "stored" else (False, False, False)
    width, height = image.size[::-1] if swap else image.size
    stated = (1, 1) if one.relative else one.size or (width, height)
    stretch_x, stretch_y = width / stated[0], height / stated[1]
    if not one.relative and max(abs(stated[0] - width), abs(stated[1] - height)) > ROUNDING_PIXELS:
        if settings.wrong_size == "refuse":
            raise InputError(
                f"{one.origin} says that {path} is {stated[0]:g} x {stated[1]:g}, "
                f"and it is {width} x {height}. "
                "If the image was resized after labelling, add --set wrong_size=rescale; if only the stated "
                "size is wrong, --set wrong_size=ignore."
            )
        if settings.wrong_size == "ignore":
            stretch_x = stretch_y = 1
        else:
            repairs[RESCALED].append(one.image or "")
    if frame == "stored":
        repairs[TURNED].append(one.image or "")
    boxes = []
    for box in one.boxes:
        across, down = (box.x1 * stretch_x, box.x2 * stretch_x), (box.y1 * stretch_y, box.y2 * stretch_y)
        across, down = (down, across) if swap else (across, down)
        x1, x2 = (image.size[0] - across[1], image.size[0] - across[0]) if mirror_x else across
        y1, y2 = (image.size[1] - down[1], image.size[1] - down[0]) if mirror_y else down
        boxes.append(Box(box.label, x1, y1, x2, y2, box.ignored))
    return boxes


def _mended(boxes: list[Box], size: tuple[int, int], name: str, repairs: Repairs) -> list[Box]:
    kept: dict[Box, None] = {}
    for box in boxes:
        corners = box[1:5]
        x1, y1, x2, y2 = inside = [
            round(min(max(at, 0.0), side), 2) for at, side in zip(corners, size * 2, strict=True)
        ]
        mended = Box(box.label, x1, y1, x2, y2, box.ignored)
        faults = {
            INVERTED: box.x2 < box.x1 or box.y2 < box.y1,
            NO_AREA: min(box.x2 - box.x1, box.y2 - box.y1) < 0.02,
            OUTSIDE: x2 <= x1 or y2 <= y1,
            REPEATED: mended in kept,
        }
        if fault := next((kind for kind, present in faults.items() if present), None):
            repairs[fault].append(name)
            continue
        if any(abs(new - old) > ROUNDING_PIXELS for new, old in zip(inside, corners, strict=True)):
            repairs[CLIPPED].append(name)
        kept[mended] = None
    return list(kept)


def _refuse_many_faults(root: Path, repairs: Repairs, kept: int) -> None:
    """A few bad boxes are slips. Many mean that the numbers are not what the format says."""
    bad = [name for kind in (INVERTED, OUTSIDE, CLIPPED) for name in repairs[kind]]
    dropped = len(bad) - len(repairs[CLIPPED])
    if max(dropped, len(bad) / 2) > max(FEW_DROPPED, MOST_DROPPED_SHARE * (kept + dropped)):
        raise InputError(
            f"{len(bad)} of {kept + dropped} boxes in {root} are inverted or leave their image, as in "
            f"{name_some(dict.fromkeys(bad), 3)}. Check that they follow the format: "
            "COCO has x, y, width, height, and VOC and KITTI have two corners, all in pixels."
        )
