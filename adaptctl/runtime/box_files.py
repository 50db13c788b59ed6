"""Detections as rows and as COCO JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from adaptctl.data.boxes.coco import PREDICTIONS_MARK
from adaptctl.data.images import UnreadableImage
from adaptctl.runtime.detector import Found
from adaptctl.runtime.rows import COLUMNS, Row

CORNERS = ("x1", "y1", "x2", "y2")
BOX_COLUMNS = (*COLUMNS, *CORNERS)
Results = Iterable[tuple[str, Found | UnreadableImage]]


def box_rows(results: Results, classes: Sequence[str]) -> Iterator[Row]:
    """One row a box. An image with none, or an unreadable one, has a row too."""
    for path, found in results:
        blank: dict[str, object] = dict.fromkeys(BOX_COLUMNS) | {"path": path}
        if isinstance(found, UnreadableImage):
            yield blank | {"error": found.cause}
        elif not len(found.scores):
            yield blank
        else:
            for box, score, label in found.each():
                corners = {name: round(value, 2) for name, value in zip(CORNERS, box, strict=True)}
                yield blank | {"label": classes[label], "score": round(score, 6), **corners}


def write_coco(file: Path, results: Results, classes: Sequence[str]) -> None:
    """A whole COCO data set, with scores. Boxes are written as they come; only the images are kept."""
    images: list[dict[str, object]] = []
    written = 0
    with file.open("w", encoding="utf-8") as stream:
        stream.write(f'{{"info": {json.dumps({"description": PREDICTIONS_MARK})},\n"annotations": [')
        for number, (path, found) in enumerate(results, start=1):
            if isinstance(found, UnreadableImage):
                images.append({"id": number, "file_name": path, "error": found.cause})
                continue
            images.append({"id": number, "file_name": path, "width": found.size[0], "height": found.size[1]})
            for (x1, y1, x2, y2), score, label in found.each():
                written += 1
                bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
                box = {"id": written, "image_id": number, "category_id": label + 1, "bbox": bbox}
                box |= {"area": round(bbox[2] * bbox[3], 2), "iscrowd": 0, "score": round(score, 6)}
                stream.write(("\n" if written == 1 else ",\n") + json.dumps(box))
        categories = [{"id": number, "name": name} for number, name in enumerate(classes, start=1)]
        stream.write(f'],\n"images": {json.dumps(images)},\n"categories": {json.dumps(categories)}}}\n')
