"""BDD100K's lists of frames, of 2018 and of 2020."""

from collections.abc import Sequence

from adaptctl.data.boxes.tree import Annotated, Annotations, Tree, numbers
from adaptctl.data.manifest import Box

# The releases name three classes differently. These are Cityscapes' names for them.
NAMES = {"pedestrian": "person", "bike": "bicycle", "motor": "motorcycle"}
# The benchmark ignores a detection on one of these.
DISTRACTORS = {"other person": "person", "other vehicle": "car", "trailer": "truck"}


def recognise(tree: Tree) -> list[str]:
    def is_frames(name: str) -> bool:
        opening = tree.opening(name)
        return opening.startswith(b"[") and b'"name"' in opening and tree.holds(name, b'"box2d"')

    return list(filter(is_frames, tree.ending(".json")))


def read(tree: Tree, files: Sequence[str]) -> Annotations:
    found = Annotations()
    for name in files:
        frames = tree.json(name)
        with tree.parsing(name):
            for frame in frames:
                boxes = []
                for one in frame.get("labels") or ():
                    if one.get("box2d"):  # lanes and drivable areas are polygons
                        category = one["category"]
                        x1, y1, x2, y2 = numbers(one["box2d"][key] for key in ("x1", "y1", "x2", "y2"))
                        ignored = category in DISTRACTORS or bool((one.get("attributes") or {}).get("crowd"))
                        boxes.append(
                            Box((NAMES | DISTRACTORS).get(category, category), x1, y1, x2, y2, ignored)
                        )
                image, time = (
                    tree.locate(frame["name"], name),
                    (frame.get("attributes") or {}).get("timeofday"),
                )
                found.images.append(Annotated(image, frame["name"], name, boxes, time_of_day=time))
    return found
