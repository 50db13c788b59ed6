"""Small data sets of boxes, in the layouts that their publishers and tools use."""

import json

import numpy as np
from PIL import Image, ImageDraw

SIZE = (80, 60)
BOXES = [("car", 8, 6, 40, 30), ("person", 48, 12, 64, 54)]


def write_image(file, size=SIZE, boxes=BOXES, orientation=None):
    """Its content follows its name, so that no two are copies."""
    file.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(file.name.encode()))
    image = Image.fromarray(random.integers(0, 90, (*size[::-1], 3), dtype=np.uint8))
    for _, x1, y1, x2, y2 in boxes:
        ImageDraw.Draw(image).rectangle((x1, y1, x2 - 1, y2 - 1), fill="white")
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    image.save(file, exif=exif)


def write_text(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def coco_content(names, boxes=BOXES, size=SIZE):
    ids = {label: 7 + 5 * index for index, label in enumerate(dict.fromkeys(box[0] for box in boxes))}
    return {
        "images": [
            {"id": 100 + number, "file_name": name, "width": size[0], "height": size[1]}
            for number, name in enumerate(names)
        ],
        "categories": [{"id": number, "name": label} for label, number in ids.items()],
        "annotations": [
            {"image_id": 100 + number, "category_id": ids[label], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for number in range(len(names))
            for label, x1, y1, x2, y2 in boxes
        ],
    }


def coco(root, count=3, boxes=BOXES, size=SIZE):
    names = [f"{number}.png" for number in range(count)]
    for name in names:
        write_image(root / "images" / name)
    write_text(root / "annotations" / "boxes.json", json.dumps(coco_content(names, boxes, size)))
    return root


def voc(root, count=3, boxes=BOXES):
    objects = "".join(
        f"<object><name>{label}</name><difficult>0</difficult><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for label, x1, y1, x2, y2 in boxes
    )
    for number in range(count):
        write_image(root / "VOC2012/JPEGImages" / f"{number}.png")
        write_image(root / "VOC2012/SegmentationClass" / f"{number}.png", boxes=[])
        size = f"<size><width>{SIZE[0]}</width><height>{SIZE[1]}</height></size>"
        text = f"<annotation><filename>stale.jpg</filename>{size}{objects}</annotation>"
        write_text(root / "VOC2012/Annotations" / f"{number}.xml", text)
    return root


def yolo(root, count=3, boxes=BOXES):
    classes, (width, height) = list(dict.fromkeys(box[0] for box in boxes)), SIZE
    rows = [
        f"{classes.index(label)} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
        f"{(x2 - x1) / width} {(y2 - y1) / height}\n"
        for label, x1, y1, x2, y2 in boxes
    ]
    for number in range(count):
        write_image(root / "images/train" / f"{number}.png")
        write_text(root / "labels/train" / f"{number}.txt", "".join(rows))
    write_text(root / "data.yaml", f"path: /elsewhere\nnames: {dict(enumerate(classes))}")
    return root


def kitti(root, count=3, boxes=BOXES):
    rows = [f"{label} 0.00 0 -1.57 {x1} {y1} {x2} {y2} 1 1 1 1 1 1 -1.5\n" for label, x1, y1, x2, y2 in boxes]
    for number in range(count):
        for folder in ("training/image_2", "training/image_3", "testing/image_2"):
            write_image(root / folder / f"{number}.png", boxes=boxes if folder == "training/image_2" else [])
        write_text(root / "training/label_2" / f"{number}.txt", "".join(rows))
        write_text(root / "training/calib" / f"{number}.txt", "P0:" + " 1.0" * 12)
    return root


def cityscapes(root, count=3, boxes=BOXES, foggy=False):
    objects = [{"label": "road", "polygon": [[0, 0], [79, 0], [79, 59]]}] + [
        {"label": label, "polygon": [[x1, y1], [x2, y1 + 1], [x2 - 3, y2]]} for label, x1, y1, x2, y2 in boxes
    ]
    endings = [f"_foggy_beta_{beta}" for beta in (0.005, 0.01, 0.02)] if foggy else [""]
    for number in range(count):
        scene = f"train/ulm/ulm_{number:06}_000019"
        for ending in endings:
            write_image(root / ("leftImg8bit" + "_foggy" * foggy) / f"{scene}_leftImg8bit{ending}.png")
        write_image(root / "gtFine" / f"{scene}_gtFine_color.png")
        content = {"imgHeight": SIZE[1], "imgWidth": SIZE[0], "objects": objects}
        write_text(root / "gtFine" / f"{scene}_gtFine_polygons.json", json.dumps(content))
    return root


def foggy_cityscapes(root, count=3, boxes=BOXES):
    return cityscapes(root, count, boxes, foggy=True)


def bdd100k(root, count=3, boxes=BOXES):
    labels = [{"category": "lane", "poly2d": []}] + [
        {"category": label.replace("person", "pedestrian"), "box2d": {"x1": x1, "y1": y1, "x2": x2, "y2": y2}}
        for label, x1, y1, x2, y2 in boxes
    ]
    frames = [
        {
            "name": f"{number}.jpg",
            "attributes": {"timeofday": "daytime" if number else "night"},
            "labels": labels,
        }
        for number in range(count)
    ]
    for frame in frames:
        write_image(root / "images/100k/train" / frame["name"])
    write_text(root / "labels/det_20/det_train.json", json.dumps(frames))
    return root


WRITERS = [coco, voc, yolo, kitti, cityscapes, foggy_cityscapes, bdd100k]
