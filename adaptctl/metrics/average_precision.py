"""A detector's scores, by COCO's rules, from faster-coco-eval."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptctl.data.manifest import Box
from adaptctl.metrics.accuracy import ClassTable
from adaptctl.runtime.detector import Found


@dataclass(frozen=True)
class ClassAp:
    boxes: int
    ap50: float | None
    """None for a class with no boxes, which is left out of the means."""
    ap: float | None


@dataclass(frozen=True)
class BoxScores:
    images: int
    boxes: int
    ap50: float
    ap: float
    """The mean over IoU 0.5 to 0.95."""
    per_class: dict[str, ClassAp]

    def headline(self, prefix: str = "") -> dict[str, float]:
        return {f"{prefix}ap50": self.ap50, f"{prefix}ap": self.ap}

    def class_table(self) -> ClassTable:
        rows = [(name, one.boxes, (one.ap50, one.ap)) for name, one in self.per_class.items()]
        return ("class", "boxes", "AP50", "COCO AP"), rows


def score_boxes(found: Sequence[Found], truth: Sequence[Sequence[Box]], classes: Sequence[str]) -> BoxScores:
    """`truth` must have an object, and name only `classes`."""
    from faster_coco_eval import COCO, COCOeval_faster  # slow to import, and classifiers never need it

    index = {name: position for position, name in enumerate(classes)}
    expected = [
        _annotation(image, label, box[1:5], iscrowd=int(box.ignored))
        for image, boxes in enumerate(truth)
        for box in boxes
        for label in (index.values() if box.label is None else [index[box.label]])
    ]
    detected = [
        _annotation(image, label, box, score=score)
        for image, one in enumerate(found)
        for box, score, label in one.each()
    ]
    evaluation = COCOeval_faster(
        *(COCO(_data_set(annotations, len(truth), len(classes))) for annotations in (expected, detected)),
        iouType="bbox",
        print_function=lambda *_: None,
    )
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, float("inf")]], ["all"]
    evaluation.params.maxDets = [100]
    evaluation.evaluate()
    evaluation.accumulate()
    by_iou = np.asarray(evaluation.eval["precision"])[..., 0, 0].mean(axis=1)  # [thresholds, classes]
    counts = Counter(box.label for boxes in truth for box in boxes if not box.ignored)
    present = np.array([counts[name] > 0 for name in classes])
    per_class = {
        name: ClassAp(counts[name], float(column[0]), float(column.mean()))
        if counts[name]
        else ClassAp(0, None, None)
        for name, column in zip(classes, by_iou.T, strict=True)
    }
    ap50, ap = float(by_iou[0, present].mean()), float(by_iou[:, present].mean())
    return BoxScores(len(truth), counts.total(), ap50, ap, per_class)


def _annotation(image: int, label: int, box_xyxy: Sequence[float], **others: float) -> dict[str, object]:
    x1, y1, x2, y2 = box_xyxy
    size = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
    return {"image_id": image + 1, "category_id": label + 1, **size, **others}


def _data_set(annotations: list[dict[str, object]], images: int, classes: int) -> dict[str, object]:
    return {
        "images": [{"id": number} for number in range(1, images + 1)],
        "categories": [{"id": number} for number in range(1, classes + 1)],
        # The evaluator takes id 0 to mean "unmatched".
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, start=1)],
    }
