"""Answers as rows, as COCO JSON and as MegaDetector's JSON. Each is written as a stream."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, TextIO

from adaptctl.data.files import PREDICTIONS_MARK
from adaptctl.data.manifest import class_key
from adaptctl.runtime.answers import Answer, Finding, View
from adaptctl.runtime.layouts import CORNERS, Layout
from adaptctl.runtime.rows import Row, write_csv, write_jsonl

START = (
    rb'path,label,score,error|\{"path": .*?"label": .*?"score": .*?"error": |\{"info": \{"description": "'
    + PREDICTIONS_MARK.encode()
    + rb'|\[\n\{"image_id": [^\n]*"detector": "adaptctl"|\[\]\n\Z'
)

Answers = Callable[[], Iterable[tuple[str, Answer]]]
"""It may be called more than once."""


def rows_of(name: str, answer: Answer, columns: Sequence[str], site: str | None) -> Iterator[Row]:
    """One row a view or, for a detector, a box. A view with nothing in it has a row, and so has an error."""
    known = {"path": name, "site": site}
    known |= {"model_id": answer["model_id"], "captured": answer.get("captured")}
    blank: dict[str, object] = {column: known.get(column) for column in columns}
    for view in answer["views"]:
        row = blank | {"frame": view["frame"]} if "frame" in view else blank
        findings = view["findings"]
        if findings and "box" in findings[0]:
            for one in findings:
                corners = {corner: round(value, 2) for corner, value in zip(CORNERS, one["box"], strict=True)}
                yield row | {"label": one["label"], "score": one["score"], **corners}
        else:
            ranked = {
                f"{key}_{rank}" if rank > 1 else key: value
                for rank, one in enumerate(findings, start=1)
                for key, value in one.items()
            }
            yield row | ranked
    if "error" in answer:
        yield blank | {"error": answer["error"]}


def _as_rows(
    write: Callable[[Path, Sequence[str], Iterable[Row]], None],
) -> Callable[[Path, Answers, Layout], None]:
    return lambda file, answers, layout: write(
        file,
        layout.columns,
        (
            row
            for name, answer in answers()
            for row in rows_of(name, answer, layout.columns, layout.description.site_name)
        ),
    )


def _write_object(file: Path, members: Mapping[str, object]) -> None:
    """An iterator among the members is written as a list, item by item."""
    with file.open("w", encoding="utf-8") as stream:
        for place, (key, value) in enumerate(members.items()):
            stream.write((",\n" if place else "{") + f'"{key}": ')
            if isinstance(value, Iterator):
                _write_list(stream, value)
            else:
                json.dump(value, stream)
        stream.write("}\n")


def _write_list(stream: TextIO, items: Iterable[object]) -> None:
    stream.write("[")
    stream.writelines((",\n" if number else "\n") + json.dumps(item) for number, item in enumerate(items))
    stream.write("]")


def _extras(answer: Answer, layout: Layout) -> dict[str, object]:
    row = next(rows_of("", answer, layout.columns, layout.description.site_name))
    return {name: row[name] for name in layout.extras}


def _coco_images(answers: Answers, layout: Layout) -> Iterator[tuple[dict[str, Any], list[Finding]]]:
    known = layout.ids.images if layout.ids else {}
    numbers = _numbers_beyond(layout.ids.taken if layout.ids else ())
    for name, answer in answers():
        named = {"file_name": name, **_extras(answer, layout)}
        ids = chain([known[name]] if name in known else [], numbers)
        for view in answer["views"]:
            frame = {"frame": view["frame"]} if "frame" in view else {}
            size = dict(zip(("width", "height"), view["size"], strict=True))
            yield {"id": next(ids), **named, **size, **frame}, view["findings"]
        if "error" in answer:
            yield {"id": next(ids), **named, "error": answer["error"]}, []


def _coco_categories(layout: Layout) -> dict[str, object]:
    known = layout.ids.categories if layout.ids else {}
    numbers = _numbers_beyond(known.values())
    return {
        name: known[class_key(name)] if class_key(name) in known else next(numbers)
        for name in layout.description.labels
    }


def _numbers_beyond(ids: Iterable[object]) -> Iterator[int]:
    return count(max((one for one in ids if isinstance(one, int)), default=0) + 1)


def _coco_boxes(answers: Answers, layout: Layout) -> Iterator[dict[str, Any]]:
    categories = _coco_categories(layout)
    for image, findings in _coco_images(answers, layout):
        for one in findings:
            x1, y1, x2, y2 = one["box"]
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            category = categories[one["label"]]
            yield {"image_id": image["id"], "category_id": category, "bbox": bbox, "score": one["score"]}


def _write_coco(file: Path, answers: Answers, layout: Layout) -> None:
    """A whole COCO data set, with scores."""
    members = {
        "info": {"description": PREDICTIONS_MARK},
        "annotations": (
            {"id": number, **box, "area": round(box["bbox"][2] * box["bbox"][3], 2), "iscrowd": 0}
            for number, box in enumerate(_coco_boxes(answers, layout), start=1)
        ),
        "images": (image for image, _ in _coco_images(answers, layout)),
        "categories": [{"id": number, "name": name} for name, number in _coco_categories(layout).items()],
    }
    _write_object(file, members)


def _write_coco_results(file: Path, answers: Answers, layout: Layout) -> None:
    """The bare list that pycocotools' `loadRes` opens. It has no header, so each box says who wrote it."""
    with file.open("w", encoding="utf-8") as stream:
        _write_list(stream, (box | {"detector": "adaptctl"} for box in _coco_boxes(answers, layout)))
        stream.write("\n")


def _write_megadetector(file: Path, answers: Answers, layout: Layout) -> None:
    """Version 1.4 of the batch format."""

    def detections(view: View) -> Iterator[dict[str, object]]:
        frame = {"frame_number": view["frame"]} if "frame" in view else {}
        return (one | frame for one in layout.megadetector_detections(view))

    def image(name: str, answer: Answer) -> dict[str, object]:
        entry, views = {"file": name, **_extras(answer, layout)}, answer["views"]
        if "frame_rate" in answer:  # the format has -1 for a failed video, and for no other
            entry["frame_rate"] = (answer["frame_rate"] or 0.0) if views else -1.0
        if (frames := [view["frame"] for view in views if "frame" in view]) or "frame_rate" in answer:
            entry["frames_processed"] = frames
        if not views:
            return entry | {"failure": answer["error"], "detections": None}
        if "error" in answer:  # a `failure` may have no detections, and the frames before it would be lost
            entry["error"] = answer["error"]
        return entry | {"detections": [one for view in views for one in detections(view)]}

    members = {
        "info": {"description": PREDICTIONS_MARK, "format_version": "1.4", "detector": "adaptctl"},
        **layout.megadetector_categories(),
        "images": (image(*one) for one in answers()),
    }
    _write_object(file, members)


TABLES = {"csv": write_csv, "jsonl": write_jsonl}
WRITERS = {name: _as_rows(write) for name, write in TABLES.items()} | {
    "coco": _write_coco,
    "coco-results": _write_coco_results,
    "megadetector": _write_megadetector,
}


COCO_FORMATS = ("coco", "coco-results")
